// A thread for each pair that turns, and for each element that does not. The host works out each
// pair's frequency in double precision, and which of a token's positions it goes with.
#include "base/formulas.h"
#include "base/util.h"
#include "codegen/schedules/finish.h"
#include "codegen/schedules/functions.h"
#include "codegen/schedules/schedules.h"

enum { X = RIG_SRC, POSITIONS, DIVISORS };
enum { N_PAIRS = RIG_OWN_NUMBERS, FIRST, PAIR_STEP, PAIR_GAP, GAIN };

static val turns_of(rig_kernel *k, val pair, val token) {
    val frequency = as_float(k, look_up(k, shl_n(k, pair, 1)));
    if (has_operand(k, DIVISORS))
        frequency = divide(k, frequency, rig_read(k, DIVISORS, start_of(k, DIVISORS), pair));
    if (k->recipe->kind)
        token = mad(k, look_up(k, mad_n(k, pair, 2, word(k, 1))), length_of(k, X, 2), token);
    return mul(k, frequency, rig_read(k, POSITIONS, start_of(k, POSITIONS), token));
}

static void turn(rig_kernel *k, rig_point first, val row) {
    val turns = turns_of(k, first.at[0], first.at[2]), gain = float_number(k, GAIN);
    val sine = mul(k, rig_sine_of_turns(k, turns), gain);
    val cosine = mul(k, rig_cosine_of_turns(k, turns), gain);
    rig_point second = first;
    first.at[0] = mad(k, first.at[0], number(k, PAIR_STEP), number(k, FIRST));
    second.at[0] = add(k, first.at[0], number(k, PAIR_GAP));
    val a = rig_read(k, X, row, first.at[0]), b = rig_read(k, X, row, second.at[0]);
    rig_finish(k, first, sub(k, mul(k, a, cosine), mul(k, b, sine)));
    rig_finish(k, second, mad(k, a, sine, mul(k, b, cosine)));
}

static void pass_on(rig_kernel *k, rig_point point, val row) {
    val n_pairs = number(k, N_PAIRS), column = sub(k, point.at[0], n_pairs);
    point.at[0] =
        choose(k, less(k, column, number(k, FIRST)), column, mad_n(k, n_pairs, 2, column));
    rig_finish(k, point, rig_read(k, X, row, point.at[0]));
}

static void write_rope(rig_kernel *k) {
    rig_point point;
    val has_point = rig_thread_point(k, &point), row = rig_row_at(k, X, point);
    val is_pair = less(k, point.at[0], number(k, N_PAIRS));
    IF(k, both(k, has_point, is_pair)) {
        turn(k, point, row);
    }
    if (k->recipe->is_ragged) {
        IF(k, both(k, has_point, is_not(k, is_pair))) {
            pass_on(k, point, row);
        }
    }
}

static const rig_schedule schedule = {"rope", write_rope};

static void fill_table(const rig_rope_params *params, uint32_t *table) {
    double frequency = 1;
    for (int pair = 0, power = 0; pair < params->dims / 2; pair++, power++) {
        rig_rope_pair turning = rig_rope_pair_at(params, pair);
        if (turning.power != power)
            frequency = pow(params->ratio, power = turning.power);
        *table++ =
            rig_float_bits((float)(frequency * rig_rope_stretch_at(params, pair) / (2 * RIG_PI)));
        *table++ = turning.position;
        frequency *= params->ratio;
    }
}

rig_status rig_lower_rope(rig_lowering *lowering) {
    const rig_rope_params *params = &lowering->node->params.rope;
    const int64_t *shape = lowering->node->result->shape;
    uint32_t n_pairs = params->dims / 2, *table;
    bool is_adjacent = params->kind == RIG_ROPE_ADJACENT;
    rig_draft draft;
    rig_draft_node(lowering, &draft, &schedule, rig_tuning_of(lowering->limits)->group_threads);
    draft.recipe.kind = params->kind >= RIG_ROPE_SECTIONS;
    draft.recipe.is_ragged = shape[0] > params->dims;
    draft.numbers[N_PAIRS] = n_pairs;
    draft.numbers[FIRST] = params->first;
    draft.numbers[PAIR_STEP] = is_adjacent ? 2 : 1;
    draft.numbers[PAIR_GAP] = is_adjacent ? 1 : n_pairs;
    draft.numbers[GAIN] = rig_float_bits(params->gain);
    RIG_TRY(rig_draft_table(lowering, &draft, params->dims, &table));
    if (table)
        fill_table(params, table);
    return rig_launch_threads(lowering, &draft,
                              (int64_t[]){shape[0] - n_pairs, shape[1], shape[2], shape[3]});
}
