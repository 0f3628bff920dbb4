// What slides a window over an image: pooling, unfolding and direct convolution.
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"
#include "gpu/schedules/taps.h"
#include "gpu/schedules/texels.h"
#include "util/util.h"

#include <float.h>

// The padding is zeros.
static val read_pixel(rig_kernel *k, rig_operand_id image, rig_point point) {
    val inside = is_inside(k, image, point);
    point.at[1] = or_zero(k, inside, point.at[1]);
    val row = rig_row_at(k, image, point);
    return or_zero(k, inside, rig_read(k, image, row, or_zero(k, inside, point.at[0])));
}

// Tap number `flat` of a window through all channels, along axes 0 to 2.
static rig_point tap_numbered(rig_kernel *k, val flat) {
    val width = number(k, SIZE), height = number(k, SIZE + 1), row = divide(k, flat, width);
    val channel = divide(k, row, height);
    return (rig_point){
        {sub(k, flat, mul(k, row, width)), sub(k, row, mul(k, channel, height)), channel}};
}

// ---- Pooling and unfolding --------------------------------------------------------------------

// A float, or four where the image is packed.
static val for_each_lane(rig_kernel *k, val a) {
    return form_of(k, RIG_SRC)->layout ? four_of(k, a) : a;
}

static val pool(rig_kernel *k, rig_point point) {
    rig_pool_kind kind = k->recipe->kind;
    val total = variable(k, for_each_lane(k, real(k, kind == RIG_POOL_MAX ? -FLT_MAX : 0)));
    val n_inside = variable(k, word(k, 0));
    EACH(k, down, number(k, SIZE + 1)) {
        EACH(k, across, number(k, SIZE)) {
            rig_point tap = {{tap_position(k, 0, point.at[0], across),
                              tap_position(k, 1, point.at[1], down), point.at[2], point.at[3]}};
            IF(k, is_inside(k, RIG_SRC, tap)) {
                val x = form_of(k, RIG_SRC)->layout
                            ? rig_read_texel(k, RIG_SRC, tap, 0)
                            : rig_read(k, RIG_SRC, rig_row_at(k, RIG_SRC, tap), tap.at[0]);
                set(k, total, (kind == RIG_POOL_MAX ? most : add)(k, get(k, total), x));
                add_to(k, n_inside, word(k, 1));
            }
        }
    }
    if (kind == RIG_POOL_MAX)
        return get(k, total);
    val count = kind == RIG_POOL_MEAN ? mul(k, number(k, SIZE), number(k, SIZE + 1))
                                      : most_n(k, get(k, n_inside), 1);
    return divide(k, get(k, total), for_each_lane(k, to_float(k, count)));
}

static val unfold(rig_kernel *k, rig_point point) {
    rig_point tap = tap_numbered(k, point.at[0]);
    return read_pixel(
        k, RIG_SRC,
        (rig_point){{tap_position(k, 0, point.at[1], tap.at[0]),
                     tap_position(k, 1, point.at[2], tap.at[1]), tap.at[2], point.at[3]}});
}

static void write_window(rig_kernel *k) {
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        val value = (k->recipe->op == RIG_OP_POOL ? pool : unfold)(k, point);
        (form_of(k, RIG_SRC)->layout ? rig_epilogue_texel : rig_epilogue)(k, point, value);
    }
}

static const rig_schedule pool_schedule = {"pool", write_window};
static const rig_schedule packed_pool_schedule = {"packed pool", write_window};
static const rig_schedule unfold_schedule = {"unfold", write_window};

rig_status rig_lower_window(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    bool is_pool = node->op == RIG_OP_POOL, is_packed = node->src[0]->layout;
    const rig_window *window = is_pool ? &node->params.pool.window : &node->params.window;
    rig_draft draft;
    rig_draft_node(lowering, &draft,
                   is_packed ? &packed_pool_schedule
                   : is_pool ? &pool_schedule
                             : &unfold_schedule,
                   rig_tuning_of(lowering->limits)->group_threads);
    draft_window(&draft, window);
    draft.recipe.op = node->op;
    if (is_pool) {
        draft.recipe.kind = node->params.pool.kind;
        draft.operations *= (double)window->size[0] * window->size[1];
        draft.loop_steps = (window->size[0] + 2.0) * window->size[1];
    }
    return is_packed ? rig_launch_texels(lowering, &draft)
                     : rig_launch_threads(lowering, &draft, node->result->shape);
}

// ---- Convolution ------------------------------------------------------------------------------
//
// Threads side by side own neighbouring output pixels, each for a few filters. The group copies
// those filters' taps to shared memory, along with where each tap falls.

enum { FILTERS = RIG_SRC, IMAGE };
enum { PIXELS = 2, MOST_FILTERS = 16 };

typedef struct convolution {
    uint32_t n_filters;    // for each thread
    uint32_t places, taps; // shared arrays
    val first_filter, end_filter, first_channel, batch;
    val x[PIXELS], y[PIXELS];
    val sums[PIXELS][MOST_FILTERS];
} convolution;

