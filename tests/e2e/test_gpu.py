"""What both GPU drivers are held to, on software devices."""

import json
import re

import pytest

import architectures
import gpus
import models
import pictures
from gpus import CLAMPS, DRIVERS, SETUPS, calls_seen, expect_silence, on
from logits import mean_divergence, predictions
from outrigger import COMMAND, PLUGIN
from running import run, serving

slow = pytest.mark.slow
# With textures, opencl uses all that it has. These share their kernels, which are slow to compile.
FULLEST = ["vulkan", "opencl-textures"]


def cases(quick, every=()):
    """Pairs of a setup and a clamp, of which all but the quick ones are slow."""
    rest = [pytest.param(*each, marks=slow) for each in every if each not in quick]
    return pytest.mark.parametrize(("gpu", "clamp"), [*quick, *rest], indirect=["gpu"])


def everywhere(setups, clamps=("none", *CLAMPS)):
    return [(setup, clamp) for setup in setups for clamp in clamps]


# ---- Right answers ----------------------------------------------------------------------------


@pytest.mark.sanitized
@cases([*everywhere(["vulkan"], ["none", "minimum", "mali-g610"]), ("opencl-textures", "none")])
def test_a_sample_of_conformance(gpu, clamp, tmp_path):
    gpu.validated().clamped(clamp).given(OUTRIGGER_DUMP=tmp_path).checks("a_sample*")
    assert len(gpu.valid_kernels(tmp_path)) > (20 if gpu.name == "vulkan" else 12)


def expect_conformance(gpu, folder):
    env = gpu.validated().given(OUTRIGGER_DUMP=folder).env
    report = folder / "cases.json"
    words = ["check", "--device", gpu.name, "--json", report, "--timeout", 1200]
    result = run(*gpu.front, COMMAND, *words, env=env, timeout=14400)
    (device,) = json.loads(report.read_text())["devices"]
    declined = [case for case in device["cases"] if case["verdict"] == "declined"]
    for_size = [
        case["reason"]
        for case in declined
        if not re.search("only as constant weights|only in a plain copy", case["reason"])
    ]
    # The smallest devices have no room for heads of over 1,024.
    assert all(re.match("heads of (1056|1088) .* do not fit a group", each) for each in for_size)
    assert sum("/fixed/" in case["name"] for case in declined) == 12
    passed = device["passed"]
    kernels = gpu.valid_kernels(folder)
    print(f"{passed} cases, {len(kernels)} kernels")
    assert passed + len(for_size) >= 3731 and len(for_size) <= 2
    expect_silence(result)
    return kernels


@cases([], [*everywhere(FULLEST), ("opencl", "none"), ("rusticl", "mali-g610")])
def test_conformance(gpu, clamp, tmp_path):
    expect_conformance(gpu.clamped(clamp), tmp_path)


@slow
@on("vulkan")
def test_conformance_in_cooperative_matrices(gpu, tmp_path):
    names = {
        path.name.rpartition("-")[0] for path in expect_conformance(gpu.with_matrices(), tmp_path)
    }
    assert {"matrix matmul", "matrix attention"} <= names


@cases([], [("swiftshader", "none"), ("oclgrind", "adreno-740")])
def test_a_sample_of_conformance_on_other_compilers(gpu, clamp):
    result = gpu.clamped(clamp).checks("a_sample*")
    assert not re.search("data race|Invalid (read|write)|divergence", result.err), result.err[:3000]


@pytest.mark.parametrize("which", ["matrices_keep*", pytest.param("matrices_*", marks=slow)])
@on("vulkan")
def test_cooperative_matrices_on_hard_data(gpu, which, tmp_path):
    gpu.validated().with_matrices().given(OUTRIGGER_DUMP=tmp_path).checks(which)
    gpu.valid_kernels(tmp_path)


@slow
@on("vulkan")
def test_a_tiny_model_in_cooperative_matrices(gpu, llama, tiny):
    model = models.quantised(tiny, "Q4_K_M", llama)
    gpu.validated().with_matrices().expect_whole_model(llama, model, "-fa", "on")


