"""Each family of ops on hard data, with references in float64.

A family is a function that takes a random generator and yields cases.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import hard_data as data
import recurrent_cases
from evaluating import Stored, Type, head_of

# Any error up to these passes, whatever stock's is. The first is one step of F16, in which models
# and their caches are stored.
PRODUCT_FLOOR, FLOAT_FLOOR = 2.0**-10, 2.0**-14
LEAST_SIZE = 1e-30  # so that flushing a subnormal to zero is no error
PRECISION_F32 = 10
EPSILON = 1e-5


@dataclass(frozen=True)
class Case:
    name: str
    build: Callable
    reference: np.ndarray
    floor: float = FLOAT_FLOOR
    over: str = "row"  # what each error is an RMS over: "element", "row" or "all"
    least_size: float = LEAST_SIZE  # a smaller reference counts as this
    beats_stock: bool = False  # so only the floor will do


def unary(name, x, *parameters):
    return lambda g: g.op(name, g.input(x), *parameters)


def binary(name, a, b, *parameters):
    return lambda g: g.op(name, g.input(a), g.input(b), *parameters)


# ---- Elementwise ---------------------------------------------------------------------------------


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gated(gate):
    """x * gate(x), which tends to zero at minus infinity."""
    return lambda x: np.where(x == -np.inf, 0, x * gate(x))


def hard_sigmoid(x):
    return np.clip((x + 3) / 6, 0, 1)


GATES = {
    "silu": gated(sigmoid),
    "gelu": gated(lambda x: sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))),
    "gelu_erf": gated(lambda x: np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2),
    "gelu_quick": gated(lambda x: sigmoid(1.702 * x)),
    "relu": lambda x: np.maximum(x, 0),
}
FUNCTIONS = GATES | {
    "neg": np.negative,
    "abs": np.abs,
    "sgn": np.sign,
    "step": lambda x: 1.0 * (x > 0),
    "sqr": np.square,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "hardsigmoid": hard_sigmoid,
    "hardswish": gated(hard_sigmoid),
    "floor": np.floor,
    "ceil": np.ceil,
    "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "trunc": np.trunc,
}
# These reach zero by a subtraction, so their error near zero is an absolute one.
ABSOLUTE = {"sin", "cos", "log", "hardsigmoid", "hardswish", "gelu_erf"}
GLUS = {"swiglu": "silu", "geglu": "gelu", "geglu_erf": "gelu_erf", "reglu": "relu"}
ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}


def every_kind(rng, shape):
    """Rows of every kind of hard data in one array, for ops that keep rows apart."""
    return Stored(np.concatenate([draw(rng, shape) for draw in data.ALL]))


def elementwise(rng):
    x = every_kind(rng, (3, 67))
    y = Stored(rng.permutation(every_kind(rng, (3, 67)).exact))
    a, b = x.exact, y.exact

    def case(name, build, reference, least_size=LEAST_SIZE):
        return Case(name, build, reference, over="element", least_size=least_size)

    for name, function in FUNCTIONS.items():
        yield case(name, unary(name, x), function(a), 0.01 if name in ABSOLUTE else LEAST_SIZE)
    for name, function in ARITHMETIC.items():
        yield case(name, binary(name, x, y), function(a, b))
    yield case("clamp", unary("clamp", x, -2.0, 3.0), a.clip(-2, 3))
    yield case("scale", unary("scale", x, 1e10), a * 1e10)
    yield case("leaky_relu", unary("leaky_relu", x, 0.125, False), np.where(a > 0, a, a / 8))
    up = Stored(data.normal(rng, a.shape))
    for name, gate in GLUS.items():
        yield case(name, binary(f"{name}_split", x, up), GATES[gate](a) * up.exact, 0.01)
    capped = GATES["gelu_quick"](np.minimum(a, 7)) * (b.clip(-7, 7) + 1)
    yield case("swiglu_oai", binary("swiglu_oai", x, y, 1.702, 7.0), capped, 0.01)


# ---- Rows ----------------------------------------------------------------------------------------


def normalised(x):
    return x / np.sqrt(np.mean(x**2, -1, keepdims=True) + np.float32(EPSILON))


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def row_cases(label, x):
    a = x.exact
    centred = a - a.mean(-1, keepdims=True)
    lengths = np.linalg.norm(a, axis=-1, keepdims=True)
    yield Case(f"rms_norm {label}", unary("rms_norm", x, EPSILON), normalised(a))
    yield Case(f"norm {label}", unary("norm", x, EPSILON), normalised(centred), least_size=1e-3)
    yield Case(f"l2_norm {label}", unary("l2_norm", x, 1e-30), a / np.fmax(lengths, 1e-30))
    yield Case(f"soft_max {label}", unary("soft_max", x), softmax(a), over="element")
    yield Case(f"sum_rows {label}", unary("sum_rows", x), a.sum(-1, keepdims=True))
    yield Case(f"mean {label}", unary("mean", x), a.mean(-1, keepdims=True))


def rows(rng):
    for length in (5, 100, 4099):
        yield from row_cases(f"of {length}", every_kind(rng, (4, length)))
    for draw in data.ALL:
        x = Stored(draw(rng, (4, 1000)))
        yield Case(f"sum {draw.__name__}", unary("sum", x), x.exact.sum().reshape(1))
        if draw is not data.not_finite:
            yield rope(draw.__name__, Stored(draw(rng, (3, 2, 64))), rng.integers(0, 1 << 17, 3))


def rope(label, x, positions):
    angles = positions[:, None, None] * float(np.float32(1e4 ** (-2 / 64))) ** np.arange(32)
    turned = (x.exact[..., ::2] + 1j * x.exact[..., 1::2]) * np.exp(1j * angles)
    build = binary("rope", x, Stored(positions, Type.I32), 64, 0)
    return Case(f"rope {label}", build, turned.view(np.float64), over="all")


def long_rows(rng):
    """Equal terms are the worst, since each addition then rounds the same way."""
    x = Stored(np.full((1, 50_000_000), 0.1, np.float32))
    yield Case("sum", unary("sum", x), x.exact.sum().reshape(1))
    yield Case("mean", unary("mean", x), x.exact.mean().reshape(1))
    x = Stored(np.full((2, 1 << 22), 0.1))
    x = Stored(x.exact + [[0], [1]] * data.normal(rng, x.exact.shape))
    yield from row_cases("of 4 million", x)
    for n_tokens, length in ((1, 1 << 24), (3, 1 << 22), (8, 1 << 20)):
        w, x = np.full((1, length), 0.1), np.full((n_tokens, length), 0.3)
        yield matmul(f"{n_tokens} dot products", Stored(w), Stored(x))


# ---- Moves and images ----------------------------------------------------------------------------


def conversions(rng):
    x = every_kind(rng, (2, 64))
    for kind in (
        Type.F16,
        Type.BF16,
        Type.Q8_0,
        Type.Q4_0,
        Type.Q4_1,
        Type.Q5_0,
        Type.Q5_1,
        Type.IQ4_NL,
    ):
        source = (
            x
            if kind in (Type.F16, Type.BF16)
            else Stored(np.clip(np.nan_to_num(x.exact), -1e4, 1e4))
        )
        yield Case(f"cast to {kind.name}", unary("cast", source, kind), source.exact)
    ids = Stored(rng.permutation(len(data.MODERATE)), Type.I32)
    for kind in (kind for kind in Type if kind != Type.I32):
        table = Stored(np.concatenate([draw(rng, (1, 256)) for draw in data.MODERATE]), kind)
        yield Case(
            f"get_rows of {kind.name}",
            lambda g, table=table: g.op("get_rows", g.weight(table), g.input(ids)),
            table.exact[ids.exact.astype(int)],
        )
    yield Case("concat", binary("concat", x, x, 0), np.tile(x.exact, 2), over="element")
    padded = np.pad(x.exact, ((0, 0), (0, 3)))
    yield Case("pad", unary("pad", x, 3, 0, 0, 0), padded, over="element")
    # Shuffled sizes, since ties may come in any order.
    x = Stored(rng.permutation([-np.inf, np.inf, 0, *data.every_size(rng, (97,))]))
    yield Case("argsort", unary("argsort", x, 0), 1.0 * x.exact.argsort(), over="element")


def images(rng):
    maximum, average, linear = 0, 1, 1
    # Each output of a linear enlargement is 3/4 of its nearest input and 1/4 of the next.
    nearest = np.arange(16) // 2
    next_nearest = (nearest + np.arange(16) % 2 * 2 - 1).clip(0, 7)
    for draw in data.ALL:
        x = Stored(draw(rng, (3, 8, 8)))
        windows = x.exact.reshape(3, 4, 2, 4, 2)
        for kind, reference in ((maximum, windows.max((2, 4))), (average, windows.mean((2, 4)))):
            build = unary("pool_2d", x, kind, 2, 2, 2, 2, 0.0, 0.0)
            yield Case(f"pool {kind} {draw.__name__}", build, reference, over="all")
        if draw is not data.not_finite:
            wider = 0.75 * x.exact[..., nearest] + 0.25 * x.exact[..., next_nearest]
            larger = 0.75 * wider[:, nearest] + 0.25 * wider[:, next_nearest]
            yield Case(
                f"upscale {draw.__name__}", unary("upscale", x, 2, linear), larger, over="all"
            )


# ---- Products ------------------------------------------------------------------------------------


def product(w, x):
    """BLAS may skip a zero, and so miss that zero times infinity is NaN."""
    is_finite = np.isfinite(w).all() and np.isfinite(x).all()
    return x @ w.swapaxes(-1, -2) if is_finite else (x[..., None, :] * w[..., None, :, :]).sum(-1)


def rms(array):
    return np.sqrt(np.mean(np.where(np.isfinite(array), array, 0) ** 2))


def expected_8_bit_error(w, x):
    """The RMS error that stock's rounding of the activations gives on average."""
    block = 256 if w.kind.name.endswith(("_K", "S", "TQ1_0", "TQ2_0")) else 32
    blocks = x.exact.reshape(len(x.exact), -1, block)
    steps = np.abs(blocks).max(-1, keepdims=True) / 127
    variances = np.minimum(steps**2 / 12, blocks**2).reshape(x.exact.shape)
    return rms(np.sqrt(product(w.exact**2, variances)))


