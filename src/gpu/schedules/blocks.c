#include "gpu/schedules/blocks.h"

#include "formats/formats.h"
#include "formats/unpack.h"

static const uint32_t EACH_BYTE = 0x01010101;

static val without_bias(rig_kernel *k, val bytes, rig_type type) {
    uint32_t bias = rig_packed_format_of(type).bias;
    return bias ? bit_xor_n(k, add_n(k, bytes, (0x80 - bias) * EACH_BYTE), 0x80 * EACH_BYTE)
                : bytes;
}

static val with_high_bits(rig_kernel *k, val low, val high, val shift, uint32_t width) {
    return bit_or(k, low, shl_n(k, field(k, high, shift, ((1U << width) - 1) * EACH_BYTE), 4));
}

static val with_third_bit(rig_kernel *k, val low, val high, val shift) {
    return bit_or(k, low, shl_n(k, field(k, high, shift, EACH_BYTE), 2));
}

// Four low bits, and two more from `high`, less 32.
static val centred_six_bits(rig_kernel *k, val low, val high, val shift) {
    return sub_n(k, bit_or(k, low, shl_n(k, field(k, high, shift, 3), 4)), 32);
}

// rig_fp4_levels for four codes at once. From 4 on the steps are twice as long, and the last twice
// as long again.
static val fp4_levels(rig_kernel *k, val bytes) {
    val beyond_four = bit_and(k, bytes, mul_n(k, field(k, bytes, word(k, 2), EACH_BYTE), 3));
    val last_step = bit_and(k, beyond_four, shl_n(k, beyond_four, 1));
    val size = add(k, add(k, bit_and_n(k, bytes, 7 * EACH_BYTE), beyond_four), last_step);
    val sign = field(k, bytes, word(k, 3), EACH_BYTE);
    // By way of 128 - size, which borrows nothing from the next byte.
    return bit_xor(k, add(k, bit_xor(k, size, mul_n(k, sign, 0x7f)), sign), shl_n(k, sign, 7));
}

// All ones in each byte that has this bit set.
static val where_set(rig_kernel *k, val bytes, uint32_t bit) {
    val ones = field(k, bytes, word(k, bit), EACH_BYTE);
    return sub(k, shl_n(k, ones, 8), ones);
}

// The levels of four codes at once. Registers cannot be indexed, so each bit of a code halves the
// table. Most GPUs have one instruction for such a choice.
static val look_up_levels(rig_kernel *k, val bytes, rig_type type) {
    const rig_format *format = rig_formats[type];
    if (!format->levels)
        return bytes;
    if (memcmp(format->levels, rig_fp4_levels, sizeof rig_fp4_levels) == 0)
        return fp4_levels(k, bytes);
    val table[16] = {0};
    size_t count = (size_t)1 << format->code_bits;
    for (size_t i = 0; i < count; i++)
        table[i] = word(k, (uint8_t)format->levels[i] * EACH_BYTE);
    for (uint32_t bit = 0; (count /= 2) > 0; bit++) {
        val mask = where_set(k, bytes, bit);
        for (size_t i = 0; i < count; i++)
            table[i] = bit_xor(k, table[2 * i],
                               bit_and(k, mask, bit_xor(k, table[2 * i], table[2 * i + 1])));
    }
    return table[0];
}

val rig_levels_of(rig_kernel *k, val bytes, rig_type type) {
    return without_bias(k, look_up_levels(k, bytes, type), type);
}

// Bit i of four goes to the bottom of byte i, among others.
static val spread(rig_kernel *k, val bits) {
    return mul_n(k, bits, 0x00204081);
}

// As rig_from_e8m0().
static val power_of_two(rig_kernel *k, val exponent) {
    return as_float(k, choose(k, less_n(k, exponent, 2), shl_n(k, add_n(k, exponent, 1), 21),
                              shl_n(k, sub_n(k, exponent, 1), 23)));
}

