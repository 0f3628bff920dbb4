"""ggml's recurrent ops on hard data, with references in float64.

Here a state is [sequences, heads, values, keys], and a token's operands [sequences, tokens, heads,
length].
"""

import functools
import itertools
from ctypes import c_char_p

import numpy as np

import hard_data as data
from evaluating import Stored, Type, call

SEQUENCES, HEADS, SIZE = 2, 4, 32
DRAWS = [data.normal, data.heavy_tailed, data.sparse, data.massive_channels, data.offset, data.huge]


def unit_keys(rng, shape):
    keys = data.heavy_tailed(rng, shape)
    return Stored(keys / np.linalg.norm(keys, axis=-1, keepdims=True))


def log_gates(rng, shape):
    """From forgetting nothing to forgetting everything."""
    return -(10 ** rng.uniform(-6, 2.5, shape)) * (rng.random(shape) < 0.9)


def dot(state, vector):
    return (state @ vector[..., None])[..., 0]


def outer(values, keys):
    return values[..., :, None] * keys[..., None, :]


def unrolled(step, state, *operands):
    """The outputs, and the state after each token."""
    outputs, states = [], []
    for token in zip(*(each.swapaxes(0, 1) for each in operands), strict=True):
        output, state = step(state, *token)
        outputs.append(output)
        states.append(state)
    return np.stack(outputs, 1), states


def packed(*parts):
    return np.concatenate([part.ravel() for part in parts]).reshape(-1, HEADS * SIZE)


def counts_snapshots_in_a_parameter():
    return not call("version", result=c_char_p).startswith(b"0.")


def delta_net(rng, n_tokens, draw, n_gates, n_snapshots):
    per_head = SEQUENCES, n_tokens, HEADS
    q, k = (unit_keys(rng, (SEQUENCES, n_tokens, HEADS // 2, SIZE)) for _ in range(2))
    v, gate = Stored(draw(rng, (*per_head, SIZE))), Stored(log_gates(rng, (*per_head, n_gates)))
    beta, old = Stored(rng.random((*per_head, 1))), draw(rng, (SEQUENCES, HEADS, SIZE, SIZE))

    def step(state, q, k, v, gate, beta):
        state = state * np.exp(gate)[..., None, :]
        state = state + outer(beta * (v - dot(state, k)), k)
        return dot(state, q) / np.sqrt(SIZE), state

    keyed = (np.tile(each.exact, (1, 1, 2, 1)) for each in (q, k))
    outputs, states = unrolled(step, Stored(old).exact, *keyed, v.exact, gate.exact, beta.exact)
    n_snapshots = min(n_snapshots, n_tokens)
    snapshots = states[-n_snapshots:]
    if counts_snapshots_in_a_parameter():
        snapshots.reverse()
    else:
        old = old.reshape(SEQUENCES, 1, -1).repeat(n_snapshots, 1)
        old[:, 1:] = np.nan

    def build(g):
        return g.op(
            "gated_delta_net", *map(g.input, (q, k, v, gate, beta, Stored(old))), n_snapshots
        )

    return build, packed(outputs, *snapshots)


def mamba(rng, n_tokens, draw, n_gates):
    c, b = (unit_keys(rng, (SEQUENCES, n_tokens, 2, SIZE)) for _ in range(2))
    x = Stored(draw(rng, (SEQUENCES, n_tokens, HEADS, SIZE)))
    dt = Stored(rng.uniform(-30, 30, (SEQUENCES, n_tokens, HEADS)))
    a = Stored(log_gates(rng, (HEADS, n_gates)))
    cache, ids = Stored(draw(rng, (3, HEADS, SIZE, SIZE))), np.array([2, 0])

    def step(state, c, b, x, dt):
        rate = np.logaddexp(0, dt)[..., None]
        state = state * np.exp(rate * a.exact)[..., None, :] + outer(rate * x, b)
        return dot(state, c), state

    keyed = (each.exact.repeat(HEADS // 2, 2) for each in (c, b))
    outputs, states = unrolled(step, cache.exact[ids], *keyed, x.exact, dt.exact)
    operands = cache, x, dt, a, b, c, Stored(ids, Type.I32)
    return lambda g: g.op("ssm_scan", *map(g.input, operands), 1), packed(outputs, states[-1])


def rwkv(rng, n_tokens, draw, op):
    shape = SEQUENCES, n_tokens, HEADS, SIZE
    r, k, a = (unit_keys(rng, shape) for _ in range(3))
    v, decay = Stored(draw(rng, shape)), Stored(np.exp(log_gates(rng, shape)))
    b, bonus = Stored(-a.exact * rng.random(shape)), Stored(data.heavy_tailed(rng, shape[2:]))
    old = Stored(draw(rng, (SEQUENCES, HEADS, SIZE, SIZE))).exact

    def step(state, r, k, v, decay, a, b):
        new = state * decay[..., None, :] + outer(v, k)
        if op == "rwkv_wkv6":
            return dot(state + outer(v, bonus.exact * k), r), new
        if op == "rwkv_wkv7":
            new += outer(dot(state, a), b)
        return dot(new, r) * (0.5 if op == "gated_linear_attn" else 1), new

    def stored(state):
        return state if op == "rwkv_wkv7" else state.swapaxes(2, 3)

    def build(g):
        def tokens(*operands):
            return [g.input(Stored(each.exact.reshape(-1, HEADS, SIZE))) for each in operands]

        state = g.input(Stored(stored(old).reshape(SEQUENCES, -1)))
        if op == "rwkv_wkv7":
            return g.op(op, *tokens(r, decay, k, v, a, b), state)
        if op == "rwkv_wkv6":
            return g.op(op, *tokens(k, v, r), g.input(bonus), *tokens(decay), state)
        return g.op(op, *tokens(k, v, r, decay), state, 0.5)

    outputs, states = unrolled(step, old, *(each.exact for each in (r, k, v, decay, a, b)))
    return build, packed(outputs, stored(states[-1]))


FORMS = {
    "delta": functools.partial(delta_net, n_gates=1, n_snapshots=1),
    "delta with a gate for each key": functools.partial(delta_net, n_gates=SIZE, n_snapshots=3),
    "mamba 1": functools.partial(mamba, n_gates=SIZE),
    "mamba 2": functools.partial(mamba, n_gates=1),
    **{
        op: functools.partial(rwkv, op=op) for op in ("rwkv_wkv6", "rwkv_wkv7", "gated_linear_attn")
    },
}


def each_case(rng):
    """Yields a name, what builds the graph, and its result."""
    for (name, form), n_tokens, draw in itertools.product(FORMS.items(), (1, 70), DRAWS):
        yield f"{name} {n_tokens} {draw.__name__}", *form(rng, n_tokens, draw)
