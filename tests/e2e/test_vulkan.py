"""The vulkan driver on lavapipe, which is software."""

import json
import re

import numpy as np
import pytest

import architectures
import models
import vulkan
from cache import Unavailable
from logits import mean_divergence, predictions
from outrigger import BUILD, COMMAND, PLUGIN
from pictures import red_disc
from running import rig, run

CLAMPS = ["minimum", "pi5", "mali-g610", "adreno-740"]
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def lavapipe():
    try:
        return vulkan.lavapipe()
    except Unavailable as error:
        pytest.skip(f"no Vulkan device: {error}")


@pytest.fixture(scope="module")
def validated(lavapipe):
    return lavapipe | vulkan.validation()


def watched(env, **faults):
    """Puts tests/drivers/vulkan/watching_loader.c in front of the real loader."""
    shim = {"OUTRIGGER_VULKAN_LIBRARY": str(BUILD / "tests" / "libwatching_loader.so")}
    return env | shim | {"REAL_LOADER": str(vulkan.loader())} | faults


def expect_valid_kernels(folder):
    kernels = list(folder.glob("*.spv"))
    assert kernels
    for kernel in kernels:
        is_first_version = kernel.read_bytes()[4:8] == b"\0\0\1\0"
        target = "vulkan1.0" if is_first_version else "vulkan1.1"
        run(vulkan.spirv_val(), "--target-env", target, kernel)
    return kernels


def expect_silence(result):
    assert "Validation" not in result.out + result.err, result.out[-3000:]
    assert "outrigger:" not in result.err, result.err[-3000:]


def expect_stock_predictions(host, model, env, *arguments):
    stock, _ = predictions(host, model, *arguments)
    env = env | {"OUTRIGGER_POISON": "1"}
    ours, result = predictions(host, model, *arguments, device="vulkan", env=env)
    assert mean_divergence(stock, ours) <= 0.002
    return result


def expect_whole_model(host, model, env, *arguments):
    result = expect_stock_predictions(host, model, env, *arguments)
    assert result.ran_whole_on("vulkan")
    expect_silence(result)
    return result


def checks(env, pattern):
    """Runs those of tests/drivers/vulkan/checks.c whose names match."""
    env = env | {"ASAN_OPTIONS": "detect_leaks=0"}  # lavapipe's compiler has leaks of its own
    result = run(BUILD / "tests" / "vulkan_checks", pattern, env=env, timeout=1800)
    assert re.search(r"PASSED +\] [1-9]", result.err)
    assert "Validation" not in result.out, result.out[-3000:]
    return result


# ---- Right answers ----------------------------------------------------------------------------


@pytest.mark.sanitized
@pytest.mark.parametrize("clamp", ["none", "minimum", "mali-g610"])
def test_a_sample_of_conformance(validated, tmp_path, clamp):
    checks(validated | {"OUTRIGGER_LIMITS": clamp, "OUTRIGGER_DUMP": str(tmp_path)}, "a_sample*")
    assert len(expect_valid_kernels(tmp_path)) > 20


@slow
@pytest.mark.parametrize("clamp", ["none", *CLAMPS])
def test_conformance(validated, tmp_path, clamp):
    env = validated | {"OUTRIGGER_LIMITS": clamp, "OUTRIGGER_DUMP": str(tmp_path)}
    result = run(COMMAND, "check", "--device", "vulkan", env=env, timeout=3600)
    passed = int(re.search(r"in all +(\d+) passed, 0 declined, 0 failed", result.out)[1])
    print(f"{passed} cases, {len(expect_valid_kernels(tmp_path))} kernels")
    assert passed >= 540
    expect_silence(result)


@slow
def test_the_tiles_of_a_discrete_gpu(validated):
    checks(validated | {"OUTRIGGER_LIMITS": "adreno-740"}, "a_discrete*")


@pytest.mark.sanitized
def test_the_drivers_own_habits(validated):
    checks(validated, "it_*")


@slow
@pytest.mark.parametrize("clamp", ["none", "minimum"])
def test_random_graphs(validated, clamp):
    checks(validated | {"OUTRIGGER_LIMITS": clamp}, "random_graphs*")


def test_the_validation_layer_sees_a_missing_barrier(llama, tiny, validated):
    result = decode(llama, tiny, watched(validated, DROP_BARRIERS="1"), 1)
    assert "SYNC-HAZARD-READ-AFTER-WRITE" in result.out


@pytest.mark.parametrize(
    "clamp", ["none", *(pytest.param(clamp, marks=slow) for clamp in CLAMPS[1:]), CLAMPS[0]]
)
def test_a_tiny_model(llama, tiny, validated, clamp):
    env = validated | {"OUTRIGGER_LIMITS": clamp}
    result = expect_whole_model(llama, models.quantised(tiny, "Q4_K_M", llama), env, "-fa", "on")
    assert ("bytes_staged" in result.report["counters"]) == (clamp == "minimum")


