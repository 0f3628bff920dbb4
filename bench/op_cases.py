"""The op sweep: every inference op of ggml, at shapes that real models have."""

from collections.abc import Callable
from typing import Any

import op_builders as ops
from ggml_graph import Build, Tensor, Type

CASES: dict[str, Build] = {}

PROMPT, TOKEN = (256, 4096), (1, 4096)
LAYERS = 16
MAXIMUM, AVERAGE = 0, 1
SCALINGS = {"nearest": 0, "bilinear": 1, "bicubic": 2}
NEOX = 2


def add(
    name: str, one: Callable[..., Tensor], *arguments: Any, times: int = 1, **more: Any
) -> None:
    """A small op is repeated on separate tensors, so that starting a graph is not what is timed."""
    assert name not in CASES, name
    CASES[name] = lambda g: [one(g, *arguments, **more) for _ in range(times)]


def small(name: str, one: Callable[..., Tensor], *arguments: Any, **more: Any) -> None:
    add(name, one, *arguments, times=LAYERS, **more)


def unary(label: str, name: str, shape: ops.Shape, *arguments: Any, **more: Any) -> None:
    add(f"{name} {label}".strip(), ops.unary, name, shape, *arguments, **more)


def binary(label: str, name: str, a: ops.Shape, b: ops.Shape, *arguments: Any, **more: Any) -> None:
    add(f"{name} {label}".strip(), ops.binary, name, a, b, *arguments, **more)


def add_elementwise() -> None:
    functions = """abs sgn neg step tanh elu relu sigmoid gelu gelu_erf gelu_quick silu hardswish
        hardsigmoid exp expm1 softplus floor ceil round trunc sqr sqrt log sin cos"""
    for name in functions.split():
        unary("prompt", name, (64, 4096))
    for name, *numbers in (
        ("scale", 0.5),
        ("scale_bias", 0.5, 1.0),
        ("clamp", -0.5, 0.5),
        ("leaky_relu", 0.1, False),
        ("xielu", 0.8, 0.8, 0.5, -1e-6),
        ("fill", 1.0),
        ("swiglu",),
    ):
        unary("prompt", name, PROMPT, *numbers)
    for name in ("silu", "gelu", "sigmoid"):
        unary("token", name, TOKEN, times=LAYERS)
        unary("short rows", name, (4096, 6))
    unary("token", "scale", TOKEN, 0.5, times=LAYERS)
    unary("f16", "gelu", PROMPT, kind=Type.F16)
    unary("f16", "relu", PROMPT, kind=Type.F16)
    for name in ("add", "sub", "mul", "div"):
        binary("prompt", name, PROMPT, PROMPT)
    for name in ("add", "mul"):
        binary("token", name, TOKEN, TOKEN, times=LAYERS)
        binary("a row", name, PROMPT, TOKEN)
        binary("a column", name, PROMPT, (256, 1))
        binary("a scalar", name, PROMPT, (1, 1))
        binary("a channel", name, (256, 14, 14), (256, 1, 1))
        binary("short rows", name, (512, 16, 4), (16, 4))
        binary("f16", name, PROMPT, PROMPT, kind=Type.F16)
    binary("by each token's sum", "div", (512, 8), (512, 1), times=LAYERS)
    for name in ("swiglu", "geglu", "reglu", "geglu_erf", "geglu_quick"):
        binary("prompt", f"{name}_split", PROMPT, PROMPT)
    binary("token", "swiglu_split", TOKEN, TOKEN, times=LAYERS)
    binary("prompt", "swiglu_oai", PROMPT, PROMPT, 1.702, 7.0)
    small("add_id token", ops.expert_biases, 1)
    add("add_id prompt", ops.expert_biases, 64)