// ---- GGUF's blocks ----------------------------------------------------------------------------

typedef struct block {
    rig_operand_id id;
    rig_type type;
    val address, index; // of the first of the four elements
} block;

static val address_in(rig_kernel *k, const block *b, size_t member, val offset) {
    return add(k, add_n(k, b->address, (double)member), offset);
}

// Blocks are aligned only to two bytes, and MXFP4's not at all.
static val word_in(rig_kernel *k, const block *b, size_t member, val offset) {
    val address = address_in(k, b, member, offset), first = shr_n(k, address, 2);
    val second = least(k, add_n(k, first, 1), recorded(k, b->id, offsetof(rig_record, limit)));
    val low = load(k, b->id, RIG_K_WORD, first), high = load(k, b->id, RIG_K_WORD, second);
    val shift = shl_n(k, bit_and_n(k, address, 3), 3);
    // In two steps, since a shift by 32 is undefined.
    return bit_or(k, shr(k, low, shift), shl(k, shl_n(k, high, 1), bit_xor_n(k, shift, 31)));
}

static val byte_in(rig_kernel *k, const block *b, size_t member, val offset) {
    val address = address_in(k, b, member, offset);
    return field(k, load_word(k, b->id, address), shl_n(k, bit_and_n(k, address, 3), 3), 255);
}

static val half_in(rig_kernel *k, const block *b, size_t member) {
    return rig_half_of(k, rig_read_short(k, b->id, address_in(k, b, member, word(k, 0))), 0);
}

// Bits `first` and up of the index, `width` of them, moved to bit `to`.
static val index_bits(rig_kernel *k, const block *b, uint32_t first, uint32_t width, uint32_t to) {
    return shl_n(k, field(k, b->index, word(k, first), (1U << width) - 1), to);
}

static rig_codes read_small_block(rig_kernel *k, const block *b) {
    const rig_packed_format packed = rig_packed_format_of(b->type), *format = &packed;
    bool has_minimum = format->scales == RIG_F16_SCALE_AND_MINIMUM;
    size_t high = has_minimum ? 4 : 2, low = high + (format->n_high ? 4 : 0);
    rig_codes codes = {.scale = half_in(k, b, 0), .offset = has_minimum ? half_in(k, b, 2) : 0};
    codes.bytes = word_in(k, b, low, index_bits(k, b, 0, b->type == RIG_TYPE_Q8_0 ? 5 : 4, 0));
    if (b->type != RIG_TYPE_Q8_0)
        codes.bytes = field(k, codes.bytes, index_bits(k, b, 4, 1, 2), 15 * EACH_BYTE);
    if (format->n_high) {
        val bits = field(k, word_in(k, b, high, word(k, 0)), b->index, 15);
        codes.bytes = with_high_bits(k, codes.bytes, spread(k, bits), word(k, 0), 1);
    }
    return codes;
}

static rig_codes read_mxfp4_block(rig_kernel *k, const block *b) {
    val low = word_in(k, b, offsetof(rig_mxfp4, low), index_bits(k, b, 0, 4, 0));
    return (rig_codes){field(k, low, index_bits(k, b, 4, 1, 2), 15 * EACH_BYTE),
                       power_of_two(k, byte_in(k, b, 0, word(k, 0))), 0};
}

static val six_bits(rig_kernel *k, const block *b, uint32_t is_minimum) {
    size_t fields = offsetof(rig_q4_k, scales);
    val place = index_bits(k, b, 5, 2, 0);
    val own = byte_in(k, b, fields + (is_minimum ? 4 : 0), place);
    val low = field(k, byte_in(k, b, fields + 8, place), word(k, 4 * is_minimum), 15);
    return to_float(k, choose(k, less_n(k, b->index, 128), bit_and_n(k, own, 63),
                              bit_or(k, low, shl_n(k, shr_n(k, own, 6), 4))));
}

