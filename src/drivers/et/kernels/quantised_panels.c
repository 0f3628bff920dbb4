// Walks along packed panels of quantised weights, as panels.h lays them out.
#include "drivers/et/kernels/walks.h"
#include "formats/unpack.h"

enum {
    BLOCK_SCALES = FIRST_OWN,
    BLOCK_MINIMUMS = BLOCK_SCALES + 2,
    WORDS = BLOCK_MINIMUMS + 2, // two pairs, since a field may straddle words
    FACTORS = WORDS + 4,
    LEVEL, // for a coding with only signs
    // A grid has no minimums.
    SIGNS = MINIMUMS,
    LEVELS = BLOCK_MINIMUMS,
};

_Static_assert((int)LEVEL < HALF_SPARE, "there are enough registers");

// ---- Scales -----------------------------------------------------------------------------------

INLINE void load_shared(const rig_format *format, vreg pair, const char *from) {
    v_load(pair, from);
    v_shift_right(pair + 1, pair, 16);
    FOR_BOTH(half) {
        if (format->scale_type == RIG_SCALE_E8M0)
            v_shift_left(pair + half, pair + half, 16);
        else
            widen_half(pair + half);
    }
}

INLINE void load_header(const rig_format *format, const char *header) {
    const char *minimums = header + et_scales_size(format);
    if (format->factor_length) {
        load_pair(BLOCK_SCALES, header);
        if (format->has_offset)
            load_pair(BLOCK_MINIMUMS, minimums);
    } else if (!et_has_factors(format)) {
        load_shared(format, SCALES, header);
        if (format->has_offset)
            load_shared(format, MINIMUMS, minimums);
    }
}

// The group's factor of that number, times its block's scale or minimum.
INLINE void apply_factor(const rig_format *format, vreg pair, int number, vreg blocks) {
    int bits = et_factor_bits(format);
    FOR_BOTH(half) {
        vreg d = pair + half;
        int first_bit = 16 * half + number * bits;
        if (et_has_float_factors(format)) {
            extract_field(d, FACTORS, first_bit, bits, false);
            v_shift_left(d, d, 2);
            v_gather(VIA_L1, 4, d, d, (uint64_t)f8_values);
            v_mul(d, d, blocks);
        } else if (format->grid.length) {
            convert_field(d, FACTORS, first_bit, bits, false);
            v_add(d, d, d);
            v_mul_add(d, d, blocks + half, blocks + half);
        } else {
            convert_field(d, FACTORS, first_bit, bits, !format->has_offset);
            v_mul(d, d, blocks + half);
        }
    }
}

// ---- Codes ------------------------------------------------------------------------------------

// Fields must be taken in order. This loads whatever word the next one needs.
INLINE void reach_field(const char *codes, int first_bit, int n_bits) {
    int word = (first_bit + n_bits - 1) / 32;
    if (first_bit <= 32 * word)
        load_pair(WORDS + 2 * (word % 2), codes + word * ET_LINE);
}

typedef struct field {
    vreg word;
    int first_bit;
} field;

// One that straddles two words is put together in `spare`.
INLINE field find_field(int half, int first_bit, int n_bits, vreg spare) {
    int word = first_bit / 32, shift = first_bit % 32;
    vreg current = WORDS + 2 * (word % 2) + half, next = WORDS + 2 * ((word + 1) % 2) + half;
    if (shift + n_bits <= 32)
        return (field){current, shift};
    v_shift_right(T, current, shift);
    v_shift_left(spare, next, 32 - shift);
    v_or(spare, spare, T);
    return (field){spare, 0};
}

INLINE void load_levels(const rig_format *format, const void *table, const char *codes, int i) {
    int bits = format->code_bits;
    et_coding coding = et_coding_of(format);
    reach_field(codes, i * bits, bits);
    FOR_BOTH(half) {
        vreg d = VALUES + half;
        field code = find_field(half, i * bits, bits, d);
        if (coding == ET_LOOKED_UP) {
            look_up(d, code.word, code.first_bit, MASK, table);
        } else if (coding == ET_SIGN_ONLY) {
            v_shift_left(d, code.word, 31 - code.first_bit);
            v_opposite_sign(d, LEVEL, d);
        } else {
            convert_field(d, code.word, code.first_bit, bits, coding != ET_UNSIGNED);
        }
    }
}

// ---- Grids ------------------------------------------------------------------------------------

// Leaves SIGNS with bit i for element i, or if there is one bit, with what it takes from a level.
INLINE void load_signs(const rig_grid *grid, const char *codes, int first_bit) {
    reach_field(codes, first_bit, grid->sign_bits);
    FOR_BOTH(half) {
        vreg d = SIGNS + half;
        field signs = find_field(half, first_bit, grid->sign_bits, d);
        extract_field(d, signs.word, signs.first_bit, grid->sign_bits, false);
        if (grid->sign_bits == 1) {
            v_add_int(d, d, d);
            v_from_int(d, d);
        }
    }
}

// Leaves the next four levels in LEVELS, as bytes.
INLINE void load_point(const rig_grid *grid, const char *codes, int first_bit, int part) {
    bool has_index = part == 0 || grid->length == 4;
    first_bit += grid->sign_bits + part * grid->index_bits;
    if (has_index)
        reach_field(codes, first_bit, grid->index_bits);
    FOR_BOTH(half) {
        vreg d = OFFSETS + half;
        if (has_index) {
            field index = find_field(half, first_bit, grid->index_bits, d);
            extract_field(d, index.word, index.first_bit, grid->index_bits, false);
            v_shift_left(d, d, grid->length == 4 ? 2 : 3);
        }
        v_gather(VIA_L2, 4, LEVELS + half, d, (uint64_t)grid->points + (has_index ? 0 : 4));
    }
}