def add_rows() -> None:
    for name in ("rms_norm", "norm", "l2_norm"):
        unary("prompt", name, PROMPT, 1e-5)
        unary("token", name, TOKEN, 1e-5, times=LAYERS)
        unary("heads", name, (256, 16, 64), 1e-5)
    unary("", "group_norm", (320, 32, 32), 32, 1e-5)
    for name in ("sum_rows", "mean", "soft_max", "cumsum", "argmax"):
        unary("prompt", name, PROMPT)
        unary("short rows", name, (512, 8), times=8)
        unary("experts", name, (512, 64), times=4)
        unary("vocabulary", name, (1, 151936))
    unary("", "sum", PROMPT)
    add("soft_max masked prompt", ops.masked_softmax, 128, 1024)
    small("soft_max masked token", ops.masked_softmax, 1, 1024)
    for k in (1, 40, 200, 2048):
        unary(f"{k} of a vocabulary", "top_k", (1, 151936), k)
    unary("8 of 128 experts", "top_k", (512, 128), 8)
    unary("2048 of 8192 keys", "top_k", (16, 8192), 2048)
    unary("experts", "argsort", (512, 128), 1)
    unary("few experts", "argsort", (512, 8), 1)
    unary("experts, token", "argsort", (1, 128), 1, times=LAYERS)
    unary("vocabulary", "argsort", (1, 32000), 1)
    for label, mode in (("normal", 0), ("neox", NEOX)):
        add(f"rope {label} token", ops.rope, mode, 1, 32, 128, 128, times=32)
        add(f"rope {label} prompt", ops.rope, mode, 256, 32, 64, 64)
    add("rope partial, two heads", ops.rope, NEOX, 256, 2, 256, 64)
    add("count_equal", ops.count_equal, 50000)


def add_moves() -> None:
    for kind in (Type.F16, Type.BF16, Type.Q8_0, Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.IQ4_NL):
        add(f"set_rows {kind.name} prompt", ops.store_in_cache, kind, 512)
    for kind in (Type.F16, Type.Q8_0):
        small(f"set_rows {kind.name} token", ops.store_in_cache, kind, 1)
    add("set_rows transposed prompt", ops.store_transposed, 256)
    small("set_rows transposed token", ops.store_transposed, 1)
    for kind in (Type.F32, Type.F16, Type.BF16, Type.Q8_0, Type.Q4_0, Type.Q4_K, Type.Q6_K):
        add(f"get_rows {kind.name}", ops.look_up, kind, 1024, 256)
    add("get_rows of experts' shares", ops.expert_weights, 128, 8, 512, times=4)
    for kind in (Type.F16, Type.BF16, Type.I32):
        unary(f"to {kind.name}", "cast", PROMPT, kind)
    for kind in (Type.F16, Type.BF16, Type.Q8_0):
        unary(f"from {kind.name}", "cast", PROMPT, Type.F32, kind=kind)
    unary("", "dup", PROMPT)
    add("cont merging heads", ops.permuted, (32, 256, 128), (0, 2, 1, 3))
    small("cont merging heads, token", ops.permuted, (32, 1, 128), (0, 2, 1, 3))
    add("cont transposed", ops.permuted, (512, 1024), (1, 0, 2, 3))
    add("cont transposed f16", ops.permuted, (512, 1024), (1, 0, 2, 3), Type.F16)
    add("cont to channels last", ops.permuted, (96, 56, 56), (1, 2, 0, 3))
    add("cont to three planes", ops.permuted, (224, 224, 3), (2, 0, 1, 3))
    for label, channels in (("qwen3.5", 6144), ("mamba 2", 1792)):
        add(f"concat {label} token", ops.concat_state, channels, 1, times=8)
        add(f"cpy {label} token", ops.save_state, channels, 1, times=8)
    add("concat qwen3.5 batch of 4", ops.concat_state, 6144, 4, times=8)
    add("concat qwen3.5 prompt", ops.concat_state, 6144, 512)
    binary("parts of heads", "concat", (256, 16, 128), (256, 16, 64), 0)
    binary("channels", "concat", (320, 32, 32), (320, 32, 32), 2)
    unary("heads", "repeat_4d", (256, 16, 1, 128), 128, 2, 16, 256)
    unary("a row", "repeat_4d", TOKEN, 4096, 256, 1, 1)
    unary("a column", "repeat_4d", (256, 1), 4096, 256, 1, 1)
    unary("rows", "pad", PROMPT, 32, 0, 0, 0)
    unary("an image", "pad_ext", (64, 56, 56), 1, 1, 1, 1, 0, 0, 0, 0)
    unary("", "pad_circular", (64, 56, 56), 2, 2, 0, 0)
    unary("", "pad_reflect_1d", (128, 2000), 3, 3)
    unary("", "roll", (56, 56, 96), 0, 3, 3, 0)
    for name in ("acc", "set"):
        add(name, ops.update, name, 256, 4096)
    unary("", "win_part", (64, 64, 192), 14)
    unary("", "win_unpart", (25, 14, 14, 192), 64, 64, 14)
    unary("", "tri", (128, 64, 64), 3)
    unary("", "diag", (128, 1, 64))
    add("arange", lambda g: g.op("arange", 0.0, 4096.0, 1.0), times=LAYERS)
    unary("", "timestep_embedding", (8,), 320, 10000, times=4)
    unary("", "get_rel_pos", (127, 64), 64, 64, kind=Type.F16)
    add("add_rel_pos", ops.of_all, "add_rel_pos", [(12, 196, 196), *[(12, 14, 14, 14)] * 2])


