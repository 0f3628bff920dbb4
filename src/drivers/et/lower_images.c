// Unfolds, convolutions, pools and resizes.
#include "drivers/et/list.h"
#include "drivers/et/support.h"
#include "ir/formulas.h"
#include "ir/shapes.h"
#include "util/half.h"
#include "util/util.h"

#include <stdlib.h>

static void list_taps(const rig_window *window, const rig_tensor *x, uint32_t *table,
                      size_t width) {
    size_t tap = 0;
    for (int64_t channel = 0; channel < x->shape[2]; channel++) {
        for (int64_t i = 0; i < (int64_t)window->size[0] * window->size[1]; i++, tap++) {
            int64_t column = i % window->size[0] * window->dilation[0];
            int64_t row = i / window->size[0] * window->dilation[1];
            table[tap] = (uint32_t)(column * x->stride[0] + rig_row_offset(x, row, channel, 0));
            table[width + tap] = (uint32_t)column;
            table[2 * width + tap] = (uint32_t)row;
        }
    }
}

bool rig_et_lower_unfold(rig_et_list *list) {
    const rig_node *node = list->node;
    const rig_window *window = &node->params.window;
    size_t width = ET_PADDED((size_t)node->result->shape[0]);
    et_command *command = rig_et_add(list, ET_UNFOLD, NULL, 3 * width);
    if (!command)
        return false;
    command->src[0] = rig_et_operand(node->src[0]);
    for (int axis = 0; axis < 2; axis++) {
        command->src[0].stride[axis] = node->src[0]->stride[axis]; // padding steps along any axis
        command->params.window.stride[axis] = window->stride[axis];
        command->params.window.pad[axis] = window->pad[axis];
        command->params.window.reach[axis] = (window->size[axis] - 1) * window->dilation[axis];
    }
    list_taps(window, node->src[0], rig_et_table_of(command), width);
    return rig_et_share_rows_out(list, command, ET_WIDE_TILE);
}

// ---- Sliding windows --------------------------------------------------------------------------

static et_command *add_slide(rig_et_list *list, const rig_window *window, const rig_tensor *x,
                             size_t table_words) {
    et_command *command = rig_et_add(list, ET_SLIDE, NULL, table_words);
    // The outputs take at most half of a hart's buffer, which leaves the rest for the window.
    if (!rig_et_share_rows_out(list, command, rig_divide_up(ET_SPAN / 2, window->stride[0])))
        return NULL;
    command->src[0] = rig_et_operand(x);
    command->params.slide.window = *window;
    command->params.slide.group_filters = 1;
    return command;
}

// Along one axis, for output `i`.
static int64_t taps_in_mean(const rig_pool_params *pool, int axis, int64_t length, int64_t i) {
    const rig_window *window = &pool->window;
    if (pool->kind == RIG_POOL_MEAN)
        return window->size[axis];
    int64_t start = i * window->stride[axis] - window->pad[axis], step = window->dilation[axis];
    int64_t first = rig_divide_up(rig_max(-start, 0), step);
    int64_t end = rig_min(rig_divide_up(rig_max(length - start, 0), step), window->size[axis]);
    return rig_max(end - first, 1);
}

bool rig_et_lower_pool(rig_et_list *list) {
    const rig_node *node = list->node;
    const rig_pool_params *pool = &node->params.pool;
    const int64_t *shape = node->result->shape;
    bool is_max = pool->kind == RIG_POOL_MAX;
    et_command *command = add_slide(list, &pool->window, node->src[0],
                                    is_max ? 0 : shape[0] + shape[1] + ET_LINE_FLOATS);
    if (!command)
        return false;
    command->params.slide.is_max = is_max;
    uint32_t *shares = rig_et_table_of(command);
    for (int axis = 0; axis < 2 && !is_max; axis++)
        for (int64_t i = 0; i < shape[axis]; i++)
            *shares++ =
                rig_float_bits(1 / (float)taps_in_mean(pool, axis, node->src[0]->shape[axis], i));
    return true;
}

// ---- Convolution ------------------------------------------------------------------------------

static bool add_unfold(rig_et_list *list, rig_window window, rig_tensor *x, rig_tensor *dst) {
    return rig_et_lower_step(
        list,
        (rig_node){
            .op = RIG_OP_UNFOLD, .params.window = window, .src = {x}, .result = dst, .dst = dst});
}

// Makes the filters [taps, filters of a group, groups, images], whatever their strides.
static bool stage_filters(rig_et_list *list, rig_tensor *out) {
    const rig_node *node = list->node;
    rig_tensor *w = node->src[0];
    int64_t n_taps = w->shape[0] * w->shape[1] * w->shape[2], n = rig_et_group_filters(node);
    rig_tensor rows = rig_et_stage_tensor(list, (int64_t[]){n_taps, 1, 1, w->shape[3]});
    *out = rig_et_view(rows, 0,
                       (rig_axis[]){rig_axis_of(&rows, 0),
                                    {n, rows.stride[3]},
                                    {w->shape[3] / n, n * rows.stride[3]},
                                    {node->result->shape[3], 0}});
    rig_window whole = {
        .size = {(int32_t)w->shape[0], (int32_t)w->shape[1]}, .stride = {1, 1}, .dilation = {1, 1}};
    return add_unfold(list, whole, w, &rows);
}

