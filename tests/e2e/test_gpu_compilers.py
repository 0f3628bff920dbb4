"""What Mesa's compilers for real GPUs make of our kernels. They execute nothing."""

import pytest

import mesa
import shaders
from cache import CHECKOUT
from outrigger import BUILD
from running import run

pytestmark = pytest.mark.slow
ON_AMD64 = [gpu for gpu in mesa.GPUS if gpu.architecture == "amd64"]


def on(gpus):
    return pytest.mark.parametrize("gpu", gpus, ids=lambda gpu: gpu.name)


@on(mesa.GPUS)
@pytest.mark.parametrize("model", [shaders.LLAMA, shaders.QWEN], ids=lambda model: model[0])
def test_no_heavy_kernel_spills(gpu, model):
    if gpu.architecture == "arm64":
        run("make", "-C", CHECKOUT, "deb", "ARCH=arm64", f"BUILD={BUILD}", timeout=1800)
    kernels = shaders.observe(gpu, True, model, "-p 512 -n 1").kernels
    assert len(kernels) > 6
    assert [each.name for each in kernels if each.statistic(shaders.SPILLS) != [0]] == []


@on(ON_AMD64)
def test_the_host_seldom_waits(gpu):
    assert 0 < shaders.observe(gpu, True, shaders.LLAMA, shaders.PROMPT).fenced <= 20
    assert shaders.waits_for_a_token(gpu, True) == 1


def slots(log, part):
    loops = [each.loop for each in log.kernels if part in each.name]
    return [loop.slots / loop.multiply_adds for loop in loops]


@on(ON_AMD64[:2])
def test_our_loops_take_no_more_issue_slots_than_upstreams(gpu):
    ours, theirs = (
        shaders.observe(gpu, side, shaders.LLAMA, "-p 512 -n 1") for side in (True, False)
    )
    assert max(slots(ours, "matmul")) <= min(slots(theirs, "matmul"))
    assert max(slots(ours, "matrix-vector")) <= min(slots(theirs, "mul_mat_vec"))


@on(ON_AMD64[1:])
def test_prompts_use_matrix_instructions(gpu):
    kernels = shaders.observe(gpu, True, shaders.LLAMA, shaders.PROMPT).kernels
    kinds = {each.name: each.loop.kind for each in kernels}
    assert kinds["matrix matmul"] == kinds["matrix attention"] == "matrices"