def add_products() -> None:
    for kind in (Type.F32, Type.F16, Type.BF16, Type.Q8_0, Type.Q4_0, Type.Q4_K, Type.Q6_K):
        for n_tokens in (1, 8, 64):
            add(f"mul_mat {kind.name} {n_tokens}", ops.matmul, kind, 1024, 1024, n_tokens)
    for n_outputs in (1, 4, 16, 128):
        add(f"mul_mat {n_outputs} outputs", ops.matmul, Type.F32, n_outputs, 2048, 256, times=2)
    add("mul_mat 16 quantised outputs", ops.matmul, Type.Q4_K, 16, 1024, 256, times=4)
    add("mul_mat F32 long rows 8", ops.matmul, Type.F32, 512, 2048, 8)
    add("mul_mat F32 16", ops.matmul, Type.F32, 512, 2048, 16)
    add("mul_mat F16 16", ops.matmul, Type.F16, 512, 2048, 16)
    add("mul_mat adapter token", ops.matmul, Type.F16, 4096, 16, 1, times=8)
    add("mul_mat adapter prompt", ops.matmul, Type.F16, 4096, 16, 128)
    add("mul_mat all zero rows", ops.zero_rows, 16, 1)
    add("mul_mat half zero rows", ops.zero_rows, 64, 2)
    add("mul_mat keys token", ops.batched, Type.F16, (4, 1024, 64), (16, 1, 64), times=4)
    add("mul_mat values token", ops.batched, Type.F16, (4, 64, 1024), (16, 1, 1024), times=4)
    add("mul_mat quantised keys", ops.batched, Type.Q8_0, (4, 1024, 64), (16, 1, 64), times=4)
    add("mul_mat chunks", ops.batched, Type.F32, (32, 64, 128), (32, 64, 128))
    add("mul_mat tiny matrices", ops.batched, Type.F32, (512, 4, 4), (512, 4, 4), times=4)
    for size, n_rows in ((64, 8192), (128, 4096), (256, 2048)):
        add(f"mul_mat hadamard {size}", ops.hadamard, size, n_rows)
    small("mul_mat hadamard token", ops.hadamard, 128, 32)
    for kind in (Type.F16, Type.Q4_0, Type.MXFP4):
        add(f"mul_mat_id {kind.name} token", ops.experts, kind, 1)
        add(f"mul_mat_id {kind.name} prompt", ops.experts, kind, 64)
    add("out_prod", ops.of_all, "out_prod", [(64, 256), (64, 256)])
    add("out_prod of vectors", ops.of_all, "out_prod", [(16, 1, 128), (16, 1, 128)])


def add_sequences() -> None:
    for kind in (Type.F16, Type.Q8_0, Type.Q4_0):
        add(f"flash_attn_ext {kind.name} token", ops.attention, kind, 128, 1024, 1)
        add(f"flash_attn_ext {kind.name} prompt", ops.attention, kind, 64, 512, 128)
    small("flash_attn_ext short context", ops.attention, Type.F16, 64, 32, 1)
    add("flash_attn_ext batch of 4", ops.attention, Type.F16, 128, 1024, 4)
    for label, n_tokens, times in (("token", 1, 2), ("prompt", 64, 1)):
        add(f"ssm_conv {label}", ops.short_convolution, 6144, n_tokens, times=times)
        add(f"gated_delta_net {label}", ops.delta_net, n_tokens, 1, times=times)
        add(f"gated_delta_net with key gates {label}", ops.delta_net, n_tokens, 128, times=times)
        add(f"ssm_scan mamba 1 {label}", ops.scan, n_tokens, 1536, 1, 16, times=times)
        add(f"ssm_scan mamba 2 {label}", ops.scan, n_tokens, 48, 32, 128, times=times)
        for name in ("rwkv_wkv6", "rwkv_wkv7", "gated_linear_attn"):
            add(f"{name} {label}", ops.rwkv, name, n_tokens, times=times)
        add(f"top_k_mask {label}", ops.top_k_mask, n_tokens, 8192, 2048, times=times)
        streams, shares = (n_tokens, 4, 4096), (n_tokens, 4)
        add(f"dsv4_hc_pre {label}", ops.of_all, "dsv4_hc_pre", [streams, shares], times=times)
        shapes = [(n_tokens, 4096), streams, shares, (n_tokens, 4, 4)]
        add(f"dsv4_hc_post {label}", ops.of_all, "dsv4_hc_post", shapes, times=times)
        shapes = [(n_tokens, 24), (3,), (24,)]
        add(f"dsv4_hc_comb {label}", ops.of_all, "dsv4_hc_comb", shapes, 1e-6, 20, times=LAYERS)
    add("lightning_indexer token", ops.indexer, 1, 2048)
    add("lightning_indexer prompt", ops.indexer, 16, 512)
    add("solve_tri", ops.solve, 64, 16)


