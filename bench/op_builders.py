"""Single ops as models use them. Each function takes a graph first, and gives its result."""

import functools

import numpy as np

from ggml_graph import Array, Graph, Tensor, Type, call

Shape = tuple[int, ...]
HINT_HADAMARD = 1
STATE_COLUMNS = 3  # of a recurrent layer's convolution


@functools.lru_cache(maxsize=8)
def normal(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def noise(g: Graph, *shape: int, kind: Type = Type.F32) -> Tensor:
    return g.data(normal(*shape), kind)


def indices(g: Graph, end: int, *shape: int) -> Tensor:
    """No row has the same index twice."""
    return g.data(np.argsort(normal(*shape[:-1], end))[..., : shape[-1]], Type.I32)


def unary(g: Graph, name: str, shape: Shape, *arguments: object, kind: Type = Type.F32) -> Tensor:
    values = np.abs(normal(*shape)) + 0.1 if name in ("sqrt", "log") else normal(*shape)
    return g.op(name, g.data(values, kind), *arguments)


def binary(
    g: Graph, name: str, shape: Shape, other: Shape, *arguments: object, kind: Type = Type.F32
) -> Tensor:
    return g.op(name, noise(g, *shape, kind=kind), g.data(3 + normal(*other) / 4, kind), *arguments)


def of_all(g: Graph, name: str, shapes: list[Shape], *arguments: object) -> Tensor:
    return g.op(name, *(noise(g, *shape) for shape in shapes), *arguments)


# ---- Moves ---------------------------------------------------------------------------------------


def permuted(g: Graph, shape: Shape, axes: Shape, kind: Type = Type.F32) -> Tensor:
    return g.op("cont", g.op("permute", noise(g, *shape, kind=kind), *axes))


def concat_state(g: Graph, channels: int, n_tokens: int) -> Tensor:
    """Appends the batch to the convolution's state, as Mamba and Qwen3.5 do in each layer."""
    batch = g.op("transpose", noise(g, n_tokens, channels))
    return g.op("concat", noise(g, channels, STATE_COLUMNS), batch, 0)


def save_state(g: Graph, channels: int, n_tokens: int) -> Tensor:
    """Keeps the last columns of that as the next state."""
    width = STATE_COLUMNS + n_tokens
    both = noise(g, channels, width)
    last = g.op("view_2d", both, STATE_COLUMNS, channels, 4 * width, 4 * n_tokens)
    return g.op("cpy", last, g.state(np.zeros(channels * STATE_COLUMNS)))


def store_in_cache(g: Graph, kind: Type, n_tokens: int, width: int = 1024) -> Tensor:
    cache, cells = g.state(np.zeros((n_tokens + 8, width)), kind), np.arange(n_tokens)
    return g.op("set_rows", cache, noise(g, n_tokens, width), g.data(cells, Type.I64))


def store_transposed(g: Graph, n_tokens: int, width: int = 512, n_cells: int = 512) -> Tensor:
    """Without flash attention, the values are cached as rows of one element."""
    cache = g.state(np.zeros((width * n_cells, 1)), Type.F16)
    cells = (np.arange(n_tokens)[:, None] + n_cells * np.arange(width)).ravel()
    return g.op("set_rows", cache, noise(g, len(cells), 1), g.data(cells, Type.I64))


def look_up(g: Graph, kind: Type, width: int, n_tokens: int) -> Tensor:
    return g.op("get_rows", g.weight(normal(1024, width), kind), indices(g, 1024, n_tokens))


def expert_weights(g: Graph, n_experts: int, n_used: int, n_tokens: int) -> Tensor:
    shares = noise(g, n_tokens, n_experts, 1)
    return g.op("get_rows", shares, indices(g, n_experts, n_tokens, n_used))


def expert_biases(g: Graph, n_tokens: int) -> Tensor:
    biases = g.weight(normal(32, 2880))
    return g.op("add_id", noise(g, n_tokens, 4, 2880), biases, indices(g, 32, n_tokens, 4))


def update(g: Graph, name: str, n_rows: int, width: int) -> Tensor:
    """ACC or SET of the first half of the rows."""
    size = 4 * width
    whole, part = noise(g, n_rows, width), noise(g, n_rows // 2, width)
    return g.op(name, whole, part, size, size * n_rows, size * n_rows, 0)


# ---- Products ------------------------------------------------------------------------------------


def matmul(g: Graph, kind: Type, n_outputs: int, length: int, n_tokens: int) -> Tensor:
    return g.op("mul_mat", g.weight(normal(n_outputs, length), kind), noise(g, n_tokens, length))


def batched(g: Graph, kind: Type, w: Shape, x: Shape) -> Tensor:
    return g.op("mul_mat", noise(g, *w, kind=kind), noise(g, *x))


def zero_rows(g: Graph, n_tokens: int, every: int) -> Tensor:
    """Pruned neurons, padded vocabularies and untrained adapters all have rows of zeros."""
    w = normal(1024, 1024).copy()
    w[::every] = 0
    return g.op("mul_mat", g.weight(w, Type.F16), noise(g, n_tokens, 1024))


def hadamard(g: Graph, size: int, n_rows: int) -> Tensor:
    """The rotation that llama.cpp puts around a quantised KV cache."""
    matrix = np.ones((1, 1))
    while len(matrix) < size:
        matrix = np.kron(matrix, [[1, 1], [1, -1]]) / np.sqrt(2)
    node = g.op("mul_mat", g.data(matrix), noise(g, n_rows, size))
    call("mul_mat_set_hint", node, HINT_HADAMARD)
    return node


def experts(g: Graph, kind: Type, n_tokens: int) -> Tensor:
    w = g.weight(normal(16, 256, 1024), kind)
    return g.op("mul_mat_id", w, noise(g, n_tokens, 1, 1024), indices(g, 16, n_tokens, 4))


# ---- Attention and recurrence --------------------------------------------------------------------


def causal_mask(g: Graph, n_tokens: int, n_keys: int, kind: Type = Type.F16) -> Tensor:
    is_seen = np.arange(n_keys) <= np.arange(n_keys - n_tokens, n_keys)[:, None]
    return g.data(np.where(is_seen, 0, -np.inf), kind)


def attention(g: Graph, kind: Type, head: int, n_keys: int, n_tokens: int) -> Tensor:
    q = g.op("permute", noise(g, n_tokens, 16, head), 0, 2, 1, 3)
    k, v = (g.op("permute", noise(g, n_keys, 4, head, kind=kind), 0, 2, 1, 3) for _ in "kv")
    return g.op("flash_attn_ext", q, k, v, causal_mask(g, n_tokens, n_keys), head**-0.5, 0.0, 0.0)


def masked_softmax(g: Graph, n_tokens: int, n_keys: int) -> Tensor:
    mask = causal_mask(g, n_tokens, n_keys, Type.F32)
    return g.op("soft_max_ext", noise(g, 8, n_tokens, n_keys), mask, 0.125, 0.0)


def rope(g: Graph, mode: int, n_tokens: int, n_heads: int, head: int, dims: int) -> Tensor:
    x, positions = noise(g, n_tokens, n_heads, head), g.data(np.arange(n_tokens) + 100, Type.I32)
    return g.op("rope_ext", x, positions, None, dims, mode, 4096, 1e4, 1.0, 0.0, 1.0, 32.0, 1.0)


def short_convolution(g: Graph, channels: int, n_tokens: int) -> Tensor:
    x = noise(g, channels, STATE_COLUMNS + n_tokens)
    return g.op("ssm_conv", x, g.weight(normal(channels, STATE_COLUMNS + 1)))


def decays(g: Graph, *shape: int) -> Tensor:
    return g.data(np.exp(-np.abs(normal(*shape))))


def delta_net(g: Graph, n_tokens: int, n_gates: int, heads: int = 16, size: int = 128) -> Tensor:
    q, k, v = (g.data(normal(n_tokens, heads, size) / np.sqrt(size)) for _ in "qkv")
    gates, rates = g.data(-np.abs(normal(n_tokens, heads, n_gates))), decays(g, n_tokens, heads, 1)
    return g.op("gated_delta_net", q, k, v, gates, rates, noise(g, heads, size, size), 1)


def scan(g: Graph, n_tokens: int, heads: int, head: int, size: int) -> Tensor:
    """Mamba 1 has heads of one value, with a gate for each key."""
    gates = g.weight(-np.abs(normal(heads, size if head == 1 else 1)))
    x, steps = noise(g, n_tokens, heads, head), noise(g, n_tokens, heads)
    k, q = (noise(g, n_tokens, 1, size) for _ in "kq")
    state, ids = noise(g, heads, head, size), g.data(np.zeros(1), Type.I32)
    return g.op("ssm_scan", state, x, steps, gates, k, q, ids, 1)


def rwkv(g: Graph, name: str, n_tokens: int, heads: int = 16, size: int = 64) -> Tensor:
    r, k, v, a, b = (g.data(normal(n_tokens, heads, size) / size) for _ in "rkvab")
    gates, state = decays(g, n_tokens, heads, size), noise(g, 1, heads * size * size)
    if name == "rwkv_wkv7":
        return g.op(name, r, gates, k, v, a, b, state)
    if name == "rwkv_wkv6":
        return g.op(name, k, v, r, g.weight(normal(heads, size)), gates, state)
    return g.op(name, k, v, r, gates, state, 0.125)


def solve(g: Graph, size: int, count: int) -> Tensor:
    matrices = g.data(np.tril(normal(count, size, size)) / size + np.eye(size))
    return g.op("solve_tri", matrices, noise(g, count, size, size), True, True, False)


def indexer(g: Graph, n_tokens: int, n_keys: int) -> Tensor:
    q, k = noise(g, n_tokens, 64, 128), noise(g, n_keys, 1, 128, kind=Type.F16)
    mask = causal_mask(g, n_tokens, n_keys)
    return g.op("lightning_indexer", q, k, noise(g, n_tokens, 64), mask)


def top_k_mask(g: Graph, n_tokens: int, n_keys: int, k: int) -> Tensor:
    mask, picks = causal_mask(g, n_tokens, n_keys), indices(g, n_keys, n_tokens, k)
    return g.op("top_k_mask", mask, picks, None, None, None)


def count_equal(g: Graph, count: int) -> Tensor:
    return g.op("count_equal", indices(g, 10, count // 5, 5), indices(g, 9, count // 5, 5))


# ---- Images and sound ----------------------------------------------------------------------------


def windowed(g: Graph, name: str, w: Shape, x: Shape, *arguments: object) -> Tensor:
    return g.op(name, g.weight(normal(*w), Type.F16), noise(g, *x), *arguments)


def depthwise(g: Graph, channels: int, side: int, taps: int, stride: int = 1) -> Tensor:
    w, x = g.weight(normal(channels, 1, taps, taps)), noise(g, channels, side, side)
    return g.op("conv_2d_dw_direct", w, x, stride, stride, taps // 2, taps // 2, 1, 1)


def depthwise_by_pixel(g: Graph, channels: int, side: int, taps: int) -> Tensor:
    """Each pixel's channels are adjacent in memory, as in the result."""
    w = g.op("permute", g.weight(normal(taps, taps, 1, channels)), 3, 2, 0, 1)
    x = g.op("permute", noise(g, 1, side, side, channels), 2, 0, 1, 3)
    return g.op("conv_2d_dw_direct", w, x, 1, 1, taps // 2, taps // 2, 1, 1)
