"""llama.cpp's op suite on lavapipe. It passes vacuously without us, so counts are checked too."""

import math
import re
import zlib

import pytest

from running import rig, run
from test_upstream_suites import OUR_OPS, OUR_TYPES, SEVERAL_NODES, supported
from test_vulkan import expect_silence, expect_valid_kernels, lavapipe, validated  # noqa: F401

pytestmark = pytest.mark.slow

# A software GPU would take hours over the whole suite.
MOST_PRODUCTS = 2**28
ATTENTION_SAMPLE = 16
N_SHARDS = 8
LONGEST_SORT = 4096


def strictly(native, env, *arguments, device="vulkan"):
    command = [native / "test-backend-ops", *arguments, "-b", "RIG0"]
    return rig(*command, device=device, options=["--strict"], env=env, timeout=3600)


def product(params, names):
    found = (re.search(rf"\b{name}=(\[[\d,]+\]|\d+)", params) for name in names.split())
    return math.prod(int(n) for each in found if each for n in re.findall(r"\d+", each[1]))


def is_affordable(op, params):
    if op == "FLASH_ATTN_EXT":
        is_sampled = zlib.crc32(params.encode()) % ATTENTION_SAMPLE == 0
        return is_sampled and 2 * product(params, "hsk nh nr23 kv nb") <= MOST_PRODUCTS
    return "MUL_MAT" not in op or product(params, "m n k bs nr n_used batch_dims") <= MOST_PRODUCTS


@pytest.fixture(scope="module")
def stock(native):
    command = [native / "test-backend-ops", "support", "-b", "CPU", "--output", "csv"]
    return supported(run(*command).out)


@pytest.fixture(scope="module")
def cases(native, lavapipe, stock):  # noqa: F811
    """Those that the driver supports, and that stock's CPU backend can check."""
    return stock & supported(strictly(native, lavapipe, "support", "--output", "csv").out)


def test_it_supports_what_cpu_does_but_for_long_sorts_and_huge_tensors(native, stock, cases):
    on_cpu = supported(strictly(native, {}, "support", "--output", "csv", device="cpu").out)
    wanted = {
        (op, params)
        for op, params in on_cpu & stock
        if op in OUR_OPS and set(re.findall(r"type\w*=(\w+)", params)) <= OUR_TYPES
    }
    missing = wanted - cases
    sorts = {
        (op, params)
        for op, params in missing
        if op in ("ARGSORT", "TOP_K") and int(re.search(r"ne=\[(\d+)", params)[1]) > LONGEST_SORT
    }
    print(f"{len(cases)} supported; of {len(wanted)}, {len(missing)} not, {len(sorts)} being sorts")
    assert len(wanted) > 10000
    # Each of the rest has a tensor that is larger than lavapipe's bindings.
    huge = re.compile(r"be1=700,|m=80000,|n=2105344,|n=65536,|1100,33000,")
    assert [case for case in missing - sorts if not huge.search(case[1])] == []


def count_passes(native, env, *filters):
    result = strictly(native, env, "test", *filters)
    passed, total = map(int, re.search(r"(\d+)/(\d+) tests passed", result.out).groups())
    assert passed == total and result.ran_whole_on("vulkan")
    # The suite looks at intermediate results, which OUTRIGGER_PRIVATE=any hides on any device.
    result.err = re.sub(r"outrigger: the program read .*", "", result.err)
    expect_silence(result)
    return passed


@pytest.mark.parametrize("shard", range(N_SHARDS))
def test_backend_ops(native, validated, cases, tmp_path, shard):  # noqa: F811
    affordable = sorted(case for case in cases if is_affordable(*case))
    size = math.ceil(len(affordable) / N_SHARDS)
    chosen = affordable[shard * size :][:size]
    names = [f"{op}({params})" for op, params in chosen]
    env = validated | {"OUTRIGGER_DUMP": str(tmp_path)}
    batches = (
        names[first : first + 400] for first in range(0, len(names), 400)
    )  # of under 128 KiB
    n_passed = sum(count_passes(native, env, "-o", ",".join(batch)) for batch in batches)
    print(f"{n_passed} passed, for {len(chosen)} distinct cases of {len(affordable)}")
    assert n_passed >= len(chosen) > 900
    expect_valid_kernels(tmp_path)


def test_cases_of_several_nodes_pass_fused(native, validated):  # noqa: F811
    """These are not listed beforehand, so a pattern leaves out all but the small gated matmuls."""
    env = validated | {"OUTRIGGER_PRIVATE": "any", "OUTRIGGER_POISON": "1"}
    small = r"^(?!.*with_gate=)|^type=(f16|q4_0),.*,m=1,n=32,k=256,.*batch_dims=\[1,1\]"
    n_passed = count_passes(native, env, "-o", ",".join(SEVERAL_NODES), "-p", small)
    print(f"{n_passed} passed")
    assert n_passed > 200