def matmul(name, w, x):
    def build(g):
        return g.op("mul_mat", g.weight(w), g.input(x))

    reference, floor = product(w.exact, x.exact), PRODUCT_FLOOR
    least_size = 1e-4 * rms(w.exact) * rms(x.exact) * math.sqrt(x.exact.shape[-1]) + LEAST_SIZE
    # With few tokens the error may come down to one element's rounding, and stock may be lucky.
    if "Q" in w.kind.name or "FP4" in w.kind.name:
        size = max(rms(reference), least_size)
        n_deviations = 3.5 if len(x.exact) < 32 else 1
        floor = max(floor, n_deviations * expected_8_bit_error(w, x) / size)
    return Case(name, build, reference, floor, "all", least_size)


def ignored_activations(rng, w, x):
    channel = rng.integers(0, x.shape[-1])
    w[..., channel], x[..., channel] = 0, 10 ** rng.uniform(2, 4)


def ignored_weights(rng, w, x):
    """The rest of their block of 32 is ignored too, since 4 bits cannot keep it small."""
    times = 10 ** rng.uniform(1.5, 3.5)
    w[..., 5::256] = times
    x[..., np.arange(x.shape[-1]) % 256 < 32] *= 0.1 / times


def crossed_outliers(rng, w, x):
    """Some rows of each side have a large element, in different channels of one group."""
    w[..., ::5, 40], x[..., ::5, 200] = 10 ** rng.uniform(2, 3.5, 2)


