"""llama.cpp's own tests. Both pass vacuously without us, so the counts are checked too."""

import csv
import re

import pytest

import architectures
from logits import expect_stock_predictions
from running import not_knowing, rig, run

pytestmark = pytest.mark.slow

# The GPUs read these only as constants, which they pack.
PACKED_ONLY_TYPES = """
    iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s q1_0 q2_0 tq1_0 tq2_0 nvfp4
    """.split()
WEIGHT_ONLY_TYPES = "q2_K q3_K q4_K q5_K q6_K iq4_xs mxfp4".split() + PACKED_ONLY_TYPES
CACHE_TYPES = "f32 f16 bf16 f8_e4m3 q8_0 q4_0 q4_1 q5_0 q5_1 iq4_nl".split()
OUR_TYPES = {"i32", "i64", *CACHE_TYPES, *WEIGHT_ONLY_TYPES}
OUR_OPS = set(
    """
    ADD SUB MUL DIV ADD_ID SCALE CLAMP SQR SQRT LOG SIN COS FILL LEAKY_RELU ABS SGN NEG STEP TANH
    ELU RELU SIGMOID GELU GELU_ERF GELU_QUICK SILU HARDSWISH HARDSIGMOID EXP EXPM1 SOFTPLUS XIELU
    FLOOR CEIL ROUND TRUNC REGLU GEGLU GEGLU_ERF GEGLU_QUICK SWIGLU SWIGLU_OAI SWIGLU_CLAMP DUP CONT
    CPY GET_ROWS SET_ROWS CONCAT NORM RMS_NORM L2_NORM SUM_ROWS MEAN SOFT_MAX ROPE ARGSORT TOP_K
    MUL_MAT MUL_MAT_ID FLASH_ATTN_EXT
    IM2COL CONV_2D CONV_2D_DW POOL_1D POOL_2D UPSCALE PAD
    SSM_CONV SSM_SCAN GATED_DELTA_NET RWKV_WKV6 RWKV_WKV7 GATED_LINEAR_ATTN
    ACC SET CUMSUM ARGMAX COUNT_EQUAL SUM REPEAT GROUP_NORM OUT_PROD DIAG TRI SOLVE_TRI ROPE_BACK
    CONV_TRANSPOSE_1D CONV_TRANSPOSE_2D IM2COL_3D CONV_3D COL2IM_1D PAD_REFLECT_1D ROLL ARANGE
    TIMESTEP_EMBEDDING LIGHTNING_INDEXER TOP_K_MASK DSV4_HC_COMB DSV4_HC_PRE DSV4_HC_POST
    """.split()
)
# Encoding these types is ggml's to define, and no cache needs it quickly.
# And an expression reads no F8.
EXCEPTIONS = re.compile(rf"(CPY|SET_ROWS) .*type_dst=({'|'.join(WEIGHT_ONLY_TYPES)})|ADD type=f8_")
# Cases of several nodes, but for those that read results which they have not marked as outputs.
SEVERAL_NODES = """
    ADD_ADD ADD_GELU_MUL ADD_RMS_NORM ADD_SILU_MUL GELU_MUL SILU_MUL RELU_SQR SOFTCAP MUL_MAT_ADD
    MUL_MAT_FUSION NORM_MUL_ADD NORM_SCALE RMS_NORM_MUL_ADD RMS_NORM_MUL_ROPE RMS_NORM_SCALE
    ROPE_SET_ROWS SNAKE_FUSE TOPK_MOE GROUP_NORM_MUL_ADD
    """.split()


def cases(out):
    return list(csv.DictReader(out.splitlines()))


def supported(out):
    return {(row["op_name"], row["op_params"]) for row in cases(out) if row["supported"] == "1"}


def strictly(native, *arguments, env=None):
    command = [native / "test-backend-ops", *arguments, "-b", "RIG0"]
    return rig(*command, options=["--strict"], env=env, timeout=7200)


def test_every_case_of_our_ops_and_types_is_supported(native):
    stock = supported(
        run(native / "test-backend-ops", "support", "-b", "CPU", "--output", "csv").out
    )
    wanted = {
        (op, params)
        for op, params in stock
        if op in OUR_OPS and set(re.findall(r"type\w*=(\w+)", params)) <= OUR_TYPES
    }
    missing = wanted - supported(strictly(native, "support", "--output", "csv").out)
    print(f"{len(wanted)} cases, {len(missing)} exceptions")
    assert len(wanted) > 10000
    assert [case for case in missing if not EXCEPTIONS.match(" ".join(case))] == []


def expect_all_to_pass(result, at_least):
    passed, total = map(int, re.search(r"(\d+)/(\d+) tests passed", result.out).groups())
    print(f"{passed} of {total} passed")
    assert passed == total >= at_least
    assert result.ran_whole_on("cpu")


def test_backend_ops(native):
    expect_all_to_pass(strictly(native, "test"), at_least=12000)


def test_backend_ops_that_span_several_nodes_also_pass_fused(native):
    env = {"OUTRIGGER_PRIVATE": "any", "OUTRIGGER_POISON": "1"}
    result = strictly(native, "test", "-o", ",".join(SEVERAL_NODES), env=env)
    expect_all_to_pass(result, at_least=500)
    assert result.report["counters"]["kernels"] < result.report["nodes"]["cpu"]


@pytest.mark.parametrize("poison", ["0", "1"])
def test_llama_archs(native, poison):
    result = rig(native / "test-llama-archs", env={"OUTRIGGER_POISON": poison}, timeout=3600)
    table = re.sub(r"\x1b\[[0-9;]*m", "", result.out + result.err)
    rows = [
        [cell.strip() for cell in line.split("|")[1:]]
        for line in table.splitlines()
        if line[:1] == "|"
    ]

    def passing(device):
        return {(row[0], row[2]) for row in rows if device in row[1] and row[3].startswith("OK")}

    print(f"{len(passing('RIG0'))} RIG0 rows and {len(passing('Meta'))} tensor-split rows passed")
    assert "nan)" not in table and "FAIL" not in table
    assert passing("RIG0") == passing("(CPU)") and len(passing("RIG0")) >= 126
    assert len(passing("Meta")) >= 100
    assert result.report["nodes"]["host"] == 0


def test_a_weight_that_is_handed_back_gets_the_hosts_repacking(native, tmp_path):
    model = tmp_path / "mxfp4.gguf"
    run(native / "llama-quantize", architectures.write("qwen3moe", tmp_path), model, "MXFP4_MOE")
    # We take every type that the host repacks on x86-64, so it is the op that must be unknown.
    env = not_knowing("MUL_MAT_ID")
    result = expect_stock_predictions(native, model, env=env)
    assert result.report["counters"]["weights_packed"] == 18
