// A thread for each element. The taps come from the host, because which input is nearest depends on
// how a division rounds.
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"
#include "ir/formulas.h"

// For each output along each axis, the table has its taps' inputs and then their weights.
enum { N_TAPS = RIG_OWN_NUMBERS, FIRST_TAP = N_TAPS + RIG_RANK };

static val taps_of(rig_kernel *k, rig_point point, int axis) {
    return mad(k, point.at[axis], shl_n(k, number(k, N_TAPS + axis), 1),
               number(k, FIRST_TAP + axis));
}

static val weight_of(rig_kernel *k, val tap, int axis) {
    return as_float(k, look_up(k, add(k, tap, number(k, N_TAPS + axis))));
}

static void write_resize(rig_kernel *k) {
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        rig_point from = {
            {0, 0, look_up(k, taps_of(k, point, 2)), look_up(k, taps_of(k, point, 3))}};
        val across = taps_of(k, point, 0), down = taps_of(k, point, 1);
        val sum = variable(k, real(k, 0));
        FOR(k, b, down, add(k, down, number(k, N_TAPS + 1)), word(k, 1)) {
            from.at[1] = look_up(k, b);
            val row = rig_row_at(k, RIG_SRC, from), row_weight = weight_of(k, b, 1);
            FOR(k, a, across, add(k, across, number(k, N_TAPS)), word(k, 1)) {
                val x = rig_read(k, RIG_SRC, row, look_up(k, a));
                add_to(k, sum, mul(k, x, mul(k, weight_of(k, a, 0), row_weight)));
            }
        }
        rig_epilogue(k, point, get(k, sum));
    }
}

static const rig_schedule schedule = {"resize", write_resize};

static rig_resampling resampling_of(const rig_node *node, int axis) {
    return (rig_resampling){axis < 2 ? node->params.resize : (rig_resize_params){0},
                            node->src[0]->shape[axis], node->result->shape[axis]};
}

rig_status rig_lower_resize(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    rig_draft draft;
    rig_draft_node(lowering, &draft, &schedule, rig_tuning_of(lowering->limits)->group_threads);
    int64_t n_words = 0;
    for (int axis = 0; axis < RIG_RANK; axis++) {
        rig_resampling along = resampling_of(node, axis);
        draft.numbers[FIRST_TAP + axis] = (uint32_t)n_words;
        draft.numbers[N_TAPS + axis] = rig_tap_count(&along);
        n_words += along.n_out * 2 * rig_tap_count(&along);
    }
    uint32_t *table;
    RIG_TRY(rig_draft_table(lowering, &draft, n_words, &table));
    for (int axis = 0; axis < RIG_RANK && table; axis++) {
        rig_resampling along = resampling_of(node, axis);
        size_t n_taps = draft.numbers[N_TAPS + axis];
        for (int64_t i = 0; i < along.n_out; i++, table += 2 * n_taps)
            rig_find_taps(&along, i, (int32_t *)table, (float *)table + n_taps);
    }
    draft.bytes *= (double)draft.numbers[N_TAPS] * draft.numbers[N_TAPS + 1];
    draft.loop_steps = (draft.numbers[N_TAPS] + 2.0) * draft.numbers[N_TAPS + 1];
    return rig_launch_threads(lowering, &draft, node->result->shape);
}
