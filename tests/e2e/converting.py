"""Compares our conversions with those of the host's libggml, for each weight type that it has.

Prints how many elements of each type differ, as JSON.
"""

import json
import sys
from ctypes import c_char_p, c_size_t
from types import SimpleNamespace

import numpy as np

import evaluating
from evaluating import Stored, Type, call

NOT_WEIGHTS = {"f32", "q8_1", "q8_K", "i8", "i16", "i32", "i64", "f64"}
CACHE_TYPES = {"f16", "bf16", "f8_e4m3", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl"}
SHAPE = 512, 1024  # enough to meet every point of the largest grid


def weight_types(count):
    names = {call("type_name", kind, result=c_char_p).decode(): kind for kind in range(count)}
    return {
        name: kind
        for name, kind in names.items()
        if name not in NOT_WEIGHTS and call("blck_size", kind, result=c_size_t)
    }


def count_unpacked(device, kind, rng):
    """Any bytes will do, even those whose scales are not finite."""
    row_size = call("row_size", kind, SHAPE[1], result=c_size_t)
    raw = rng.integers(0, 256, (SHAPE[0], row_size), np.uint8)
    blocks = SimpleNamespace(kind=kind, raw=raw, exact=evaluating.decode(raw, kind, SHAPE))
    ours = device.evaluate(lambda g: g.op("cast", g.input(blocks), Type.F32))
    return int(np.sum((ours != blocks.exact) & ~(np.isnan(ours) & np.isnan(blocks.exact))))


def count_stored(device, host, kind, rng):
    values = rng.standard_t(3, SHAPE) * 10 ** rng.uniform(-3, 2, (SHAPE[0], 1))
    values[0] = 0
    floats = Stored(values)
    ours, theirs = (
        each.evaluate(lambda g: g.op("cast", g.input(floats), kind)) for each in (device, host)
    )
    return int(np.sum(ours != theirs))


def main(library, count):
    evaluating.load(library)
    device, host = evaluating.Device("RIG0"), evaluating.Device("CPU")
    rng, types = np.random.default_rng(0), weight_types(int(count))
    unpacked = {name: count_unpacked(device, kind, rng) for name, kind in types.items()}
    stored = {name: count_stored(device, host, types[name], rng) for name in CACHE_TYPES & {*types}}
    print(json.dumps({"unpacked": unpacked, "stored": stored}))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main(*sys.argv[1:])