static rig_codes read_k_block(rig_kernel *k, const block *b) {
    size_t low = b->type == RIG_TYPE_Q4_K ? offsetof(rig_q4_k, low) : offsetof(rig_q5_k, low);
    val place = index_bits(k, b, 0, 5, 0);
    val bytes = word_in(k, b, low, add(k, index_bits(k, b, 6, 2, 5), place));
    bytes = field(k, bytes, index_bits(k, b, 5, 1, 2), 15 * EACH_BYTE);
    if (b->type == RIG_TYPE_Q5_K)
        bytes = with_high_bits(k, bytes, word_in(k, b, offsetof(rig_q5_k, high), place),
                               index_bits(k, b, 5, 3, 0), 1);
    return (rig_codes){bytes, mul(k, half_in(k, b, 0), six_bits(k, b, 0)),
                       negative(k, mul(k, half_in(k, b, 2), six_bits(k, b, 1)))};
}

static rig_codes read_q6_k_block(rig_kernel *k, const block *b) {
    val low = word_in(k, b, 0, add(k, index_bits(k, b, 7, 1, 6), index_bits(k, b, 0, 6, 0)));
    val high = word_in(k, b, offsetof(rig_q6_k, high),
                       add(k, index_bits(k, b, 7, 1, 5), index_bits(k, b, 0, 5, 0)));
    low = field(k, low, index_bits(k, b, 6, 1, 2), 15 * EACH_BYTE);
    val scale = byte_in(k, b, offsetof(rig_q6_k, scales), index_bits(k, b, 4, 4, 0));
    scale = mul(k, half_in(k, b, offsetof(rig_q6_k, d)), to_float(k, signed_byte_n(k, scale, 0)));
    return (rig_codes){with_high_bits(k, low, high, index_bits(k, b, 5, 2, 1), 2), scale, 0};
}

static val two_bits(rig_kernel *k, const block *b, size_t member) {
    val bytes = word_in(k, b, member, add(k, index_bits(k, b, 7, 1, 5), index_bits(k, b, 0, 5, 0)));
    return field(k, bytes, index_bits(k, b, 5, 2, 1), 3 * EACH_BYTE);
}

static rig_codes read_q2_k_block(rig_kernel *k, const block *b) {
    val factors = byte_in(k, b, offsetof(rig_q2_k, scales), index_bits(k, b, 4, 4, 0));
    val scale = to_float(k, bit_and_n(k, factors, 15)), minimum = to_float(k, shr_n(k, factors, 4));
    return (rig_codes){two_bits(k, b, offsetof(rig_q2_k, low)),
                       mul(k, half_in(k, b, offsetof(rig_q2_k, d)), scale),
                       negative(k, mul(k, half_in(k, b, offsetof(rig_q2_k, m)), minimum))};
}

static rig_codes read_q3_k_block(rig_kernel *k, const block *b) {
    size_t scales = offsetof(rig_q3_k, scales);
    val high = word_in(k, b, offsetof(rig_q3_k, high), index_bits(k, b, 0, 5, 0));
    val bytes =
        with_third_bit(k, two_bits(k, b, offsetof(rig_q3_k, low)), high, index_bits(k, b, 5, 3, 0));
    val low =
        field(k, byte_in(k, b, scales, index_bits(k, b, 4, 3, 0)), index_bits(k, b, 7, 1, 2), 15);
    val scale = centred_six_bits(k, low, byte_in(k, b, scales + 8, index_bits(k, b, 4, 2, 0)),
                                 index_bits(k, b, 6, 2, 1));
    return (rig_codes){bytes, mul(k, half_in(k, b, offsetof(rig_q3_k, d)), to_float(k, scale)), 0};
}

