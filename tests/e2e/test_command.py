"""The `outrigger` command, as a user meets it."""

import json
import signal
import subprocess
import time

import numpy as np
import pytest

from outrigger import BUILD, COMMAND, through
from running import rig, run, serving


def test_help_and_version():
    assert run(COMMAND, "--version").out.startswith("outrigger 0.")
    assert all(name in run(COMMAND, "--help").out for name in ("run", "devices", "check"))
    assert "--report FILE" in run(COMMAND, "run", "--help").out


@pytest.mark.sanitized
def test_devices():
    listed = {
        each["name"]: each for each in json.loads(run(COMMAND, "devices", "--json").out)["devices"]
    }
    assert listed["cpu"]["available"] and not listed["ref"]["auto"]
    assert "(auto)" in run(COMMAND, "devices").out


# ref is compared with cpu, so the two would repeat each other's work.
@pytest.mark.parametrize("device, cases", [("cpu", "/"), ("ref", "alone,random")])
def test_check(device, cases):
    out = run(COMMAND, "check", f"--device={device}", "--filter", cases).out
    assert out.endswith(" passed, 0 declined, 0 failed\n")


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "words, status, cause",
    [
        ("run --device vulcan -- echo started", 2, "'vulcan', but must be auto, cpu"),
        ("run --device cpu:3 -- echo started", 2, "no cpu:3"),
        ("run --place some -- echo started", 2, "--place is 'some', but must be cost or all"),
        ("run --place= -- echo started", 2, "needs a value, as in --place cost|all"),
        ("run --strict=maybe -- echo started", 2, "--strict is 'maybe', but must be 0, 1, off"),
        ("run --report --strict -- echo started", 2, "--report needs a value"),
        ("run --report - -- echo started", 2, "--report needs a file's name"),
        ("run -device cpu -- echo started", 2, "the nearest is --device"),
        ("run --devic cpu -- echo started", 2, "no option --devic; the nearest is --device"),
        ("explain -html a.html -- echo started", 2, "the nearest is --html"),
        ("check --device", 2, "--device needs a value"),
        ("compile a --device cpu -- b", 2, "does not take 'b'"),
        ("run --threads 4 -- echo started", 2, "see `outrigger run --help`"),
        ("compile --device cpu,ref -", 2, "takes one device"),
        ("run --report /no/such/folder/r.json -- echo started", 2, "r.json: No such file"),
        ("run --report / -- echo started", 2, "Is a directory"),
        ("run --report -- echo started", 2, "--report needs a value"),
        ("run --devise cpu -- echo started", 2, "no option --devise; the nearest is --device"),
        ("run --", 2, "needs a command"),
        ("run -- lama-cli", 127, "lama-cli: there is no such command"),
        ("run --device cpu, ref -- echo started", 127, "leave out the space"),
        ("run -- /dev/null", 126, "Permission denied"),
        ("explain --what-if MUL -- echo started", 2, "needs changes such as +MUL_MAT"),
        ("explain --html /no/such/page.html -- echo started", 2, "page.html: No such file"),
        ("explain --json a --trace a -- echo started", 2, "need a file each"),
        ("explain --html a --json ./a -- echo started", 2, "need a file each"),
        ("explain", 2, "needs a command"),
        ("run --device ./no-such.so -- echo started", 2, "cannot load a driver"),
        ("check -", 1, "not a case"),
        ("check --device gpu", 2, "'gpu', but must be"),
        ("devices cpu", 2, "does not take 'cpu'"),
        ("rnu", 2, "'rnu', but must be run, compare"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(words, status, cause):
    result = run(COMMAND, *words.split(), check=False)
    assert (result.status, result.out) == (status, "")
    assert cause in result.err


@pytest.mark.parametrize("words", ["devices", "--help", "compile -"])
def test_a_result_that_cannot_be_written_is_a_failure(words):
    script = f'"$0" {words} >/dev/full'
    result = run("sh", "-c", script, COMMAND, stdin="x = input f32 [4]", check=False)
    assert result.status == 1 and "No space left" in result.err


def test_input_output_and_status_pass_through():
    result = run(
        *through(), "sh", "-c", "cat; echo complaint >&2; exit 7", stdin="hello", check=False
    )
    assert (result.status, result.out) == (7, "hello")
    assert result.err == "complaint\n"


def test_a_damaged_record_is_explained_as_far_as_it_goes(llama, tiny):
    script = '"$@" && printf "\\11%031d" 0 | tr 0 "\\0" >>"$OUTRIGGER_RECORD"'
    command = [llama / "llama-bench", "-m", tiny, "-p", 8, "-n", 0, "-r", 1, "-t", 1]
    result = run(COMMAND, "explain", "--", "sh", "-c", script, "sh", *command)
    assert "record of the run is damaged" in result.err and "Outrigger ran" in result.out


def test_signals_pass_both_ways():
    assert run(*through(), "sh", "-c", "kill -TERM $$", check=False).status == -signal.SIGTERM
    script = "trap 'exit 9' USR1; echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen([*through(), "sh", "-c", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGUSR1)
        assert process.wait(30) == 9


def test_a_failed_allocation_is_named_and_does_not_abort(llama, tiny):
    command = [llama / "llama-bench", "-m", tiny, "-p", "0", "-n", "1", "-d", "20000000"]
    result = rig("sh", "-c", 'ulimit -v 8000000; exec "$@"', "sh", *command, check=False)
    assert result.status > 0
    assert "outrigger: cannot allocate" in result.err


def test_a_long_run_keeps_its_report_fresh(llama, tiny, tmp_path, monkeypatch):
    report = tmp_path / "report.json"
    monkeypatch.setenv("OUTRIGGER_REPORT", str(report))
    monkeypatch.setenv("GGML_BACKEND_PATH", str(BUILD / "lib" / "libggml-outrigger.so"))
    with serving(llama, "-m", tiny, "-c", "256", "-dev", "RIG0", device=None):
        deadline = time.monotonic() + 60
        while json.loads(report.read_text())["graphs"] == 0:
            assert time.monotonic() < deadline
            time.sleep(0.1)


@pytest.mark.sanitized
@pytest.mark.parametrize("device", ["cpu", "ref"])
def test_the_example_runs(device):
    out = run(BUILD / "bin" / "example-feed-forward", device).out
    assert f"# {device}: " in out

    def wave(frequency, *shape):
        return 0.1 * np.sin(np.float32(frequency) * np.arange(np.prod(shape), dtype="f4")).reshape(
            shape
        )

    x = wave(0.3, 64)
    normed = x / np.sqrt(np.mean(x**2) + 1e-5)
    gate, up = wave(0.31, 256, 64) @ normed, wave(0.32, 256, 64) @ normed
    y = wave(0.7, 64, 256) @ (gate / (1 + np.exp(-gate)) * up) + x
    assert [float(word) for word in out.split()[-3:]] == pytest.approx(y[:3], abs=1e-3)
