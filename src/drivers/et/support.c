#include "drivers/et/support.h"

#include "drivers/et/pack.h"
#include "drivers/et/panels.h"
#include "ir/formulas.h"
#include "ir/shapes.h"
#include "util/util.h"

#include <inttypes.h>
#include <math.h>

bool rig_et_moves_bytes(const rig_node *node) {
    return (node->op == RIG_OP_COPY || node->op == RIG_OP_GATHER) && node->n_terms == 0 &&
           node->src[0]->type == node->dst->type;
}

static bool is_matmul(const rig_node *node) {
    return node->op == RIG_OP_MATMUL || node->op == RIG_OP_MATMUL_ID;
}

// Unpacking an expert costs about as much as two rows do. The sort takes the square of their
// number.
bool rig_et_sorts_by_expert(const rig_node *node) {
    enum { MOST_ROWS = 1 << 20 };
    int64_t n_rows = rig_elements(node->src[2]), n_experts = node->src[0]->shape[2];
    return n_experts > 0 && n_rows > 2 * n_experts && n_rows <= MOST_ROWS;
}

int64_t rig_et_group_filters(const rig_node *conv) {
    const rig_tensor *w = conv->src[0];
    return w->shape[3] / (conv->src[1]->shape[2] / w->shape[2]);
}

// Unfolding a tap costs about as much as sliding it twice.
bool rig_et_unfolds_conv(const rig_node *conv) {
    return rig_et_group_filters(conv) > 2;
}

static int64_t filter_length(const rig_tensor *w) {
    return w->shape[0] * w->shape[1] * w->shape[2];
}

double rig_et_products(const rig_node *node) {
    if (node->op == RIG_OP_RECURRENCE) // four for each key, and as much again to move its state
        return (double)rig_elements(node->result) * 8 * (double)node->src[RIG_REC_K]->shape[0];
    if (node->op == RIG_OP_CONV)
        return (double)rig_elements(node->result) * (double)filter_length(node->src[0]);
    if (is_matmul(node))
        return (double)rig_elements(node->result) * (double)node->src[0]->shape[0];
    if (node->op != RIG_OP_ATTENTION)
        return 0;
    return (double)(rig_elements(node->src[0]) + rig_elements(node->result)) *
           (double)(node->src[5] ? node->src[5]->shape[0] : node->src[1]->shape[1]);
}

// ---- Operands ---------------------------------------------------------------------------------

enum { LONGEST_AXIS = 1 << 28 };

// A gather reaches as far as a 32-bit offset does, and the kernels take up to 16 steps in one.
static bool has_short_steps(const rig_tensor *x, int axis, rig_why *why) {
    return x->shape[axis] <= 1 || x->stride[axis] <= INT32_MAX / ET_PANEL ||
           rig_decline(why, "%s has a stride of %" PRId64 " bytes, needs at most %d", x->name,
                       x->stride[axis], INT32_MAX / ET_PANEL);
}

static bool is_addressable(const rig_tensor *x, rig_why *why) {
    int size = rig_formats[x->type]->block_size;
    int64_t unit = rig_is_quantised(x->type) ? 2 - size % 2 : rig_min(size, 4);
    for (int axis = 0; axis < RIG_RANK; axis++) {
        if (x->shape[axis] > LONGEST_AXIS)
            return rig_decline(why, "axis %d of %s is %" PRId64 " long, needs at most %d", axis,
                               x->name, x->shape[axis], LONGEST_AXIS);
        if (x->shape[axis] > 1 && x->stride[axis] % unit != 0)
            return rig_decline(why, "%s has a stride of %" PRId64 ", needs a multiple of %" PRId64,
                               x->name, x->stride[axis], unit);
    }
    return has_short_steps(x, 0, why);
}

static bool has_floats(const rig_tensor *x, rig_why *why) {
    return rig_is_float(x->type) || rig_decline(why, "%s is %s, needs f32, f16 or bf16", x->name,
                                                rig_formats[x->type]->name);
}

static bool has_numbers(const rig_tensor *x, rig_why *why) {
    return rig_is_any_float(x->type) || x->type == RIG_TYPE_I32 ||
           rig_decline(why, "%s is %s, needs floats or i32", x->name, rig_formats[x->type]->name);
}