def operands(rng, w_shape, x_shape, kind):
    """Yields a label, weights and activations."""
    for spoil in (ignored_activations, ignored_weights, crossed_outliers):
        w, x = data.normal(rng, w_shape), data.normal(rng, x_shape)
        spoil(rng, w, x)
        yield spoil.__name__, w, x
    pairs = [(data.positive, data.sink_like), (data.sink_like, data.positive)]
    pairs += [(draw, rng.choice(data.MODERATE)) for draw in data.MODERATE]
    pairs += [(data.normal, data.tiny), (data.normal, data.not_finite)]
    if kind in (Type.F32, Type.BF16):
        pairs += [(data.huge, data.tiny), (data.tiny, data.huge), (data.not_finite, data.normal)]
    for for_w, for_x in pairs:
        yield f"{for_w.__name__} by {for_x.__name__}", for_w(rng, w_shape), for_x(rng, x_shape)
    yield "large", data.normal(rng, w_shape), 1e30 * data.normal(rng, x_shape)


def matmuls_of(rng, kinds):
    for kind, n_tokens in itertools.product(kinds, (1, 5, 40)):
        for label, w, x in operands(rng, (72, 512), (n_tokens, 512), kind):
            yield matmul(f"{kind.name} {n_tokens} {label}", Stored(w, kind), Stored(x))


COMMON_TYPES = [Type.F32, Type.F16, Type.BF16, Type.Q8_0, Type.Q4_0, Type.Q4_K, Type.IQ4_NL]


