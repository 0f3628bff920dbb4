"""Files that release 0.1.0 wrote still open whole. They are never to be written again.

The cases are what `--verify` saved for a driver that computed nothing, the graphs are from
OUTRIGGER_DUMP, and the costs are from `bench --device rknpu-sim --save`.
"""

import re

import pytest

from cache import CHECKOUT
from outrigger import COMMAND
from running import run

SAVED = CHECKOUT / "tests" / "data" / "0.1.0"
pytestmark = pytest.mark.sanitized


@pytest.mark.parametrize("name", ["attention", "matmul", "rope"])
def test_a_case_replays_and_needs_its_last_byte(name, tmp_path):
    case, cut = SAVED / f"{name}.case", tmp_path / "cut.case"
    assert run(COMMAND, "check", "--device", "cpu", case).out == f"cpu passed {case}\n"
    cut.write_bytes(case.read_bytes()[:-1])
    assert "its graph needs" in run(COMMAND, "check", cut, check=False).err


def test_saved_costs_still_decide_the_estimates(tmp_path):
    """The NPU's estimate also counts binds and syncs, so only the CPU's is 0.1.0's exactly."""
    name = "rknpu-sim-RK3588-x3.txt"
    (tmp_path / "outrigger").mkdir()

    def estimates(costs, kind, n_tokens):
        (tmp_path / "outrigger" / name).write_text(costs)
        graph = (
            f"w = const q8_0 [2048,2048]\nx = input f32 [2048,{n_tokens}]\ny = matmul w x\noutput y"
        )
        env = {"XDG_CONFIG_HOME": str(tmp_path), "RKNPU_DEVICE": "RK3588", "RKNPU_HYBRID": kind}
        result = run(COMMAND, "compile", "--device", "rknpu-sim", "-", stdin=graph, env=env)
        assert result.err == "" and (tmp_path / "outrigger" / name).read_text() == costs
        return re.search(r"about (\S+) us on the device and (\S+) us", result.out).groups()

    saved = (SAVED / name).read_text()
    on_device, on_cpu = estimates(saved, "W8A8_STANDARD", 512)
    arithmetic = 1e6 * 2 * 2048 * 2048 * 512 / 40490852449
    assert on_cpu == "63946.1" and arithmetic < float(on_device) < 1.25 * arithmetic
    for line in saved.splitlines()[1:]:
        kind = {"f16_": "W16A16_STANDARD", "int4": "W4A4_HADAMARD"}.get(line[:4], "W8A8_STANDARD")
        work = kind, 1 if line.startswith("cpu_bytes") else 512
        assert estimates(saved.replace(line, line[:-3]), *work) != estimates(saved, *work), line


def statements(path):
    return re.sub(r" *#.*", "", path.read_text()).splitlines()


@pytest.mark.parametrize("name, n_nodes", [("llama", 43), ("llama-fused", 28)])
def test_a_graph_is_read_statement_for_statement(name, n_nodes, tmp_path):
    saved = SAVED / f"{name}.rig"
    out = run(COMMAND, "compile", "--device", "cpu", saved, env={"OUTRIGGER_DUMP": str(tmp_path)})
    assert f"# nodes: {n_nodes};" in out.out
    (read,) = tmp_path.glob("*-input.rig")
    assert statements(read) == statements(saved)