static rig_codes read_iq4_xs_block(rig_kernel *k, const block *b) {
    val bytes = word_in(k, b, offsetof(rig_iq4_xs, low),
                        add(k, index_bits(k, b, 5, 3, 4), index_bits(k, b, 0, 4, 0)));
    val low = field(k, word_in(k, b, offsetof(rig_iq4_xs, scales_low), word(k, 0)),
                    index_bits(k, b, 5, 3, 2), 15);
    val high = word_in(k, b, offsetof(rig_iq4_xs, scales_high), word(k, 0));
    val scale = centred_six_bits(k, low, high, index_bits(k, b, 5, 3, 1));
    return (rig_codes){field(k, bytes, index_bits(k, b, 4, 1, 2), 15 * EACH_BYTE),
                       mul(k, half_in(k, b, 0), to_float(k, scale)), 0};
}

// A format with no reader here can still be constant weights, which are then packed.
static rig_codes (*const readers[RIG_TYPE_COUNT])(rig_kernel *k, const block *b) = {
    [RIG_TYPE_Q8_0] = read_small_block,  [RIG_TYPE_Q4_0] = read_small_block,
    [RIG_TYPE_Q4_1] = read_small_block,  [RIG_TYPE_Q5_0] = read_small_block,
    [RIG_TYPE_Q5_1] = read_small_block,  [RIG_TYPE_IQ4_NL] = read_small_block,
    [RIG_TYPE_Q2_K] = read_q2_k_block,   [RIG_TYPE_Q3_K] = read_q3_k_block,
    [RIG_TYPE_Q4_K] = read_k_block,      [RIG_TYPE_Q5_K] = read_k_block,
    [RIG_TYPE_Q6_K] = read_q6_k_block,   [RIG_TYPE_IQ4_XS] = read_iq4_xs_block,
    [RIG_TYPE_MXFP4] = read_mxfp4_block,
};

bool rig_can_read_as_stored(rig_type type) {
    return !rig_is_quantised(type) || readers[type];
}

rig_codes rig_read_codes(rig_kernel *k, rig_operand_id id, val row, val column) {
    rig_type type = form_of(k, id)->type;
    int length = rig_formats[type]->block_length;
    block b = {id, type, rig_column_at(k, id, row, column), bit_and_n(k, column, length - 1)};
    rig_codes codes = readers[type](k, &b);
    codes.bytes = rig_levels_of(k, codes.bytes, type);
    return codes;
}

// ---- Packed weights ---------------------------------------------------------------------------

static rig_packed_format packed_format(const rig_kernel *k) {
    return rig_packed_format_of(form_of(k, RIG_SRC)->type);
}

static const rig_format *weight_format(const rig_kernel *k) {
    return rig_formats[form_of(k, RIG_SRC)->type];
}

static val piece_of(rig_kernel *k, const rig_run *run, rig_k_type type, val piece) {
    val first = add(k, shr_n(k, run->row, type == RIG_K_QUAD ? 4 : 2), run->lane);
    return load(k, RIG_SRC, type, mad_n(k, piece, RIG_BAND, first));
}

val rig_packed_quad(rig_kernel *k, const rig_run *run, val n) {
    return piece_of(k, run, RIG_K_QUAD, mad_n(k, run->number, packed_format(k).n_quads, n));
}

// The word that holds the run's field, from a plane that has `width` bits for each run.
static val word_of_fields(rig_kernel *k, const rig_run *run, val plane, uint32_t width) {
    val number = shr_n(k, run->number, __builtin_ctz(32 / width));
    return piece_of(k, run, RIG_K_WORD, add(k, plane, number));
}

// Moves that field to the bottom.
static val own_field(rig_kernel *k, const rig_run *run, val fields, uint32_t width) {
    if (width == 32)
        return fields;
    uint32_t fields_a_word = 32 / width;
    val place = bit_and_n(k, run->number, fields_a_word - 1);
    return shr(k, fields, shl_n(k, place, __builtin_ctz(width)));
}

// From the F16 at the bottom of a word.
static val scale_in(rig_kernel *k, val bits) {
    float gain = rig_scale_gain(weight_format(k));
    return gain == 1 ? rig_half_of(k, bits, 0) : mul_n(k, rig_half_of(k, bits, 0), gain);
}