// The rows of `out` from `first` on, as many as `patches` has. The patches stand where a matmul
// has its weights, so that each row of the product is a channel of the result.
static bool multiply_band(rig_et_list *list, rig_tensor *filters, rig_tensor patches,
                          const rig_tensor *out, int64_t first) {
    rig_window window = list->node->params.window;
    window.pad[1] -= (int32_t)(first * window.stride[1]);
    int64_t n_taps = filters->shape[0], n = filters->shape[1], n_groups = filters->shape[2];
    int64_t n_pixels = patches.shape[1] * patches.shape[2];
    rig_tensor grouped = rig_et_view(patches, 0,
                                     (rig_axis[]){{n_taps, sizeof(float)},
                                                  {n_pixels, patches.stride[1]},
                                                  {n_groups, n_taps * (int64_t)sizeof(float)},
                                                  rig_axis_of(&patches, 3)});
    rig_tensor product = rig_et_view(*out, first * out->stride[1],
                                     (rig_axis[]){{n_pixels, out->stride[0]},
                                                  {n, out->stride[2]},
                                                  {n_groups, n * out->stride[2]},
                                                  rig_axis_of(out, 3)});
    return add_unfold(list, window, list->node->src[1], &patches) &&
           rig_et_lower_step(list, (rig_node){.op = RIG_OP_MATMUL,
                                              .src = {&grouped, filters},
                                              .result = &product,
                                              .dst = &product});
}

// The image is unfolded a band of rows at a time, so that the patches stay in L3. The rows of each
// channel of `out` follow one another with no gap.
static bool multiply_patches(rig_et_list *list, const rig_tensor *out) {
    enum { PATCHES_IN_L3 = 16 << 20 };
    rig_tensor filters;
    if (!stage_filters(list, &filters))
        return false;
    const int64_t *shape = out->shape;
    int64_t length = filters.shape[0] * filters.shape[2];
    int64_t row_size = (int64_t)rig_align(length * sizeof(float)) * shape[0] * shape[3];
    int64_t height = rig_min(rig_max(PATCHES_IN_L3 / row_size, 1), shape[1]);
    rig_tensor patches = rig_et_stage_tensor(list, (int64_t[]){length, shape[0], height, shape[3]});
    for (int64_t first = 0; first < shape[1]; first += height) {
        patches.shape[2] = rig_min(height, shape[1] - first);
        if (!multiply_band(list, &filters, patches, out, first))
            return false;
    }
    return true;
}

static bool lower_conv_as_matmul(rig_et_list *list) {
    const rig_node *node = list->node;
    rig_tensor out = rig_et_dst_of(node);
    if (node->n_terms == 0 && !node->rows && rig_is_float(out.type) && rig_is_packed(&out))
        return multiply_patches(list, &out);
    const int64_t *shape = node->result->shape;
    out = rig_et_stage_tensor(list, (int64_t[]){shape[0] * shape[1], 1, shape[2], shape[3]});
    out.shape[0] = shape[0];
    out.shape[1] = shape[1];
    out.stride[1] = shape[0] * out.stride[0];
    et_operand staged = rig_et_operand(&out);
    return multiply_patches(list, &out) && rig_et_add_copy(list, &staged, NULL);
}

bool rig_et_lower_conv(rig_et_list *list) {
    const rig_node *node = list->node;
    if (rig_et_unfolds_conv(node))
        return lower_conv_as_matmul(list);
    et_command *command = add_slide(list, &node->params.window, node->src[1], 0);
    if (!command)
        return false;
    command->src[1] = rig_et_operand(node->src[0]);
    command->params.slide.group_filters = (uint32_t)rig_et_group_filters(node);
    return true;
}

// ---- Resizing ---------------------------------------------------------------------------------

// Gives the end of what it wrote.
static uint32_t *list_resampling(const rig_resampling *axis, uint32_t *table) {
    int32_t at[ET_SPAN];
    float weights[ET_SPAN];
    int64_t n_taps = rig_tap_count(axis);
    for (int64_t i = 0; i < axis->n_out; i++) {
        rig_find_taps(axis, i, at, weights);
        for (int64_t tap = 0; tap < n_taps; tap++) {
            table[2 * tap * axis->n_out + i] = at[tap];
            table[(2 * tap + 1) * axis->n_out + i] = rig_float_bits(weights[tap]);
        }
    }
    return table + 2 * n_taps * axis->n_out;
}

// How many outputs a hart has room for the inputs of.
static int64_t longest_resampled(const rig_resampling *axis, const uint32_t *firsts) {
    const uint32_t *lasts = firsts + 2 * axis->n_out * (rig_tap_count(axis) - 1);
    int64_t length = ET_WIDE_TILE;
    for (int64_t i = 0; i < axis->n_out; i++)
        while (lasts[rig_min(i + length, axis->n_out) - 1] - firsts[i] >= ET_SPAN)
            length /= 2;
    return length;
}

bool rig_et_lower_resize(rig_et_list *list) {
    const rig_node *node = list->node;
    const int64_t *in = node->src[0]->shape, *out = node->result->shape;
    rig_resampling across = {node->params.resize, in[0], out[0]},
                   down = {node->params.resize, in[1], out[1]};
    size_t n_taps = rig_tap_count(&across) * out[0] + rig_tap_count(&down) * out[1];
    et_command *command = rig_et_add(list, ET_RESIZE, NULL, 2 * n_taps + out[2] + out[3]);
    if (!command)
        return false;
    command->src[0] = rig_et_operand(node->src[0]);
    command->params.resize.n_taps[0] = rig_tap_count(&across);
    command->params.resize.n_taps[1] = rig_tap_count(&down);
    uint32_t *table = rig_et_table_of(command);
    uint32_t *next = list_resampling(&down, list_resampling(&across, table));
    for (int axis = 2; axis < RIG_RANK; axis++)
        for (int64_t i = 0; i < out[axis]; i++)
            *next++ = (uint32_t)rig_nearest_input(i, in[axis], out[axis]);
    return rig_et_share_rows_out(list, command, longest_resampled(&across, table));
}