static bool is_movable(const rig_tensor *x, rig_why *why) {
    return rig_formats[x->type]->block_size <= 4 || rig_has_packed_rows(x) ||
           rig_decline(why, "%s is %s, so needs packed rows", x->name, rig_formats[x->type]->name);
}

// What the kernels can write, and multiply by without packing it.
static bool is_cache(const rig_tensor *x, rig_why *why) {
    const rig_format *format = rig_formats[x->type];
    if (rig_is_any_float(x->type))
        return true;
    if (!rig_is_quantised(x->type) || !et_is_cache_format(format))
        return rig_decline(why, "%s is %s, needs floats or blocks of 32 with an F16 scale", x->name,
                           format->name);
    return is_movable(x, why);
}

static bool has_length(const rig_tensor *x, int axis, rig_why *why) {
    return x->shape[axis] > 0 || rig_decline(why, "axis %d of %s is empty", axis, x->name);
}

static bool has_rows_within(const rig_tensor *x, int longest, rig_why *why) {
    return x->shape[0] <= longest ||
           rig_decline(why, "the rows of %s are %" PRId64 " long, need to be at most %d", x->name,
                       x->shape[0], longest);
}

static bool are_addressable(rig_tensor *const *tensors, int count, rig_why *why) {
    for (int i = 0; i < count; i++)
        if (tensors[i] && !is_addressable(tensors[i], why))
            return false;
    return true;
}

// ---- Ops --------------------------------------------------------------------------------------

static bool is_packed_weight(const rig_tensor *w) {
    return w->constant && rig_et_layout_for(w->type) != 0;
}

static bool can_multiply(const rig_node *node, rig_why *why) {
    enum { LONGEST_SUM = 1 << 16 };
    const rig_tensor *w = node->src[0];
    if (w->shape[0] > LONGEST_SUM)
        return rig_decline(
            why, "the rows of %s are %" PRId64 " long, and one F32 sum is accurate only up to %d",
            w->name, w->shape[0], LONGEST_SUM);
    if (!has_floats(node->src[1], why) || !has_length(w, 0, why))
        return false;
    if (rig_is_quantised(w->type) && w->constant)
        return true;
    if (rig_is_quantised(w->type) && !is_cache(w, NULL))
        return rig_decline(why, "%s is %s, so needs to be a constant", w->name,
                           rig_formats[w->type]->name);
    return is_cache(w, why) && has_short_steps(w, 1, why);
}

static bool can_attend(const rig_node *node, rig_why *why) {
    const rig_tensor *k = node->src[1], *v = node->src[2];
    enum { MOST_CELLS = 1 << 24 }; // their numbers pass through F32
    if (node->src[5] && k->shape[1] > MOST_CELLS)
        return rig_decline(why, "%s has %" PRId64 " cells to choose from, needs at most %d",
                           k->name, k->shape[1], MOST_CELLS);
    if (node->src[5] && !has_length(node->src[5], 0, why))
        return false;
    return is_cache(k, why) && is_cache(v, why) && has_length(k, 0, why) && has_length(k, 1, why) &&
           has_short_steps(k, 1, why) && has_short_steps(v, 1, why);
}

static bool can_unfold(const rig_window *window, const rig_tensor *x, rig_why *why) {
    double reach = (double)(x->shape[2] - 1) * (double)x->stride[2];
    for (int axis = 0; axis < 2; axis++)
        reach += (double)(window->size[axis] - 1) * window->dilation[axis] *
                 fmax(1, (double)x->stride[axis]);
    return has_length(x, 0, why) && has_length(x, 1, why) &&
           (reach <= INT32_MAX ||
            rig_decline(why, "a window of %s spans 2 GiB or more, needs less", x->name));
}

