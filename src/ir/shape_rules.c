#include "ir/shape_rules.h"

#include <inttypes.h>
#include <string.h>

static bool give(int64_t shape[RIG_RANK], int64_t a, int64_t b, int64_t c, int64_t d) {
    memcpy(shape, (int64_t[]){a, b, c, d}, RIG_RANK * sizeof(int64_t));
    return true;
}

static bool give_like(int64_t shape[RIG_RANK], const rig_tensor *x) {
    memcpy(shape, x->shape, sizeof x->shape);
    return true;
}

static bool has_length(const rig_tensor *x, int axis, int64_t length, rig_why *why) {
    return x->shape[axis] == length ||
           rig_decline(why, "axis %d of %s is %" PRId64 " long, needs %" PRId64, axis, x->name,
                       x->shape[axis], length);
}

static bool has_at_least(const rig_tensor *x, int axis, int64_t length, rig_why *why) {
    return x->shape[axis] >= length ||
           rig_decline(why, "axis %d of %s is %" PRId64 " long, needs at least %" PRId64, axis,
                       x->name, x->shape[axis], length);
}

static bool fills(const rig_tensor *x, int axis, int64_t length, rig_why *why) {
    return rig_divides(x->shape[axis], length) ||
           rig_decline(why, "axis %d of %s is %" PRId64 " long, needs a divisor of %" PRId64, axis,
                       x->name, x->shape[axis], length);
}

static bool fills_batch(const rig_tensor *x, const rig_tensor *batch, rig_why *why) {
    return fills(x, 2, batch->shape[2], why) && fills(x, 3, batch->shape[3], why);
}

static bool has_type(const rig_tensor *x, rig_type type, rig_why *why) {
    return x->type == type || rig_decline(why, "%s is %s, needs %s", x->name,
                                          rig_formats[x->type]->name, rig_formats[type]->name);
}

static bool has_floats(const rig_tensor *x, rig_why *why) {
    return rig_is_float(x->type) || rig_decline(why, "%s is %s, needs f32, f16 or bf16", x->name,
                                                rig_formats[x->type]->name);
}

// Floats or quantised blocks, in packed rows.
static bool has_real_rows(const rig_tensor *x, rig_why *why) {
    if (rig_is_integer(x->type))
        return has_floats(x, why);
    return rig_has_packed_rows(x) || rig_decline(why, "%s needs packed rows", x->name);
}

static bool is_vector(const rig_tensor *x, rig_type type, int64_t length, rig_why *why) {
    return has_type(x, type, why) && has_at_least(x, 0, length, why) &&
           (length == 0 || has_at_least(x, 1, 1, why)) &&
           (length == 0 || has_at_least(x, 2, 1, why)) &&
           (length == 0 || has_at_least(x, 3, 1, why));
}

static bool is_choice(int32_t kind, int32_t last, rig_why *why) {
    return (kind >= 0 && kind <= last) ||
           rig_decline(why, "kind is %d, needs 0 to %d", (int)kind, (int)last);
}

// `queries` gives the number of queries, heads and batches along its axes 1 to 3.
static bool fits_scores(const rig_tensor *mask, const rig_tensor *sinks, int64_t n_keys,
                        const rig_tensor *queries, rig_why *why) {
    if (sinks && !is_vector(sinks, RIG_TYPE_F32, queries->shape[2], why))
        return false;
    return !mask ||
           (has_floats(mask, why) && has_real_rows(mask, why) && has_length(mask, 0, n_keys, why) &&
            has_at_least(mask, 1, queries->shape[1], why) && fills_batch(mask, queries, why));
}

bool rig_shape_as_asked(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    (void)shape;
    return node->op != RIG_OP_MAP || node->n_terms > 0 ||
           rig_decline(why, "a map needs an expression");
}

bool rig_shape_of_copy(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    (void)why;
    return give_like(shape, node->src[0]);
}

bool rig_shape_of_matmul(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *w = node->src[0], *x = node->src[1];
    return has_real_rows(w, why) && has_length(x, 0, w->shape[0], why) && fills_batch(w, x, why) &&
           give(shape, w->shape[1], x->shape[1], x->shape[2], x->shape[3]);
}