def matmuls(rng):
    yield from matmuls_of(rng, COMMON_TYPES)
    yield from large_common_part(rng)
    # One row of weights uses the large activation. Its results must not vouch for the others'.
    w, x = data.normal(rng, (64, 512)), data.normal(rng, (40, 512))
    w[:, 7], w[0, 7], x[:, 7] = 0, 1, 3000
    case = matmul("one row uses an outlier", Stored(w, Type.F16), Stored(x))
    yield Case(
        case.name,
        lambda g: g.op("cont", g.op("transpose", case.build(g))),
        case.reference.T,
        PRODUCT_FLOOR,
    )


def large_common_part(rng):
    """Keys share a large element, so every score has a part that the softmax takes away."""
    for signs, in_queries in (([1], 1), ([1], 600), ([1, -1], 600)):
        w, x = data.normal(rng, (64, 64)), data.normal(rng, (40, 64)) / 8
        w[:, 9], x[:, 9] = 512 * rng.choice(signs, 64), in_queries / 8
        case = matmul(f"common part {signs} {in_queries}", Stored(w, Type.F16), Stored(x))
        yield Case(
            case.name,
            lambda g, case=case: g.op("soft_max", case.build(g)),
            softmax(case.reference),
            16 * PRODUCT_FLOOR,  # 64 additions in F32 move the largest scores by half of that
            "all",
        )


def other_matmuls(rng):
    return matmuls_of(rng, [kind for kind in Type if kind not in (*COMMON_TYPES, Type.I32)])


def experts(rng):
    ids = Stored(np.array([rng.permutation(3)[:2] for _ in range(60)]), Type.I32)
    for kind in (Type.F16, Type.Q8_0):
        for label, w, x in operands(rng, (3, 64, 256), (60, 1, 256), kind):
            w, x = Stored(w, kind), Stored(x)
            yield Case(
                f"{kind.name} {label}",
                lambda g, w=w, x=x: g.op("mul_mat_id", g.weight(w), g.input(x), g.input(ids)),
                product(w.exact[ids.exact.astype(int)], x.exact[:, None]),
                PRODUCT_FLOOR,
                "all",
            )


def declared_precision(rng):
    """Stock ignores the declaration, so these are held to float64 alone."""

    def in_f32(g, w, x):
        node = g.op("mul_mat", w, x)
        head_of(node).params[3] = PRECISION_F32
        return node

    def case(name, build, reference):
        return Case(name, build, reference, floor=1e-5, over="all", beats_stock=True)

    for kind, n_tokens in itertools.product(COMMON_TYPES, (1, 40)):
        w, x = Stored(data.normal(rng, (64, 256)), kind), Stored(data.normal(rng, (n_tokens, 256)))
        yield case(
            f"{kind.name} {n_tokens}",
            lambda g, w=w, x=x: in_f32(g, g.weight(w), g.input(x)),
            product(w.exact, x.exact),
        )
    q = Stored(data.normal(rng, (2, 32, 64)) / 8)
    k, v = (Stored(data.normal(rng, shape), Type.F16) for shape in ((2, 256, 64), (2, 64, 256)))

    def attend(g):
        weights = g.op("soft_max", in_f32(g, g.input(k), g.input(q)))
        return g.op(
            "neg", in_f32(g, g.input(v), weights)
        )  # the last node's sources are never fused

    yield case("attention", attend, -product(v.exact, softmax(product(k.exact, q.exact))))


def convolutions(rng):
    for label, w, x in operands(rng, (8, 288), (4, 288), Type.F16):
        w = Stored(w.reshape(8, 32, 3, 3), Type.F16)
        x = Stored(x.reshape(1, 32, 6, 6))
        windows = np.lib.stride_tricks.sliding_window_view(x.exact[0], (3, 3), (1, 2))
        reference = product(
            windows.transpose(1, 2, 0, 3, 4).reshape(16, -1), w.exact.reshape(8, -1)
        )
        for name in ("conv_2d", "conv_2d_direct"):
            yield Case(
                f"{name} {label}",
                lambda g, name=name, w=w, x=x: g.op(
                    name, g.weight(w), g.input(x), 1, 1, 0, 0, 1, 1
                ),
                reference,
                PRODUCT_FLOOR,
                "all",
            )


# ---- Attention -----------------------------------------------------------------------------------

HEAD, N_KEYS = 64, 512


