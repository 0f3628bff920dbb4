"""Small programs that use ggml's API in ways that llama.cpp does not. Each yields what it reads.
They run on the host's CPU backend and on the plugin, and this prints each one's worst difference.

    ggml_programs.py LIBRARY PLUGIN [NAME...]
"""

import ctypes
import sys

import numpy as np

from ggml_api import F16, F32, I32, Api

PROGRAMS = []
WIDTH, TOKENS = 64, 32


def program(function):
    PROGRAMS.append(function.__name__)
    return function


def layers(g, x, weights):
    for weight in weights:
        x = g.scale(g.relu(g.mul_mat(weight, x)), 0.25)
    return x


# ---- Lent memory ---------------------------------------------------------------------------------


def rewrite_lent(g, shape, kind, build, as_weights):
    """The memory changes whole, then not at all, then in its last element, then on every run."""
    lent = g.tensor(*shape, kind=kind, context=g.new_context())
    memory, x = g.lend(lent, as_weights), g.input(TOKENS, WIDTH)
    y = build(lent, x)
    run = g.scheduled(g.graph(y), x, y)
    for step in range(8):
        if step == 3:
            memory[-1] += 8
        elif step not in (1, 2):
            memory[:] = g.noise(memory.size)
        g.fill(x)
        run()
        yield g.read(y)


@program
def lent_input_rewritten(g):
    yield from rewrite_lent(g, (TOKENS, WIDTH), F32, lambda t, x: g.add(g.sqr(t), x), False)


@program
def lent_weight_rewritten(g):
    for as_weights in (True, False):
        yield from rewrite_lent(g, (WIDTH, WIDTH), F16, g.mul_mat, as_weights)


@program
def lent_weight_rewritten_under_a_fold(g):
    def build(weight, x):
        return g.mul_mat(g.cast(weight, F32), x)

    yield from rewrite_lent(g, (WIDTH, WIDTH), F16, build, True)
    yield from rewrite_lent(g, (WIDTH,), F32, lambda t, x: g.add(g.neg(x), g.sqr(t)), True)


@program
def results_read_from_lent_memory(g):
    x, weight = g.input(TOKENS, WIDTH), g.weight(WIDTH, WIDTH, kind=F16)
    total = g.tensor(TOKENS, WIDTH, context=g.new_context())
    sums = g.lend(total)
    y = g.mul_mat(weight, x)
    results = g.lend(y)
    run = g.scheduled(g.graph(g.add_inplace(total, y)), x)
    for step in range(4):
        g.fill(x)
        run()
        yield results.copy()
        yield sums.copy()
        if step == 2:
            sums[::2] = 0


@program
def a_folded_result_in_lent_memory_is_overwritten(g):
    x, squares = g.input(WIDTH), g.sqr(g.weight(WIDTH))
    memory, y = g.lend(squares), g.add(x, squares)
    run = g.scheduled(g.graph(y), x)
    for step in range(5):
        g.fill(x)
        run()
        yield np.concatenate([g.read(y), memory])
        if step >= 2:
            memory[:] = 0


# ---- Patching an allocated graph -----------------------------------------------------------------


def patch_and_run(g, x, y, patches):
    """Each patch comes after two runs, when the graph is no longer read anew."""
    run = g.scheduled(g.graph(y), x, y)
    for patch in (lambda: None, *patches):
        patch()
        for _ in range(2):
            g.fill(x)
            run()
            yield g.read(y)


def setting(array, index, value):
    return lambda: array.__setitem__(index, value)


@program
def scalars_patched(g):
    x = g.input(2, 4, WIDTH)
    (positions,) = g.allocated((2,), kind=I32)
    g.write(positions, [3, 40])
    scaled = g.scale_bias(x, 2.0, 1.0)
    leaky = g.leaky_relu(scaled, 0.25, False)
    normed = g.rms_norm(leaky, 0.5)
    clamped = g.clamp(normed, -0.75, 1.5)
    turned = g.rope(clamped, positions, WIDTH, 0)
    y = g.soft_max_ext(turned, None, 0.5, 0.0)
    changes = [(scaled, 0, -3), (scaled, 1, 0), (scaled, 1, 0.5), (leaky, 0, 0.5), (normed, 0, 9)]
    changes += [(clamped, 0, -0.125), (turned, 5, 50), (turned, 6, 0.5), (y, 0, 4)]
    yield from patch_and_run(g, x, y, [setting(t.params, i, value) for t, i, value in changes])