bool rig_shape_of_matmul_id(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *w = node->src[0], *x = node->src[1], *ids = node->src[2];
    return has_real_rows(w, why) && has_length(w, 3, 1, why) &&
           has_length(x, 0, w->shape[0], why) && fills(x, 1, ids->shape[0], why) &&
           has_length(x, 3, 1, why) && has_type(ids, RIG_TYPE_I32, why) &&
           has_length(ids, 1, x->shape[2], why) && has_length(ids, 2, 1, why) &&
           has_length(ids, 3, 1, why) && give(shape, w->shape[1], ids->shape[0], x->shape[2], 1);
}

bool rig_shape_of_attention(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2];
    const rig_tensor *cells = node->src[5];
    if (cells && !(has_type(cells, RIG_TYPE_I32, why) && has_length(cells, 1, q->shape[3], why) &&
                   has_length(cells, 2, 1, why) && has_length(cells, 3, 1, why)))
        return false;
    return has_floats(q, why) && has_real_rows(k, why) &&
           ((!cells && rig_has_packed_columns(v)) || has_real_rows(v, why)) &&
           has_length(k, 0, q->shape[0], why) && has_length(v, 1, k->shape[1], why) &&
           fills_batch(k, q, why) && fills_batch(v, q, why) &&
           fits_scores(node->src[3], node->src[4], cells ? cells->shape[0] : k->shape[1], q, why) &&
           give(shape, v->shape[0], q->shape[2], q->shape[1], q->shape[3]);
}

bool rig_shape_of_norm(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    return is_choice(node->params.norm.kind, RIG_NORM_L2, why) && has_floats(node->src[0], why) &&
           give_like(shape, node->src[0]);
}

bool rig_shape_of_softmax(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *x = node->src[0];
    return has_floats(x, why) && fits_scores(node->src[1], node->src[2], x->shape[0], x, why) &&
           give_like(shape, x);
}

bool rig_shape_of_reduce(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *x = node->src[0];
    return is_choice(node->params.reduce.kind, RIG_REDUCE_MAX, why) && has_floats(x, why) &&
           give(shape, 1, x->shape[1], x->shape[2], x->shape[3]);
}

static bool has_sections(const rig_rope_params *rope, rig_why *why) {
    int64_t total = 0;
    for (int i = 0; i < 4; i++) {
        if (rope->sections[i] < 0)
            return rig_decline(why, "section %d is negative", i);
        total += rope->sections[i];
    }
    return (total > 0 && total <= INT32_MAX) || rig_decline(why, "this kind needs sections");
}

bool rig_shape_of_rope(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_rope_params *rope = &node->params.rope;
    const rig_tensor *x = node->src[0], *freq_factors = node->src[2];
    if (rope->dims <= 0 || rope->dims % 2 != 0 || rope->first < 0)
        return rig_decline(why, "dims is %d and first is %d; needs even dims above 0, from 0 on",
                           (int)rope->dims, (int)rope->first);
    bool is_sectioned = rope->kind >= RIG_ROPE_SECTIONS;
    return is_choice(rope->kind, RIG_ROPE_RESTARTING, why) &&
           (!is_sectioned || has_sections(rope, why)) && has_floats(x, why) &&
           has_at_least(x, 0, (int64_t)rope->first + rope->dims, why) &&
           is_vector(node->src[1], RIG_TYPE_I32, x->shape[2] * (is_sectioned ? 4 : 1), why) &&
           (!freq_factors || is_vector(freq_factors, RIG_TYPE_F32, rope->dims / 2, why)) &&
           give_like(shape, x);
}

bool rig_shape_of_gather(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *table = node->src[0], *ids = node->src[1];
    return has_type(ids, RIG_TYPE_I32, why) && has_length(ids, 1, table->shape[2], why) &&
           has_length(ids, 2, table->shape[3], why) && has_length(ids, 3, 1, why) &&
           give(shape, table->shape[0], ids->shape[0], ids->shape[1], ids->shape[2]);
}

bool rig_shape_of_argsort(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *x = node->src[0];
    if (node->n_terms > 0 || node->rows)
        return rig_decline(why, "an argsort takes no expression and does not scatter");
    return has_floats(x, why) && has_at_least(x, 0, shape[0], why) &&
           give(shape, shape[0], x->shape[1], x->shape[2], x->shape[3]);
}

