// Rotary position embeddings. The host lists each pair's frequency, and which of the token's
// positions turns it, so every kind of rope is the same loop here.
#include "drivers/et/kernels/folds.h"

enum { A, B, SINE, COSINE, OFFSETS, GAIN, T };

static void find_angles(hart *self, uint64_t token, float *angles, float *spare) {
    const et_command *command = self->command;
    const et_operand *positions = &command->src[1], *divisors = &command->src[2];
    uint64_t n_pairs = command->params.rope.n_pairs;
    const uint32_t *frequencies = table_of(command), *offsets = frequencies + ET_PADDED(n_pairs);
    uint64_t first_position = positions->address + token * positions->stride[0];
    FOR_EACH_OFFSET(pair, n_pairs) {
        v_load(OFFSETS, offsets + pair);
        if (positions->caching == ET_KEPT)
            v_gather(VIA_L1, 4, A, OFFSETS, first_position);
        else
            v_gather(VIA_L3, 4, A, OFFSETS, first_position);
        v_from_int(A, A);
        v_load(B, frequencies + pair);
        v_mul(A, A, B);
        v_store(A, angles + pair);
    }
    if (!divisors->address)
        return;
    load_floats(divisors, divisors->address, n_pairs, spare);
    lines above = lines_at(angles), below = lines_at(spare);
    apply(RIG_FN_DIV, angles, n_pairs, &above, &below);
}

static void rotate(const et_params *params, float *row, const float *sines, const float *cosines) {
    uint64_t n_pairs = params->rope.n_pairs, step = params->rope.is_adjacent ? 2 : 1;
    float *a = row + params->rope.first, *b = a + (params->rope.is_adjacent ? 1 : n_pairs);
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
