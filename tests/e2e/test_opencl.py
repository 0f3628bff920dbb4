"""What is the opencl driver's own, on PoCL. test_gpu.py has the rest."""

import re

import pytest

import models
import opencl
from cache import Unavailable
from explaining import explain
from gpus import on
from outrigger import BUILD, COMMAND
from pictures import red_disc
from running import run

pytestmark = on("opencl-textures")


def compiled(gpu, text):
    return run(COMMAND, "compile", "-", "--device", "opencl", stdin=text, env=gpu.env)


# ---- Devices ----------------------------------------------------------------------------------


def test_textures_are_on_for_adreno_and_can_be_forced_either_way(gpu, tmp_path):
    auto = gpu.given(OUTRIGGER_TEXTURES="")
    adreno = auto.watched(DEVICE_NAME="QUALCOMM Adreno(TM) 740", OUTRIGGER_CACHE=tmp_path)
    for each in (gpu, gpu.clamped("minimum"), adreno, auto.clamped("adreno-740")):
        assert ", textures" in each.description()
    for each in (auto, adreno.given(OUTRIGGER_TEXTURES="off"), adreno.given(IMAGE_SIDE=0)):
        assert ", textures" not in each.description()


def test_a_device_is_taken_or_refused_by_what_it_can_do(gpu, tmp_path):
    other = gpu.watched(DEVICE_NAME="Any", OUTRIGGER_CACHE=tmp_path, OUTRIGGER_TEXTURES="off")
    assert other.given(DEVICE_VERSION="OpenCL 1.2 v1").description() == "Any"
    listed = run(COMMAND, "devices", env=other.given(DEVICE_VERSION="OpenCL 1.1 v1").env)
    assert "absent: Any (OpenCL 1.1 v1) is older than OpenCL 1.2" in listed.out


def test_a_vendors_library_is_found_where_android_keeps_it(gpu, tmp_path):
    """Those that the dynamic linker finds first are not OpenCL at all."""
    vendor = tmp_path / "vendor" / "lib64"
    vendor.mkdir(parents=True)
    (vendor / "libOpenCL.so").symlink_to(BUILD / "tests" / "libwatching_opencl.so")
    for name in (opencl.LOADER, "libOpenCL.so"):
        (tmp_path / name).symlink_to(BUILD / "tests" / "libodd_clblast.so")
    loader = re.search(rf"{opencl.LOADER} .*=> (.*)", run("/sbin/ldconfig", "-p").out)[1]
    phone = gpu.given(OUTRIGGER_OPENCL_LIBRARY="", LD_LIBRARY_PATH=tmp_path, REAL_LOADER=loader)
    assert phone.description() is None
    assert phone.given(OUTRIGGER_SYSROOT=tmp_path).description() == gpu.description()


@pytest.mark.slow
def test_a_kernel_that_is_allowed_too_few_threads_gets_a_plain_one(gpu, tmp_path):
    faults = {"FAULT": "cramp", "FAULTY_KERNEL": "matmul", "OUTRIGGER_CACHE": tmp_path}
    result = gpu.watched(**faults).clamped("adreno-740").checks("clblast_takes_a*")
    assert re.search(r"needs 128 threads a group, .* allows 64, so .* plain kernels", result.err)


@pytest.mark.parametrize(
    ("code", "only", "outcome", "place"),
    [(-54, {"FAULTY_WITH": "textures"}, "plain kernels", "opencl"), (-5, {}, "declined", "cpu")],
    ids=["group size", "resources"],
)
def test_a_kernel_that_is_refused_when_enqueued_gives_way(
    gpu, code, only, outcome, place, tmp_path
):
    faults = {"FAULT": "refuse", "FAULTY_KERNEL": "matrix-vector", "REFUSAL": code} | only
    result = gpu.watched(OUTRIGGER_CACHE=tmp_path, **faults).checks("stubborn_*")
    assert re.search(rf"vector kernel was refused .* {code}\), so z .* {outcome}", result.err)
    assert re.search(rf"z = matmul .*# {place}:", result.out)
    assert re.search(r"more = .*# opencl:", result.out)


# ---- Textures ---------------------------------------------------------------------------------


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "clamp", ["none", *(pytest.param(c, marks=pytest.mark.slow) for c in ("minimum", "adreno-740"))]
)
def test_packed_schedules(gpu, clamp):
    gpu.clamped(clamp).checks("packed_*")


def test_a_packed_kernel_that_fails_gives_way_to_buffers(gpu, tmp_path):
    faults = {"FAULT": "reject", "FAULTY_KERNEL": "packed elementwise", "FAULTY_WITH": "textures"}
    result = gpu.watched(OUTRIGGER_CACHE=tmp_path, **faults).checks("packed_maps*")
    assert "the packed elementwise kernel did not compile" in result.err
    assert "are declined" not in result.err