static void share_tap(rig_kernel *k, const convolution *c, val flat) {
    val thread = leaf(k, RIG_K_THREAD);
    rig_point tap = tap_numbered(k, flat);
    val place[4] = {mul(k, tap.at[0], number(k, DILATION)),
                    mul(k, tap.at[1], number(k, DILATION + 1)), add(k, tap.at[2], c->first_channel),
                    word(k, 0)};
    store_shared(k, c->places, thread, make_quad(k, place));
    for (uint32_t first = 0; first < c->n_filters; first += 4) {
        val weights[4];
        for (uint32_t i = 0; i < 4; i++) {
            tap.at[3] = within(k, add_n(k, c->first_filter, first + i), c->end_filter);
            weights[i] = rig_read(k, FILTERS, rig_row_at(k, FILTERS, tap), tap.at[0]);
        }
        store_shared(k, c->taps, add_n(k, thread, first >> 2 << __builtin_ctz(k->n_threads)),
                     make_quad(k, weights));
    }
}

static void apply_tap(rig_kernel *k, const convolution *c, val tap) {
    val place = load_shared(k, c->places, tap), pixels[PIXELS], quad = 0;
    for (int p = 0; p < PIXELS; p++)
        pixels[p] = read_pixel(k, IMAGE,
                               (rig_point){{add(k, corner(k, 0, c->x[p]), part(k, place, 0)),
                                            add(k, corner(k, 1, c->y[p]), part(k, place, 1)),
                                            part(k, place, 2), c->batch}});
    for (uint32_t f = 0; f < c->n_filters; f++) {
        if (f % 4 == 0)
            quad = load_shared(k, c->taps, add_n(k, tap, f >> 2 << __builtin_ctz(k->n_threads)));
        for (int p = 0; p < PIXELS; p++)
            set(k, c->sums[p][f],
                mad(k, pixels[p], float_part(k, quad, f % 4), get(k, c->sums[p][f])));
    }
}

// The sums move down a place each time round, so that the expression is written once a pixel.
static void finish_pixels(rig_kernel *k, const convolution *c) {
    val end = least(k, add_n(k, c->first_filter, c->n_filters), c->end_filter);
    FOR(k, filter, c->first_filter, end, word(k, 1)) {
        for (int p = 0; p < PIXELS; p++) {
            IF(k, less(k, c->y[p], length_of(k, RIG_RESULT, 1))) {
                rig_epilogue(k, (rig_point){{c->x[p], c->y[p], filter, c->batch}},
                             get(k, c->sums[p][0]));
            }
            for (uint32_t f = 1; f < c->n_filters; f++)
                set(k, c->sums[p][f - 1], get(k, c->sums[p][f]));
        }
    }
}

static void begin_convolution(rig_kernel *k, convolution *c) {
    rig_point group = rig_group_point(k);
    val group_start = mul(k, group.at[2], number(k, N_FILTERS));
    c->n_filters = k->recipe->tile.tokens;
    c->places = rig_kernel_share(k, RIG_K_QUAD, k->n_threads);
    c->taps = rig_kernel_share(k, RIG_K_QUAD, k->n_threads * ((c->n_filters + 3) / 4));
    c->first_filter = mad_n(k, group.at[1], c->n_filters, group_start);
    c->end_filter = add(k, group_start, number(k, N_FILTERS));
    c->first_channel = mul(k, group.at[2], length_of(k, FILTERS, 2));
    c->batch = group.at[3];
    val first = mad_n(k, group.at[0], PIXELS * k->n_threads, leaf(k, RIG_K_THREAD));
    for (uint32_t p = 0; p < PIXELS; p++) {
        c->x[p] = rig_wrap(k, RIG_RESULT, 0, add_n(k, first, p * k->n_threads), &c->y[p]);
        for (uint32_t f = 0; f < c->n_filters; f++)
            c->sums[p][f] = variable(k, real(k, 0));
    }
}

static void write_conv(rig_kernel *k) {
    convolution c = {0};
    begin_convolution(k, &c);
    val n_taps = mul(k, mul(k, number(k, SIZE), number(k, SIZE + 1)), length_of(k, FILTERS, 2));
    FOR(k, first, word(k, 0), n_taps, word(k, k->n_threads)) {
        val count = least_n(k, sub(k, n_taps, first), k->n_threads);
        IF(k, less(k, leaf(k, RIG_K_THREAD), count)) {
            share_tap(k, &c, add(k, first, leaf(k, RIG_K_THREAD)));
        }
        barrier(k);
        EACH(k, tap, count) {
            apply_tap(k, &c, tap);
        }
        barrier(k);
    }
    finish_pixels(k, &c);
}

static const rig_schedule conv_schedule = {"direct convolution", write_conv};

rig_status rig_lower_conv(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    const int64_t *w = node->src[0]->shape, *out = node->result->shape;
    int64_t n_groups = node->src[1]->shape[2] / w[2], n_filters = w[3] / n_groups;
    uint32_t at_once = n_filters == 1 ? 1 : rig_tuning_of(lowering->limits)->tile_tokens;
    rig_draft draft;
    rig_draft_node(lowering, &draft, &conv_schedule, 64);
    draft_window(&draft, &node->params.window);
    draft.recipe.tile.tokens = (uint16_t)rig_min(at_once, MOST_FILTERS);
    draft.numbers[N_FILTERS] = (uint32_t)n_filters;
    draft.operations += 4 * (double)rig_elements(node->result) * (double)(w[0] * w[1] * w[2]);
    draft.loop_steps = (double)(w[0] * w[1] * w[2]) * (1 + 2.0 / draft.recipe.n_threads);
    int64_t grid[RIG_RANK] = {
        rig_divide_up(out[0] * out[1], (int64_t)PIXELS * draft.recipe.n_threads),
        rig_divide_up(n_filters, draft.recipe.tile.tokens), n_groups, out[3]};
    return rig_launch_groups(lowering, &draft, grid);
}
