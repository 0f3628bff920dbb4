#include "gpu/schedules/scores.h"

#include "gpu/schedules/functions.h"

void rig_draft_scores(rig_draft *draft, const rig_score_params *params, int64_t n_heads) {
    uint32_t series = rig_power_below(n_heads);
    draft->recipe.is_capped = params->softcap != 0;
    draft->recipe.is_sloped = params->max_bias > 0;
    draft->numbers[RIG_SCORE_SCALE] =
        rig_float_bits(params->scale / (params->softcap != 0 ? params->softcap : 1));
    draft->numbers[RIG_SCORE_CAP] = rig_float_bits(params->softcap);
    draft->numbers[RIG_SLOPE_SERIES] = series;
    draft->numbers[RIG_SLOPE_RATE] = rig_float_bits(-params->max_bias * logf(2) / (float)series);
}

// As rig_head_slope().
static val slope_of(rig_kernel *k, val head) {
    val series = number(k, RIG_SLOPE_SERIES);
    val steps = choose(k, less(k, head, series), add_n(k, to_float(k, head), 1),
                       add_n(k, to_float(k, sub(k, head, series)), 0.5));
    return exponential(k, mul(k, steps, float_number(k, RIG_SLOPE_RATE)));
}

rig_mask_row rig_mask_row_of(rig_kernel *k, rig_operand_id mask, rig_point query) {
    if (!has_operand(k, mask))
        return (rig_mask_row){mask, 0, 0};
    val slope = k->recipe->is_sloped ? slope_of(k, query.at[2]) : 0;
    for (int axis = 2; axis < RIG_RANK; axis++)
        query.at[axis] = rig_wrap(k, mask, axis, query.at[axis], NULL);
    return (rig_mask_row){mask, rig_row_at(k, mask, query), slope};
}

val rig_bias_of(rig_kernel *k, const rig_mask_row *mask, val key) {
    val bias = mask->row ? rig_read(k, mask->mask, mask->row, key) : real(k, 0);
    return mask->slope ? mul(k, bias, mask->slope) : bias;
}

val rig_is_visible(rig_kernel *k, val bias) {
    return is_not(k, equal_n(k, as_word(k, bias), rig_float_bits(-INFINITY)));
}

val rig_score_of(rig_kernel *k, val scaled, val bias) {
    if (k->recipe->is_capped)
        scaled = mul(k, rig_call(k, RIG_FN_TANH, scaled, scaled), float_number(k, RIG_SCORE_CAP));
    return choose(k, rig_is_visible(k, bias), add(k, scaled, bias), bias);
}

val rig_normaliser(rig_kernel *k, rig_operand_id sinks, val head, val largest, val sum) {
    val share = real(k, 1);
    if (has_operand(k, sinks)) {
        val sink = rig_read(k, sinks, start_of(k, sinks), head), peak = most(k, largest, sink);
        share = exponential(k, sub(k, largest, peak));
        sum = mad(k, sum, share, exponential(k, sub(k, sink, peak)));
    }
    return or_zero(k, is_not(k, equal_n(k, as_word(k, sum), 0)), divide(k, share, sum));
}