@program
def a_view_moved(g):
    x, (cache,) = g.input(WIDTH), g.allocated((8, WIDTH))
    read, written = g.view_1d(cache, WIDTH, 0), g.view_1d(cache, WIDTH, 4 * WIDTH * 7)
    y = g.cpy(g.add(x, read), written)

    def move():
        for view, step in ((read, 4 * WIDTH), (written, -4 * WIDTH), (y, -4 * WIDTH)):
            view.view_offs += step
            view.data += step

    yield from patch_and_run(g, x, y, [move] * 3)
    yield g.read(cache)


@program
def a_weight_pointed_elsewhere(g):
    first, second, third = g.allocated(*[(WIDTH, WIDTH)] * 3, kind=F16, as_weights=True)
    x = g.input(TOKENS, WIDTH)
    y = g.mul_mat(first, x)
    patches = [lambda: setattr(first, "data", second.data), setting(y.src, 0, third.address)]
    yield from patch_and_run(g, x, y, patches)


@program
def shapes_and_ops_patched(g):
    x = g.input(TOKENS, WIDTH)
    product = g.mul_mat(g.weight(WIDTH, WIDTH, kind=F16), x)
    y = g.add(product, g.weight(WIDTH))

    def shorten():
        for tensor in (x, product, y):
            tensor.ne[1] = 5
            tensor.nb[2] = tensor.nb[3] = 5 * tensor.nb[1]

    yield from patch_and_run(g, x, y, [shorten, lambda: setattr(y, "op", g.mul(x, x).op)])


@program
def a_graph_extended_after_reserving(g):
    (x,) = g.allocated((WIDTH,))
    y = g.scale(x, 2.0)
    graph = g.graph(y)
    g.call("backend_sched_reserve", g.scheduler(), graph)
    z = g.sqr(y)
    g.call("backend_alloc_ctx_tensors", g.context, g.backend)
    for _ in range(2):
        g.compute(graph)
    yield g.read(y)
    g.call("build_forward_expand", graph, z)
    g.compute(graph)
    yield g.read(z)


# ---- Results that were not flagged ---------------------------------------------------------------


