// Neighbouring threads own neighbouring channels. Each slides its window, which is in registers,
// along a strip of tokens. A strip is no shorter than the state, so only the first reads that, and
// the same thread can write the new state over it.
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"
#include "ir/ops.h"
#include "util/util.h"

#include <inttypes.h>

enum { X = RIG_SRC, W, STATE, NEW_STATE = RIG_EXTRA_DST };
enum { MOST_TAPS = 64, SHORTEST_STRIP = 16 };

typedef struct window {
    rig_point row; // the channel's, in x and the states
    uint32_t n_kept;
    val inputs[MOST_TAPS]; // variables
} window;

static uint32_t strip_length(const rig_recipe *recipe) {
    return (uint32_t)rig_max(recipe->head_size - 1, SHORTEST_STRIP);
}

// Fills the window with the columns that are before `end`.
static void fill(rig_kernel *k, const window *w, rig_operand_id id, val end) {
    val row = rig_row_at(k, id, w->row), first = sub_n(k, end, w->n_kept);
    for (uint32_t i = 0; i < w->n_kept; i++)
        set(k, w->inputs[i], rig_read(k, id, row, add_n(k, first, i)));
}

// `end` is x's length.
static void store_state(rig_kernel *k, const window *w, val end) {
    IF(k, less(k, word(k, strip_length(k->recipe)), length_of(k, RIG_RESULT, 1))) {
        fill(k, w, X, end);
    }
    val row = rig_row_at(k, NEW_STATE, w->row);
    for (uint32_t i = 0; i < w->n_kept; i++)
        rig_store_word(k, NEW_STATE, rig_column_at(k, NEW_STATE, row, word(k, i)),
                       as_word(k, get(k, w->inputs[i])));
}

static void convolve_strip(rig_kernel *k, rig_point point) {
    window w = {{{0, point.at[0], point.at[2]}}, k->recipe->head_size - 1, {0}};
    val weights[MOST_TAPS], filter = rig_row_at(k, W, (rig_point){{0, point.at[0]}});
    for (uint32_t i = 0; i <= w.n_kept; i++) {
        weights[i] = rig_read(k, W, filter, word(k, i));
        w.inputs[i] = variable(k, real(k, 0));
    }
    // Token t's own input is column t + lead of x.
    bool has_state = k->recipe->kind;
    uint32_t lead = has_state ? 0 : w.n_kept, strip = strip_length(k->recipe);
    val first = mul_n(k, point.at[1], strip), is_first = equal_n(k, first, 0);
    if (has_state) {
        IF(k, is_first) {
            fill(k, &w, has_operand(k, STATE) ? STATE : NEW_STATE, word(k, w.n_kept));
        }
        IF(k, is_not(k, is_first)) {
            fill(k, &w, X, first);
        }
    } else {
        fill(k, &w, X, add_n(k, first, lead));
    }

    val row = rig_row_at(k, X, w.row);
    val end = least(k, add_n(k, first, strip), length_of(k, RIG_RESULT, 1));
    FOR(k, token, first, end, word(k, 1)) {
        set(k, w.inputs[w.n_kept], rig_read(k, X, row, add_n(k, token, lead)));
        val sum = 0;
        for (uint32_t i = 0; i <= w.n_kept; i++) {
            val input = get(k, w.inputs[i]);
            sum = mad(k, input, weights[i], sum);
            if (i > 0)
                set(k, w.inputs[i - 1], input);
        }
        point.at[1] = token;
        rig_epilogue(k, point, sum);
    }
    if (has_operand(k, NEW_STATE)) {
        IF(k, is_first) {
            store_state(k, &w, length_of(k, X, 0));
        }
    }
}

static void write_ssm_conv(rig_kernel *k) {
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        convolve_strip(k, point);
    }
}

static const rig_schedule schedule = {"causal convolution", write_ssm_conv};

rig_status rig_lower_ssm_conv(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    const int64_t *shape = node->result->shape;
    int64_t n_taps = node->src[W]->shape[0];
    if (n_taps > MOST_TAPS)
        return rig_fail(lowering->why, RIG_UNSUPPORTED,
                        "its window is %" PRId64 " long, and the GPU holds at most %d", n_taps,
                        MOST_TAPS);
    rig_draft draft;
    rig_begin_draft(lowering, &draft, &schedule, rig_tuning_of(lowering->limits)->group_threads);
    draft.recipe.head_size = (uint32_t)n_taps;
    draft.recipe.kind = n_taps > 1 && node->src[STATE];
    rig_draft_tensor(&draft, X, node->src[X]);
    rig_draft_tensor(&draft, W, node->src[W]);
    if (n_taps > 1 && node->extra_dst[0]) {
        rig_draft_tensor(&draft, NEW_STATE, node->extra_dst[0]);
        draft.operands[NEW_STATE].is_written = true;
    }
    if (draft.recipe.kind && !(node->extra_dst[0] && rig_updates_in_place(node, 1)))
        rig_draft_tensor(&draft, STATE, node->src[STATE]);
    rig_draft_epilogue(lowering, &draft);
    draft.operations += 3 * (double)n_taps * (double)rig_elements(node->result);
    draft.bytes += 12 * (double)n_taps * (double)shape[0] * (double)shape[2];
    int64_t n_strips = rig_divide_up(shape[1], strip_length(&draft.recipe));
    return rig_launch_threads(lowering, &draft, (int64_t[]){shape[0], n_strips, shape[2], 1});
}
