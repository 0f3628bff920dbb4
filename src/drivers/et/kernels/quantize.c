// Stores floats as the blocks of a cache, rounded as formats/quantize.c rounds them.
//
// A block's 32 values are four vectors. Blocks share lines, so every store goes straight to L3.
#include "drivers/et/kernels/folds.h"
#include "drivers/et/kernels/halves.h"
#include "drivers/et/panels.h"
#include "formats/unpack.h"

enum { QUARTERS = ET_GROUP / LANES };

enum {
    VALUES = 0,
    CODES = VALUES + QUARTERS,
    LEVELS = CODES + QUARTERS,
    LEAST = LEVELS + QUARTERS,
    MOST,
    EXTREME,
    STEP,
    PER_STEP,
    LANE_NUMBERS,
    A,
    B,
    T,
    GUESS,
    INVERSE,
    REMAINDER,
};

#define FOR_EACH_QUARTER(i) UNROLLED for (int i = 0; i < QUARTERS; i++)

// The chip has only a reciprocal, to within a last place. One correction rounds the quotient as a
// division would, unless that gives a NaN because an operand is not finite. Zero gives zero.
INLINE void divide(vreg d, vreg a, vreg b) {
    v_reciprocal(INVERSE, b);
    v_mul(GUESS, a, INVERSE);
    v_sub_from(REMAINDER, GUESS, b, a);
    v_mul_add(REMAINDER, REMAINDER, INVERSE, GUESS);
    where_equal(REMAINDER, REMAINDER);
    v_copy_sign(GUESS, REMAINDER, GUESS);
    everywhere();
    v_zero(INVERSE);
    where_equal(b, INVERSE);
    v_zero(GUESS);
    everywhere();
    v_move(d, GUESS);
}

INLINE void divide_by(vreg d, vreg a, float b) {
    v_set(T, b);
    divide(d, a, T);
}

INLINE void divide_into(vreg d, float a, vreg b) {
    v_set(T, a);
    divide(d, T, b);
}

// These ignore a NaN.
INLINE void find_bounds(void) {
    v_move(MOST, VALUES);
    v_move(LEAST, VALUES);
    UNROLLED for (int i = 1; i < QUARTERS; i++) {
        v_max(MOST, MOST, VALUES + i);
        v_min(LEAST, LEAST, VALUES + i);
    }
    v_set_bits(MOST, fold_lanes(FOLD_MAX, MOST, T));
    v_negate(LEAST, LEAST);
    v_set_bits(LEAST, fold_lanes(FOLD_MAX, LEAST, T) ^ 0x80000000U);
}

// The value that is furthest from zero, and the first of them if two have opposite signs.
INLINE void find_extreme(const float *values) {
    uint32_t most = v_lane(MOST, 0), least = v_lane(LEAST, 0);
    uint32_t extreme = most << 1 > least << 1 ? most : least;
    if (extreme << 1 == 0 || extreme << 1 > PLUS_INFINITY << 1) {
        extreme = 0;
    } else if ((most ^ least) == 0x80000000U) {
        const uint32_t *first = (const uint32_t *)values;
        while (*first << 1 != extreme << 1)
            first++;
        extreme = *first;
    }
    v_set_bits(EXTREME, extreme);
}

// A NaN gives the lowest code.
INLINE void clamp_codes(float lowest, float highest, rounding mode) {
    v_set(A, lowest);
    v_set(B, highest);
    FOR_EACH_QUARTER(i) {
        v_max(CODES + i, CODES + i, A);
        v_min(CODES + i, CODES + i, B);
        v_to_int(CODES + i, CODES + i, mode);
    }
}

INLINE void round_to_bytes(void) {
    v_abs(EXTREME, EXTREME);
    divide_by(STEP, EXTREME, 127);
    divide_into(PER_STEP, 127, EXTREME);
    FOR_EACH_QUARTER(i) {
        v_mul(CODES + i, VALUES + i, PER_STEP);
    }
    clamp_codes(-127, 127, TO_NEAREST);
}

INLINE void round_to_steps(const rig_format *format) {
    float highest = (1 << format->code_bits) - 1;
    if (format->has_offset) {
        v_sub(A, MOST, LEAST);
        divide_by(STEP, A, highest);
    } else {
        divide_by(STEP, EXTREME, -format->zero_code);
    }
    divide_into(PER_STEP, 1, STEP);
    v_set(A, format->zero_code + 0.5F);
    FOR_EACH_QUARTER(i) {
        if (format->has_offset)
            v_sub(VALUES + i, VALUES + i, LEAST);
        v_mul(CODES + i, VALUES + i, PER_STEP);
        v_add(CODES + i, CODES + i, A);
    }
    clamp_codes(0, highest, TO_ZERO);
}