// Two rows' scales share a word.
static val word_of_shared_scales(rig_kernel *k, const rig_run *run, val plane) {
    val number = shr_n(k, run->number, __builtin_ctz(weight_format(k)->block_length / RIG_RUN));
    val half = mad_n(k, mad_n(k, plane, 2, number), RIG_BAND, run->lane);
    return load_word(k, RIG_SRC, mad_n(k, half, 2, run->row));
}

// The scale and offset of one half of a run, in the types that have no factors.
static rig_codes plain_scales(rig_kernel *k, val bits, uint32_t half) {
    switch (packed_format(k).scales) {
    case RIG_EXPONENT_SCALE:
        return (rig_codes){.scale = power_of_two(k, bit_and_n(k, bits, 255))};
    case RIG_E4M3_SCALE_PER_HALF:
        return (rig_codes){.scale =
                               scale_in(k, shl_n(k, field(k, bits, word(k, 8 * half), 127), 7))};
    case RIG_F16_SCALE_AND_MINIMUM:
        return (rig_codes){.scale = scale_in(k, bits), .offset = rig_half_of(k, bits, 1)};
    default:
        return (rig_codes){.scale = scale_in(k, bits)};
    }
}

// The same, in the types whose scales have scales of their own.
static rig_codes nested_scales(rig_kernel *k, const rig_run *run, val bits, const val outer[2],
                               uint32_t half) {
    val scale = 0, minimum = 0;
    switch (packed_format(k).scales) {
    case RIG_BYTE_SCALE_AND_MINIMUM:
        scale = signed_byte_n(k, bits, 0);
        minimum = signed_byte_n(k, bits, 8);
        break;
    case RIG_ODD_SCALE:
    case RIG_ODD_SCALE_PER_HALF:
        scale = mad_n(k, field(k, bits, word(k, 4 * half), 15), 2, word(k, 1));
        break;
    case RIG_BYTE_SCALE_PER_HALF:
        scale = signed_byte_n(k, bits, 8 * half);
        break;
    case RIG_NIBBLE_SCALE_AND_MINIMUM_PER_HALF:
        scale = field(k, bits, word(k, 8 * half), 15);
        minimum = field(k, bits, word(k, 8 * half + 4), 15);
        break;
    case RIG_SIX_BIT_SCALE_PER_HALF:
        scale = centred_six_bits(k, field(k, bits, word(k, 4 * half), 15), outer[1],
                                 mad_n(k, bit_and_n(k, run->number, 7), 4, word(k, 2 * half)));
        break;
    default:
        scale = signed_byte_n(k, bits, 0);
    }
    return (rig_codes){
        0, mul(k, scale_in(k, outer[0]), to_float(k, scale)),
        minimum ? negative(k, mul(k, rig_half_of(k, outer[0], 1), to_float(k, minimum))) : 0};
}

// Sets the scale and offset of each half of a run.
static void unpack_scales(rig_kernel *k, const rig_run *run, rig_codes halves[2]) {
    const rig_packed_format format = packed_format(k);
    const val *outer = run->words.outer;
    val bits = format.scale_bits
                   ? own_field(k, run, run->words.scales, format.scale_bits)
                   : shr(k, run->words.scales, shl_n(k, bit_and_n(k, run->lane, 1), 4));
    for (uint32_t half = 0; half <= (format.scales >= RIG_BYTE_SCALE_PER_HALF); half++)
        halves[1] = halves[half] =
            format.n_outer ? nested_scales(k, run, bits, outer, half) : plain_scales(k, bits, half);
}

