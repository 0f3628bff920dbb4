// Walks along a quantised cache where it lies, gathering two bytes for each lane at a time.
//
// Keys are rows of the weights, so each lane has a block of its own. Values are columns, so the
// lanes are half of one block, and each step is another cell.
#include "drivers/et/kernels/walks.h"
#include "formats/unpack.h"

enum {
    WORDS = FIRST_OWN,
    FIFTH_BITS = WORDS + 2,
    CENTRE = FIFTH_BITS + 2, // the bits to flip for codes to be signed
    NO_OFFSETS,
    CODE_LIFT, // a factor that takes each lane's code to the top of its word
    FIFTH_LIFTS,
};

_Static_assert((int)FIFTH_LIFTS + 1 < HALF_SPARE, "there are enough registers");

INLINE bool is_centred(const rig_format *format) {
    return format->zero_code != 0;
}

INLINE void set_constants(const rig_format *format) {
    prepare_to_widen();
    if (is_centred(format))
        v_set_bits(CENTRE, format->code_bits == 4 ? 0x88888888 : UINT32_MAX);
    if (format->levels)
        prepare_to_look_up(MASK, format->code_bits);
}

INLINE void gather_scales(const rig_format *format, int half, vreg offsets, uint64_t block) {
    v_gather(VIA_L2, 2, SCALES + half, offsets, block + format->scale_at);
    widen_half(SCALES + half);
    if (!format->has_offset)
        return;
    v_gather(VIA_L2, 2, MINIMUMS + half, offsets, block + format->offset_at);
    widen_half(MINIMUMS + half);
    v_negate(MINIMUMS + half, MINIMUMS + half);
}

// Gathers codes' low bits, or their fifth ones. Flipping a centred code's top bit makes it signed.
INLINE void gather_bits(const rig_format *format, bool are_fifth, vreg d, vreg offsets,
                        uint64_t from) {
    v_gather(VIA_L2, 2, d, offsets, from);
    if (is_centred(format) && are_fifth == (format->code_bits == 5))
        v_xor(d, d, CENTRE);
}

INLINE void convert_code(const rig_format *format, const void *table, vreg d, vreg word,
                         int first_bit) {
    if (format->levels)
        look_up(d, word, first_bit, MASK, table);
    else
        convert_field(d, word, first_bit, format->code_bits, !format->has_offset);
}

// ---- Keys -------------------------------------------------------------------------------------

// Element `i` of each lane's block, whose low bits are in WORDS.
INLINE void key_levels(const rig_format *format, const void *table, int i, int first_bit) {
    FOR_BOTH(half) {
        vreg d = VALUES + half;
        if (format->code_bits != 5) {
            convert_code(format, table, d, WORDS + half, first_bit);
            continue;
        }
        v_shift_left(d, WORDS + half, 27 - first_bit);
        v_shift_left(T, FIFTH_BITS + half, 31 - i);
        v_copy_sign(d, d, T);
        convert_code(format, table, d, d, 27);
    }
}

INLINE void gather_fifth_bits(const rig_format *format, int half, uint64_t from) {
    gather_bits(format, true, FIFTH_BITS + half, OFFSETS + half, from);
    gather_bits(format, true, T, OFFSETS + half, from + 2);
    extract_field(FIFTH_BITS + half, FIFTH_BITS + half, 0, 16, false);
    v_shift_left(T, T, 16);
    v_or(FIFTH_BITS + half, FIFTH_BITS + half, T);
}

INLINE void walk_key_block(use purpose, const rig_format *format, const void *table, uint64_t block,
                           uint64_t at) {
    int width = format->code_bits == 8 ? 8 : 4, per_pair = 16 / width;
    FOR_BOTH(half) {
        gather_scales(format, half, OFFSETS + half, block);
        if (format->code_bits == 5)
            gather_fifth_bits(format, half, block + et_fifth_bits_at(format));
    }
    UNROLLED for (int field = 0; field < ET_GROUP; field++) {
        int i = width == 8 ? field : field / 2 + field % 2 * RIG_SUB_BLOCK;
        FOR_BOTH(half) {
            if (field % per_pair == 0)
                gather_bits(format, false, WORDS + half, OFFSETS + half,
                            block + et_low_bits_at(format) + field / per_pair * 2);
        }
        key_levels(format, table, i, field % per_pair * width);
        use_levels(purpose, format, field == 0, at + i * step_of(purpose));
    }
    end_run(purpose, format);
}

