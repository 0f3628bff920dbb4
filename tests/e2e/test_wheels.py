"""Binary wheels: pywhispercpp renames its libggml, and xllamacpp links it into its module."""

import functools
import shutil
import sys
import wave
from pathlib import Path

import numpy as np
import pytest

import hosts
import models
from cache import Unavailable
from explaining import explain
from running import rig, run


@pytest.fixture(scope="module")
def uses(smollm2, tmp_path_factory):
    """The arguments of wheel_users.py for each program."""
    if not shutil.which("espeak-ng"):
        pytest.skip("speaking a sentence needs espeak-ng")
    try:
        model = models.whisper()
    except Unavailable as error:
        pytest.skip(str(error))
    speech = str(tmp_path_factory.mktemp("wheels") / "speech.wav")
    run("espeak-ng", "-s", "140", "-w", speech, "The small boat is sailing across the ocean.")
    with wave.open(speech) as file:
        rate, samples = file.getframerate(), np.frombuffer(file.readframes(1 << 24), np.int16)
    times = np.arange(0, len(samples), rate / 16000)
    with wave.open(speech, "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(np.interp(times, np.arange(len(samples)), samples).astype(np.int16))
    return {"whisper": f"whisper:{model}:{speech}", "llama": f"llama:{smollm2}"}


def command_for(*uses):
    script = Path(__file__).with_name("wheel_users.py")
    # On a busy machine, stock's threads would spend most of their time spinning.
    variables = [f"PYTHONPATH={hosts.wheels()}", "OMP_WAIT_POLICY=passive"]
    return ["env", *variables, sys.executable, script, *uses]


@functools.cache
def stock_output(use):
    out = run(*command_for(use)).out
    assert "across the ocean" in out or "five, six" in out
    return out


@pytest.mark.parametrize("program", ["whisper", "llama"])
def test_it_runs_on_us(uses, program):
    result = rig(*command_for(uses[program]))
    assert result.out == stock_output(uses[program]) and "outrigger:" not in result.err
    assert result.ran_whole_on("cpu")


@pytest.mark.parametrize("program", ["whisper", "llama"])
def test_it_is_explained(uses, program):
    result, graphs = explain("--device", "cpu", command=command_for(uses[program]))
    assert result.out.startswith(stock_output(uses[program])) and "outrigger:" not in result.err
    assert "RIG0" in graphs[0]["backends"] and not any(graph["unknown"] for graph in graphs)


@pytest.mark.parametrize(
    "order", ["whisper llama", pytest.param("llama whisper llama", marks=pytest.mark.slow)]
)
def test_with_both_in_one_process_the_first_is_served(uses, order):
    chosen = [uses[program] for program in order.split()]
    result, graphs = explain("--device", "cpu", command=command_for(*chosen))
    assert result.out.startswith("".join(map(stock_output, chosen)))
    assert all("RIG0" in graph["backends"] for graph in graphs)
    assert result.err.count("another copy of ggml") == 1
