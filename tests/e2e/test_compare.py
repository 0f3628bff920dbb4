"""`outrigger compare`. Its speeds are checked against a llama-bench that makes them up."""

import getpass
import json
import os
import platform
import pty
import re
import socket
import subprocess
from pathlib import Path

import pytest

from cache import CHECKOUT
from outrigger import BUILD, COMMAND
from running import run, sanitizer_settings

FAKE_BENCH = r"""#!/bin/sh
device=${OUTRIGGER_DEVICE:-stock}
case "$LD_PRELOAD" in *outrigger*) ;; *) device=stock ;; esac
echo "$device" >>"$0.log"
round=$(grep -c "$device" "$0.log")
case $device in
stock) prompt=$((90 + 10 * round)) generation=10 ;;
cpu) prompt=260 generation=15 ;;
*) echo "the card is on fire" >&2; exit 3 ;;
esac
for speed in $prompt $generation; do
    printf '{"build_number": 42, "cpu_info": "Odd\033[2J ``` CPU", "avg_ts": %s}\n' "$speed"
done
"""


@pytest.fixture
def fake(tmp_path):
    (tmp_path / "llama-bench").write_text(FAKE_BENCH)
    (tmp_path / "llama-bench").chmod(0o755)
    return tmp_path


def test_a_real_host_gives_one_screen_with_nothing_personal(llama, tiny, tmp_path):
    model = tmp_path / "my secret model.gguf"
    model.symlink_to(tiny)
    env = {"PATH": f"{llama}:{os.environ['PATH']}"}
    result = run(COMMAND, "compare", "--json", tmp_path / "c.json", model, env=env)
    lines, text = result.out.splitlines(), (tmp_path / "c.json").read_text()
    assert lines[0] == lines[-1] == "```" and len(lines) <= 24 and max(map(len, lines)) <= 100
    for private in (
        "secret",
        str(Path.home()),
        str(tmp_path),
        socket.gethostname(),
        getpass.getuser(),
    ):
        assert not re.search(rf"\b{re.escape(private)}\b", result.out + text)
    data = json.loads(text)
    stock, ours = data["sides"]
    assert ours["name"] == "cpu" and ours["share"] == 1 and 0 < ours["kl_divergence"] < 0.002
    assert len(stock["prompt"]) == len(ours["generation"]) >= 2 and stock["peak_bytes"] > 1 << 20
    assert re.search(r"^cpu .*\dx .*\dx +\d+ +0\.00\d\d +100%$", result.out, re.M)
    assert platform.release() in result.out and result.err == ""
    if "llama-9222-cpu" in str(llama) and platform.machine() == "x86_64":  # built for SSE3
        assert "without this CPU's AVX2" in result.out


@pytest.mark.slow
def test_a_native_host_is_not_said_to_flatter_us(native, tiny):
    assert "flatter" not in run(COMMAND, "compare", "--host", native, tiny).out


def test_the_sides_take_turns_and_a_failure_loses_no_other(fake, tiny):
    result = run(COMMAND, "compare", "--host", fake, "--device", "cpu,ref", tiny, check=False)
    turns = (fake / "llama-bench.log").read_text().split()
    assert turns == ["stock", "cpu", "ref", *["stock", "cpu"] * 6]
    assert re.search(r"^stock +130 \(100-160\) +10.0 \(10.0-10.0\)", result.out, re.M)
    assert re.search(
        r"^cpu +260 \(260-260\) +2.00x +15.0 .* 1.50x .* unknown +0%$", result.out, re.M
    )
    assert re.search("^ref +failed$", result.out, re.M) and "the card is on fire" in result.err
    assert result.status == 1 and result.out.count("```") == 2 and "\033" not in result.out
    # The fake never loads the plugin, so its speed is no gain of ours.
    assert "Stock is the fastest" in result.out and "no graph reached Outrigger" in result.out


def test_the_best_device_is_named(llama, tiny, fake):
    script = f"""#!/bin/sh
{llama}/llama-bench -m {tiny} -p 2 -n 0 -r 1 -t 1 >/dev/null
case $OUTRIGGER_DEVICE in ref) speed=30 ;; cpu) speed=20 ;; *) speed=10 ;; esac
printf '{{"avg_ts": %s}}\\n' $speed $speed
"""
    (fake / "llama-bench").write_text(script)
    out = run(COMMAND, "compare", "--host", fake, "--device", "cpu,ref", tiny).out
    assert "The best is ref" in out and "ref is not real hardware" in out


def test_a_terminal_gets_a_progress_bar(fake, tiny):
    ours, theirs = pty.openpty()
    command = [COMMAND, "compare", "--host", fake, tiny]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    percents = [int(each) for each in re.findall(r"\[[#-]+\] +(\d+)%", shown)]
    assert len(percents) > 4 and percents == sorted(percents) and shown.endswith("\033[K")


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "words, cause",
    [
        ([], "compare needs a model"),
        (["missing.gguf"], "cannot read missing.gguf"),
        ([CHECKOUT / "README.md"], "is not a GGUF file"),
        (["--host", BUILD, "MODEL"], "there is no llama-bench in"),
        (["--device", "cpo", "MODEL"], "the device is 'cpo'"),
        (["--json", "/dev/null/c.json", "MODEL"], "c.json"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(fake, tiny, words, cause):
    words = [tiny if word == "MODEL" else word for word in words]
    env = sanitizer_settings() | {"PATH": str(fake)}
    result = run(COMMAND, "compare", *words, env=env, check=False)
    assert result.status == 2 and cause in result.err and not (fake / "llama-bench.log").exists()


def test_the_issue_template_asks_for_it():
    assert "`outrigger compare " in (CHECKOUT / ".github/ISSUE_TEMPLATE/result.md").read_text()
