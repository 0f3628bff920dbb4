"""The plugin under a real libggml, with two contexts at once, stopped, and short of memory.

The programs are in tests/ggml/contexts, and check every answer against the host's CPU.
"""

import json

import pytest

import gpus
from outrigger import BUILD
from running import libggml, run

SIMULATED = ["cpu", "ref", "rknpu-sim", "et-sim"]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def run_on(program, host, setup, **variables):
    env = {"OUTRIGGER_DEVICE": setup, "OUTRIGGER_PLACE": "all", "OUTRIGGER_ET_SHIRES": "1"}
    if setup in gpus.SETUPS:
        gpu = gpus.find(setup)
        env = gpu.env | {"OUTRIGGER_DEVICE": gpu.name, "OUTRIGGER_PLACE": "all"}
    # The hosts have leaks of their own. OpenMP's threads would spin while others want the cores.
    env |= {"ASAN_OPTIONS": "detect_leaks=0", "OMP_WAIT_POLICY": "passive", "KMP_BLOCKTIME": "0"}
    return run(BUILD / "tests" / program, libggml(host), env=env | variables, timeout=3600)


@pytest.mark.threads
@pytest.mark.parametrize("setup", [*SIMULATED[:3], *map(slow, ["et-sim", *gpus.DRIVERS])])
def test_two_contexts_at_once(llama, tmp_path, setup):
    result = run_on("two_contexts", llama, setup, OUTRIGGER_REPORT=str(tmp_path / "report.json"))
    assert "outrigger:" not in result.err and "Sanitizer" not in result.err


@pytest.mark.sanitized
@pytest.mark.parametrize("setup", ["cpu", *map(slow, SIMULATED[1:] + gpus.DRIVERS)])
def test_a_graph_can_be_stopped_at_any_point_and_run_again(llama, setup):
    assert json.loads(run_on("stops", llama, setup).out)["stops"] >= 12


@pytest.mark.parametrize("setup", [*SIMULATED[:3], *map(slow, ["et-sim", *gpus.DRIVERS])])
def test_each_request_for_memory_is_refused_in_turn(llama, tmp_path, setup):
    result = run_on("no_memory", llama, setup, OUTRIGGER_REPORT=str(tmp_path / "report.json"))
    print(result.out)
    assert json.loads(result.out)["failures"] > 80


@pytest.mark.slow
def test_the_same_where_the_host_repacks_weights(native):
    assert json.loads(run_on("no_memory", native, "cpu").out)["failures"] > 80