def add_windows() -> None:
    def windowed(label: str, name: str, w: ops.Shape, x: ops.Shape, *arguments: Any) -> None:
        add(f"{name} {label}".strip(), ops.windowed, name, w, x, *arguments)

    same = 1, 1, 1, 1, 1, 1
    windowed("3x3", "im2col", (8, 64, 3, 3), (1, 64, 56, 56), *same, True, Type.F16)
    patches = 14, 14, 0, 0, 1, 1
    windowed("patches", "im2col", (8, 3, 14, 14), (1, 3, 224, 224), *patches, True, Type.F16)
    windowed("sound", "im2col", (8, 80, 3), (1, 80, 3000), 1, 0, 1, 0, 1, 0, False, Type.F16)
    volume = (8 * 16, 3, 3, 3), (16, 4, 24, 24)
    windowed("", "im2col_3d", *volume, 16, *[1] * 9, Type.F16)
    windowed("", "conv_3d_direct", *volume, *[1] * 9, 16, 1, 8)
    for name in ("conv_2d", "conv_2d_direct"):
        windowed("3x3", name, (64, 64, 3, 3), (1, 64, 28, 28), *same)
        windowed("1x1", name, (128, 64, 1, 1), (1, 64, 28, 28), 1, 1, 0, 0, 1, 1)
    windowed("", "conv_1d", (128, 80, 3), (1, 80, 1000), 1, 1, 1)
    windowed("", "conv_1d_dw", (256, 1, 7), (1, 256, 500), 1, 3, 1)
    windowed("", "conv_transpose_1d", (128, 64, 8), (128, 200), 4, 0, 1)
    windowed("", "conv_transpose_2d_p0", (64, 32, 2, 2), (1, 64, 32, 32), 2)
    unary("", "col2im_1d", (500, 8 * 64), 4, 64, 2)
    add("conv_2d_dw_direct 3x3", ops.depthwise, 64, 56, 3)
    add("conv_2d_dw_direct 7x7 of 7x7", ops.depthwise, 512, 7, 7)
    add("conv_2d_dw_direct strided", ops.depthwise, 64, 56, 3, 2)
    add("conv_2d_dw_direct by pixel", ops.depthwise_by_pixel, 128, 56, 3)
    unary("global", "pool_2d", (2048, 7, 7), AVERAGE, 7, 7, 7, 7, 0.0, 0.0)
    unary("3x3 maximum", "pool_2d", (32, 112, 112), MAXIMUM, 3, 3, 2, 2, 1.0, 1.0)
    unary("4x4 average", "pool_2d", (256, 32, 32), AVERAGE, 4, 4, 4, 4, 0.0, 0.0)
    unary("2x2 of small planes", "pool_2d", (512, 14, 14), MAXIMUM, 2, 2, 2, 2, 0.0, 0.0)
    unary("", "pool_1d", (384, 1500), AVERAGE, 2, 2, 0)
    for label, mode in SCALINGS.items():
        unary(label, "interpolate", (256, 16, 16), 40, 40, 256, 1, mode)
    unary("twice", "upscale", (64, 64, 64), 2, SCALINGS["nearest"])


for family in (add_elementwise, add_rows, add_moves, add_products, add_sequences, add_windows):
    family()