INLINE void walk_keys(use purpose, const rig_format *format, const panel *p, range elements,
                      uint64_t at) {
    const void *table = table_of(p->command);
    uint64_t block = p->address + elements.first / ET_GROUP * format->block_size;
    set_row_offsets(p);
    for (uint64_t end = at + (elements.end - elements.first) * step_of(purpose); at != end;
         at += ET_GROUP * step_of(purpose), block += format->block_size)
        walk_key_block(purpose, format, table, block, at);
}

// ---- Values -----------------------------------------------------------------------------------

// Two lanes share each pair of bytes. `sub` is which half of the block they are.
INLINE void set_lanes(const rig_format *format, uint64_t sub) {
    _Alignas(32) static const uint32_t fifth_lifts[LANES] = {1U << 31, 1 << 30, 1 << 29, 1 << 28,
                                                             1 << 27,  1 << 26, 1 << 25, 1 << 24};
    const uint32_t *lifts = fifth_lifts;
    __asm__("" : "+r"(lifts)); // `.insn` cannot take a symbol
    uint32_t lift = 1U << (32 - format->code_bits - (format->code_bits == 8 ? 0 : 4 * sub));
    v_zero(NO_OFFSETS);
    v_lane_numbers(OFFSETS);
    v_swizzle(OFFSETS, OFFSETS, 0xa0);
    v_set_bits(T, LANES);
    v_add_int(OFFSETS + 1, OFFSETS, T);
    v_set_bits(CODE_LIFT, lift);
    in_lanes(0xaa);
    v_set_bits(CODE_LIFT, lift >> 8);
    everywhere();
    v_load(FIFTH_LIFTS, lifts);
    v_shift_right(FIFTH_LIFTS + 1, FIFTH_LIFTS, LANES);
}

INLINE void load_values(const rig_format *format, const void *table, uint64_t block, uint64_t sub) {
    uint64_t low =
        block + et_low_bits_at(format) + (format->code_bits == 8 ? sub * RIG_SUB_BLOCK : 0);
    gather_scales(format, 0, NO_OFFSETS, block);
    if (format->code_bits == 5)
        gather_bits(format, true, FIFTH_BITS, NO_OFFSETS,
                    block + et_fifth_bits_at(format) + 2 * sub);
    FOR_BOTH(half) {
        vreg d = VALUES + half;
        gather_bits(format, false, d, OFFSETS + half, low);
        v_mul_int(d, d, CODE_LIFT);
        if (format->code_bits == 5) {
            v_mul_int(T, FIFTH_BITS, FIFTH_LIFTS + half);
            v_copy_sign(d, d, T);
        }
        convert_code(format, table, d, d, 32 - format->code_bits);
        if (format->has_offset)
            v_mul_sub(d, d, SCALES, MINIMUMS);
        else
            v_mul(d, d, SCALES);
    }
}

INLINE void walk_values(use purpose, const rig_format *format, const panel *p, range elements,
                        uint64_t at) {
    const void *table = table_of(p->command);
    int64_t stride = p->command->src[0].stride[0];
    uint64_t sub = p->first_row / RIG_SUB_BLOCK % 2;
    uint64_t block =
        p->address + p->first_row / ET_GROUP * format->block_size + elements.first * stride;
    set_lanes(format, sub);
    for (uint64_t end = at + (elements.end - elements.first) * step_of(purpose); at != end;
         at += step_of(purpose), block += stride) {
        if (is_skipped(purpose, at))
            continue;
        load_values(format, table, block, sub);
        use_values(purpose, SUMS, at);
    }
}

// ---- Either -----------------------------------------------------------------------------------

INLINE void walk_cache(use purpose, const rig_format *format, const panel *p, range elements,
                       uint64_t at) {
    set_constants(format);
    if (p->command->src[0].type == ET_BLOCKS)
        walk_keys(purpose, format, p, elements, at);
    else
        walk_values(purpose, format, p, elements, at);
}

#define WALK_IF_IT_IS(NAME, name)                                                                  \
    if (et_is_cache_format(&rig_format_##name) && type == RIG_TYPE_##NAME)                         \
        walk_cache(purpose, &rig_format_##name, p, elements, at);

INLINE void walk(use purpose, const panel *p, range elements, uint64_t at) {
    rig_type type = p->command->src[0].format;
    RIG_EACH_FORMAT(WALK_IF_IT_IS)
}

void unpack_cache(const panel *p, range elements, uint64_t at) {
    walk(UNPACK, p, elements, at);
}

void sum_cache(const panel *p, range elements, uint64_t at) {
    walk(SUM, p, elements, at);
}
