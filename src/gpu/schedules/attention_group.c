// Which queries are a group's, and what becomes of its sums.
#include "gpu/schedules/attention.h"
#include "gpu/schedules/epilogue.h"

enum { Q = RIG_Q, SHARES = RIG_SHARES };

static val first_row_of(rig_kernel *k, const rig_attention_group *g, rig_operand_id cache) {
    rig_point point = {{0, 0, g->first_head, g->batch}};
    for (int axis = 2; axis < RIG_RANK; axis++)
        point.at[axis] =
            divide(k, point.at[axis], divide(k, length_of(k, Q, axis), length_of(k, cache, axis)));
    return rig_row_at(k, cache, point);
}

rig_attention_group rig_attention_group_of(rig_kernel *k) {
    rig_point point = rig_group_point(k);
    rig_attention_group g = {.batch = point.at[2], .share = point.at[3]};
    g.first_query = mul_n(k, point.at[0], k->recipe->tile.tokens);
    g.end_query = mul(k, length_of(k, Q, 1), number(k, RIG_SIBLING_COUNT));
    g.first_head = mul(k, point.at[1], number(k, RIG_SIBLING_COUNT));
    g.keys = first_row_of(k, &g, RIG_KEYS);
    g.values = first_row_of(k, &g, RIG_VALUES);
    return g;
}

// Queries are numbered through the sibling heads of each token in turn.
rig_point rig_query_point(rig_kernel *k, const rig_attention_group *g, val n) {
    val query = within(k, add(k, g->first_query, n), g->end_query);
    val token = divide(k, query, number(k, RIG_SIBLING_COUNT));
    val sibling = sub(k, query, mul(k, token, number(k, RIG_SIBLING_COUNT)));
    return (rig_point){{0, token, add(k, g->first_head, sibling), g->batch}};
}

// A row of SHARES has, for each share, its largest score, its sum of weights and then its columns.
static val share_address(rig_kernel *k, rig_point point, val share, val n_columns) {
    return mad_n(k, mul(k, share, add_n(k, n_columns, 2)), 4, rig_row_at(k, SHARES, point));
}

static void finish(rig_kernel *k, rig_point point, rig_softmax_sums sums, val *totals, int count) {
    val factor = rig_normaliser(k, RIG_SINKS, point.at[1], sums.largest, sums.sum);
    for (int i = 0; i < count; i++)
        totals[i] = mul(k, totals[i], factor);
    if (count == 1) {
        rig_epilogue(k, point, *totals);
        return;
    }
    rig_evaluate_four(k, point, length_of(k, RIG_RESULT, 0), totals);
    rig_store_four(k, point, length_of(k, RIG_RESULT, 0), totals);
}

void rig_put_columns(rig_kernel *k, const rig_attention_group *g, rig_point query, val column,
                     rig_softmax_sums sums, val *totals, int count) {
    rig_point point = {{column, query.at[2], query.at[1], query.at[3]}};
    if (!has_operand(k, SHARES)) {
        finish(k, point, sums, totals, count);
        return;
    }
    val address = share_address(k, point, g->share, length_of(k, RIG_VALUES, 0));
    for (int i = 0; i < count; i++)
        rig_store_word(k, SHARES, mad_n(k, column, 4, add_n(k, address, 8 + 4 * i)),
                       as_word(k, totals[i]));
    IF(k, equal_n(k, column, 0)) {
        rig_store_word(k, SHARES, address, as_word(k, sums.largest));
        rig_store_word(k, SHARES, add_n(k, address, 4), as_word(k, sums.sum));
    }
}

// Several shares at a time, so that their loads are in flight together.
static void add_shares(rig_kernel *k, rig_point point, val first, uint32_t count,
                       const rig_softmax_sums *sums, val total) {
    enum { MOST = 8 };
    val old = get(k, sums->largest), largest = old, theirs[MOST][3];
    for (uint32_t n = 0; n < count; n++) {
        val share = add_n(k, first, n), end = number(k, RIG_SHARE_COUNT);
        val at = share_address(k, point, within(k, share, end), length_of(k, RIG_RESULT, 0));
        const val places[] = {at, add_n(k, at, 4), mad_n(k, point.at[0], 4, add_n(k, at, 8))};
        for (int i = 0; i < 3; i++) {
            theirs[n][i] = as_float(k, load_word(k, SHARES, places[i]));
            theirs[n][i] = i ? or_zero(k, less(k, share, end), theirs[n][i]) : theirs[n][i];
        }
        largest = most(k, largest, theirs[n][0]);
    }
    val keep = exponential(k, sub(k, old, largest));
    val sum = mul(k, get(k, sums->sum), keep), column = mul(k, get(k, total), keep);
    for (uint32_t n = 0; n < count; n++) {
        val take = exponential(k, sub(k, theirs[n][0], largest));
        sum = mad(k, theirs[n][1], take, sum);
        column = mad(k, theirs[n][2], take, column);
    }
    set(k, sums->largest, largest);
    set(k, sums->sum, sum);
    set(k, total, column);
}

static void write_merge(rig_kernel *k) {
    uint32_t at_once = k->is_compact ? 1 : 8;
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        rig_softmax_sums sums;
        sums.largest = variable(k, real(k, RIG_LOWEST_SCORE));
        sums.sum = variable(k, real(k, 0));
        val total = variable(k, real(k, 0));
        FOR(k, first, word(k, 0), number(k, RIG_SHARE_COUNT), word(k, at_once)) {
            add_shares(k, point, first, at_once, &sums, total);
        }
        sums.largest = get(k, sums.largest);
        sums.sum = get(k, sums.sum);
        finish(k, point, sums, (val[]){get(k, total)}, 1);
    }
}

const rig_schedule rig_merge_schedule = {"attention merge", write_merge};
