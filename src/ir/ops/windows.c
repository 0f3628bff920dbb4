// Convolution, unfold (im2col) and pooling, which slide a window over an image.
#include "ir/ops/op.h"

#include <float.h>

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

static bool conv_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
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

static bool unfold_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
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

static bool pool_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *x = node->src[0];
    int64_t out[2];
    return is_choice(node->params.pool.kind, RIG_POOL_MEAN_INSIDE, why) &&
           slide(&node->params.pool.window, x, out, why) &&
           give(shape, out[0], out[1], x->shape[2], x->shape[3]);
}

static int64_t tap_count(const rig_window *window) {
    return (int64_t)window->size[0] * window->size[1];
}

static rig_sum conv_sum(const rig_node *node) {
    return (rig_sum){RIG_SUM_OF_PRODUCTS, tap_count(&node->params.window) * node->src[0]->shape[2]};
}

static rig_sum window_sum(const rig_node *node) {
    bool only_picks = node->op == RIG_OP_UNFOLD || node->params.pool.kind == RIG_POOL_MAX;
    return (rig_sum){only_picks ? RIG_SUM_NONE : RIG_SUM_IN_F32, tap_count(&node->params.window)};
}

// Finds one tap of the window at output (ox, at.i) of channel at.j. False if it is in the padding.
static bool read_tap(const rig_tensor *x, const rig_window *window, int64_t ox, rig_row at,
                     int64_t tap, double *out) {
    int64_t column =
        ox * window->stride[0] - window->pad[0] + tap % window->size[0] * window->dilation[0];
    at.i = at.i * window->stride[1] - window->pad[1] + tap / window->size[0] * window->dilation[1];
    bool is_inside = column >= 0 && column < x->shape[0] && at.i >= 0 && at.i < x->shape[1];
    *out = is_inside ? rig_ref_element(x, column, at) : 0;
    return is_inside;
}

static double convolve(const rig_node *node, int64_t ox, rig_row row) {
    const rig_tensor *w = node->src[0], *x = node->src[1];
    int64_t filters_per_group = w->shape[3] / (x->shape[2] / w->shape[2]);
    int64_t first_channel = row.j / filters_per_group * w->shape[2];
    double sum = 0, value;
    for (int64_t c = 0; c < w->shape[2]; c++)
        for (int64_t tap = 0; tap < tap_count(&node->params.window); tap++)
            if (read_tap(x, &node->params.window, ox, (rig_row){row.i, first_channel + c, row.k},
                         tap, &value))
                sum += value * rig_ref_element(w, tap % w->shape[0],
                                               (rig_row){tap / w->shape[0], c, row.j});
    return sum;
}

static double unfold(const rig_node *node, int64_t column, rig_row row) {
    int64_t n_taps = tap_count(&node->params.window);
    double value;
    read_tap(node->src[0], &node->params.window, row.i, (rig_row){row.j, column / n_taps, row.k},
             column % n_taps, &value);
    return value;
}

static double pool(const rig_node *node, int64_t ox, rig_row row) {
    const rig_pool_params *params = &node->params.pool;
    double sum = 0, largest = -FLT_MAX, n_inside = 0, value;
    for (int64_t tap = 0; tap < tap_count(&params->window); tap++) {
        if (!read_tap(node->src[0], &params->window, ox, row, tap, &value))
            continue;
        sum += value;
        largest = fmax(largest, value);
        n_inside++;
    }
    if (params->kind == RIG_POOL_MAX)
        return largest;
    return sum /
           (params->kind == RIG_POOL_MEAN ? (double)tap_count(&params->window) : fmax(n_inside, 1));
}

static void wide_convolutions(rig_suite *suite) {
    static const char format[] = "w = const f16 [%d,%d,3,48]\n"
                                 "x = input f32 [48,24,3,2]\n"
                                 "bias = const f32 [1,1,48]\n"
                                 "c = conv w x width=%d height=%d %s\n"
                                 "y = add c bias\n"
                                 "output y\n";
    rig_begin_family(suite, "wide convolution", RIG_AS_INT8);
    rig_case(suite, format, 8, 8, 8, 8, "stride0=8 stride1=8");
    rig_case(suite, format, 3, 2, 3, 2, "stride0=2 pad0=2 pad1=1 dilation0=2");
}

