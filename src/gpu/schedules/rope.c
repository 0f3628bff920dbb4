// A thread for each pair that turns, and for each element that does not. The host works out each
// pair's frequency in double precision, and which of a token's positions it goes with.
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/functions.h"
#include "gpu/schedules/schedules.h"
#include "ir/formulas.h"
#include "util/util.h"

enum { X = RIG_SRC, POSITIONS, DIVISORS };
enum { N_PAIRS = RIG_OWN_NUMBERS, FIRST, PAIR_STEP, PAIR_GAP, GAIN };

// A pair's words in the table. The last two are its frequency in fixed point, less whole turns.
enum { FREQUENCY, WHICH_POSITION, HIGH_DIGITS, LOW_DIGITS, PAIR_WORDS };

static val word_of(rig_kernel *k, val pair, uint32_t which) {
    return look_up(k, mad_n(k, pair, PAIR_WORDS, word(k, which)));
}

// In F32 the whole turns of a late position would leave few digits for the rest. In fixed point
// they overflow, and the rest is exact.
static val part_of_a_turn(rig_kernel *k, val pair, val position) {
    val low = word_of(k, pair, LOW_DIGITS);
    val digits = mad(k, position, word_of(k, pair, HIGH_DIGITS), mul_high(k, position, low));
    digits = sub(k, digits, mul(k, shr_n(k, position, 31), low)); // the position is signed
    return mul_n(k, to_float(k, digits), 0x1p-32);
}

static val turns_of(rig_kernel *k, val pair, val token) {
    if (k->recipe->kind)
        token = mad(k, word_of(k, pair, WHICH_POSITION), length_of(k, X, 2), token);
    val position = rig_read_index(k, POSITIONS, (rig_point){{token}});
    val turns = mul(k, as_float(k, word_of(k, pair, FREQUENCY)), to_float(k, position));
    val is_exact = less(k, real(k, 0.5F), magnitude(k, turns));
    if (has_operand(k, DIVISORS)) {
        val divisor = rig_read(k, DIVISORS, start_of(k, DIVISORS), pair);
        turns = divide(k, turns, divisor);
        is_exact = bit_and(k, is_exact, equal_n(k, divisor, 1));
    }
    return choose(k, is_exact, part_of_a_turn(k, pair, position), turns);
}

static void turn(rig_kernel *k, rig_point first, val row) {
    val turns = turns_of(k, first.at[0], first.at[2]), gain = float_number(k, GAIN);
    val sine = mul(k, rig_sine_of_turns(k, turns), gain);
    val cosine = mul(k, rig_cosine_of_turns(k, turns), gain);
    rig_point second = first;
    first.at[0] = mad(k, first.at[0], number(k, PAIR_STEP), number(k, FIRST));
    second.at[0] = add(k, first.at[0], number(k, PAIR_GAP));
    val a = rig_read(k, X, row, first.at[0]), b = rig_read(k, X, row, second.at[0]);
    rig_epilogue(k, first, sub(k, mul(k, a, cosine), mul(k, b, sine)));
    rig_epilogue(k, second, mad(k, a, sine, mul(k, b, cosine)));
}

static void pass_on(rig_kernel *k, rig_point point, val row) {
    val n_pairs = number(k, N_PAIRS), column = sub(k, point.at[0], n_pairs);
    point.at[0] =
        choose(k, less(k, column, number(k, FIRST)), column, mad_n(k, n_pairs, 2, column));
    rig_epilogue(k, point, rig_read(k, X, row, point.at[0]));
}

static void write_rope(rig_kernel *k) {
    rig_point point;
    val has_point = rig_thread_point(k, &point), row = rig_row_at(k, X, point);
    val is_pair = less(k, point.at[0], number(k, N_PAIRS));
    IF(k, bit_and(k, has_point, is_pair)) {
        turn(k, point, row);
    }
    if (k->recipe->is_ragged) {
        IF(k, bit_and(k, has_point, is_not(k, is_pair))) {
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
        double turns = frequency * rig_rope_stretch_at(params, pair) / (2 * RIG_PI);
        double part = turns - floor(turns);
        uint64_t digits = part < 1 ? (uint64_t)ldexp(part, 64) : 0; // false for a NaN
        table[FREQUENCY] = rig_float_bits((float)turns);
        table[WHICH_POSITION] = turning.position;
        table[HIGH_DIGITS] = (uint32_t)(digits >> 32);
        table[LOW_DIGITS] = (uint32_t)digits;
        table += PAIR_WORDS;
        frequency *= params->ratio;
    }
}

rig_status rig_lower_rope(rig_lowering *lowering) {
    const rig_rope_params *params = &lowering->node->params.rope;
    const int64_t *shape = lowering->node->result->shape;
    uint32_t n_pairs = params->dims / 2, *table;
    bool is_normal_mode = params->kind == RIG_ROPE_ADJACENT;
    rig_draft draft;
    rig_draft_node(lowering, &draft, &schedule, rig_tuning_of(lowering->limits)->group_threads);
    draft.recipe.kind = params->kind >= RIG_ROPE_SECTIONS;
    draft.recipe.is_ragged = shape[0] > params->dims;
    draft.numbers[N_PAIRS] = n_pairs;
    draft.numbers[FIRST] = params->first;
    draft.numbers[PAIR_STEP] = is_normal_mode ? 2 : 1;
    draft.numbers[PAIR_GAP] = is_normal_mode ? 1 : n_pairs;
    draft.numbers[GAIN] = rig_float_bits(params->gain);
    RIG_TRY(rig_draft_table(lowering, &draft, (int64_t)PAIR_WORDS * n_pairs, &table));
    if (table)
        fill_table(params, table);
    return rig_launch_threads(lowering, &draft,
                              (int64_t[]){shape[0] - n_pairs, shape[1], shape[2], shape[3]});
}
