// From a matmul to its launches: the experts' lists, the rounding, and one for each part of the
// weight.
#include "gpu/schedules/products.h"
#include "gpu/schedules/rounding.h"
#include "gpu/schedules/schedules.h"
#include "gpu/schedules/tiles.h"
#include "ir/shapes.h"
#include "util/util.h"

enum { W = RIG_WEIGHTS, X = RIG_ACTIVATIONS, IDS = RIG_EXPERT_IDS, LISTS = RIG_EXPERT_LISTS };

static rig_matmul_tile choose_tile(const rig_lowering *lowering) {
    if (lowering->tested || lowering->tuned)
        return lowering->tested ? lowering->tested->tile : *lowering->tuned;
    rig_matmul_tile tiles[RIG_MOST_TILES];
    rig_matmul_tiles(lowering, tiles);
    return tiles[0];
}

static void draft_for_matrices(const rig_lowering *lowering, const rig_matmul_problem *p,
                               rig_draft *draft) {
    rig_take_matrices(lowering->limits, &draft->recipe);
    rig_draft_operand(draft, RIG_HALF_ACTIVATIONS, &lowering->rounded);
    rig_draft_wide_epilogue(draft);
    draft->numbers[RIG_WEIGHT_GAIN] = rig_float_bits(p->gain);
    draft->numbers[RIG_WEIGHT_GAIN_RECIPROCAL] = rig_float_bits(1 / p->gain);
}

static void draft_matmul(const rig_lowering *lowering, const rig_matmul_problem *p,
                         rig_matmul_tile tile, rig_draft *draft) {
    const rig_node *node = lowering->node;
    const rig_tensor *w = node->src[0], *x = node->src[1];
    bool has_matrices = tile.arithmetic == RIG_IN_MATRICES;
    rig_begin_draft(lowering, draft,
                    has_matrices          ? &rig_matrix_matmul_schedule
                    : rig_is_tiled(&tile) ? &rig_matmul_schedule
                                          : &rig_matrix_vector_schedule,
                    tile.lanes * tile.slices *
                        (has_matrices ? lowering->limits->matrix_threads : 1));
    rig_draft_tensor(draft, W, w);
    if (tile.arithmetic == RIG_IN_INT8)
        rig_draft_operand(draft, X, &lowering->rounded);
    else
        rig_draft_tensor(draft, X, x);
    rig_draft_epilogue(lowering, draft);
    rig_draft_wide_loads(draft, X);
    if (has_matrices)
        draft_for_matrices(lowering, p, draft);
    draft->recipe.op = node->op;
    draft->recipe.tile = tile;
    draft->recipe.is_ragged = w->shape[0] % RIG_RUN != 0;
    draft->recipe.is_long = p->n_runs > RIG_LONG_ROW;
    draft->numbers[RIG_RUN_COUNT] = (uint32_t)p->n_runs;
    for (int axis = 2; axis < RIG_RANK && node->op == RIG_OP_MATMUL; axis++)
        draft->numbers[RIG_SHARING + axis - 2] = (uint32_t)(x->shape[axis] / w->shape[axis]);
}

static bool is_fetched(const rig_lowering *lowering, const rig_operand *part) {
    if (lowering->tested && !lowering->tested->operands[W].is_fetched)
        return false;
    return lowering->limits->features & RIG_GPU_TEXTURES && rig_is_quantised(part->type) &&
           part->extent / 16 <= lowering->limits->fetched_quads;
}

static void draft_part(const rig_lowering *lowering, const rig_packing *packing, int part,
                       rig_draft *draft) {
    const rig_packed_weight *packed = lowering->is_bound ? lowering->node->packed : NULL;
    rig_draft_packed_part(lowering, packing, part, draft);
    draft->recipe.operands[W].is_fetched = is_fetched(lowering, &draft->operands[W]);
    draft->numbers[RIG_FIRST_ROW] = (uint32_t)(part * packing->rows_per_part);
    draft->numbers[RIG_HEADROOM] =
        rig_float_bits(rig_headroom_for(packed ? packed->range.largest : 0));
}