def test_a_texture_that_is_refused_gives_way_to_a_buffer(gpu):
    """The image and the weight are each 34 texels wide."""
    result = gpu.watched(REFUSED_WIDTH=34).checks("refused_*")
    assert "error -40, so images stay in buffers" in result.err
    assert "make a texture of a weight: OpenCL error -40, so z and its like get" in result.err
    assert "scope held back: the device has refused" in result.out


def test_an_image_beyond_the_limits_goes_to_a_buffer(gpu):
    def storage(width):
        text = f"x = input f32 [{width},2,4]\nw = const f32 [1,1,4,4]\ny = conv w x\noutput y\n"
        return re.search(r"x.4c = copy x .*", compiled(gpu, text).out)[0]

    assert storage(16384).endswith("stored as NCHW4c in a texture")
    assert "in a buffer, since as a texture it would be 16385 by 2 in 1" in storage(16385)


@pytest.mark.slow
def test_explain_says_why_an_image_is_in_a_buffer(gpu, llama, tiny, tmp_path):
    red_disc(tmp_path / "disc.ppm", 64, 64)
    command = [llama / "llama-mtmd-cli", "-m", tiny, "--mmproj", models.generated("tiny-vision")]
    command += ["--image", tmp_path / "disc.ppm", "--no-warmup", "-c", "1024", "-p", "what"]
    command += ["-n", "1", "--chat-template", "smolvlm", "-dev", "none"]
    env = gpu.watched(IMAGE_SIDE=16).env
    _, graphs = explain("--device", "opencl", command=command, env=env)
    (conv,) = (k for graph in graphs for k in graph["kernels"] if k["op"] == "conv")
    assert conv["device"] == "opencl" and "from NCHW4c in a buffer" in conv["layout"]
    assert re.search(r"in a buffer, since .* are at most 16 by 16", conv["held_back"])


# ---- CLBlast ----------------------------------------------------------------------------------

MATMUL = "w = const f32 [64,64]\nx = input f32 [64,{}]\ny = matmul w x\noutput y\n"


def calls_in(result):
    return [int(count) for count in re.findall(r"^calls: (\d+)", result.out, re.M)]


def odd(gpu, **habits):
    return gpu.given(OUTRIGGER_CLBLAST_LIBRARY=BUILD / "tests" / "libodd_clblast.so", **habits)


@pytest.fixture
def clblast(gpu):
    try:
        opencl.need_clblast()
    except Unavailable as error:
        pytest.skip(str(error))
    return gpu.given(OUTRIGGER_CLBLAST="on")


@pytest.mark.sanitized
def test_clblast_runs_when_asked_and_without_it_the_results_are_the_same(clblast):
    """Each check holds its results to those of ref."""
    result = clblast.checks("clblast_*")
    assert calls_in(result) == [1, 8, 3] and result.out.count("dispatched to CLBlast") == 2
    result = clblast.given(OUTRIGGER_CLBLAST_LIBRARY="/none.so").checks("clblast_*")
    assert calls_in(result) == [0, 0, 0] and "dispatched" not in result.out
    assert "not using CLBlast, since /none.so is not installed" in result.err


def test_clblast_is_not_given_another_librarys_handles(clblast):
    listed = run(COMMAND, "devices", env=clblast.watched().env)
    assert "is linked to another OpenCL library than the device's" in listed.err


@pytest.mark.slow
def test_a_large_product_runs_through_clblast(clblast):
    assert calls_in(clblast.checks("large_*")) == [1]


@pytest.mark.slow
def test_a_model_of_halves_runs_through_clblast(clblast, llama, tiny):
    result = clblast.expect_whole_model(llama, tiny, "-fa", "on")
    assert result.report["counters"]["clblast_calls"] > 10


def test_clblast_is_chosen_only_if_it_wins_a_trial_that_is_then_kept(gpu, tmp_path):
    def plan(cache, milliseconds, n_tokens=64):
        habits = {"CLBLAST_MILLISECONDS": milliseconds, "OUTRIGGER_CACHE": tmp_path / cache}
        return compiled(odd(gpu, OUTRIGGER_CLBLAST="", **habits), MATMUL.format(n_tokens)).out

    assert "dispatched to CLBlast" in plan("fast", 0)
    assert "dispatched to CLBlast" in plan("fast", 500)
    assert "its shortest side is 63, and CLBlast is tried from 64" in plan("fast", 0, 63)
    assert re.search(r"CLBlast was 0\.\d+ times as fast as our kernel", plan("slow", 500))


@pytest.mark.parametrize(
    ("code", "message"), [(0, "CLBlast kernel failed its self-test"), (-1011, "error -1011")]
)
def test_a_library_that_is_wrong_or_fails_is_not_used(gpu, code, message):
    result = odd(gpu, OUTRIGGER_CLBLAST="on", CLBLAST_RESULT=code).checks("clblast_takes_a*")
    assert calls_in(result) == [0] and message in result.err