@slow
@pytest.mark.parametrize("clamp", ["none", *CLAMPS])
def test_more_tiny_models(llama, tiny, validated, tmp_path, clamp):
    env = validated | {"OUTRIGGER_LIMITS": clamp}
    for arguments in ("-fa off", "-fa on -ub 1", "-fa on -ctk q8_0 -ctv q4_0"):
        expect_whole_model(llama, tiny, env, *arguments.split())
    expect_whole_model(llama, architectures.write("qwen3moe", tmp_path), env)
    options = ["-p", "what", "-n", "2", "--chat-template", "smolvlm"]
    describe(llama, tiny, models.generated("tiny-vision"), tmp_path, env, options, 4 * 256)


@slow
@pytest.mark.parametrize(
    ("kind", "clamp"), [("Q8_0", "none"), ("Q4_K_M", "none"), ("Q4_K_M", "minimum")]
)
def test_smollm2_diverges_from_stock_no_more_than_cpu_may(native, smollm2, lavapipe, kind, clamp):
    model = models.quantised(smollm2, kind, native)
    size = {"context": 512, "chunks": 6}
    stock, _ = predictions(native, model, "-fa", "on", **size)
    own = mean_divergence(stock, predictions(native, model, "-fa", "off", **size)[0])
    env = lavapipe | {"OUTRIGGER_LIMITS": clamp}
    ours, result = predictions(native, model, "-fa", "on", device="vulkan", env=env, **size)
    divergence = mean_divergence(stock, ours)
    print(f"{kind}, clamp {clamp}: {divergence:.6f}; stock from itself {own:.6f}")
    assert result.ran_whole_on("vulkan")
    assert divergence <= max(0.002, 2 * own)


def describe(host, decoder, encoder, folder, env, options, n_floats):
    red_disc(folder / "disc.ppm", 512, 512)
    command = [host / "llama-mtmd-cli", "-m", decoder, "--mmproj", encoder, "--no-warmup"]
    command += ["--image", folder / "disc.ppm", "-c", "1024", "--temp", "0", *options]
    saving = {"LD_PRELOAD": str(BUILD / "tests" / "libsave_results.so")}
    run(*command, env=saving | {"SAVE_RESULTS": str(folder / "stock")})
    env = env | saving | {"SAVE_RESULTS": str(folder / "ours"), "OUTRIGGER_POISON": "1"}
    result = rig(*command, device="vulkan", env=env)
    stock, ours = (np.fromfile(folder / name, "f4", n_floats) for name in ("stock", "ours"))
    error = np.sum((stock - ours) ** 2) / np.sum(stock**2)
    print(f"NMSE of the embedding: {error:.2g}")
    assert stock.size == n_floats and error <= 1e-4
    assert result.ran_whole_on("vulkan")
    expect_silence(result)
    return result


@slow
def test_smolvlm2(native, lavapipe, tmp_path):
    options = ["-p", "What shape is this?", "-n", "24"]
    result = describe(native, *models.smolvlm2(), tmp_path, lavapipe, options, 64 * 576)
    assert "circle" in result.out.lower()


# ---- What it asks of Vulkan -------------------------------------------------------------------


def decode(llama, tiny, env, n_tokens, **more):
    model = models.quantised(tiny, "Q4_K_M", llama)
    command = [llama / "llama-bench", "-m", model, "-fa", "1", "-p", "0", "-r", "1", "-n", n_tokens]
    return rig(*command, device="vulkan", env=env, **more)


def calls_seen(result):
    return json.loads(re.search(r"^watched: (.*)", result.err, re.M)[1])


@pytest.mark.parametrize("clamp", ["none", "minimum"])
def test_steady_decoding_makes_and_records_nothing(llama, tiny, lavapipe, clamp):
    env = watched(lavapipe) | {"OUTRIGGER_LIMITS": clamp}
    short, long = (decode(llama, tiny, env, n_tokens) for n_tokens in (8, 40))
    before, after = calls_seen(short), calls_seen(long)
    assert after["submitted"] >= before["submitted"] + 32
    assert (after["made"], after["begun"]) == (before["made"], before["begun"])
    assert long.ran_whole_on("vulkan")
    assert long.report["counters"]["metadata_buffers"] == long.report["compiles"]


def test_a_filling_cache_changes_only_the_metadata(llama, tiny, lavapipe):
    """The keys in use grow by 256 at a time. The first step widens the bindings of the cache."""
    short, long = (decode(llama, tiny, lavapipe, n).report["counters"] for n in (300, 800))
    assert long["metadata_updates"] == short["metadata_updates"] + 2
    for name in ("pipelines", "recordings", "metadata_buffers"):
        assert long[name] == short[name]


def test_the_smallest_device_is_asked_for_no_more_than_it_has(llama, tiny, lavapipe):
    free = calls_seen(decode(llama, tiny, watched(lavapipe), 1))
    assert free["bindings"] > 4 and free["alignment"] < 256 and free["capabilities"] > 1
    seen = calls_seen(decode(llama, tiny, watched(lavapipe) | {"OUTRIGGER_LIMITS": "minimum"}, 1))
    assert seen["bindings"] == 4 and seen["alignment"] == 256 and seen["capabilities"] == 1
    assert 0 < seen["threads"] <= 128


