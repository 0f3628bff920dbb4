// Convolution of an NCHW4c image by OIHW4o filters.
//
// A thread keeps a few blocks of filters for two pixels in registers, and takes in four channels a
// step: each channel of a texel times one quad of each block. Neighbouring threads read the same
// filters and neighbouring texels, which caches serve well, so there is no shared memory.
#include "gpu/schedules/schedules.h"
#include "gpu/schedules/taps.h"
#include "gpu/schedules/texels.h"
#include "util/util.h"

#include <inttypes.h>

enum { FILTERS = RIG_SRC, IMAGE };
enum { PIXELS = 2, MOST_BLOCKS = 4 };
enum { DENSE, DEPTHWISE }; // the recipe's kind

typedef struct convolution {
    uint32_t n_blocks; // for each thread
    val first_pixel, first_block, end_block, batch;
    val x[PIXELS], y[PIXELS];
    val filters[MOST_BLOCKS];       // where each block starts, in quads
    val sums[MOST_BLOCKS * PIXELS]; // variables, pixel by pixel within each block
} convolution;

static val in_quads(rig_kernel *k, val index, int axis) {
    return mul(k, index, shr_n(k, stride_of(k, FILTERS, axis), 4));
}

// `factors` has four floats for each pixel.
static void add_products(rig_kernel *k, const convolution *c, const val *factors, val tap) {
    for (uint32_t b = 0; b < c->n_blocks; b++) {
        val weights = as_floats(k, load(k, FILTERS, RIG_K_QUAD, add(k, c->filters[b], tap)));
        for (uint32_t p = 0; p < PIXELS; p++) {
            val sum = c->sums[b * PIXELS + p];
            set(k, sum, mad(k, factors[p], weights, get(k, sum)));
        }
    }
}

// `channels` is NULL for a depthwise convolution, whose lanes never mix.
static void add_tap(rig_kernel *k, const convolution *c, rig_point tap, const val *channels) {
    val texels[PIXELS], offset = add(k, tap.at[0], in_quads(k, tap.at[1], 1));
    for (uint32_t p = 0; p < PIXELS; p++) {
        rig_point point = {{tap_position(k, 0, c->x[p], tap.at[0]),
                            tap_position(k, 1, c->y[p], tap.at[1]), tap.at[2], c->batch}};
        texels[p] = rig_read_texel(k, IMAGE, point, is_inside(k, IMAGE, point));
    }
    if (!channels)
        add_products(k, c, texels, offset);
    for (uint32_t lane = 0; channels && lane < 4; lane++) {
        val factors[PIXELS];
        for (uint32_t p = 0; p < PIXELS; p++)
            factors[p] = four_of(k, part(k, as_quad(k, texels[p]), lane));
        add_products(k, c, factors, add(k, offset, channels[lane]));
    }
}

static void add_window(rig_kernel *k, const convolution *c, val block, const val *channels) {
    EACH(k, down, number(k, SIZE + 1)) {
        EACH(k, across, number(k, SIZE)) {
            add_tap(k, c, (rig_point){{across, down, block}}, channels);
        }
    }
}

// Lanes beyond the last channel are zeros in the image, so they may meet any filter.
static void add_all_channels(rig_kernel *k, const convolution *c) {
    val n_channels = length_of(k, FILTERS, 2);
    EACH(k, block, blocks_in(k, n_channels)) {
        val channels[4];
        for (uint32_t lane = 0; lane < 4; lane++)
            channels[lane] =
                in_quads(k, within(k, mad_n(k, block, 4, word(k, lane)), n_channels), 2);
        add_window(k, c, block, channels);
    }
}

