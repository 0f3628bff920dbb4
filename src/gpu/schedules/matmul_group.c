// Which matrix of the weight, and which tokens, are a group's.
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/matmul.h"

enum { W = RIG_WEIGHTS, IDS = RIG_EXPERT_IDS, LISTS = RIG_EXPERT_LISTS };

rig_point rig_token_point(rig_kernel *k, const rig_matmul_group *g, val token) {
    rig_point point = {{0, token, g->point.at[2], g->point.at[3]}};
    if (g->list) {
        val slot = load_word(k, LISTS, mad_n(k, token, 4, g->list));
        point.at[1] = rig_wrap(k, RIG_RESULT, 1, slot, &point.at[2]);
    }
    return point;
}

val rig_token_row(rig_kernel *k, const rig_matmul_group *g, rig_operand_id id, val n) {
    rig_point point = rig_token_point(k, g, within(k, add(k, g->first_token, n), g->end_token));
    if (k->recipe->op == RIG_OP_MATMUL_ID)
        point.at[1] = rig_wrap(k, id, 1, point.at[1], NULL);
    return rig_row_at(k, id, point);
}

// Without an expert there is nothing to add up, which gives zeros.
static void take_expert(rig_kernel *k, rig_matmul_group *g, val expert, val is_real) {
    g->matrix.at[2] = or_zero(k, is_real, expert);
    g->n_runs = or_zero(k, is_real, g->n_runs);
}

void rig_for_each_tile(rig_kernel *k, void (*multiply)(rig_kernel *k, rig_matmul_group *group)) {
    uint32_t n_tokens = k->recipe->tile.tokens;
    rig_matmul_group g = {.point = rig_group_point(k), .n_runs = number(k, RIG_RUN_COUNT)};
    g.first_token = mul_n(k, g.point.at[1], n_tokens);
    g.end_token = length_of(k, RIG_RESULT, 1);
    if (has_operand(k, LISTS)) {
        val expert = g.point.at[2], list = rig_row_at(k, LISTS, (rig_point){{0, expert}});
        take_expert(k, &g, expert, less(k, expert, length_of(k, W, 2)));
        g.end_token = load_word(k, LISTS, list);
        g.list = add_n(k, list, 4);
        FOR(k, first, g.first_token, g.end_token, mul_n(k, length_of(k, RIG_GRID, 1), n_tokens)) {
            g.first_token = first;
            multiply(k, &g);
        }
        return;
    }
    if (has_operand(k, IDS)) {
        val expert = rig_read_index(k, IDS, (rig_point){{g.point.at[1], g.point.at[2]}});
        take_expert(k, &g, expert, rig_check_id(k, expert, length_of(k, W, 2)));
    } else {
        for (int axis = 2; axis < RIG_RANK; axis++)
            g.matrix.at[axis] = divide(k, g.point.at[axis], number(k, RIG_SHARING + axis - 2));
    }
    multiply(k, &g);
}