static bool can_convolve(const rig_node *node, rig_why *why) {
    enum { LONGEST_FILTER = 1 << 16, LONGEST_PATCH = 1 << 24 };
    const rig_window *window = &node->params.window;
    const rig_tensor *w = node->src[0], *x = node->src[1];
    if (filter_length(w) > LONGEST_FILTER)
        return rig_decline(why,
                           "the filters of %s have %" PRId64
                           " taps, and one F32 sum is accurate only up to %d",
                           w->name, filter_length(w), LONGEST_FILTER);
    if (!rig_et_unfolds_conv(node))
        return true;
    if (w->shape[0] * w->shape[1] * x->shape[2] > LONGEST_PATCH ||
        node->result->shape[0] * node->result->shape[1] > LONGEST_AXIS)
        return rig_decline(why, "%s needs at most %d taps in a window, and %d windows", x->name,
                           LONGEST_PATCH, LONGEST_AXIS);
    rig_window whole = {.size = {window->size[0], window->size[1]}, .dilation = {1, 1}};
    return can_unfold(&whole, w, why) && can_unfold(window, x, why);
}

static bool can_resize(const rig_node *node, rig_why *why) {
    const rig_tensor *x = node->src[0];
    for (int axis = 0; axis < 2; axis++) {
        int n_taps = rig_tap_count(
            &(rig_resampling){node->params.resize, x->shape[axis], node->result->shape[axis]});
        if (n_taps > ET_SPAN)
            return rig_decline(why, "each output takes %d along axis %d of %s, needs at most %d",
                               n_taps, axis, x->name, ET_SPAN);
    }
    return true;
}

static bool can_rotate(const rig_node *node, rig_why *why) {
    const rig_tensor *x = node->src[0];
    if (rig_extent(node->src[1]) > INT32_MAX)
        return rig_decline(why, "%s spans 2 GiB or more, needs less", node->src[1]->name);
    return has_rows_within(x, ET_SPAN, why);
}

// A hart holds a line of channels for each tap, and one for the results.
static bool can_convolve_tokens(const rig_node *node, rig_why *why) {
    const rig_tensor *by_channel[] = {node->src[0], node->src[1], node->src[2], node->extra_dst[0]};
    for (size_t i = 0; i < RIG_COUNT_OF(by_channel); i++)
        if (by_channel[i] && !has_short_steps(by_channel[i], 1, why))
            return false;
    return has_length(node->result, 1, why) &&
           has_rows_within(node->src[1], ET_SPAN / ET_LINE_FLOATS - 1, why);
}

static bool can_recur(const rig_node *node, rig_why *why) {
    enum { MOST_VALUES = 1 << 20 };
    const rig_tensor *v = node->src[RIG_REC_V];
    return has_rows_within(node->src[RIG_REC_K], ET_SPAN, why) &&
           (v->shape[0] * v->shape[1] <= MOST_VALUES ||
            rig_decline(why, "%s has %" PRId64 " values a token, needs at most %d", v->name,
                        v->shape[0] * v->shape[1], MOST_VALUES));
}

// A hart keeps a line for each row that it has solved.
static bool can_solve(const rig_tensor *a, rig_why *why) {
    return has_rows_within(a, ET_MAX_TERMS * ET_TILE / ET_LINE_FLOATS, why);
}

static bool can_compute(const rig_node *node, rig_why *why) {
    switch (node->op) {
    case RIG_OP_MAP:
    case RIG_OP_NORM:
    case RIG_OP_SOFTMAX:
    case RIG_OP_POOL:
    case RIG_OP_IOTA:
    case RIG_OP_CUMSUM:
    case RIG_OP_SINKHORN:
        return true;
    case RIG_OP_SOLVE_TRI:
        return can_solve(node->src[0], why);
    case RIG_OP_COPY:
    case RIG_OP_GATHER:
        return (rig_is_quantised(node->src[0]->type) ? is_movable : has_numbers)(node->src[0], why);
    case RIG_OP_REDUCE:
        return has_length(node->src[0], 0, why);
    case RIG_OP_ROPE:
        return can_rotate(node, why);
    case RIG_OP_ARGSORT:
        return has_rows_within(node->src[0], 1 << 27, why);
    case RIG_OP_SSM_CONV:
        return can_convolve_tokens(node, why);
    case RIG_OP_RECURRENCE:
        return can_recur(node, why);
    case RIG_OP_REORDER: // a hart holds a line of each row
        return has_rows_within(node->src[1], ET_MAX_TERMS * ET_TILE / ET_LINE_FLOATS, why);
    case RIG_OP_UNFOLD:
        return can_unfold(&node->params.window, node->src[0], why);
    case RIG_OP_MATMUL:
    case RIG_OP_MATMUL_ID:
        return can_multiply(node, why);
    case RIG_OP_ATTENTION:
        return can_attend(node, why);
    case RIG_OP_CONV:
        return can_convolve(node, why);
    case RIG_OP_RESIZE:
        return can_resize(node, why);
    default:
        return rig_decline(why, "ET-SoC1 has no kernel for this operation");
    }
}