// The sums move down a place each time round, so that the expression is written for one texel.
static void finish_texels(rig_kernel *k, const convolution *c) {
    val end = least(k, add_n(k, c->first_block, c->n_blocks), c->end_block);
    FOR(k, block, c->first_block, end, word(k, 1)) {
        FOR(k, pixel, c->first_pixel, add_n(k, c->first_pixel, PIXELS), word(k, 1)) {
            rig_point point = {{0, 0, block, c->batch}};
            point.at[0] = rig_wrap(k, RIG_RESULT, 0, pixel, &point.at[1]);
            IF(k, less(k, point.at[1], length_of(k, RIG_RESULT, 1))) {
                rig_epilogue_texel(k, point, get(k, c->sums[0]));
            }
            for (uint32_t i = 1; i < c->n_blocks * PIXELS; i++)
                set(k, c->sums[i - 1], get(k, c->sums[i]));
        }
    }
}

static void begin_convolution(rig_kernel *k, rig_point own, convolution *c) {
    *c = (convolution){.n_blocks = k->recipe->tile.rows, .batch = own.at[3]};
    c->first_pixel = mul_n(k, own.at[0], PIXELS);
    c->first_block = mul_n(k, own.at[1], c->n_blocks);
    c->end_block = blocks_in(k, length_of(k, RIG_RESULT, 2));
    for (uint32_t p = 0; p < PIXELS; p++)
        c->x[p] = rig_wrap(k, RIG_RESULT, 0, add_n(k, c->first_pixel, p), &c->y[p]);
    for (uint32_t b = 0; b < c->n_blocks; b++) {
        val block = within(k, add_n(k, c->first_block, b), c->end_block);
        c->filters[b] = shr_n(k, rig_row_at(k, FILTERS, (rig_point){{0, 0, 0, block}}), 4);
    }
    for (uint32_t i = 0; i < c->n_blocks * PIXELS; i++)
        c->sums[i] = variable(k, four_of(k, real(k, 0)));
}

static void write_conv(rig_kernel *k) {
    rig_point own;
    IF(k, rig_thread_point(k, &own)) {
        convolution c;
        begin_convolution(k, own, &c);
        if (k->recipe->kind == DEPTHWISE)
            add_window(k, &c, c.first_block, NULL);
        else
            add_all_channels(k, &c);
        finish_texels(k, &c);
    }
}

static const rig_schedule schedule = {"packed convolution", write_conv};

rig_status rig_lower_packed_conv(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    const int64_t *w = node->src[0]->shape, *out = node->result->shape;
    int64_t n_groups = node->src[1]->shape[2] / w[2], n_blocks = rig_divide_up(w[3], 4);
    if (node->src[0]->layout != RIG_LAYOUT_OIHW4O || node->src[1]->layout != RIG_LAYOUT_NCHW4C)
        return rig_fail(lowering->why, RIG_UNSUPPORTED, "its filters and image are not packed");
    if (n_groups > 1 && !(w[2] == 1 && w[3] == n_groups))
        return rig_fail(lowering->why, RIG_UNSUPPORTED,
                        "it has %" PRId64 " groups, and a packed convolution takes one, or one "
                        "for each channel and filter",
                        n_groups);
    const rig_gpu_tuning *tuning = rig_tuning_of(lowering->limits);
    rig_draft draft;
    rig_draft_node(lowering, &draft, &schedule, tuning->group_threads);
    draft_window(&draft, &node->params.window);
    draft.recipe.kind = n_groups > 1 ? DEPTHWISE : DENSE;
    draft.recipe.tile.rows =
        n_groups > 1 || n_blocks == 1 ? 1 : rig_min(2L * tuning->tile_rows, MOST_BLOCKS);
    draft.operations += 3 * (double)rig_elements(node->result) * (double)(w[0] * w[1] * w[2]);
    draft.loop_steps = (double)(((w[0] + 2) * w[1] + 2) * rig_divide_up(w[2], 4));
    int64_t grid[RIG_RANK] = {rig_divide_up(out[0] * out[1], PIXELS),
                              rig_divide_up(n_blocks, draft.recipe.tile.rows), 1, out[3]};
    return rig_launch_threads(lowering, &draft, grid);
}