// Codes 4j to 4j + 3.
static val packed_codes(rig_kernel *k, const val low[2], const val high[3], uint32_t j) {
    uint32_t n_quads = packed_format(k).n_quads, n_high = packed_format(k).n_high;
    if (n_quads == 2)
        return part(k, low[j / 4], j % 4);
    if (n_quads == 0 && n_high == 1)
        return field(k, high[0], word(k, j), EACH_BYTE);
    if (n_quads == 0) {
        val bytes = field(k, high[j / 4], word(k, j % 4 * 2), 3 * EACH_BYTE);
        return n_high == 3 ? with_third_bit(k, bytes, high[2], word(k, j)) : bytes;
    }
    val bytes = field(k, part(k, low[0], j % 4), word(k, j & 4), 15 * EACH_BYTE);
    return n_high ? with_high_bits(k, bytes, high[j * n_high / 8], word(k, j * n_high % 8), n_high)
                  : bytes;
}

// Levels 4j to 4j + 3 of a grid type.
static val grid_levels(rig_kernel *k, const val words[3], val extra, uint32_t j) {
    const rig_grid *grid = &weight_format(k)->grid;
    uint32_t n_indices = RIG_RUN / grid->length, n = 4 * j / grid->length,
             width = grid->index_bits - 8;
    val index = field(k, words[n / 4], word(k, n % 4 * 8), 255);
    if (width > 0)
        index =
            bit_or(k, index, shl_n(k, field(k, extra, word(k, n * width), (1U << width) - 1), 8));
    val first = add_n(k, start_of(k, RIG_CODEBOOK), 4 * j % grid->length);
    val levels = load_word(k, RIG_CODEBOOK, mad_n(k, index, grid->length, first));
    if (grid->sign_bits == 1) { // by way of levels + 128, which borrow nothing from the next byte
        val sign = field(k, extra, word(k, n_indices * width + j / 2), 1);
        val raised = bit_xor_n(k, levels, 0x80 * EACH_BYTE);
        return bit_xor_n(k, sub(k, raised, mul_n(k, sign, 2 * EACH_BYTE)), 0x80 * EACH_BYTE);
    }
    // No level is 0, so none carries into the next.
    val signs =
        bit_and_n(k, spread(k, field(k, words[n_indices / 4], word(k, 4 * j), 15)), EACH_BYTE);
    return add(k, bit_xor(k, levels, where_set(k, signs, 0)), signs);
}

static void fetch_words(rig_kernel *k, rig_run *run) {
    const rig_packed_format format = packed_format(k);
    val n_runs = shr_n(k, length_of(k, RIG_SRC, 0), 5);
    val first_high = mad_n(k, run->number, format.n_high, mul_n(k, n_runs, 4 * format.n_quads));
    for (uint32_t i = 0; i < format.n_quads; i++)
        run->words.low[i] = rig_packed_quad(k, run, word(k, i));
    for (uint32_t i = 0; i < format.n_high; i++)
        run->words.high[i] = piece_of(k, run, RIG_K_WORD, add_n(k, first_high, i));
    val plane = mul_n(k, n_runs, 4 * format.n_quads + format.n_high);
    if (format.extra_bits) {
        run->words.extra = word_of_fields(k, run, plane, format.extra_bits);
        plane = add(k, plane, shr_n(k, n_runs, __builtin_ctz(32 / format.extra_bits)));
    }
    run->words.scales = format.scale_bits ? word_of_fields(k, run, plane, format.scale_bits)
                                          : word_of_shared_scales(k, run, plane);
    if (format.n_outer > 0 && format.scale_bits > 0) {
        plane = add(k, plane, shr_n(k, n_runs, 5 - __builtin_ctz(format.scale_bits)));
        val first = mad_n(k, shr_n(k, run->number, 3), format.n_outer, plane);
        for (uint32_t i = 0; i < format.n_outer; i++)
            run->words.outer[i] = piece_of(k, run, RIG_K_WORD, add_n(k, first, i));
    }
}

