"""Asks real shells what they offer when Tab is pressed at the end of a line."""

import os
import pty
import select
import subprocess

from running import run

# Each shell finds its file where Outrigger was installed, as it would for a user. What the two
# interactive ones offer is printed a word to a line, between marks.
BASH = r"""
. /usr/share/bash-completion/bash_completion
__load_completion outrigger
show() { _outrigger "$@"; printf '\n<%s>' "${COMPREPLY[@]}"; echo "<end"ed">"; COMPREPLY=(); }
complete -F show outrigger
"""
ZSH = r"""
fpath=("$XDG_DATA_DIRS/zsh/site-functions" $fpath)
autoload -U compinit && compinit -D -u
bindkey -e
compadd() {
    if ((${@[(I)-(O|A|D)]})); then builtin compadd "$@"; return; fi
    local -a found
    builtin compadd -O found "$@"
    offered+=($found)
    builtin compadd "$@"
}
show() {
    typeset -ga offered=()
    _main_complete
    printf '\n<%s>' $offered
    echo "<end"ed">"
    compstate[list]= compstate[insert]=
}
zle -C show complete-word show
bindkey '^I' show
"""
INTERACTIVE = {"bash": (["bash", "--norc", "-i"], BASH), "zsh": (["zsh", "-f", "-i"], ZSH)}


def read_until(terminal, mark):
    text = ""
    while mark not in text:
        assert select.select([terminal], [], [], 120)[0], text
        text += os.read(terminal, 65536).decode(errors="replace")
    return text[: text.index(mark)]


def typed(shell, lines, env, folder):
    command, setup = INTERACTIVE[shell]
    (folder / ".setup").write_text(setup)
    terminal, other_end = pty.openpty()
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), other_end)
    process = subprocess.Popen(
        command, env=os.environ | env, cwd=folder, start_new_session=True, **ends
    )
    try:
        os.write(terminal, b". ./.setup; echo rea''dy\n")
        read_until(terminal, "ready")
        for line in lines:
            os.write(terminal, b"\x15" + line.encode() + b"\t")  # Ctrl-U clears the last one
            shown = read_until(terminal, "<ended>").splitlines()
            yield {each[1:-1] for each in shown if each[:1] == "<" and each[-1:] == ">"} - {""}
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(other_end)


def offers(shell, lines, prefix, folder):
    """For each line, the words offered. `folder` is the current one, and the home folder."""
    env = {
        "HOME": str(folder),
        "TERM": "dumb",
        "XDG_DATA_DIRS": str(prefix / "share"),
        "PATH": f"{prefix / 'bin'}:/usr/bin:/bin",
    }
    if shell != "fish":
        return dict(zip(lines, list(typed(shell, lines, env, folder)), strict=True))
    script = "for line in $argv; complete -C $line; echo '<ended>'; end"
    env |= {f"XDG_{kind}_HOME": str(folder / ".fish") for kind in ("CONFIG", "DATA", "CACHE")}
    answers = run("fish", "-c", script, *lines, env=env, cwd=folder).out.split("<ended>\n")
    return {
        line: {each.partition("\t")[0] for each in answer.splitlines()}
        for line, answer in zip(lines, answers[:-1], strict=True)
    }