@slow
@pytest.mark.parametrize("setting", ["none", "pi5", "adreno-740", "matrices"])
@on("vulkan")
def test_every_tile_that_autotuning_may_choose(gpu, setting):
    gpu = gpu.with_matrices() if setting == "matrices" else gpu.clamped(setting)
    gpu.validated().checks("tiles_*")


@on("vulkan")
def test_autotuning_says_that_it_is_working_and_is_done_once(gpu, tmp_path):
    result = gpu.given(OUTRIGGER_AUTOTUNE="on", OUTRIGGER_CACHE=tmp_path).checks("autotuning_*")
    # Of three openings of the device, one meets the matmul first and one the attention.
    assert result.err.count("timing kernels for this GPU") == 2


@slow
@on(*FULLEST)
def test_the_tiles_of_a_discrete_gpu(gpu):
    gpu.validated().clamped("adreno-740").checks("a_discrete*")


@on("vulkan")
def test_f16_arithmetic_does_not_overflow(gpu):
    """PoCL has none."""
    gpu.validated().clamped("mali-g610").checks("products_beyond*")


@pytest.mark.sanitized
@on("vulkan", pytest.param("opencl-textures", marks=slow))
def test_the_generators_habits(gpu):
    gpu.validated().checks("it_*")


@cases([], everywhere(FULLEST, ["none", "minimum"]))
def test_random_graphs(gpu, clamp):
    gpu.validated().clamped(clamp).checks("random_graphs*")


@cases(
    [*everywhere(FULLEST, ["none"]), *everywhere(["vulkan"], ["minimum", "adreno-740"])],
    everywhere(SETUPS),
)
def test_a_tiny_model(gpu, clamp, llama, tiny):
    model = models.quantised(tiny, "Q4_K_M", llama)
    result = gpu.validated().clamped(clamp).expect_whole_model(llama, model, "-fa", "on")
    counters = result.report["counters"]
    assert ("bytes_staged" in counters) == ((gpu.name, clamp) == ("vulkan", "minimum"))
    assert ("textures" in counters) == (gpu.env.get("OUTRIGGER_TEXTURES") == "on")


def describe(gpu, host, *arguments, n_floats):
    result, _ = pictures.describe(host, *arguments, n_floats=n_floats, device=gpu.name, env=gpu.env)
    assert result.ran_whole_on(gpu.name)
    expect_silence(result)
    return result


@cases([], everywhere(FULLEST))
def test_more_tiny_models(gpu, clamp, llama, tiny, tmp_path):
    gpu = gpu.validated().clamped(clamp)
    for arguments in ("-fa off", "-fa on -ub 1", "-fa on -ctk q8_0 -ctv q4_0"):
        gpu.expect_whole_model(llama, tiny, *arguments.split())
    gpu.expect_whole_model(llama, architectures.write("qwen3moe", tmp_path))
    options = ["-p", "what", "-n", "2", "--chat-template", "smolvlm"]
    describe(gpu, llama, tiny, models.generated("tiny-vision"), tmp_path, *options, n_floats=1024)


@slow
@pytest.mark.parametrize(
    ("gpu", "kind", "clamp"),
    [(setup, kind, "none") for setup in FULLEST for kind in ("Q8_0", "Q4_K_M")]
    + [("vulkan", "Q4_K_M", "minimum")],
    indirect=["gpu"],
)
def test_smollm2_diverges_from_stock_no_more_than_cpu_may(gpu, native, smollm2, kind, clamp):
    model = models.quantised(smollm2, kind, native)
    size = {"context": 512, "chunks": 6}
    stock, _ = predictions(native, model, "-fa", "on", **size)
    own = mean_divergence(stock, predictions(native, model, "-fa", "off", **size)[0])
    env = gpu.clamped(clamp).env
    ours, result = predictions(native, model, "-fa", "on", device=gpu.name, env=env, **size)
    divergence = mean_divergence(stock, ours)
    print(f"{kind}, clamp {clamp}: {divergence:.6f}; stock from itself {own:.6f}")
    assert result.ran_whole_on(gpu.name)
    assert divergence <= max(0.002, 2 * own)


