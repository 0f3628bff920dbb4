"""llama.cpp's op suite on software GPUs. It passes vacuously without us, so it is counted too."""

import functools
import math
import re
import zlib

import pytest

import gpus
from gpus import DRIVERS, SETUPS, expect_silence, on
from running import rig, run
from test_upstream_suites import OUR_OPS, OUR_TYPES, PACKED_ONLY_TYPES, SEVERAL_NODES, supported

pytestmark = pytest.mark.slow

# A software GPU would take hours over the whole suite.
MOST_PRODUCTS = 2**28
ATTENTION_SAMPLE = 16
N_SHARDS = 8
LONGEST_SORT = 4096
# Each of these has a tensor that is larger than lavapipe's bindings.
HUGE = re.compile(
    r"be1=700,|m=80000,|n=2105344,|n=65536,|n=8192,k=4096,|1100,33000,|2,16777217,|\[32769,"
)


def strictly(native, gpu, *arguments):
    command = [native / "test-backend-ops", *arguments, "-b", "RIG0"]
    return rig(*command, device=gpu.name, options=["--strict"], env=gpu.env, timeout=3600)


def product(params, names):
    found = (re.search(rf"\b{name}=(\[[\d,]+\]|\d+)", params) for name in names.split())
    return math.prod(int(n) for each in found if each for n in re.findall(r"\d+", each[1]))


def is_affordable(op, params):
    if op == "FLASH_ATTN_EXT":
        is_sampled = zlib.crc32(params.encode()) % ATTENTION_SAMPLE == 0
        return is_sampled and 2 * product(params, "hsk nh nr23 kv nb") <= MOST_PRODUCTS
    return "MUL_MAT" not in op or product(params, "m n k bs nr n_used batch_dims") <= MOST_PRODUCTS


@functools.cache
def stock_cases(native):
    command = [native / "test-backend-ops", "support", "-b", "CPU", "--output", "csv"]
    return supported(run(*command).out)


@functools.cache
def cases_on(native, setup):
    """Those that a driver supports, and that stock's CPU backend can check."""
    gpu = gpus.Gpu("cpu", {}) if setup == "cpu" else gpus.find(setup)
    return stock_cases(native) & supported(strictly(native, gpu, "support", "--output", "csv").out)


@pytest.mark.parametrize("setup", SETUPS[1:])
def test_opencl_supports_what_vulkan_does(native, setup):
    ours, theirs = cases_on(native, setup), cases_on(native, "vulkan")
    print(f"{len(ours)} supported, and {len(theirs)} by vulkan")
    assert ours >= theirs and all(HUGE.search(params) for _, params in ours - theirs)


@pytest.mark.parametrize("setup", DRIVERS)
def test_it_supports_what_cpu_does_but_for_long_sorts_and_huge_tensors(native, setup):
    cases = cases_on(native, setup)
    wanted = {
        (op, params)
        for op, params in cases_on(native, "cpu")
        if op in OUR_OPS and set(re.findall(r"type\w*=(\w+)", params)) <= OUR_TYPES
    }
    # Those types are weights, and a matmul or a gather is all that a model does with one.
    packed_only = re.compile(rf"type\w*=({'|'.join(PACKED_ONLY_TYPES)})\b")
    missing = {
        (op, params)
        for op, params in wanted - cases
        if op in ("MUL_MAT", "MUL_MAT_ID", "GET_ROWS") or not packed_only.search(params)
    }
    sorts = {
        (op, params)
        for op, params in missing
        if op in ("ARGSORT", "TOP_K") and int(re.search(r"ne=\[(\d+)", params)[1]) > LONGEST_SORT
    }
    print(f"{len(cases)} supported; of {len(wanted)}, {len(missing)} not, {len(sorts)} being sorts")
    assert len(wanted) > 10000
    assert [case for case in missing - sorts if not HUGE.search(case[1])] == []


def count_passes(native, gpu, *filters):
    result = strictly(native, gpu, "test", *filters)
    passed, total = map(int, re.search(r"(\d+)/(\d+) tests passed", result.out).groups())
    assert passed == total and result.ran_whole_on(gpu.name)
    # The suite looks at intermediate results, which OUTRIGGER_PRIVATE=any hides on any device.
    result.err = re.sub(r"outrigger: the program read .*", "", result.err)
    expect_silence(result)
    return passed


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize("shard", range(N_SHARDS))
def test_backend_ops(native, setup, tmp_path, shard):
    affordable = sorted(case for case in cases_on(native, setup) if is_affordable(*case))
    size = math.ceil(len(affordable) / N_SHARDS)
    chosen = affordable[shard * size :][:size]
    names = [f"{op}({params})" for op, params in chosen]
    gpu = gpus.find(setup).validated().given(OUTRIGGER_DUMP=tmp_path)
    batches = (
        names[first : first + 400] for first in range(0, len(names), 400)
    )  # of under 128 KiB
    n_passed = sum(count_passes(native, gpu, "-o", ",".join(batch)) for batch in batches)
    print(f"{n_passed} passed, for {len(chosen)} distinct cases of {len(affordable)}")
    assert n_passed >= len(chosen) > 900
    gpu.valid_kernels(tmp_path)


@on(*SETUPS)
def test_cases_of_several_nodes_pass_fused(native, gpu):
    """These are not listed beforehand, so a pattern leaves out all but the small gated matmuls."""
    gpu = gpu.validated().given(OUTRIGGER_PRIVATE="any", OUTRIGGER_POISON=1)
    small = r"^(?!.*with_gate=)|^type=(f16|q4_0),.*,m=1,n=32,k=256,.*batch_dims=\[1,1\]"
    n_passed = count_passes(native, gpu, "-o", ",".join(SEVERAL_NODES), "-p", small)
    print(f"{n_passed} passed")
    assert n_passed > 200