static double loop_steps_per_tile(const rig_recipe *recipe, const rig_matmul_problem *p) {
    const rig_matmul_tile *tile = &recipe->tile;
    if (tile->arithmetic == RIG_IN_MATRICES) // which no device with a limit gets
        return 1;
    double n_runs = (double)p->n_runs, finishing = tile->tokens * (tile->rows + 3.0);
    double multiplying = (n_runs / tile->slices + 1) * (recipe->is_compact ? 6 : 1);
    if (!tile->depth)
        return multiplying + 2 * n_runs / RIG_STRETCH + finishing;
    double n_units = (double)tile->depth * tile->tokens * rig_stagings[tile->arithmetic].n_units;
    return multiplying + (n_runs / tile->depth + 1) * (n_units / recipe->n_threads + 5) + finishing;
}

static rig_status launch_part(rig_lowering *lowering, const rig_matmul_problem *p,
                              const rig_operand *lists, rig_draft *draft) {
    const rig_node *node = lowering->node;
    const rig_matmul_tile *tile = &draft->recipe.tile;
    const int64_t *w = draft->operands[W].shape, *out = node->result->shape;
    int64_t grid[RIG_RANK] = {rig_divide_up(w[1], rig_rows_of_group(tile)),
                              rig_divide_up(lists ? p->n_tokens : out[1], tile->tokens),
                              lists ? w[2] + 1 : out[2], out[3]};
    draft->loop_steps = loop_steps_per_tile(&draft->recipe, p);
    if (lists) { // one expert may have every slot
        int64_t n_tiles = rig_divide_up(out[1] * out[2], tile->tokens);
        double most_turns = floor(rig_most_loop_steps(lowering->limits) / draft->loop_steps);
        grid[1] = rig_max(grid[1], (int64_t)ceil((double)n_tiles / fmax(most_turns, 1)));
        draft->loop_steps *= (double)rig_divide_up(n_tiles, grid[1]);
        rig_draft_operand(draft, LISTS, lists);
    } else if (node->op == RIG_OP_MATMUL_ID) {
        rig_draft_tensor(draft, IDS, node->src[2]);
        rig_draft_status(lowering, draft);
    }
    double n_passes = (double)grid[1] * (double)grid[2] * (double)grid[3];
    draft->operations += n_passes * (double)(w[0] * w[1]) * (2 * tile->tokens + 2);
    draft->bytes += n_passes * (double)(rig_row_size(node->src[0]->type, w[0]) * w[1]);
    return rig_launch_groups(lowering, draft, grid);
}

rig_status rig_lower_matmul(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    rig_packing packing = rig_packing_of(node->src[0], lowering->limits->binding_size);
    rig_matmul_problem p = rig_matmul_problem_of(lowering);
    rig_matmul_tile tile = choose_tile(lowering);
    lowering->wants_packing = p.is_packed;
    rig_operand lists;
    bool is_listed = node->op == RIG_OP_MATMUL_ID && p.n_tokens > 1;
    if (is_listed)
        RIG_TRY(rig_launch_expert_lists(lowering, &lists));
    if (tile.arithmetic == RIG_IN_INT8 || tile.arithmetic == RIG_IN_MATRICES)
        RIG_TRY(rig_launch_rounding(lowering, tile.arithmetic));
    for (int part = 0; part < (p.is_packed ? packing.n_parts : 1); part++) {
        rig_draft draft;
        draft_matmul(lowering, &p, tile, &draft);
        if (p.is_packed)
            draft_part(lowering, &packing, part, &draft);
        else
            rig_draft_wide_loads(&draft, W);
        RIG_TRY(launch_part(lowering, &p, is_listed ? &lists : NULL, &draft));
    }
    return RIG_OK;
}