@slow
@on(*FULLEST)
def test_smolvlm2(gpu, native, tmp_path):
    options = ["-p", "What shape is this?", "-n", "24"]
    result = describe(gpu, native, *models.smolvlm2(), tmp_path, *options, n_floats=64 * 576)
    assert "circle" in result.out.lower()


# ---- What it asks of the device ---------------------------------------------------------------


@cases(everywhere(["vulkan"], ["none", "minimum"]), [("opencl-textures", "none")])
def test_steady_decoding_makes_and_records_nothing(gpu, clamp, llama, tiny):
    watched = gpu.watched().clamped(clamp)
    watched.decode(llama, tiny, 1)  # so that both find the same kernels in the cache
    short, long = (watched.decode(llama, tiny, n_tokens) for n_tokens in (8, 40))
    before, after = calls_seen(short), calls_seen(long)
    assert after["submitted"] >= before["submitted"] + 32
    assert (after["made"], after["begun"]) == (before["made"], before["begun"])
    assert long.ran_whole_on(gpu.name)
    assert long.report["counters"]["waits"] == short.report["counters"]["waits"] + 32
    assert long.report["counters"]["metadata_buffers"] == long.report["compiles"]


def test_the_plugin_is_small(tmp_path):
    run("strip", "-o", tmp_path / "plugin", PLUGIN)
    assert (tmp_path / "plugin").stat().st_size < 3e6


# ---- When things go wrong ---------------------------------------------------------------------


@pytest.mark.parametrize(
    ("gpu", "fault"),
    [*((each, "reject") for each in FULLEST), ("vulkan", "null")],
    indirect=["gpu"],
)
def test_a_kernel_that_does_not_compile_goes_to_the_cpu(gpu, fault, llama, tiny, tmp_path):
    result = gpu.with_faults(llama, tiny, tmp_path, FAULT=fault, FAULTY_KERNEL="rope")
    assert re.search(r"the rope kernel did not compile .*, so .* are declined", result.err)
    nodes = result.report["nodes"]
    assert nodes[gpu.name] > nodes["cpu"] > 0
    assert result.report["counters"]["launches"] > result.report["graphs"]


@pytest.mark.parametrize(
    ("gpu", "kernel", "feature"),
    [
        ("vulkan", "row reduction", "subgroups"),
        pytest.param("opencl-textures", "matmul", "textures", marks=slow),
    ],
    indirect=["gpu"],
)
def test_a_kernel_that_does_not_compile_first_tries_a_plain_one(
    gpu, kernel, feature, llama, tiny, tmp_path
):
    faults = {"FAULT": "reject", "FAULTY_KERNEL": kernel, "FAULTY_WITH": feature}
    result = gpu.with_faults(llama, tiny, tmp_path, **faults)
    assert re.search(rf"{kernel} kernel did not compile .* get plain kernels", result.err)
    assert result.ran_whole_on(gpu.name)


@on("vulkan", pytest.param("opencl-textures", marks=slow))
def test_a_matmul_that_is_silently_wrong_goes_to_the_cpu(gpu, llama, tiny, tmp_path):
    result = gpu.with_faults(llama, tiny, tmp_path, FAULT="miscompile", FAULTY_KERNEL="matmul")
    assert re.search(r"the q6_k matmul kernel failed its self-test.* are declined", result.err)
    assert result.report["nodes"]["cpu"] > 0 and result.report["nodes"][gpu.name] > 0