INLINE void apply_sign(const rig_grid *grid, int half, int i) {
    if (grid->sign_bits == 1) {
        v_sub(VALUES + half, VALUES + half, SIGNS + half);
        return;
    }
    if (i < grid->sign_bits) {
        v_shift_left(T, SIGNS + half, 31 - i);
    } else { // the last of the seven bits' eight bytes, whose top bit is their parity
        v_shift_left(T, SIGNS + half, 3);
        v_gather(VIA_L2, 4, T, T, (uint64_t)rig_signs_of_7_bits + 4);
    }
    v_copy_sign(VALUES + half, VALUES + half, T);
}

INLINE void load_grid_levels(const rig_format *format, const char *codes, int i) {
    int first_bit = i / ET_POINT * et_point_bits(format);
    if (i % ET_POINT == 0)
        load_signs(&format->grid, codes, first_bit);
    if (i % 4 == 0)
        load_point(&format->grid, codes, first_bit, i / 4 % 2);
    FOR_BOTH(half) {
        convert_field(VALUES + half, LEVELS + half, i % 4 * 8, 8, true);
        apply_sign(&format->grid, half, i % ET_POINT);
    }
}

// ---- Any format -------------------------------------------------------------------------------

INLINE void take_element(use purpose, const rig_format *format, const void *table,
                         const char *codes, int i, bool starts_run, uint64_t at) {
    if (format->grid.length)
        load_grid_levels(format, codes, i);
    else
        load_levels(format, table, codes, i);
    use_levels(purpose, format, starts_run, at + i * step_of(purpose));
}

INLINE void walk_run(use purpose, const rig_format *format, const void *table, const char *group,
                     int run, uint64_t at) {
    const char *codes = group + et_codes_offset(format);
    int length = et_run_length(format);
    if (et_has_factors(format))
        apply_factor(format, SCALES, run * (1 + format->has_offset), BLOCK_SCALES);
    if (et_has_factors(format) && format->has_offset)
        apply_factor(format, MINIMUMS, 2 * run + 1, BLOCK_MINIMUMS);
    take_element(purpose, format, table, codes, run * length, true, at);
    UNROLLED for (int i = 1; i < length; i++) {
        take_element(purpose, format, table, codes, run * length + i, false, at);
    }
    end_run(purpose, format);
}

INLINE void set_constants(const rig_format *format) {
    if (et_has_float_factors(format))
        v_set(BLOCK_SCALES, rig_scale_gain(format) / RIG_E4M3_OVER_F16);
    else if (!format->factor_length && format->scale_type == RIG_SCALE_F16)
        prepare_to_widen();
    if (et_coding_of(format) == ET_LOOKED_UP)
        prepare_to_look_up(MASK, format->code_bits);
    else if (et_coding_of(format) == ET_SIGN_ONLY)
        v_set(LEVEL, format->levels[1]);
}

INLINE void walk_blocks(use purpose, const rig_format *format, const panel *p, range elements,
                        uint64_t at) {
    const void *table = table_of(p->command);
    const char *from = (const char *)p->address + et_block_offset(format, elements.first);
    uint64_t size = et_block_offset(format, elements.end - elements.first);
    uint64_t length = et_group_length(format);
    int n_runs = et_group_length(format) / et_run_length(format);
    fetch_ahead(from, size);
    set_constants(format);
    for (const char *end = from + size; from != end;) {
        const char *next = from + et_block_offset(format, format->block_length);
        load_header(format, from);
        _Pragma("GCC unroll 1") for (from += et_header_size(format); from != next;
                                     from += et_group_size(format),
                                     at += length * step_of(purpose)) {
            if (et_has_factors(format))
                v_load(FACTORS, from);
            UNROLLED for (int run = 0; run < n_runs; run++) {
                walk_run(purpose, format, table, from, run, at);
            }
        }
    }
}

// Functions of their own, since the compiler takes much longer over one that has them all.
#define DEFINE_WALK(purpose, function, name)                                                       \
    static __attribute__((noinline)) void function(const panel *p, range elements, uint64_t at) {  \
        walk_blocks(purpose, &rig_format_##name, p, elements, at);                                 \
    }
#define DEFINE_WALKS(NAME, name)                                                                   \
    DEFINE_WALK(UNPACK, unpack_##name, name) DEFINE_WALK(SUM, sum_##name, name)

RIG_EACH_FORMAT(DEFINE_WALKS)

#define WALK_CASE(NAME, name)                                                                      \
    case RIG_TYPE_##NAME:                                                                          \
        (purpose == SUM ? sum_##name : unpack_##name)(p, elements, at);                            \
        break;

INLINE void walk(use purpose, const panel *p, range elements, uint64_t at) {
    switch (p->command->src[0].format) { RIG_EACH_FORMAT(WALK_CASE) }
}

void unpack_quantised(const panel *p, range elements, uint64_t at) {
    walk(UNPACK, p, elements, at);
}

void sum_quantised(const panel *p, range elements, uint64_t at) {
    walk(SUM, p, elements, at);
}
