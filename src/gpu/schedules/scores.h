// What attention and softmax share: how a score is capped and masked, and how sinks join the sum.
#ifndef RIG_GPU_SCHEDULES_SCORES_H
#define RIG_GPU_SCHEDULES_SCORES_H

#include "gpu/draft.h"
#include "gpu/schedules/operands.h"

#include <float.h>

enum {
    RIG_SCORE_SCALE = RIG_OWN_NUMBERS, // over the cap, if there is one
    RIG_SCORE_CAP,
    RIG_SLOPE_SERIES,
    RIG_SLOPE_RATE,
    RIG_AFTER_SCORE_NUMBERS,
};

// Where a maximum starts. It is finite, so that a hidden score less it is never NaN.
#define RIG_LOWEST_SCORE (-FLT_MAX)

void rig_draft_scores(rig_draft *draft, const rig_score_params *params, int64_t n_heads);

// One query's row of the mask.
typedef struct rig_mask_row {
    rig_operand_id mask; // which may be absent
    val row, slope;
} rig_mask_row;

// `query` has the token, head and batch along axes 1 to 3.
rig_mask_row rig_mask_row_of(rig_kernel *k, rig_operand_id mask, rig_point query);
// What is added to a key's score: minus infinity if it is hidden.
val rig_bias_of(rig_kernel *k, const rig_mask_row *mask, val key);
val rig_is_visible(rig_kernel *k, val bias);
// `scaled` has been multiplied by RIG_SCORE_SCALE.
val rig_score_of(rig_kernel *k, val scaled, val bias);

// What exp(score - largest) is multiplied by to give a probability, given the `sum` of those.
val rig_normaliser(rig_kernel *k, rig_operand_id sinks, val head, val largest, val sum);

#endif