@pytest.mark.parametrize("op", ["recurrence", "attention"])
@on("vulkan")
def test_another_kernel_that_is_silently_wrong_goes_to_the_cpu(
    gpu, op, llama, tiny, model_of, tmp_path
):
    faulty = gpu.watched(FAULT="miscompile", FAULTY_KERNEL=op, OUTRIGGER_CACHE=tmp_path)
    model = model_of("qwen35-odd") if op == "recurrence" else tiny
    result = faulty.expect_stock_predictions(llama, model, "-fa", "on")
    assert re.search(rf"the {op} kernel failed its self-test.* are declined", result.err)
    assert result.report["nodes"][gpu.name] > result.report["nodes"]["cpu"] > 0


@on("vulkan")
def test_a_norm_that_is_silently_wrong_goes_to_the_cpu(gpu, tmp_path):
    faulty = gpu.watched(
        FAULT="miscompile", FAULTY_KERNEL="row reduction", OUTRIGGER_CACHE=tmp_path
    )
    warnings = faulty.checks("miscompiled_*").err
    assert re.search(r"the norm kernel failed its self-test.* are declined", warnings)


@on("vulkan")
def test_skipping_the_self_tests_gives_a_warning(gpu):
    faulty = gpu.watched(FAULT="miscompile", FAULTY_KERNEL="test", OUTRIGGER_SELF_TEST=0)
    result = run(COMMAND, "devices", env=faulty.env)
    assert re.search("^vulkan +llvmpipe", result.out, re.M)
    assert "OUTRIGGER_SELF_TEST is off, so wrong answers" in result.err


@on("vulkan")
def test_a_device_that_hangs_gives_an_error(gpu, llama, tiny):
    result = gpu.watched(HUNG_AFTER=20).decode(llama, tiny, 40, check=False)
    assert result.status == 1 and "vulkan has hung: its work was not done in 120 s" in result.err


@pytest.mark.parametrize(
    ("gpu", "fault", "listed", "name"),
    [
        *((each, "dot", "integer dot", "integer dot products") for each in DRIVERS),
        ("opencl-textures", "textures", "textures", "textures"),
    ],
    indirect=["gpu"],
)
def test_a_feature_that_fails_its_self_test_is_not_used(gpu, fault, listed, name, tmp_path):
    gpu = gpu.clamped("mali-g610")
    assert f", {listed}," in gpu.description()
    gpu = gpu.watched(FAULT="miscompile", FAULTY_KERNEL="test", FAULTY_WITH=fault)
    result = run(COMMAND, "devices", env=gpu.given(OUTRIGGER_CACHE=tmp_path).env)
    (line,) = (each for each in result.out.splitlines() if each.startswith(f"{gpu.name} "))
    assert "clamped to mali-g610" in line and listed not in line
    assert f"not using {name}, since" in result.err


@on(*DRIVERS)
def test_a_device_that_gets_the_basics_wrong_is_not_opened(gpu, tmp_path):
    env = gpu.watched(FAULT="miscompile", FAULTY_KERNEL="test", OUTRIGGER_CACHE=tmp_path).env
    result = run(COMMAND, "check", "--device", gpu.name, env=env, check=False)
    assert result.status == 2 and f"{gpu.name} failed its self-test" in result.err


@on(*FULLEST)
@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"LOST_AFTER": "20"}, "the device was lost"),
        ({"MEMORY_MIB": "2"}, "the device's memory is full"),
    ],
)
def test_a_failing_device_gives_an_error(gpu, llama, tiny, faults, message):
    result = gpu.watched(**faults).decode(llama, tiny, 40, check=False)
    assert result.status == 1 and message in result.err


@on("vulkan", pytest.param("opencl-textures", marks=slow))
def test_a_server_that_loses_its_device_gives_errors_and_not_answers(gpu, llama, tiny):
    model = models.quantised(tiny, "Q4_K_M", llama)
    arguments = ["-m", model, "-fa", "on", "-c", 512, "-t", 1]
    request = {"prompt": [1, 2], "n_predict": 4, "ignore_eos": True, "grammar": "root ::= [a-z]+"}
    with serving(llama, *arguments, device=gpu.name, env=gpu.watched(LOST_AFTER=100).env) as server:
        assert server.ask("/completion", request)["tokens_predicted"] == 4
        for _ in range(2):
            with pytest.raises(OSError, match="gave 500.*Compute error"):
                server.ask("/completion", request | {"n_predict": 200})
    assert server.log.count("the device was lost") >= 2