// Starts from the last level, and goes down one for each midpoint that the value is below.
INLINE void choose_levels(const int8_t *levels) {
    enum { LAST = 15 };
    FOR_EACH_QUARTER(i) {
        v_mul(A, VALUES + i, PER_STEP);
        v_add(A, A, A);
        v_set_bits(CODES + i, levels[LAST] * 16 + LAST);
        UNROLLED for (int code = LAST - 1; code >= 0; code--) {
            v_set(T, levels[code] + levels[code + 1]);
            where_less(A, T);
            v_set_bits(CODES + i, levels[code] * 16 + code);
        }
        everywhere();
        v_shift_right_signed(LEVELS + i, CODES + i, 4);
        v_from_int(LEVELS + i, LEVELS + i);
        v_set_bits(T, LAST);
        v_and(CODES + i, CODES + i, T);
    }
}

INLINE void round_to_levels(const rig_format *format) {
    divide_by(STEP, EXTREME, format->levels[0]);
    divide_into(PER_STEP, 1, STEP);
    choose_levels(format->levels);
    v_zero(A);
    v_zero(B);
    FOR_EACH_QUARTER(i) {
        v_mul(T, VALUES + i, VALUES + i);
        v_mul(T, T, LEVELS + i);
        v_mul_add(A, T, VALUES + i, A);
        v_mul_add(B, T, LEVELS + i, B);
    }
    v_set_bits(A, fold_lanes(FOLD_SUM, A, T));
    v_set_bits(B, fold_lanes(FOLD_SUM, B, T));
    divide(A, A, B);
    v_zero(STEP);
    where_equal(B, B);
    v_move(STEP, A);
    everywhere();
}

// ---- Storing ----------------------------------------------------------------------------------

// The low 16 bits of the first lane.
INLINE void store_half(vreg a, uint64_t to) {
    in_lanes(1);
    v_scatter(VIA_L3, 2, a, LANE_NUMBERS, to);
    everywhere();
}

// The low byte of each lane.
INLINE void store_eight_bytes(vreg a, uint64_t to) {
    v_swizzle(T, a, 0xb1);
    v_shift_left(T, T, 24);
    v_shift_left(a, a, 24);
    v_shift_right(a, a, 8);
    v_or(a, a, T);
    v_shift_right(a, a, 16);
    in_lanes(0x55);
    v_scatter(VIA_L3, 2, a, LANE_NUMBERS, to);
    everywhere();
}

// Leaves the codes with only their low four bits.
INLINE void store_fifth_bits(uint64_t to) {
    v_zero(A);
    v_set_bits(B, 15);
    FOR_EACH_QUARTER(i) {
        v_shift_right(T, CODES + i, 4);
        v_shift_left(T, T, LANES * i);
        v_or(A, A, T);
        v_and(CODES + i, CODES + i, B);
    }
    uint32_t bits = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        bits |= (uint32_t)v_lane(A, lane) << lane;
    }
    UNROLLED for (int half = 0; half < 2; half++) {
        v_set_bits(A, bits >> 16 * half);
        store_half(A, to + 2 * half);
    }
}

INLINE void store_codes(const rig_format *format, uint64_t block) {
    bool has_bytes = format->code_bits == 8;
    int count = has_bytes ? QUARTERS : QUARTERS / 2;
    if (format->code_bits == 5)
        store_fifth_bits(block + et_fifth_bits_at(format));
    UNROLLED for (int i = 0; i < count; i++) {
        if (!has_bytes) {
            v_shift_left(T, CODES + i + QUARTERS / 2, 4);
            v_or(CODES + i, CODES + i, T);
        }
        store_eight_bytes(CODES + i, block + et_low_bits_at(format) + i * LANES);
    }
}

INLINE void store_block(const rig_format *format, uint64_t block, const float *values) {
    FOR_EACH_QUARTER(i) {
        v_load(VALUES + i, values + i * LANES);
    }
    find_bounds();
    if (!format->has_offset)
        find_extreme(values);
    if (format->code_bits == 8)
        round_to_bytes();
    else if (format->levels)
        round_to_levels(format);
    else
        round_to_steps(format);
    store_codes(format, block);
    narrow_to_half(STEP);
    store_half(STEP, block + format->scale_at);
    if (format->has_offset) {
        narrow_to_half(LEAST);
        store_half(LEAST, block + format->offset_at);
    }
}

#define STORE_IF_IT_IS(NAME, name)                                                                 \
    if (et_is_cache_format(&rig_format_##name) && type == RIG_TYPE_##NAME)                         \
        store_block(&rig_format_##name, block, values);

void store_blocks(const et_operand *dst, const place *to, const float *values, uint64_t count) {
    rig_type type = dst->format;
    uint64_t block = address_of(dst, to) + to->column / ET_GROUP * dst->block_size;
    v_lane_numbers(LANE_NUMBERS);
    prepare_to_narrow();
    keep_order();
    for (const float *end = values + count; values != end; values += ET_GROUP) {
        RIG_EACH_FORMAT(STORE_IF_IT_IS)
        block += dst->block_size;
    }
}
