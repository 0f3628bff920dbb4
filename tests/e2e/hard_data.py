"""Random arrays that are hard to round. Each function takes a generator and a shape."""

import numpy as np


def normal(rng, shape):
    return rng.standard_normal(shape)


def heavy_tailed(rng, shape):
    return rng.standard_t(1.5, shape).clip(-1e4, 1e4)


def sparse(rng, shape):
    """Some rows are all zero."""
    values = normal(rng, shape) * (rng.random(shape) < 0.03)
    values[rng.random(shape[:-1]) < 0.1] = 0
    return values


def sink_like(rng, shape):
    """All positive, and one element in a hundred or so has nearly all the weight."""
    values = rng.random(shape) * 10 ** rng.uniform(-5, -3)
    values[..., rng.integers(0, shape[-1], 1 + shape[-1] // 128)] = 1
    return values


def massive_channels(rng, shape):
    values = normal(rng, shape)
    values[..., rng.integers(0, shape[-1], 2)] = 10 ** rng.uniform(2, 4)
    return values


def positive(rng, shape):
    return rng.uniform(0.9, 1.1, shape)


def constant_rows(rng, shape):
    return np.broadcast_to(1000 * normal(rng, (*shape[:-1], 1)), shape).copy()


def offset(rng, shape):
    return 1000 + normal(rng, shape)


def cancelling(rng, shape):
    """Each row has two large elements whose sum is zero."""
    values = normal(rng, shape)
    values[..., 0], values[..., shape[-1] // 2] = 1e7, -1e7
    return values


def huge(rng, shape):
    return normal(rng, shape) * 10 ** rng.uniform(17, 37)


def tiny(rng, shape):
    return normal(rng, shape) * 10 ** rng.uniform(-34, -17)


def every_size(rng, shape):
    return np.sign(normal(rng, shape)) * 10 ** rng.uniform(-36, 38, shape)


def wide(rng, shape):
    """Reaches where exponentials overflow and underflow."""
    return rng.uniform(-110, 110, shape)


def not_finite(rng, shape):
    """Three rows each have one such element, and the others none."""
    values = normal(rng, shape)
    rows = values.reshape(-1, shape[-1])
    for row, value in zip(rng.permutation(len(rows)), (np.nan, np.inf, -np.inf), strict=False):
        rows[row, rng.integers(0, shape[-1])] = value
    return values


# F16 holds all of these.
MODERATE = [
    normal,
    heavy_tailed,
    sparse,
    sink_like,
    massive_channels,
    positive,
    constant_rows,
    offset,
]
ALL = [*MODERATE, cancelling, huge, tiny, every_size, wide, not_finite]
