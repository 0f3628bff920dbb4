// Multiplies up to 16 tokens by a strip of F32 panels, on the tensor unit.
#ifndef ET_KERNELS_STRIPS_H
#define ET_KERNELS_STRIPS_H

#include "drivers/et/kernels/folds.h"
#include "drivers/et/kernels/weights.h"

enum { STRIP_WIDTH = ET_MAX_STRIP * ET_PANEL };

_Static_assert((int)STRIP_WIDTH <= ET_TILE, "a row of a strip is at most a tile");
_Static_assert(sizeof((et_workspace *)0)->rows >= ET_PANEL * STRIP_WIDTH * sizeof(float),
               "a task's results fit in the row buffers");

// How many elements of a panel a hart unpacks at a time.
INLINE uint64_t piece_length(const et_operand *w) {
    return w->block_shift ? et_block_length(w) : 2 * ET_GROUP;
}

INLINE void clear_product(void) {
    UNROLLED for (int row = 0; row < ET_PANEL; row++) {
        v_zero(2 * row);
        v_zero(2 * row + 1);
    }
}

INLINE void multiply_lines(uint64_t set, uint64_t n_rows, uint64_t weights, uint64_t count,
                           bool replaces) {
    tensor_stream(weights, count);
    wait_for(TENSOR_LOAD);
    wait_for(TENSOR_MULTIPLY);
    tensor_multiply(set, n_rows, count, replaces);
}

// Leaves the product in the registers. The scratchpad has two sets of activations, so that one
// loads while the other is multiplied.
INLINE void multiply(uint64_t x, uint64_t x_stride, uint64_t n_tokens, uint64_t weights,
                     uint64_t depth, bool adds) {
    uint64_t n_rows = n_tokens, set = 0;
    bool replaces = !adds;
    if (adds)
        clear_product();
    if (n_rows < FEWEST_TENSOR_ROWS) { // the extra rows can be anything that has been loaded
        n_rows = FEWEST_TENSOR_ROWS;
        tensor_load(0, x, n_rows, 0);
        tensor_load(ET_PANEL, x, n_rows, 0);
        wait_for(TENSOR_LOAD);
    }
    tensor_load(set, x, n_tokens, x_stride);
    for (; depth > ET_LINE_FLOATS; depth -= ET_LINE_FLOATS, replaces = false) {
        multiply_lines(set, n_rows, weights, ET_LINE_FLOATS, replaces);
        set ^= ET_PANEL;
        x += ET_LINE;
        weights += ET_LINE_FLOATS * ET_LINE;
        tensor_load(set, x, n_tokens, x_stride);
    }
    multiply_lines(set, n_rows, weights, depth, replaces);
    wait_for(TENSOR_MULTIPLY);
}

INLINE void save_product(float *to, uint64_t n_tokens) {
    UNROLLED for (int row = 0; row < ET_PANEL; row++) {
        if ((uint64_t)row == n_tokens)
            break;
        settle(2 * row);
        settle(2 * row + 1);
        v_store(2 * row, to + row * STRIP_WIDTH);
        v_store(2 * row + 1, to + row * STRIP_WIDTH + LANES);
    }
}

enum { VALUE, RESIDUE, SPARE };

// Gives 0 for finite floats and otherwise a NaN, since that is what each is less itself.
INLINE uint32_t residue_of_results(const float *results, uint64_t width) {
    v_zero(RESIDUE);
    FOR_EACH_OFFSET(at, width) {
        v_load(VALUE, results + at);
        v_sub(VALUE, VALUE, VALUE);
        v_add(RESIDUE, RESIDUE, VALUE);
    }
    return fold_lanes(FOLD_SUM, RESIDUE, SPARE);
}

// The tensor unit skips a weight of zero even if it meets an infinity or a NaN. So where a token's
// activations have one, this makes a NaN of each result that escaped it.
static void spread_nan(uint64_t x, uint64_t depth, float *results, uint64_t width) {
    v_zero(RESIDUE);
    for (uint64_t done = 0; done < depth; done += LANES) {
        v_load_via(VIA_L2, VALUE, x + done * sizeof(float));
        in_lanes((1 << smaller(depth - done, LANES)) - 1);
        v_sub(VALUE, VALUE, VALUE);
        v_add(RESIDUE, RESIDUE, VALUE);
        everywhere();
    }
    v_set_bits(RESIDUE, fold_lanes(FOLD_SUM, RESIDUE, SPARE));
    FOR_EACH_OFFSET(at, width) {
        v_load(VALUE, results + at);
        v_sub(SPARE, VALUE, VALUE);
        where_equal(SPARE, SPARE);
        v_add(VALUE, VALUE, RESIDUE);
        everywhere();
        v_store(VALUE, results + at);
    }
}

// The tokens start at `x`, and the panels at `weights`. Gives a row of STRIP_WIDTH for each token,
// which is to go through spread_nan() if it is not finite.
INLINE float *multiply_strip(hart *self, uint64_t x, uint64_t n_tokens, uint64_t weights,
                             uint64_t depth, uint64_t width) {
    const et_command *command = self->command;
    float *results = (float *)self->own->rows;
    // A hidden cell of a cache may hold an infinity. The unit skips a term with a factor of zero,
    // but only in a sum that it adds to.
    bool adds = !et_is_panels(command->src[0].type);
    for (uint64_t done = 0; done < width; done += ET_PANEL, weights += depth * ET_LINE) {
        multiply(x, command->src[1].stride[1], n_tokens, weights, depth, adds);
        save_product(results + done, n_tokens);
    }
    if (read_csr(CSR_TENSOR_ERROR) != 0)
        note_failure(self, ET_TENSOR_ERROR);
    return results;
}

#endif
