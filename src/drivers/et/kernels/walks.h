// What the walks along a panel share. Each is compiled for two uses: to unpack the panel for the
// tensor unit, and to multiply it by a single row. Registers come in pairs, one for each half.
#ifndef ET_KERNELS_WALKS_H
#define ET_KERNELS_WALKS_H

#include "drivers/et/kernels/bytes.h"
#include "drivers/et/kernels/halves.h"
#include "drivers/et/kernels/weights.h"

enum {
    SUMS = PANEL_SUMS,
    VALUES = 2,
    PARTS = 4, // sums that are yet to be scaled
    SCALES = 6,
    MINIMUMS = 8,
    OFFSETS = 10,
    X = 12,
    X_SUM,
    T,
    MASK,     // for look_up()
    FIRST_OWN // these, up to those of halves.h, are each file's to name
};

typedef enum use { UNPACK, SUM } use;

#define FOR_BOTH(half) UNROLLED for (int half = 0; half < 2; half++)

// Each walk is given the address of the first element's output or activation, as `at`.
void unpack_quantised(const panel *p, range elements, uint64_t at);
void sum_quantised(const panel *p, range elements, uint64_t at);
void unpack_cache(const panel *p, range elements, uint64_t at);
void sum_cache(const panel *p, range elements, uint64_t at);

// Bytes of output, or of activations, for each element.
INLINE uint64_t step_of(use purpose) {
    return purpose == UNPACK ? ET_LINE : sizeof(float);
}

INLINE void use_values(use purpose, vreg sums, uint64_t at) {
    if (purpose == SUM)
        v_broadcast(X, (const void *)at);
    FOR_BOTH(half) {
        if (purpose == SUM)
            v_mul_add(sums + half, VALUES + half, X, sums + half);
        else
            v_store_via(VIA_L2, VALUES + half, at + half * ET_VECTOR);
    }
}

// As the tensor unit does, since a hidden cell of a cache may hold an infinity.
INLINE bool is_skipped(use purpose, uint64_t at) {
    return purpose == SUM && *(const uint32_t *)at == 0;
}

INLINE void load_pair(vreg pair, const char *from) {
    FOR_BOTH(half) {
        v_load(pair + half, from + half * ET_VECTOR);
    }
}

// The rows past a matrix's last are read as copies of it.
INLINE void set_row_offsets(const panel *p) {
    const et_operand *w = &p->command->src[0];
    v_lane_numbers(OFFSETS);
    v_set_bits(T, LANES);
    v_add_int(OFFSETS + 1, OFFSETS, T);
    v_set_bits(T, w->shape[1] - p->first_row - 1);
    v_set_bits(X, w->stride[1]);
    FOR_BOTH(half) {
        v_min_int(OFFSETS + half, OFFSETS + half, T);
        v_mul_int(OFFSETS + half, OFFSETS + half, X);
    }
}

// A hart waits for each line that misses, so it asks for as many as its share of L2 holds.
INLINE void fetch_ahead(const char *from, uint64_t size) {
    enum { SHARE_OF_L2 = 4096 };
    prefetch((uint64_t)from, smaller(size, SHARE_OF_L2));
}

INLINE void extract_field(vreg d, vreg word, int first_bit, int n_bits, bool is_signed) {
    if (first_bit + n_bits < 32) {
        v_shift_left(d, word, 32 - first_bit - n_bits);
        word = d;
    }
    if (is_signed)
        v_shift_right_signed(d, word, 32 - n_bits);
    else
        v_shift_right(d, word, 32 - n_bits);
}

INLINE void convert_field(vreg d, vreg word, int first_bit, int n_bits, bool is_signed) {
    extract_field(d, word, first_bit, n_bits, is_signed);
    v_from_int(d, d);
}

// ---- Runs of levels, which share SCALES and MINIMUMS. A sum applies those once, at the end. -----

INLINE void use_levels(use purpose, const rig_format *format, bool starts_run, uint64_t at) {
    FOR_BOTH(half) {
        if (purpose == UNPACK && format->has_offset)
            v_mul_sub(VALUES + half, VALUES + half, SCALES + half, MINIMUMS + half);
        else if (purpose == UNPACK)
            v_mul(VALUES + half, VALUES + half, SCALES + half);
    }
    if (purpose == SUM && starts_run) {
        v_broadcast(X_SUM, (const void *)at);
        v_mul(PARTS, VALUES, X_SUM);
        v_mul(PARTS + 1, VALUES + 1, X_SUM);
        return;
    }
    use_values(purpose, PARTS, at);
    if (purpose == SUM && format->has_offset)
        v_add(X_SUM, X_SUM, X);
}

INLINE void end_run(use purpose, const rig_format *format) {
    FOR_BOTH(half) {
        if (purpose == SUM)
            v_mul_add(SUMS + half, PARTS + half, SCALES + half, SUMS + half);
        if (purpose == SUM && format->has_offset)
            v_sub_from(SUMS + half, X_SUM, MINIMUMS + half, SUMS + half);
    }
}

#endif