@pytest.mark.sanitized
@on(*FULLEST)
def test_any_call_to_the_device_may_fail(gpu):
    gpu.watched().checks("any_call*")


@on(*DRIVERS)
def test_any_allocation_may_fail_while_opening(gpu):
    gpu.clamped("minimum").checks("opening_*")


@on(*DRIVERS)
def test_the_cache_is_used_and_is_rebuilt_if_damaged(gpu, tmp_path):
    def cached_bytes(warns=False):
        result = gpu.watched(OUTRIGGER_CACHE=tmp_path).checks("it_cuts*")
        assert ("rebuilding the kernel cache" in result.err) == warns
        return calls_seen(result)["cached"]

    assert cached_bytes() == 0
    whole = cached_bytes()
    for file in (tmp_path / "kernels").iterdir():
        good = file.read_bytes()
        file.write_bytes(good[:9] + bytes([good[9] ^ 1]) + good[10:])
    assert cached_bytes(warns=True) == 0 and cached_bytes() == whole > 0


WRONG_SETTINGS = [
    ("vulkan", {"OUTRIGGER_LIMITS": "pi4"}, "must be none, minimum, pi5, mali-g610 or adreno"),
    ("vulkan", {"OUTRIGGER_VULKAN_LIBRARY": "libm.so.6"}, "libm.so.6 is not a Vulkan loader"),
    ("vulkan", {"OUTRIGGER_VULKAN_LIBRARY": "/none.so"}, "/none.so is not installed"),
    ("vulkan", {"VK_ICD_FILENAMES": "/none.json"}, "no Vulkan driver is installed"),
    ("vulkan", {"OUTRIGGER_TEXTURES": "on"}, "the driver has none on this device"),
    ("vulkan", {"OUTRIGGER_GPU_FEATURES": "no-subgrups"}, "is 'subgrups', but must be f16-unp"),
    ("vulkan", {"OUTRIGGER_AUTOTUNE": "maybe"}, "OUTRIGGER_AUTOTUNE is 'maybe'"),
    ("vulkan", {"OUTRIGGER_SELF_TEST": "maybe"}, "OUTRIGGER_SELF_TEST is 'maybe'"),
    ("opencl", {"OUTRIGGER_GPU_FEATURES": "matrices"}, "matrices, which the device lacks"),
    ("vulkan:1", {}, "there is no vulkan:1; the last is vulkan:0"),
    ("opencl", {"OUTRIGGER_OPENCL_LIBRARY": "libm.so.6"}, "is not OpenCL 1.2: it lacks clGetPl"),
    ("opencl", {"OUTRIGGER_OPENCL_LIBRARY": "/none.so"}, "/none.so is not installed"),
    ("opencl", {"OCL_ICD_VENDORS": "/none"}, "finds no OpenCL device"),
    ("opencl", {"OUTRIGGER_TEXTURES": "maybe"}, "'maybe', but must be auto, on, off"),
    ("opencl", {"OUTRIGGER_CLBLAST": "maybe"}, "OUTRIGGER_CLBLAST is 'maybe'"),
    ("opencl:1", {}, "there is no opencl:1; the last is opencl:0"),
]


@pytest.mark.parametrize(("device", "env", "message"), WRONG_SETTINGS)
def test_a_wrong_setting_is_explained(device, env, message):
    env = gpus.find(device.split(":")[0]).env | env
    result = run(COMMAND, "check", "--device", device, env=env, check=False)
    assert result.status == 2 and message in result.err


@on(*DRIVERS)
def test_auto_passes_over_a_software_gpu(gpu):
    devices = json.loads(run(COMMAND, "devices", "--json", env=gpu.env).out)["devices"]
    (listed,) = (each for each in devices if each["name"] == gpu.name)
    assert listed["available"] and not listed["auto"]