static void conv_cases(rig_suite *suite) {
    static const struct {
        const char *filters, *image, *window;
    } cases[] = {
        {"f32 [3,3,5,7]", "f32 [13,9,5,2]", "width=3 height=3 pad0=1 pad1=1"},
        {"f16 [3,3,30,4]", "f32 [21,7,30]", "width=3 height=3 stride0=2 stride1=2 pad0=1 pad1=1"},
        {"f16 [8,8,3,9]", "f32 [80,16,3]", "width=8 height=8 stride0=8 stride1=8"},
        {"f32 [1,1,6,110]", "f16 [5,3,6]", ""},
        {"f32 [2,3,2,6]", "f32 [11,12,4]", "width=2 height=3 dilation0=3 dilation1=2 pad0=5"},
        {"f16 [3,1,8,5]", "f32 [150,1,8,2]", "width=3 stride0=2 pad0=1"},
        {"f32 [3,3,1,6]", "f32 [19,6,6,2]", "width=3 height=3 pad0=1 pad1=1"},
        {"f16 [5,1,1,4]", "f32 [1100,1,2]", "width=5 stride0=2 pad0=4"},
    };
    rig_begin_family(suite, "convolution", RIG_AS_INT8);
    for (size_t i = 0; i < RIG_COUNT_OF(cases); i++)
        rig_case(suite, "w = const %s\nx = input %s\ny = conv w x %s\noutput y\n", cases[i].filters,
                 cases[i].image, cases[i].window);
    rig_case(suite, "stored = const f32 [4,3,3,5]\n"
                    "pixels = input f32 [4,9,8]\n"
                    "bias = const f32 [1,1,5]\n"
                    "residual = input f32 [7,6,5]\n"
                    "w = permute stored [1,2,0]\n"
                    "x = permute pixels [1,2,0]\n"
                    "c = conv w x width=3 height=3\n"
                    "y = add c bias, add %%0 residual, relu %%1\n"
                    "output y\n");
    wide_convolutions(suite);
}

static const char *const windows[] = {
    "width=2 height=2 stride0=2 stride1=2", "width=3 height=3 stride0=2 stride1=2 pad0=1 pad1=1",
    "width=4 stride0=3 pad0=2", "width=9 height=2 dilation0=2 dilation1=3 pad1=1"};

static void unfold_cases(rig_suite *suite) {
    rig_begin_family(suite, "unfold", RIG_EXACT);
    for (size_t i = 0; i < RIG_COUNT_OF(windows); i++)
        rig_case(suite, "x = input f32 [37,6,3,2]\ny = unfold x %s as %s\noutput y\n", windows[i],
                 i % 2 ? "f16" : "f32");
}

static void pool_cases(rig_suite *suite) {
    static const char *const kinds[] = {"max", "mean", "mean_inside"};
    rig_begin_family(suite, "pool", RIG_AS_F32);
    for (size_t k = 0; k < RIG_COUNT_OF(kinds); k++)
        for (size_t i = 0; i < RIG_COUNT_OF(windows); i++)
            rig_case(suite, "x = input %s [37,6,3,2]\ny = pool x kind=%s %s\noutput y\n",
                     i == k ? "f16" : "f32", kinds[k], windows[i]);
}

#define WINDOW                                                                                     \
    INT("width", window.size[0], 1), INT("height", window.size[1], 1),                             \
        INT("stride0", window.stride[0], 1), INT("stride1", window.stride[1], 1),                  \
        INT("pad0", window.pad[0], 0), INT("pad1", window.pad[1], 0),                              \
        INT("dilation0", window.dilation[0], 1), INT("dilation1", window.dilation[1], 1)

const rig_op_info rig_op_conv = {
    .name = "conv",
    .class = RIG_CLASS_ANCHOR,
    .n_required = 2,
    .n_sources = 2,
    .attributes = ATTRIBUTES(WINDOW),
    .shape_rule = conv_shape,
    .sum = conv_sum,
    .reference_element = convolve,
    .cases = conv_cases,
    .forms = FORMS({"dense", "w = const f32 [3,3,8,16]\n"
                             "x = input f32 [12,10,8,2]\n"
                             "y = conv w x width=3 height=3 pad0=1 pad1=1"}),
};

const rig_op_info rig_op_unfold = {
    .name = "unfold",
    .class = RIG_CLASS_ANCHOR,
    .n_required = 1,
    .n_sources = 1,
    .attributes = ATTRIBUTES(WINDOW),
    .shape_rule = unfold_shape,
    .sum = window_sum,
    .reference_element = unfold,
    .cases = unfold_cases,
    .forms = FORMS({"strided", "x = input f32 [12,10,8,2]\n"
                               "y = unfold x width=3 height=2 stride0=2 pad0=1"}),
};

const rig_op_info rig_op_pool = {
    .name = "pool",
    .class = RIG_CLASS_REDUCTION,
    .n_required = 1,
    .n_sources = 1,
    .attributes = ATTRIBUTES(CHOICE("kind", pool.kind, "max", "mean", "mean_inside"), WINDOW),
    .shape_rule = pool_shape,
    .sum = window_sum,
    .reference_element = pool,
    .cases = pool_cases,
    .forms = FORMS({"max", "x = input f32 [12,10,8,2]\n"
                           "y = pool x width=3 height=2 stride0=2 pad0=1"}),
};
