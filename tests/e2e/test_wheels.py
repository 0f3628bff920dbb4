"""Binary wheels: pywhispercpp renames its libggml, and xllamacpp links it into its module."""

import functools
import sys
from pathlib import Path

import pytest

import hosts
from explaining import explain
from running import rig, run


@pytest.fixture(scope="module")
def uses(smollm2, speech):
    """The arguments of wheel_users.py for each program."""
    return {"whisper": speech, "llama": f"llama:{smollm2}"}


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