// One hart must have the whole of a block.
static bool can_quantize(const rig_node *node, rig_why *why) {
    rig_op op = node->op;
    bool has_long_tasks = op == RIG_OP_COPY || op == RIG_OP_MAP || op == RIG_OP_GATHER ||
                          op == RIG_OP_NORM || op == RIG_OP_ROPE;
    return is_cache(node->dst, why) &&
           ((has_long_tasks && node->result->shape[0] % ET_GROUP == 0) ||
            rig_decline(why, "%s is quantised, so needs results in runs of %d", node->dst->name,
                        ET_GROUP));
}

static bool can_finish(const rig_node *node, rig_why *why) {
    for (int i = 0; i < node->n_args; i++)
        if (!has_numbers(node->arg[i], why))
            return false;
    return rig_is_quantised(node->dst->type) ? can_quantize(node, why)
                                             : has_numbers(node->dst, why);
}

// The offer has no time, and so asks for the node. One that stayed on the CPU would cut the graph
// into two launches, and a launch takes as long as dozens of barriers.
bool rig_et_accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)device;
    bool is_computable = rig_et_moves_bytes(node)
                             ? is_movable(node->src[0], why) && is_movable(node->dst, why)
                             : can_compute(node, why) && can_finish(node, why);
    if (!is_computable || !are_addressable(node->src, RIG_MAX_SOURCES, why) ||
        !are_addressable(node->arg, node->n_args, why) ||
        !are_addressable(node->extra_dst, RIG_MAX_EXTRA_DSTS, why) ||
        !are_addressable((rig_tensor *[]){node->dst, node->rows}, 2, why))
        return false;
    if (is_matmul(node) && is_packed_weight(node->src[0])) {
        offer->layout = rig_et_layout_for(node->src[0]->type);
        offer->packed_own_size = rig_et_packed_size(node->src[0]);
    }
    return true;
}

void rig_et_describe(void *device, const rig_node *node, rig_choices *choices) {
    (void)device;
    if (node->op == RIG_OP_CONV) {
        rig_say(&choices->kernel, "%s, since a group has %" PRId64 " filters",
                rig_et_unfolds_conv(node) ? "an unfold and the tensor unit" : "the vector unit",
                rig_et_group_filters(node));
        return;
    }
    bool is_attention = node->op == RIG_OP_ATTENTION;
    if (!is_matmul(node) && !is_attention) {
        rig_say(&choices->kernel, "the vector unit, since it is not a product of matrices");
        return;
    }
    int64_t n_rows = node->src[is_attention ? 0 : 1]->shape[1];
    const char *steps = is_attention ? "two matmuls and a softmax on " : "";
    if (node->op == RIG_OP_MATMUL_ID)
        rig_say(&choices->kernel, "%s, since there are %" PRId64 " rows for %" PRId64 " experts",
                rig_et_sorts_by_expert(node) ? "a sort and the tensor unit" : "the vector unit",
                rig_elements(node->src[2]), node->src[0]->shape[2]);
    else if (n_rows == 1)
        rig_say(&choices->kernel, "%sthe vector unit, since there is one row", steps);
    else
        rig_say(&choices->kernel, "%sthe tensor unit, since there are %" PRId64 " rows", steps,
                n_rows);
    if (node->packed)
        rig_say(&choices->layout, "panels of 16 rows, since the weights are constant");
    rig_say(&choices->precision, "F32 throughout, since the chip's F16 loses subnormals");
}
