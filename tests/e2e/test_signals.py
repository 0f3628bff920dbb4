"""Signals reach the command once, stop it promptly, and leave only whole files behind."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys

import pytest

from outrigger import COMMAND, through
from processes import children_of, cpu_seconds, status_of, until
from running import serving

# Real-time signals aside, two that are pending become one, so each is taken as soon as it comes.
COUNTER = """
import signal
awaited = {signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
while True:
    print("listening", flush=True)
    count = 0
    while signal.sigwait(awaited) == signal.SIGTERM:
        count += 1
        print("heard", flush=True)
    print(count, flush=True)
"""


@pytest.fixture(autouse=True)
def ctrl_c_is_not_ignored():
    """A shell starts a job in the background with it ignored, which children would inherit."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def job(*command, **more):
    """A process group of its own, as a shell or a service manager would make."""
    words = [str(word) for word in command]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, start_new_session=True, **pipes | more) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def to_the_wrapper(pid):
    os.kill(pid, signal.SIGTERM)


def to_the_group(pid):
    os.killpg(pid, signal.SIGTERM)


def as_timeout_does(pid):
    to_the_wrapper(pid)
    to_the_group(pid)


def as_systemd_does(pid):
    for each in [pid, *children_of(pid)]:
        os.kill(each, signal.SIGTERM)


def has_pending(pid, number):
    return int(status_of(pid)["ShdPnd"], 16) >> (number - 1) & 1


def test_a_signal_arrives_once_however_it_was_sent():
    with job(*through(), sys.executable, "-c", COUNTER) as process:
        for send in [to_the_group, to_the_wrapper, as_systemd_does, as_timeout_does] * 2:
            assert process.stdout.readline() == "listening\n"
            until(lambda: len(children_of(process.pid)) == 2)
            # Held still, the wrapper can only add its signal after the child has counted the first.
            if send != to_the_wrapper:
                process.send_signal(signal.SIGSTOP)
            send(process.pid)
            assert process.stdout.readline() == "heard\n"
            process.send_signal(signal.SIGCONT)
            until(lambda: not has_pending(process.pid, signal.SIGTERM))
            process.send_signal(signal.SIGUSR1)
            assert process.stdout.readline() == "1\n", send.__name__


def test_nothing_outlives_a_wrapper_that_is_killed():
    with job(*through(), "sleep", "1000") as process:
        until(lambda: len(children_of(process.pid)) == 2)
        process.kill()
        process.communicate(timeout=300)  # both of the others hold these pipes


def test_a_server_shuts_down_cleanly_when_its_whole_service_is_stopped(llama, tiny):
    with serving(llama, "-m", tiny, "-c", "256", "-t", "1") as server:
        server.ask(
            "/completion", {"prompt": [300, 301], "n_predict": 1, "grammar": "root ::= [a-z]+"}
        )
        as_systemd_does(server.process.pid)
        server.process.wait(300)
    assert "second interrupt" not in server.log and server.report["graphs"] > 0


def let_it_work(pid):
    start = cpu_seconds(pid)
    until(lambda: cpu_seconds(pid) > start + 0.2)


def interrupt_when_busy(process, worker):
    """Returns what was printed."""
    let_it_work(worker)
    os.killpg(process.pid, signal.SIGINT)
    out, _ = process.communicate(timeout=300)
    assert process.returncode == -signal.SIGINT
    return out


def plans_in(dump):
    return len([path for path in dump.glob("*plan*") if path.suffix != ".part"])


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("device", ["cpu", "et-sim"])
def test_ctrl_c_in_the_middle_of_a_graph(llama, eight_layers, tmp_path, device):
    report = tmp_path / "report.json"
    front = through("--device", device, "--place", "all", "--report", report)
    one_long_graph = ["-p", 4000, "-b", 4000, "-ub", 4000, "-fa", 1, "-n", 0, "-t", 1]
    dump = os.environ | {"OUTRIGGER_DUMP": str(tmp_path / "dump")}
    with job(
        *front, llama / "llama-bench", "-m", eight_layers, *one_long_graph, env=dump
    ) as process:
        until(lambda: plans_in(tmp_path / "dump"))
        interrupt_when_busy(process, children_of(process.pid)[0])
    assert json.loads(report.read_text())["graphs"] <= 1
    assert not [name for name in files_in(tmp_path) if name.endswith(".part")]


@pytest.mark.parametrize("device", ["rknpu-sim", "et-sim"])
def test_a_second_ctrl_c_stops_a_server_mid_graph(llama, eight_layers, tmp_path, device):
    """At the first it waits for the batch. At the second it calls exit() from its handler."""
    sizes = ["-c", 4096, "-b", 4096, "-ub", 4096, "-np", 1, "-fa", "on", "-t", 1, "--no-warmup"]
    more = {"options": ["--place", "all"], "env": {"OUTRIGGER_DUMP": str(tmp_path)}, "status": 1}
    with serving(llama, "-m", eight_layers, *sizes, device=device, **more) as server:
        pid, n_plans = children_of(server.process.pid)[0], plans_in(tmp_path)
        with server.connection("/completion", {"prompt": [300] * 4000, "n_predict": 1}):
            until(lambda: plans_in(tmp_path) > n_plans)
            let_it_work(pid)
            os.kill(pid, signal.SIGINT)
            until(lambda: not has_pending(pid, signal.SIGINT))
            os.kill(pid, signal.SIGINT)
            server.process.wait(300)
    assert "second interrupt" in server.log and "eval time" not in server.log
    assert server.report["compiles"] == n_plans + 1


def test_ctrl_c_under_explain_still_explains(llama, tiny, tmp_path):
    files = ["--json", tmp_path / "a.json", "--html", tmp_path / "a.html"]
    for_ever = [llama / "llama-bench", "-m", tiny, "-p", 0, "-n", 8, "-r", 10**8, "-t", 1]
    front = [COMMAND, "explain", *files, "--"]
    with job(*front, *for_ever, "--progress") as process:
        while "run 2/" not in process.stderr.readline():
            assert process.poll() is None
        assert "RIG0" in interrupt_when_busy(process, children_of(process.pid)[0])
    assert files_in(tmp_path) == ["a.html", "a.json"]
    assert json.loads((tmp_path / "a.json").read_text())["graphs"]
    assert (tmp_path / "a.html").read_text().rstrip().endswith("</html>")


@pytest.mark.parametrize("words", ["check --device et-sim", "bench --device rknpu-sim --save"])
def test_ctrl_c_stops_our_own_commands(tmp_path, words):
    homes = {name: str(tmp_path) for name in ("OUTRIGGER_CACHE", "XDG_CONFIG_HOME", "HOME")}
    with job(COMMAND, *words.split(), env=os.environ | homes) as process:
        is_check = words.startswith("check")  # which works in a child
        until(lambda: not is_check or children_of(process.pid))
        interrupt_when_busy(process, children_of(process.pid)[0] if is_check else process.pid)
    assert files_in(tmp_path) == []


def test_a_process_that_dies_while_writing_leaves_the_old_file_and_no_other(tmp_path):
    def allow_ten_bytes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    report = tmp_path / "report.json"
    report.write_text("old")
    with job(*through("--report", report), "true", preexec_fn=allow_ten_bytes) as process:
        assert process.wait(300) == -signal.SIGXFSZ
    assert files_in(tmp_path) == ["report.json"] and report.read_text() == "old"
