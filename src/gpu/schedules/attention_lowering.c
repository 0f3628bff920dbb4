// From attention to its launches.
#include "gpu/schedules/attention.h"
#include "gpu/schedules/schedules.h"
#include "gpu/schedules/tiles.h"
#include "util/util.h"

#include <inttypes.h>

enum { Q = RIG_Q, K, V, MASK, SINKS, CELLS, SHARES = RIG_SHARES };
enum { MOST_SHARES = 32 };

static rig_status choose_tile(const rig_lowering *lowering, rig_draft *draft) {
    const rig_gpu_limits *limits = lowering->limits;
    rig_matmul_tile tiles[RIG_MOST_TILES];
    if (lowering->tested || lowering->tuned)
        tiles[0] = lowering->tested ? lowering->tested->tile : *lowering->tuned;
    else if (rig_attention_tiles(lowering, tiles) == 0)
        return rig_fail(lowering->why, RIG_UNSUPPORTED,
                        "heads of %" PRId64 " and %" PRId64
                        " do not fit a group of %u threads with %u "
                        "bytes of shared memory",
                        lowering->node->src[K]->shape[0], lowering->node->src[V]->shape[0],
                        limits->group_threads, limits->shared_size);
    rig_begin_draft(lowering, draft,
                    tiles->arithmetic == RIG_IN_MATRICES ? &rig_matrix_attention_schedule
                                                         : &rig_attention_schedule,
                    1);
    rig_take_attention_tile(lowering, tiles[0], &draft->recipe);
    return RIG_OK;
}

static void draft_operands(const rig_lowering *lowering, rig_draft *draft) {
    const rig_node *node = lowering->node;
    for (rig_operand_id id = Q; id <= V; id++) {
        rig_draft_tensor(draft, id, node->src[id]);
        rig_draft_wide_loads(draft, id);
    }
    rig_draft_tensor(draft, MASK, node->src[MASK]);
    if (node->src[MASK] && draft->recipe.matrix_side)
        rig_draft_wide_loads(draft, MASK);
    rig_draft_tensor(draft, CELLS, node->src[CELLS]);
    if (node->src[CELLS])
        rig_draft_status(lowering, draft);
    rig_draft_scores(draft, &node->params.score, node->src[Q]->shape[2]);
}

static void draft_ending(const rig_lowering *lowering, rig_draft *draft) {
    rig_draft_tensor(draft, SINKS, lowering->node->src[SINKS]);
    rig_draft_epilogue(lowering, draft);
    if (draft->recipe.matrix_side)
        rig_draft_wide_epilogue(draft);
}

static rig_status launch_in_shares(rig_lowering *lowering, rig_draft *draft,
                                   const int64_t grid[RIG_RANK], int64_t most_shares) {
    const int64_t *out = lowering->node->result->shape;
    rig_operand shares =
        rig_temporary(lowering, (int64_t[]){(out[0] + 2) * most_shares, out[1], out[2], out[3]});
    rig_draft_operand(draft, SHARES, &shares);
    draft->operands[SHARES].is_written = true;
    draft->most_groups = (uint32_t)(grid[0] * grid[1] * grid[2] * most_shares);
    RIG_TRY(rig_launch_groups(lowering, draft, grid));

    rig_begin_draft(lowering, draft, &rig_merge_schedule, 64);
    rig_draft_operand(draft, SHARES, &shares);
    draft_ending(lowering, draft);
    draft->numbers[RIG_SHARE_COUNT] = (uint32_t)grid[3];
    return rig_launch_threads(lowering, draft, out);
}

// Scoring the keys, finding the largest score, and adding the values by the slower way.
static double loop_steps_per_tile(const rig_recipe *recipe) {
    if (recipe->matrix_side) // which no device with a limit gets
        return 1;
    return recipe->head_size / (recipe->is_frugal ? 4.0 : 8.0) + recipe->n_threads / 4.0 +
           (recipe->is_frugal ? 3 : 1.5) * recipe->n_threads / recipe->tile.slices + 24;
}

rig_status rig_lower_attention(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    const int64_t *q = node->src[Q]->shape;
    int64_t n_siblings = rig_sibling_count(node);
    int64_t n_keys = node->src[CELLS] ? node->src[CELLS]->shape[0] : node->src[K]->shape[1];
    rig_draft draft;
    RIG_TRY(choose_tile(lowering, &draft));
    draft_operands(lowering, &draft);

    // The kernels do not depend on the number of keys, so that a filling cache changes nothing.
    uint32_t n_threads = draft.recipe.n_threads, n_queries = draft.recipe.tile.tokens;
    int64_t grid[RIG_RANK] = {rig_divide_up(q[1] * n_siblings, n_queries), q[2] / n_siblings, q[3]};
    int64_t n_groups = grid[0] * grid[1] * grid[2];
    int64_t most_shares =
        rig_min(rig_tuning_of(lowering->limits)->busy_threads / n_threads / n_groups, MOST_SHARES);
    double n_read = (double)n_groups * (double)n_keys * (double)(q[0] + node->result->shape[0]);
    draft.operations = 3 * n_read * n_queries;
    draft.bytes = 2 * n_read;
    // No dispatch is cut smaller than fills the device, so a very long cache needs more shares.
    double seconds = rig_planned_seconds_of(lowering->limits, &draft);
    if (most_shares > 1)
        most_shares =
            rig_min(most_shares * rig_power_above((int64_t)ceil(seconds / RIG_SUBMISSION_SECONDS)),
                    MOST_SHARES);
    if (lowering->tested && lowering->tested->kind) // a self-test's kind is its count of shares
        most_shares = lowering->tested->kind;
    int64_t n_tiles = rig_divide_up(n_keys, draft.recipe.tile.depth);
    double tile_steps = loop_steps_per_tile(&draft.recipe);
    double most_tiles = floor(rig_most_loop_steps(lowering->limits) / tile_steps);
    while ((double)n_tiles > most_tiles * (double)rig_max(most_shares, 1) &&
           most_shares < MOST_SHARES)
        most_shares++;
    grid[3] = rig_max(rig_min(n_tiles, most_shares), 1);
    draft.loop_steps = tile_steps * (double)rig_divide_up(n_tiles, grid[3]);
    draft.numbers[RIG_KEY_COUNT] = (uint32_t)n_keys;
    draft.numbers[RIG_SIBLING_COUNT] = (uint32_t)n_siblings;
    draft.numbers[RIG_SHARE_COUNT] = (uint32_t)grid[3];
    if (most_shares > 1)
        return launch_in_shares(lowering, &draft, grid, most_shares);
    draft_ending(lowering, &draft);
    return rig_launch_groups(lowering, &draft, grid);
}
