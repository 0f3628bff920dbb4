"""Runs the ops that the front end composes out of others on RIG0 and on the host's CPU backend, and
prints what it finds as JSON.

composed_ops.py LIBGGML

A case takes a graph, a source of data and a size. It is run at several sizes on one backend, so
that its plan is bound again. Its first word is a function that the host must have.
"""

import ctypes
import json
import sys

import numpy as np

import evaluating
from evaluating import Stored, Type, head_of

SIZES = (5, 6, 9)
CASES = {}


def case(name):
    return lambda build: CASES.setdefault(name, build)


class Data:
    """Makes a graph's inputs. Eighths stay exact in hosts that round to F16."""

    def __init__(self, graph):
        self.graph, self.rng = graph, np.random.default_rng(1)

    def values(self, shape):
        return self.rng.integers(-8, 9, shape) / 8

    def of(self, values, kind=Type.F32):
        return self.graph.input(Stored(np.asarray(values), kind))

    def plain(self, *shape, kind=Type.F32):
        return self.of(self.values(shape), kind)

    def weight(self, *shape, kind=Type.F32):
        """None is zero, since ET-SoC1's tensor unit takes zero times infinity for zero."""
        return self.graph.weight(Stored(self.values(shape) + 1 / 16, kind))

    def spoilt(self, *shape, kind=Type.F32, by=(np.inf, -np.inf, np.nan), share=0.2):
        is_spoilt = self.rng.random(shape) < share
        return self.of(np.where(is_spoilt, self.rng.choice(by, shape), self.values(shape)), kind)

    def computed(self, *shape):
        """ggml may put the next result over this one."""
        return self.graph.op("neg", self.spoilt(*shape))

    def integers(self, least, end, *shape):
        return self.of(self.rng.integers(least, end, shape), Type.I32)


# ---- Triangles and the chunked delta rule --------------------------------------------------------

for kind in range(4):
    CASES[f"tri {kind}"] = lambda g, x, n, kind=kind: g.op("tri", x.spoilt(2, n, n), kind)
CASES["diag"] = lambda g, x, n: g.op("diag", x.spoilt(2, 3, 1, n))
CASES["diag_mask_inf"] = lambda g, x, n: g.op("diag_mask_inf", x.computed(2, n, 11), n - 4)
CASES["diag_mask_zero"] = lambda g, x, n: g.op("diag_mask_zero", x.computed(n, n + 2), 0)
CASES["cumsum"] = lambda g, x, n: g.op("cumsum", x.spoilt(3, 50 * n, share=0.004))


@case("solve_tri in a chunk")
def chunk(g, x, n):
    """Above the diagonal, the decay overflows before it is masked."""
    totals = g.op("cumsum", x.of(-40 - x.values((2, 1, n))))
    columns = g.op("reshape_3d", totals, 1, n, 2)
    gaps = g.op("sub", g.op("repeat_4d", columns, n, n, 2, 1), totals)
    decay = g.op("tri", g.op("exp", gaps), 3)
    identity = g.op("diag", g.op("fill", x.plain(1, n), 1.0))
    a = g.op("add", g.op("add", decay, g.op("tri", x.plain(2, n, n), 3)), identity)
    return g.op("solve_tri", a, x.plain(2, n, 7), True, True, False)


# ---- Parts ---------------------------------------------------------------------------------------

for op in ("acc", "acc_inplace", "set", "set_inplace"):
    CASES[op] = lambda g, x, n, op=op: g.op(
        op, x.computed(3, n, 10), x.spoilt(2, n - 2, 3), 40, 40 * n, 120 * n, 4 * n
    )