def long_chain(g, x):
    """Its widths vary, so that ggml leaves some results whole and some in part."""
    nodes = [x]
    for width in (4 * WIDTH, WIDTH, 2 * WIDTH, WIDTH // 2, WIDTH):
        nodes.append(g.mul_mat(g.weight(width, nodes[-1].ne[0], kind=F16), nodes[-1]))
        nodes.append(g.cont(nodes[-1]))
        nodes.append(g.tanh(g.scale(nodes[-1], 0.125)))
    return nodes[1:]


@program
def every_result_read_afterwards(g):
    x = g.input(TOKENS, WIDTH)
    nodes = long_chain(g, x)
    graph = g.graph(nodes[-1])
    g.allocate(graph)
    for _ in range(2):
        g.fill(x)
        g.compute(graph)
        yield from map(g.read, nodes)


@program
def every_result_read_in_and_after_callbacks(g):
    x = g.input(TOKENS, WIDTH)
    nodes = long_chain(g, x)
    seen = []

    def callback(address, is_question, _):
        places = [i for i in (4, 10) if nodes[i].address == address]
        if places and not is_question:
            seen.extend(map(g.read, nodes[: places[0] + 1]))
        return bool(places)

    run = g.scheduled(g.graph(nodes[-1]), x, callback=callback)
    g.fill(x)
    run()
    yield from seen
    yield from map(g.read, nodes)


@program
def every_result_of_random_graphs(g):
    weights = {
        (rows, width): g.weight(rows, width)
        for rows in (WIDTH, 2 * WIDTH)
        for width in (WIDTH, 2 * WIDTH)
    }

    def product(a, _):
        return g.scale(g.mul_mat(weights[int(g.random.choice([1, 2])) * WIDTH, a.ne[0]], a), 0.125)

    steps = [product, product, g.add, lambda a, b: g.mul(g.tanh(a), b), lambda a, _: g.cont(a)]
    steps += [g.swiglu_split, lambda a, _: g.rms_norm(a, 0.1), lambda a, _: g.neg_inplace(g.sqr(a))]
    for _ in range(8):
        g.context = g.new_context()
        nodes = [x := g.input(int(g.random.choice([1, 5, TOKENS])), WIDTH)]
        for _ in range(24):
            a = nodes[-1 - g.random.integers(min(2, len(nodes)))]
            alike = [each for each in nodes if each.ne[0] == a.ne[0]]
            nodes.append(g.random.choice(steps)(a, alike[g.random.integers(len(alike))]))
        g.allocate(graph := g.graph(*nodes[-2:]))
        g.fill(x)
        g.compute(graph)
        yield from (g.read(node) for node in nodes[1:] if node.data)


def read_attention_weights(g, n_nodes_before):
    x = q = g.input(TOKENS, WIDTH)
    for _ in range(n_nodes_before):
        q = g.neg(q)
    keys, values = g.weight(4 * WIDTH, WIDTH), g.weight(WIDTH, 4 * WIDTH)
    weights = g.soft_max(g.mul_mat(keys, q))
    run = g.scheduled(g.graph(g.neg(g.mul_mat(values, weights))), x)
    for _ in range(3):
        g.fill(x)
        run()
        yield g.read(weights)


@program
def attention_weights_read_afterwards(g):
    yield from read_attention_weights(g, 1)


def attention_weights_of_a_network(g):
    """Runs only when it is named, since the plugin withholds them from the first read."""
    first, *later = read_attention_weights(g, 40)
    assert np.isnan(first).all() or g.device == g.call("backend_dev_by_name", b"CPU")
    yield from later


@program
def a_result_used_by_a_second_backend(g):
    x = g.input(TOKENS, WIDTH)
    nodes = long_chain(g, x)
    graph = g.graph(nodes[-1])
    g.allocate(graph)
    g.fill(x)
    g.compute(graph)
    second = g.new_backend()
    for node in nodes[-6:]:
        alias = g.tensor(TOKENS, node.ne[0])
        g.call("backend_tensor_alloc", node.buffer, alias, node.data)
        y = g.neg(alias)
        g.allocate(later := g.graph(y))
        g.compute(later, second)
        yield g.read(y)


@program
def graphs_that_reuse_the_addresses_of_tensors(g):
    memory, allocator = np.zeros(1 << 20, np.uint8), None
    for length in (3, 1, 2):
        g.context = g.new_context(memory.ctypes.data)
        x = y = g.input(WIDTH)
        for _ in range(length):
            y = g.scale(y, 2.0)
        allocator = g.allocate(graph := g.graph(y), allocator)
        g.fill(x)
        g.compute(graph, g.new_backend())
        yield g.read(y)


@program
def a_buffer_that_the_program_lays_out(g):
    buffer = g.call("backend_alloc_buffer", g.backend, 4096)
    nodes = [g.tensor(WIDTH)]
    for _ in range(5):
        nodes.append(g.scale(nodes[-1], 2.0))
    for node, place in zip(nodes, (0, 1, 2, 3, 2, 4), strict=True):
        address = g.call("backend_buffer_get_base", buffer) + 4 * WIDTH * place
        g.call("backend_tensor_alloc", buffer, node, address)
    for _ in range(2):
        g.fill(nodes[0])
        g.compute(g.graph(nodes[-1]))
        yield from map(g.read, nodes)
    yield [g.call("backend_buffer_get_usage", buffer, result=ctypes.c_int)]


@program
def a_folded_result_overwritten_by_another_graph(g):
    x, other = g.input(TOKENS, WIDTH), g.input(4 * WIDTH, WIDTH)
    widened = g.cast(g.weight(WIDTH, WIDTH, kind=F16), F32)
    y, z = g.mul_mat(widened, x), g.concat(g.neg(other), other, 0)
    allocator = g.allocate(large := g.graph(z))
    g.allocate(small := g.graph(y), allocator)
    for step in range(10):
        g.fill(x)
        g.compute(small)
        yield np.concatenate([g.read(y), g.read(widened)])
        if step % 2:
            g.fill(other)
            g.compute(large)


# ---- Inputs --------------------------------------------------------------------------------------


@program
def an_input_changed_in_place(g):
    for is_pinned in (False, True):
        x = g.input(TOKENS, WIDTH)
        y = g.mul_mat(g.weight(WIDTH, WIDTH, kind=F16), g.add_inplace(x, g.weight(WIDTH)))
        run = g.scheduled(g.graph(y), *[x] * is_pinned)
        for _ in range(3):
            g.fill(x)
            run()
            yield np.concatenate([g.read(x), g.read(y)])


@program
def tensors_in_the_hosts_memory(g):
    cpu = g.call("backend_cpu_buffer_type")
    (x,) = g.allocated((TOKENS, WIDTH), buffer_type=cpu)
    weight = g.tensor(WIDTH, WIDTH, context=g.new_context(has_data=True))
    y = layers(g, x, [weight, weight])
    g.allocate(graph := g.graph(y), g.call("gallocr_new", cpu))
    for _ in range(3):
        values = g.noise(WIDTH, WIDTH)
        ctypes.memmove(weight.data, values.ctypes.data, values.nbytes)
        g.fill(x)
        g.compute(graph)
        yield g.read(y)


def feed_unflagged(g, x, weights):
    y = layers(g, g.norm(x, 1e-5), weights)
    g.allocate(graph := g.graph(y))
    for _ in range(6):
        g.fill(x)
        g.compute(graph)
        yield g.read(y)


@program
def unflagged_input_apart(g):
    weights = g.allocated(*[(WIDTH, WIDTH)] * 3, kind=F16, as_weights=True)
    yield from feed_unflagged(g, *g.allocated((TOKENS, WIDTH)), weights)


@program
def unflagged_input_and_unmarked_weights(g):
    x, *weights = g.allocated((TOKENS, WIDTH), *[(WIDTH, WIDTH)] * 3)
    yield from feed_unflagged(g, x, weights)


@program
def unflagged_input_among_the_weights(g):
    x, *weights = g.allocated((TOKENS, WIDTH), *[(WIDTH, WIDTH)] * 3, as_weights=True)
    yield from feed_unflagged(g, x, weights)


# ---- Scalars -------------------------------------------------------------------------------------


@program
def a_new_step_size_on_each_run(g):
    """As in a diffusion sampler. The two products by `t` and `1 - t` are the same at first."""
    weights, allocator = g.allocated(*[(WIDTH, WIDTH)] * 2, kind=F16, as_weights=True), None
    for step in range(2, 14):
        g.context = g.new_context()
        x, t = g.input(TOKENS, WIDTH), 1 / step
        h = layers(g, x, [g.cast(each, F32) for each in weights])
        y = g.soft_max_ext(g.add(g.scale(h, t), g.sqr(g.scale(h, 1 - t))), None, t, 0.0)
        allocator = g.allocate(graph := g.graph(y), allocator)
        g.fill(x)
        g.compute(graph)
        yield g.read(y)


# ---- Memory; these run only when they are named --------------------------------------------------


def callbacks_on_a_recurrent_network(g):
    """Stopped at every node, it has 40 kinds of piece that no plan can share."""
    x = y = g.input(WIDTH)
    for layer in range(1, 41):
        (state,) = g.allocated((layer, WIDTH))
        y = g.tanh(g.cpy(g.add(g.mul(state, g.weight(layer, 1)), y), state))
        y = g.view_1d(y, WIDTH, 0)
    run = g.scheduled(g.graph(y := g.neg(y)), x, callback=lambda *_: True)
    for _ in range(10):
        g.fill(x)
        run()
        yield g.read(y)


def small_and_large_batches(g):
    allocator = None
    for n_rows in (2048, 1, 2048, 2, 2048):
        g.context = g.new_context()
        x = y = g.input(n_rows, 1024)
        for _ in range(3):
            y = g.cont(g.transpose(g.cont(g.transpose(y))))
        y = g.neg(y)
        allocator = g.allocate(graph := g.graph(y), allocator)
        g.fill(x)
        g.compute(graph)
        yield g.read(y)


def worst_difference(stock, ours):
    """As a share of the largest element of whatever was read."""
    pairs = [(np.array(a, float), np.array(b, float)) for a, b in zip(stock, ours, strict=True)]
    return np.max([np.abs(a - b).max() / max(np.abs(a).max(), 1e-9) for a, b in pairs])


def main(path, plugin, *names):
    library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    library.ggml_backend_load(plugin.encode())
    for name in names or PROGRAMS:
        results = [list(globals()[name](Api(library, device))) for device in ("CPU", "RIG0")]
        print(name, worst_difference(*results), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
