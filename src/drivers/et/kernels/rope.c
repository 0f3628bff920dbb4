// Rotary position embeddings. The host lists each pair's frequency, and which of the token's
// positions turns it, so every kind of rope is the same loop here.
#include "drivers/et/kernels/folds.h"

enum { A, B, SINE, COSINE, OFFSETS, GAIN, T, UNIT, ONE, ANGLE, DIVISOR };

// Each pair's position goes to A.
INLINE void load_positions(const et_command *command, uint64_t token, const uint32_t *offsets) {
    const et_operand *positions = &command->src[1];
    uint64_t first = positions->address + token * positions->stride[0];
    v_load(OFFSETS, offsets);
    if (positions->caching == ET_KEPT)
        v_gather(VIA_L1, 4, A, OFFSETS, first);
    else
        v_gather(VIA_L3, 4, A, OFFSETS, first);
}

static void find_divided_angles(const et_command *command, uint64_t token, float *angles,
                                float *freq_factors) {
    uint64_t n_pairs = command->params.rope.n_pairs, width = ET_PADDED(n_pairs);
    const uint32_t *table = table_of(command);
    FOR_EACH_OFFSET(pair, n_pairs) {
        load_positions(command, token, table + ET_ROPE_OFFSETS * width + pair);
        v_from_int(A, A);
        v_load(B, table + ET_ROPE_FREQUENCIES * width + pair);
        v_mul(A, A, B);
        v_store(A, angles + pair);
    }
    load_floats(&command->src[2], command->src[2].address, n_pairs, freq_factors);
    lines above = lines_at(angles), below = lines_at(freq_factors);
    apply(RIG_FN_DIV, angles, n_pairs, &above, &below);
}

// In F32 the whole turns of a late position would leave few digits for the rest. In fixed point
// they overflow, and the rest is exact. That serves every pair but one with a divisor other than 1.
static void find_angles(hart *self, uint64_t token, float *angles, float *spare) {
    const et_command *command = self->command;
    uint64_t n_pairs = command->params.rope.n_pairs, width = ET_PADDED(n_pairs);
    const uint32_t *table = table_of(command);
    bool has_divisors = command->src[2].address;
    if (has_divisors)
        find_divided_angles(command, token, angles, spare);
    v_set(UNIT, 6.28318531F * 0x1p-32F);
    v_set(ONE, 1);
    FOR_EACH_OFFSET(pair, n_pairs) {
        load_positions(command, token, table + ET_ROPE_OFFSETS * width + pair);
        v_load(B, table + ET_ROPE_DIGITS * width + pair);
        v_mul_int(T, A, B);
        v_from_int(T, T);
        v_mul(T, T, UNIT);
        v_from_int(A, A);
        v_load(B, table + ET_ROPE_REMAINDERS * width + pair);
        if (has_divisors) {
            v_load(ANGLE, angles + pair);
            v_load(DIVISOR, spare + pair);
            where_equal(DIVISOR, ONE);
        }
        v_mul_add(ANGLE, A, B, T);
        everywhere();
        v_store(ANGLE, angles + pair);
    }
}

static void rotate(const et_params *params, float *row, const float *sines, const float *cosines) {
    uint64_t n_pairs = params->rope.n_pairs, step = params->rope.is_normal_mode ? 2 : 1;
    float *a = row + params->rope.first, *b = a + (params->rope.is_normal_mode ? 1 : n_pairs);
    v_lane_numbers(OFFSETS);
    v_set_bits(T, step * sizeof(float));
    v_mul_int(OFFSETS, OFFSETS, T);
    v_set_bits(GAIN, params->rope.gain);
    for (uint64_t pair = 0; pair < n_pairs; pair += LANES, a += step * LANES, b += step * LANES) {
        if (n_pairs - pair < LANES)
            in_lanes((1 << (n_pairs - pair)) - 1);
        v_load(SINE, sines + pair);
        v_load(COSINE, cosines + pair);
        v_gather(VIA_L1, 4, A, OFFSETS, (uint64_t)a);
        v_gather(VIA_L1, 4, B, OFFSETS, (uint64_t)b);
        v_mul(A, A, GAIN);
        v_mul(B, B, GAIN);
        v_mul(T, B, SINE);
        v_mul_sub(T, A, COSINE, T);
        v_mul(B, B, COSINE);
        v_mul_add(B, A, SINE, B);
        v_scatter(VIA_L1, 4, T, OFFSETS, (uint64_t)a);
        v_scatter(VIA_L1, 4, B, OFFSETS, (uint64_t)b);
    }
    everywhere();
}

void run_rope(hart *self, range rows) {
    const et_command *command = self->command;
    const et_operand *x = &command->src[0];
    uint64_t n_pairs = command->params.rope.n_pairs;
    float *row = self->own->rows[0], *sines = self->own->rows[1], *cosines = sines + ET_SPAN / 2;
    for (uint64_t number = rows.first; number < rows.end; number++) {
        place at = row_numbered(command, number);
        if (number == rows.first || at.i == 0) { // a token's heads all turn alike
            find_angles(self, at.j, sines, cosines);
            apply_unary(RIG_FN_COS, cosines, n_pairs, sines);
            apply_unary(RIG_FN_SIN, sines, n_pairs, sines);
        }
        load_floats(x, address_of(x, &at), x->shape[0], row);
        rotate(&command->params, row, sines, cosines);
        finish(self, &at, row, x->shape[0]);
    }
}