def with_sink(rng, q, k, v):
    """One key takes most of the weight, and its value is small."""
    sink = rng.choice([0, 100])
    k *= 0.3
    q[..., 0], k[..., 0] = 8, 0
    k[:, sink, 0] = rng.uniform(6, 12)
    v[:, sink] *= 10 ** rng.uniform(-3, -1)


def sink_and_equal_values(rng, q, k, v):
    v[:] = data.normal(rng, (HEAD,))
    with_sink(rng, q, k, v)


def unseen_large_value(rng, q, k, v):
    q[..., 0], k[..., 0] = 8, 0
    k[:, 5::64, 0] = -rng.uniform(10, 20)
    v[:, 5::64] *= 10 ** rng.uniform(2, 4)


def long_queries_and_keys(rng, q, k, v):
    """Each side is large in a channel that the other ignores."""
    q[..., 0], k[..., 1] = 10 ** rng.uniform(1, 2, 2)
    q[..., 1], k[..., 0] = 0, 0


def sharp_scores(rng, q, k, v):
    q *= rng.uniform(3, 30)


def cancelling_values(rng, q, k, v):
    q *= 10 ** rng.uniform(-4, -2)
    v[:, 1::2] = -v[:, ::2]
    v[:, -64:] = 0  # which only some queries see


def overflowed_cache(rng, q, k, v):
    """Every query sees these."""
    v[:, 70, 3], v[:, 200, 9] = np.inf, np.nan


def hard_values(draw):
    def spoil(rng, q, k, v):
        v[:] = draw(rng, v.shape)

    spoil.__name__ = f"{draw.__name__} values"
    return spoil


def hard_keys(draw):
    def spoil(rng, q, k, v):
        k[:] = draw(rng, k.shape)
        k /= max(1, np.sqrt(np.mean(k**2)))

    spoil.__name__ = f"{draw.__name__} keys"
    return spoil


SPOILERS = [
    with_sink,
    sink_and_equal_values,
    unseen_large_value,
    long_queries_and_keys,
    sharp_scores,
    cancelling_values,
    overflowed_cache,
    *map(hard_values, (data.normal, data.heavy_tailed, data.sparse, data.sink_like)),
    *map(hard_keys, (data.heavy_tailed, data.massive_channels, data.offset)),
]


def flash_attention(q, k, v, mask):
    def build(g):
        node = g.op("flash_attn_ext", *map(g.input, (q, k, v, mask)), HEAD**-0.5, 0.0, 0.0)
        head_of(node).params[3] = PRECISION_F32  # as llama.cpp does
        return node

    return build


def attention_in_steps(q, k, v, mask):
    def build(g):
        scores = g.op("mul_mat", g.input(k), g.input(q))
        weights = g.op("soft_max_ext", scores, g.input(mask), HEAD**-0.5, 0.0)
        transposed = Stored(v.exact.swapaxes(1, 2), v.kind)
        heads = g.op("mul_mat", g.input(transposed), weights)
        return g.op("cont", g.op("permute", heads, 0, 2, 1, 3))

    return build


def attention(rng):
    forms = [
        (flash_attention, Type.F16, 64),
        (flash_attention, Type.F16, 1),
        (flash_attention, Type.Q8_0, 16),
        (flash_attention, Type.F32, 16),
        (attention_in_steps, Type.F16, 16),
    ]
    for (form, cache, n_tokens), spoil in itertools.product(forms, SPOILERS):
        if spoil is overflowed_cache and cache == Type.Q8_0:
            continue
        q = data.normal(rng, (2, n_tokens, HEAD))
        k, v = data.normal(rng, (2, 1, N_KEYS, HEAD))
        spoil(rng, q, k, v)
        q, k, v = Stored(q), Stored(k, cache), Stored(v, cache)
        causal = np.triu(np.full((n_tokens, N_KEYS), -np.inf), N_KEYS - n_tokens + 1)
        reference = softmax(product(k.exact, q.exact) / math.sqrt(HEAD) + causal) @ v.exact
        yield Case(
            f"{form.__name__} {cache.name} {n_tokens} {spoil.__name__}",
            form(q, k, v, Stored(causal, Type.F16)),
            reference.swapaxes(0, 1),
            PRODUCT_FLOOR,
            "all",
        )


def recurrences(rng):
    return (Case(*each) for each in recurrent_cases.each_case(rng))


FAMILIES = {
    family.__name__: family
    for family in (
        elementwise,
        rows,
        long_rows,
        conversions,
        images,
        matmuls,
        other_matmuls,
        experts,
        declared_precision,
        convolutions,
        attention,
        recurrences,
    )
}
