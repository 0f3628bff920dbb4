// Iota and cumsum, which count along each row.
#include "gpu/schedules/collective.h"
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"
#include "util/util.h"

static void write_iota(rig_kernel *k) {
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        rig_epilogue(k, point, to_float(k, point.at[0]));
    }
}

static const rig_schedule iota_schedule = {"iota", write_iota};

rig_status rig_lower_iota(rig_lowering *lowering) {
    rig_draft draft;
    rig_draft_node(lowering, &draft, &iota_schedule,
                   rig_tuning_of(lowering->limits)->group_threads);
    return rig_launch_threads(lowering, &draft, lowering->node->result->shape);
}

// Adds the columns from `first` to `end` to a compensated sum, and stores it after each if asked.
static void run_along(rig_kernel *k, rig_point point, val first, val end, const val sum[2],
                      bool stores) {
    val row = rig_row_at(k, RIG_SRC, point);
    FOR(k, column, first, end, word(k, 1)) {
        rig_add_compensated(k, sum, rig_read(k, RIG_SRC, row, column));
        point.at[0] = column;
        if (stores)
            rig_epilogue(k, point, get(k, sum[0]));
    }
}

static void write_own_rows(rig_kernel *k) {
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        val sum[2] = {variable(k, real(k, 0)), variable(k, real(k, 0))};
        run_along(k, point, word(k, 0), length_of(k, RIG_SRC, 0), sum, true);
    }
}

// Each thread totals one stretch of the row, and then runs along it from the totals before it.
static void write_shared_rows(rig_kernel *k) {
    rig_point point = rig_group_point(k);
    val thread = leaf(k, RIG_K_THREAD), length = length_of(k, RIG_SRC, 0);
    val stretch = divide_n(k, add_n(k, length, k->n_threads - 1), k->n_threads);
    val first = least(k, mul(k, thread, stretch), length);
    val end = least(k, add(k, first, stretch), length);

    uint32_t totals = rig_kernel_share(k, RIG_K_WORD, 2 * k->n_threads);
    val own[2] = {variable(k, real(k, 0)), variable(k, real(k, 0))};
    run_along(k, point, first, end, own, false);
    for (int half = 0; half < 2; half++)
        store_shared(k, totals, mad_n(k, thread, 2, word(k, half)), as_word(k, get(k, own[half])));
    barrier(k);

    val sum[2] = {variable(k, real(k, 0)), variable(k, real(k, 0))};
    EACH(k, before, mul_n(k, thread, 2)) {
        rig_add_compensated(k, sum, as_float(k, load_shared(k, totals, before)));
    }
    run_along(k, point, first, end, sum, true);
}

static const rig_schedule own_rows = {"short cumsum", write_own_rows};
static const rig_schedule shared_rows = {"cumsum", write_shared_rows};

rig_status rig_lower_cumsum(rig_lowering *lowering) {
    enum { LONGEST_OWN_ROW = 128, LONG_ROW = 16384 };
    const rig_tensor *x = lowering->node->src[0];
    int64_t length = x->shape[0];
    bool is_shared = length > LONGEST_OWN_ROW;
    rig_draft draft;
    rig_draft_node(lowering, &draft, is_shared ? &shared_rows : &own_rows,
                   length > LONG_ROW ? 256 : 32);
    int64_t n_threads = draft.recipe.n_threads;
    draft.loop_steps =
        (double)(is_shared ? 2 * (rig_divide_up(length, n_threads) + n_threads) : length);
    draft.operations += 24 * (double)rig_elements(x);
    int64_t grid[RIG_RANK] = {1, x->shape[1], x->shape[2], x->shape[3]};
    return (is_shared ? rig_launch_groups : rig_launch_threads)(lowering, &draft, grid);
}
