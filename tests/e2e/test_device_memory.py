"""A GPU with little memory runs whatever the host has counted as fitting."""

import re
import sys
from pathlib import Path

import pytest

import gpus
import models
from outrigger import PLUGIN
from running import libggml, packaged, rig

pytestmark = gpus.on("vulkan")


def test_a_graph_runs_in_the_buffers_that_the_host_made(gpu, llama):
    """Its compute buffer takes 16 MiB, and its arena would take as much again."""
    script = Path(__file__).with_name("ggml_programs.py")
    command = [sys.executable, script, libggml(llama), PLUGIN, "small_and_large_batches"]
    roomy, tight = (
        rig(*command, device=gpu.name, env=gpu.watched(MEMORY_MIB=size).env) for size in (200, 24)
    )
    for result in (roomy, tight):
        assert float(result.out.split()[-1]) == 0 and result.ran_whole_on(gpu.name)
        gpus.expect_silence(result)
    assert "graphs_without_arena" not in roomy.report["counters"]
    assert tight.report["counters"]["graphs_without_arena"] == 3
    assert tight.report["compiles"] <= roomy.report["compiles"] + 2


def expect_the_fit_to_be_named(result):
    """Advice to offload every layer would run the device out of memory."""
    result.err, said = result.err.rsplit("outrigger: ", 1)
    assert re.match(r"ran \d+% .*--fit found too little free memory.*--fit-target\n", said)
    gpus.expect_silence(result)


@pytest.mark.parametrize(
    "build", [9222, *(pytest.param(each, marks=pytest.mark.slow) for each in (7880, "native"))]
)
def test_the_last_line_says_when_a_model_did_not_fit(gpu, request, tiny, build):
    host = request.getfixturevalue(build) if build == "native" else packaged(build)
    command = [host / "llama-completion", "-m", tiny, "-c", 256, "-n", 1, "-p", "a", "-no-cnv"]
    env = gpu.watched(MEMORY_MIB=200, SPARE_MIB=200).env
    expect_the_fit_to_be_named(rig(*command, device=gpu.name, env=env))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["IQ4_NL", "Q4_K_M"])
def test_a_model_that_was_fitted_takes_a_long_prompt(gpu, llama_9222, smollm2, kind):
    size = 130
    model = models.quantised(smollm2, kind, llama_9222)
    command = [llama_9222 / "llama-completion", "-m", model, "-c", 1024, "-n", 2, "-no-cnv", "-v"]
    command += ["--fit-target", 0, "-ub", 128, "-p", "one two " * 150]
    env = gpu.watched(MEMORY_MIB=size, SPARE_MIB=size).env
    result = rig(*command, device=gpu.name, env=env)
    n_layers = int(re.findall(r"offloaded (\d+)/31 layers", result.err)[-1])
    assert 0 < n_layers < 31 and result.report["nodes"][gpu.name] > 0
    expect_the_fit_to_be_named(result)
