// Resampling an image.
#include "ir/formulas.h"
#include "ir/ops/op.h"

static bool resize_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    (void)shape;
    const rig_tensor *x = node->src[0];
    return is_choice(node->params.resize.kind, RIG_RESIZE_ANTIALIASED, why) && has_floats(x, why) &&
           (rig_elements(x) > 0 || rig_decline(why, "%s has no elements to resize", x->name));
}

static rig_sum resize_sum(const rig_node *node) {
    return (rig_sum){node->params.resize.kind == RIG_RESIZE_NEAREST ? RIG_SUM_NONE : RIG_SUM_IN_F32,
                     16};
}

// Positions are worked out in F32, because hosts' results depend on where that rounds.
static float magnification(const rig_resampling *axis) {
    int64_t ends = axis->params.align_corners && axis->n_in > 1 && axis->n_out > 1;
    return (float)(axis->n_out - ends) / (float)(axis->n_in - ends);
}

// How far either side of an output the inputs count.
static float reach(const rig_resampling *axis) {
    if (axis->params.kind == RIG_RESIZE_ANTIALIASED)
        return fmaxf(1, 1 / magnification(axis));
    return axis->params.kind == RIG_RESIZE_CUBIC ? 2 : 1;
}

int rig_tap_count(const rig_resampling *axis) {
    return axis->params.kind == RIG_RESIZE_NEAREST
               ? 1
               : (int)fmin(2 * ceil((double)reach(axis)), (double)axis->n_in + 4);
}

static float cubic(float distance) {
    const float a = -0.75F;
    if (distance > 1)
        return a * (distance - 1) * (distance - 2) * (distance - 2);
    return (distance - 1) * ((a + 2) * distance * distance - distance - 1);
}

int64_t rig_nearest_input(int64_t i, int64_t n_in, int64_t n_out) {
    return rig_min((int64_t)((float)i / ((float)n_out / (float)n_in)), n_in - 1);
}

void rig_find_taps(const rig_resampling *axis, int64_t i, int32_t *at, float *weights) {
    if (axis->params.kind == RIG_RESIZE_NEAREST) {
        *at = (int32_t)rig_min((int64_t)((float)i / magnification(axis)), axis->n_in - 1);
        *weights = 1;
        return;
    }
    // Beyond an edge the last element repeats, except that antialiasing leaves those taps out.
    bool is_clipped = axis->params.kind == RIG_RESIZE_ANTIALIASED;
    float half = axis->params.align_corners ? 0 : 0.5F, radius = reach(axis), total = 0;
    float centre = ((float)i + half) / magnification(axis) - half;
    int64_t first = (int64_t)floorf(centre - radius) + 1, end = axis->n_in;
    if (is_clipped) {
        first = rig_max(first, 0);
        end = rig_min(end, (int64_t)(centre + radius + 2 * half));
    }
    int count = rig_tap_count(axis);
    for (int t = 0; t < count; t++) {
        float distance = fabsf((float)(first + t) - centre);
        at[t] = (int32_t)rig_max(0, rig_min(first + t, axis->n_in - 1));
        weights[t] = axis->params.kind == RIG_RESIZE_CUBIC ? cubic(distance)
                                                           : fmaxf(0, 1 - distance / radius);
        if (is_clipped && first + t >= end)
            weights[t] = 0;
        total += weights[t];
    }
    for (int t = 0; t < count && is_clipped && total > 0; t++)
        weights[t] /= total;
}

// Room for the taps along both axes.
static int64_t resize_work_size(const rig_node *node) {
    return node->src[0]->shape[0] + node->src[0]->shape[1] + 8;
}

static double resize(const rig_node *node, int64_t ox, rig_row row, double *work) {
    const int64_t *in = node->src[0]->shape, *out = node->result->shape;
    rig_resampling across = {node->params.resize, in[0], out[0]},
                   down = {node->params.resize, in[1], out[1]};
    int n_across = rig_tap_count(&across), n_down = rig_tap_count(&down);
    int32_t *at = (int32_t *)work;
    float *weights = (float *)(at + n_across + n_down);
    rig_find_taps(&across, ox, at, weights);
    rig_find_taps(&down, row.i, at + n_across, weights + n_across);
    rig_row from = {0, rig_nearest_input(row.j, in[2], out[2]),
                    rig_nearest_input(row.k, in[3], out[3])};
    double sum = 0;
    for (int b = n_across; b < n_across + n_down; b++) {
        from.i = at[b];
        for (int a = 0; a < n_across; a++)
            sum += rig_ref_element(node->src[0], at[a], from) * weights[a] * weights[b];
    }
    return sum;
}

static bool resize_row(const rig_node *node, rig_row row, double *out, double *work) {
    for (int64_t i = 0; i < node->result->shape[0]; i++)
        out[i] = resize(node, i, row, work);
    return true;
}

static void cases(rig_suite *suite) {
    static const char *const kinds[] = {"nearest", "linear", "cubic", "antialiased"};
    static const char *const sizes[] = {"shape=[34,18,2]", "shape=[5,4,4]",
                                        "shape=[23,5,2] align_corners=1"};
    rig_begin_family(suite, "resize", RIG_AS_F32);
    for (size_t k = 0; k < RIG_COUNT_OF(kinds); k++)
        for (size_t i = 0; i < RIG_COUNT_OF(sizes); i++)
            rig_case(suite, "x = input f32 [17,9,2]\ny = resize x kind=%s %s\noutput y\n", kinds[k],
                     sizes[i]);
}

const rig_op_info rig_op_resize = {
    .name = "resize",
    .class = RIG_CLASS_ANCHOR,
    .n_required = 1,
    .n_sources = 1,
    .attributes =
        ATTRIBUTES(CHOICE("kind", resize.kind, "nearest", "linear", "cubic", "antialiased"),
                   INT("align_corners", resize.align_corners, 0)),
    .takes_shape = true,
    .shape_rule = resize_shape,
    .sum = resize_sum,
    .reference_row = resize_row,
    .work_size = resize_work_size,
    .cases = cases,
    .forms = FORMS({"linear", "x = input f32 [12,10,8,2]\n"
                              "y = resize x kind=linear shape=[32,7,8,2]"}),
};