// Gives the number of positions along each axis. As in ggml, a window that overhangs by less than
// a stride still has one.
static bool slide(const rig_window *window, const rig_tensor *x, int64_t out[2], rig_why *why) {
    enum { LIMIT = 1 << 20 };
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = window->size[axis], stride = window->stride[axis];
        int64_t pad = window->pad[axis], dilation = window->dilation[axis];
        if (size < 1 || stride < 1 || dilation < 1 || pad < 0 || size > LIMIT || stride > LIMIT ||
            dilation > LIMIT || pad > LIMIT)
            return rig_decline(why,
                               "a window's size, stride and dilation start at 1 and its padding at "
                               "0, and all end at %d",
                               LIMIT);
        int64_t room = x->shape[axis] + 2 * pad - (dilation * (size - 1) + 1);
        if (room <= -stride)
            return rig_decline(why, "the window is larger than axis %d of %s", axis, x->name);
        out[axis] = room < 0 ? 1 : room / stride + 1;
    }
    return has_floats(x, why);
}

bool rig_shape_of_conv(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_window *window = &node->params.window;
    const rig_tensor *w = node->src[0], *x = node->src[1];
    int64_t out[2];
    if (!(slide(window, x, out, why) && has_floats(w, why) &&
          has_length(w, 0, window->size[0], why) && has_length(w, 1, window->size[1], why) &&
          has_at_least(x, 2, 1, why) && fills(w, 2, x->shape[2], why)))
        return false;
    int64_t n_groups = x->shape[2] / w->shape[2];
    if (w->shape[3] % n_groups != 0)
        return rig_decline(why, "%s has %" PRId64 " filters, which %" PRId64 " groups cannot share",
                           w->name, w->shape[3], n_groups);
    return give(shape, out[0], out[1], w->shape[3], x->shape[3]);
}

bool rig_shape_of_unfold(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_window *window = &node->params.window;
    const rig_tensor *x = node->src[0];
    int64_t out[2];
    if (!slide(window, x, out, why))
        return false;
    int64_t n_taps = (int64_t)window->size[0] * window->size[1];
    if (n_taps > INT32_MAX)
        return rig_decline(why, "the window has too many taps");
    return give(shape, n_taps * x->shape[2], out[0], out[1], x->shape[3]);
}

bool rig_shape_of_pool(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *x = node->src[0];
    int64_t out[2];
    return is_choice(node->params.pool.kind, RIG_POOL_MEAN_INSIDE, why) &&
           slide(&node->params.pool.window, x, out, why) &&
           give(shape, out[0], out[1], x->shape[2], x->shape[3]);
}

bool rig_shape_of_resize(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    (void)shape;
    const rig_tensor *x = node->src[0];
    return is_choice(node->params.resize.kind, RIG_RESIZE_ANTIALIASED, why) && has_floats(x, why) &&
           (rig_elements(x) > 0 || rig_decline(why, "%s has no elements to resize", x->name));
}

// Sources from `first` on are floats with the shape of that one.
static bool are_alike(const rig_node *node, int first, rig_why *why) {
    if (node->n_terms > 0)
        return rig_decline(why, "%s takes no expression", rig_ops[node->op].name);
    for (int i = first; i < rig_ops[node->op].n_sources; i++)
        for (int axis = 0; axis < RIG_RANK; axis++)
            if (!has_floats(node->src[i], why) ||
                !has_length(node->src[i], axis, node->src[first]->shape[axis], why))
                return false;
    return true;
}

bool rig_shape_of_glu(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    int32_t fn = node->params.glu.fn;
    if (fn <= RIG_FN_MAX || fn >= RIG_FN_COUNT)
        return rig_decline(why, "a gate needs a function of one operand");
    return is_choice(node->params.glu.kind, RIG_GLU_SHIFTED, why) && are_alike(node, 0, why) &&
           give_like(shape, node->src[0]);
}

bool rig_shape_of_batch_norm(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *x = node->src[0], *mean = node->src[1];
    return has_floats(x, why) && are_alike(node, 1, why) && fills(mean, 0, x->shape[0], why) &&
           fills(mean, 1, x->shape[1], why) && fills_batch(mean, x, why) && give_like(shape, x);
}
