#include "drivers/ref/ref.h"
#include "ir/formulas.h"

#include <float.h>
#include <math.h>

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

static int64_t tap_count(const rig_window *window) {
    return (int64_t)window->size[0] * window->size[1];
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

void rig_ref_image_row(const rig_node *node, rig_row row, double *out, double *work) {
    for (int64_t i = 0; i < node->result->shape[0]; i++) {
        if (node->op == RIG_OP_CONV)
            out[i] = convolve(node, i, row);
        else if (node->op == RIG_OP_UNFOLD)
            out[i] = unfold(node, i, row);
        else
            out[i] = node->op == RIG_OP_POOL ? pool(node, i, row) : resize(node, i, row, work);
    }
}