CASES["roll"] = lambda g, x, n: g.op("roll", x.spoilt(2, 3, n, 7), n - 3, -2, 0, 1)
CASES["pad_reflect_1d"] = lambda g, x, n: g.op("pad_reflect_1d", x.spoilt(2, 3, n), n - 1, 2)
CASES["repeat_4d integers"] = lambda g, x, n: g.op(
    "repeat_4d", x.integers(-(2**31), 2**31, 2, 1, n), 2 * n, 3, 4, 2
)
CASES["win_part"] = lambda g, x, n: g.op("win_part", x.spoilt(7, n, 3), 3)
CASES["win_unpart"] = lambda g, x, n: g.op("win_unpart", x.spoilt(2 * -(-n // 3), 3, 3, 2), n, 5, 3)

# ---- Sums and counts -----------------------------------------------------------------------------

CASES["sum with gaps"] = lambda g, x, n: g.op("sum", g.op("view_2d", x.plain(n, 9), 4, n, 36, 8))
CASES["group_norm"] = lambda g, x, n: g.op("group_norm", x.plain(2, 7, 3, n), 3, 1e-5)
CASES["group_norm_inplace"] = lambda g, x, n: g.op(
    "group_norm_inplace", g.op("neg", x.plain(2, 6, 3, n)), 2, 0.5
)
for kind in (Type.F32, Type.Q8_0):
    CASES[f"out_prod {kind.name}"] = lambda g, x, n, kind=kind: g.op(
        "out_prod", x.plain(2, n, 32, kind=kind), x.plain(2, n, 3)
    )
CASES["add_cast to a quantised weight"] = lambda g, x, n: g.op(
    "add_cast", x.weight(n, 32, kind=Type.Q8_0), x.plain(n, 32), Type.F32
)


@case("argmax with ties")
def argmax(g, x, n):
    rows = x.values((5, 20 * n))
    rows[0], rows[1], rows[2, [3, 7]], rows[3, 0] = -np.inf, np.nan, np.inf, np.nan
    rows[4] -= 2
    return g.op("argmax", x.of(rows))


@case("count_equal beyond F32")
def count_equal(g, x, n):
    a, b = (x.integers(2**30, 2**30 + 3, n, 20) for _ in range(2))
    low_word = g.op("view_1d", g.op("count_equal", a, b), 1, 0)
    head = head_of(low_word)
    head.type, head.nb[0] = Type.I32, 4
    return low_word


# ---- Positions -----------------------------------------------------------------------------------

CASES["arange"] = lambda g, x, n: g.op("arange", float(-n), 30.0, n / 4)
CASES["timestep_embedding"] = lambda g, x, n: g.op("timestep_embedding", x.plain(3), 2 * n + 1, 99)
CASES["get_rel_pos"] = lambda g, x, n: g.op(
    "get_rel_pos", x.spoilt(2 * n - 1, 4, kind=Type.F16), n, n
)
CASES["add_rel_pos_inplace"] = lambda g, x, n: g.op(
    "add_rel_pos_inplace", x.computed(2, 6, n * n), x.plain(2, 2, 3, n), x.plain(2, 2, 3, n)
)


@case("rope_ext_back with YaRN")
def rope_back(g, x, n):
    heads, positions = g.op("neg", x.plain(n, 2, 16)), x.integers(0, 9, n)
    return g.op("rope_ext_back", heads, positions, None, 8, 2, 64, 1e3, 0.25, 1.0, 0.9, 32.0, 1.0)


# ---- Convolutions --------------------------------------------------------------------------------

for taps, stride in ((4, 2), (2, 2), (2, 3), (13, 1)):
    CASES[f"conv_transpose_1d {taps} {stride}"] = lambda g, x, n, taps=taps, stride=stride: g.op(
        "conv_transpose_1d", x.weight(3, 2, taps), x.spoilt(3, n, share=0.05), stride, 0, 1
    )
CASES["conv_transpose_2d_p0"] = lambda g, x, n: g.op(
    "conv_transpose_2d_p0", x.weight(4, 2, 2, 3, kind=Type.F16), x.plain(1, 4, 3, n), 2
)
CASES["col2im_1d"] = lambda g, x, n: g.op("col2im_1d", x.spoilt(n, 10, share=0.05), 2, 2, 1)
WINDOW = (1, 2, 2, 1, 0, 1, 1, 1, 2)  # strides, padding and dilations
CASES["im2col_3d"] = lambda g, x, n: g.op(
    "im2col_3d", x.plain(2, 2, 2, 3, kind=Type.F16), x.spoilt(4, n, 4, 5), 2, *WINDOW, Type.F16
)
CASES["conv_3d by an unfold"] = lambda g, x, n: g.op(
    "conv_3d", x.weight(8, 2, 2, 3, kind=Type.F16), x.plain(4, n, 4, 5), 2, *WINDOW
)
for n_batches in (1, 7):
    CASES[f"conv_3d_direct {n_batches}"] = lambda g, x, n, b=n_batches: g.op(
        "conv_3d_direct", x.weight(8, 2, 2, 3), x.plain(2 * b, n, 4, 5), *WINDOW, 2, b, 4
    )

# ---- Sparse attention and hyper-connections ------------------------------------------------------

for n_tokens in (1, 3, 20):
    CASES[f"lightning_indexer {n_tokens}"] = lambda g, x, n, t=n_tokens: g.op(
        "lightning_indexer",
        x.plain(2, t, 6, 32),
        x.plain(2, 3 * n, 1, 32, kind=Type.F16),
        x.plain(2, 1, t, 6),
        x.spoilt(t, 3 * n, kind=Type.F16, by=[-np.inf]),
    )
CASES["top_k_mask of cells"] = lambda g, x, n: g.op(
    "top_k_mask", x.spoilt(2, n, kind=Type.F16), x.integers(-n, 2 * n, 2, 6, 2), None, None, None
)
CASES["top_k_mask of blocks"] = lambda g, x, n: g.op(
    "top_k_mask",
    x.spoilt(n, 20),
    x.integers(-1, 7, n, 3),
    x.spoilt(n, 6, share=0.5),
    x.integers(-1, 22, 6, 2),
    x.integers(-9, 29, n, 1),
)
CASES["dsv4_hc_comb"] = lambda g, x, n: g.op(
    "dsv4_hc_comb", x.plain(n, 24), x.weight(3), x.weight(24), 0.01, 3
)
CASES["dsv4_hc_pre"] = lambda g, x, n: g.op("dsv4_hc_pre", x.computed(3, n, 9), x.plain(3, n))
CASES["dsv4_hc_pre_gated"] = lambda g, x, n: g.op(
    "dsv4_hc_pre_gated", x.plain(n, 4, 9), x.spoilt(n, 4, 9, share=0.05), n / 8
)
CASES["dsv4_hc_post"] = lambda g, x, n: g.op(
    "dsv4_hc_post", x.plain(n, 9), x.computed(n, 4, 9), x.plain(n, 4), x.plain(n, 4, 4)
)


def fault_in(ours, stock):
    if ours is None:
        return "it was declined"
    allowed = 1e-5 * np.abs(stock[np.isfinite(stock)]).clip(max=1e3).max(initial=0)
    is_wrong = ~np.isclose(ours, stock, rtol=0, atol=allowed, equal_nan=True)
    return is_wrong.any() and f"{ours[is_wrong][:4]}, where stock has {stock[is_wrong][:4]}"


def main(library):
    evaluating.load(library)
    devices = evaluating.Device("RIG0"), evaluating.Device("CPU")
    seen = {"ran": [], "faults": []}
    for name, build in CASES.items():
        if not hasattr(ctypes.CDLL(None), f"ggml_{name.split()[0]}"):
            continue
        seen["ran"].append(name)
        for n in SIZES:
            results = (each.evaluate(lambda g, b=build, n=n: b(g, Data(g), n)) for each in devices)
            if fault := fault_in(*results):
                seen["faults"].append(f"{name} at size {n}: {fault}")
    print(json.dumps(seen))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main(sys.argv[1])