void rig_unpack_run(rig_kernel *k, rig_run *run, bool keeps_bias) {
    if (!run->has_codes)
        return;
    rig_type type = form_of(k, RIG_SRC)->type;
    uint32_t extra_bits = packed_format(k).extra_bits;
    val extra = extra_bits ? own_field(k, run, run->words.extra, extra_bits) : 0;
    rig_codes halves[2];
    unpack_scales(k, run, halves);
    for (uint32_t j = 0; j < RIG_RUN / 4; j++) {
        val bytes =
            weight_format(k)->grid.points
                ? grid_levels(k, run->words.high, extra, j)
                : look_up_levels(k, packed_codes(k, run->words.low, run->words.high, j), type);
        run->codes[j] = halves[j / 4];
        run->codes[j].bytes = keeps_bias ? bytes : without_bias(k, bytes, type);
    }
}

void rig_fetch_run(rig_kernel *k, rig_point point, val number, rig_run *out) {
    const rig_operand_form *form = form_of(k, RIG_SRC);
    *out =
        (rig_run){.number = number, .has_codes = form->is_packed && rig_is_quantised(form->type)};
    if (form->is_packed) {
        out->lane = bit_and_n(k, point.at[1], RIG_BAND - 1);
        point.at[1] = shr_n(k, point.at[1], __builtin_ctz(RIG_BAND));
    }
    out->row = rig_row_at(k, RIG_SRC, point);
    if (out->has_codes)
        fetch_words(k, out);
}

void rig_read_run(rig_kernel *k, rig_point point, val number, rig_run *out) {
    rig_fetch_run(k, point, number, out);
    rig_unpack_run(k, out, false);
}

// Registers cannot be indexed, so the codes at `first + 4 * n` are chosen from among them.
static rig_codes codes_at(rig_kernel *k, const rig_run *run, val first, uint32_t n) {
    const rig_instruction *known = rig_kernel_at(k, first);
    if (known->op == RIG_K_CONSTANT)
        return run->codes[known->literal / 4 + n];
    rig_codes chosen = run->codes[n];
    for (uint32_t at = RIG_STEP; at < RIG_RUN; at += RIG_STEP) {
        const rig_codes *next = &run->codes[at / 4 + n];
        val is_before = less_n(k, first, at);
        chosen.bytes = choose(k, is_before, chosen.bytes, next->bytes);
        if (next->scale != next[-RIG_STEP / 4].scale)
            chosen.scale = choose(k, is_before, chosen.scale, next->scale);
        if (next->offset != next[-RIG_STEP / 4].offset)
            chosen.offset = choose(k, is_before, chosen.offset, next->offset);
    }
    return chosen;
}

void rig_read_weights(rig_kernel *k, const rig_run *run, val first, val out[RIG_STEP]) {
    const rig_operand_form *form = form_of(k, RIG_SRC);
    if (!form->is_packed) {
        rig_read_many(k, RIG_SRC, run->row, mad_n(k, run->number, RIG_RUN, first), RIG_STEP,
                      k->recipe->is_ragged, out);
    } else if (run->has_codes) {
        const rig_codes codes[] = {codes_at(k, run, first, 0), codes_at(k, run, first, 1)};
        for (uint32_t i = 0; i < RIG_STEP; i++)
            out[i] = rig_dequantize_code(k, &codes[i / 4], word(k, i % 4 * 8));
    } else {
        uint32_t per_quad = 16 / weight_format(k)->block_size;
        for (uint32_t done = 0; done < RIG_STEP; done += per_quad) {
            val quad =
                rig_packed_quad(k, run, shr_n(k, add_n(k, first, done), __builtin_ctz(per_quad)));
            val words[] = {part(k, quad, 0), part(k, quad, 1), part(k, quad, 2), part(k, quad, 3)};
            for (uint32_t i = 0; i < 2 && per_quad > RIG_STEP; i++) // a step is half of this quad
                words[i] =
                    choose(k, equal_n(k, bit_and_n(k, first, RIG_STEP), 0), words[i], words[i + 2]);
            for (uint32_t i = 0; i < per_quad && i < RIG_STEP; i++)
                out[done + i] = rig_float_in(k, form->type, words, i);
        }
    }
}