def test_the_plugin_is_small(tmp_path):
    run("strip", "-o", tmp_path / "plugin", PLUGIN)
    assert (tmp_path / "plugin").stat().st_size < 3e6


# ---- When things go wrong ---------------------------------------------------------------------


def with_faults(llama, tiny, env, **faults):
    model = models.quantised(tiny, "Q4_K_M", llama)
    return expect_stock_predictions(llama, model, watched(env, **faults), "-fa", "on")


@pytest.mark.parametrize("fault", ["reject", "null"])
def test_a_kernel_that_does_not_compile_goes_to_the_cpu(llama, tiny, lavapipe, fault):
    result = with_faults(llama, tiny, lavapipe, FAULT=fault, FAULTY_KERNEL="rope")
    assert re.search(r"the rope kernel did not compile .*, so .* are declined", result.err)
    nodes = result.report["nodes"]
    assert nodes["vulkan"] > nodes["cpu"] > 0
    assert result.report["counters"]["launches"] > result.report["graphs"]


def test_a_kernel_that_does_not_compile_first_tries_a_plain_one(llama, tiny, lavapipe):
    faults = {"FAULT": "reject", "FAULTY_KERNEL": "row reduction", "FAULTY_WITH": "subgroups"}
    result = with_faults(llama, tiny, lavapipe, **faults)
    assert re.search(r"row reduction kernel did not compile .* get plain kernels", result.err)
    assert result.ran_whole_on("vulkan")


def test_a_matmul_that_is_silently_wrong_goes_to_the_cpu(llama, tiny, lavapipe):
    result = with_faults(llama, tiny, lavapipe, FAULT="miscompile", FAULTY_KERNEL="matmul")
    assert re.search(r"the q6_k matmul kernel failed its self-test.* are declined", result.err)
    assert result.report["nodes"]["cpu"] > 0 and result.report["nodes"]["vulkan"] > 0


def test_a_feature_that_fails_its_self_test_is_not_used(lavapipe):
    env = watched(lavapipe, FAULT="miscompile", FAULTY_KERNEL="test", FAULTY_WITH="dot")
    env |= {"OUTRIGGER_LIMITS": "mali-g610"}
    assert "subgroups, fp16, integer dot," in vulkan.description(env | {"FAULT": ""})
    assert "subgroups, fp16, clamped" in vulkan.description(env)
    assert "not using integer dot products, since" in run(COMMAND, "devices", env=env).err


def test_a_device_that_gets_the_basics_wrong_is_not_opened(lavapipe):
    env = watched(lavapipe, FAULT="miscompile", FAULTY_KERNEL="test")
    result = run(COMMAND, "check", "--device", "vulkan", env=env, check=False)
    assert result.status == 2 and "vulkan failed its self-test" in result.err


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"LOST_AFTER": "20"}, "the device was lost"),
        ({"MEMORY_MIB": "2"}, "the device's memory is full"),
    ],
)
def test_a_failing_device_gives_an_error(llama, tiny, lavapipe, faults, message):
    result = decode(llama, tiny, watched(lavapipe, **faults), 40, check=False)
    assert result.status == 1 and message in result.err


@pytest.mark.sanitized
def test_any_call_to_vulkan_may_fail(lavapipe):
    checks(watched(lavapipe), "any_call*")


def test_the_cache_is_used_and_is_rebuilt_if_damaged(lavapipe, tmp_path):
    def cached_bytes(warns=False):
        result = checks(watched(lavapipe) | {"OUTRIGGER_CACHE": str(tmp_path)}, "it_cuts*")
        assert ("rebuilding the kernel cache" in result.err) == warns
        return calls_seen(result)["cached"]

    assert cached_bytes() == 0 and cached_bytes() > 0
    (file,) = (tmp_path / "kernels").iterdir()
    good = file.read_bytes()
    file.write_bytes(good[:9] + bytes([good[9] ^ 1]) + good[10:])
    assert cached_bytes(warns=True) == 0 and file.read_bytes() == good


@pytest.mark.parametrize(
    ("env", "device", "message"),
    [
        ({"OUTRIGGER_LIMITS": "pi4"}, "vulkan", "must be none, minimum, pi5, mali-g610 or adreno"),
        ({"OUTRIGGER_VULKAN_LIBRARY": "libm.so.6"}, "vulkan", "libm.so.6 is not a Vulkan loader"),
        ({"OUTRIGGER_VULKAN_LIBRARY": "/none.so"}, "vulkan", "/none.so is not installed"),
        ({"VK_ICD_FILENAMES": "/none.json"}, "vulkan", "no Vulkan driver is installed"),
        ({}, "vulkan:1", "there is no vulkan:1; the last is vulkan:0"),
    ],
)
def test_a_wrong_setting_is_explained(lavapipe, env, device, message):
    result = run(COMMAND, "check", "--device", device, env=lavapipe | env, check=False)
    assert result.status == 2 and message in result.err


def test_auto_passes_over_a_software_gpu(lavapipe):
    devices = json.loads(run(COMMAND, "devices", "--json", env=lavapipe).out)["devices"]
    (listed,) = (each for each in devices if each["name"] == "vulkan")
    assert "llvmpipe" in listed["description"] and not listed["auto"]
