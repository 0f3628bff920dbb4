// A thread for each block of a quantised store, rounding as formats/quantize.c does.
#include "formats/formats.h"
#include "gpu/packing.h"
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"

typedef struct encoding {
    val pieces[17];
    int count;
} encoding;

static void put_piece(encoding *out, val piece) {
    out->pieces[out->count++] = piece;
}

static void put_bytes(rig_kernel *k, encoding *out, const val *bytes, int count) {
    for (int i = 0; i < count; i += 2)
        put_piece(out, bit_or(k, bit_and_n(k, bytes[i], 255), shl_n(k, bytes[i + 1], 8)));
}

static val furthest_from_zero(rig_kernel *k, const val *values) {
    val furthest = values[0];
    for (int i = 1; i < RIG_RUN; i++)
        furthest = choose(k, less(k, magnitude(k, furthest), magnitude(k, values[i])), values[i],
                          furthest);
    return furthest;
}

static val over_or_zero(rig_kernel *k, float top, val bottom) {
    return or_zero(k, is_not(k, equal_n(k, bottom, 0)), divide(k, real(k, top), bottom));
}

static void quantize_bytes(rig_kernel *k, const val *values, encoding *out) {
    val largest = magnitude(k, furthest_from_zero(k, values)), codes[RIG_RUN];
    val per_step = over_or_zero(k, 127, largest);
    for (int i = 0; i < RIG_RUN; i++)
        codes[i] = to_word(k, round_even(k, mul(k, values[i], per_step)));
    put_piece(out, rig_half_bits(k, divide_n(k, largest, 127)));
    put_bytes(k, out, codes, RIG_RUN);
}

static void put_codes(rig_kernel *k, const val *codes, bool has_fifth_bits, encoding *out) {
    for (int half = 0; half < 2 && has_fifth_bits; half++) {
        val bits = word(k, 0);
        for (int i = 0; i < 16; i++)
            bits = bit_or(k, bits, shl_n(k, shr_n(k, codes[16 * half + i], 4), i));
        put_piece(out, bits);
    }
    val bytes[RIG_RUN / 2];
    for (int i = 0; i < RIG_RUN / 2; i++)
        bytes[i] =
            bit_or(k, bit_and_n(k, codes[i], 15), shl_n(k, bit_and_n(k, codes[i + 16], 15), 4));
    put_bytes(k, out, bytes, RIG_RUN / 2);
}

static void quantize_small_codes(rig_kernel *k, const rig_packed_format *format, const val *values,
                                 encoding *out) {
    uint32_t top = format->n_high ? 31 : 15;
    val low = values[0], high = values[0], codes[RIG_RUN];
    for (int i = 1; i < RIG_RUN && !format->bias; i++) {
        low = least(k, low, values[i]);
        high = most(k, high, values[i]);
    }
    val step = format->bias ? divide_n(k, furthest_from_zero(k, values), -format->bias)
                            : divide_n(k, sub(k, high, low), top);
    put_piece(out, rig_half_bits(k, step));
    if (!format->bias)
        put_piece(out, rig_half_bits(k, low));
    val per_step = over_or_zero(k, 1, step), shift = real(k, (float)format->bias + 0.5F);
    // Values of few bits often fall on a tie, and how the product rounds decides it.
    for (int i = 0; i < RIG_RUN; i++) {
        val above = format->bias ? values[i] : sub(k, values[i], low);
        codes[i] = to_word(k, clamp_n(k, add(k, rounded_mul(k, above, per_step), shift), 0, top));
    }
    put_codes(k, codes, format->n_high, out);
}

static void write_quantise(rig_kernel *k) {
    rig_type type = form_of(k, RIG_DST)->type;
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        val values[RIG_RUN];
        encoding block = {0};
        point.at[0] = mul_n(k, point.at[0], RIG_RUN);
        rig_read_many(k, RIG_SRC, rig_row_at(k, RIG_SRC, point), point.at[0], RIG_RUN, false,
                      values);
        rig_packed_format format = rig_packed_format_of(type);
        if (type == RIG_TYPE_Q8_0)
            quantize_bytes(k, values, &block);
        else
            quantize_small_codes(k, &format, values, &block);
        rig_store_pieces(k, point, word(k, 0), block.pieces, block.count);
    }
}

static const rig_schedule schedule = {"quantise", write_quantise};

rig_status rig_lower_quantise(rig_lowering *lowering) {
    const int64_t *shape = lowering->node->result->shape;
    if (rig_formats[lowering->node->dst->type]->levels)
        return rig_fail(lowering->why, RIG_UNSUPPORTED,
                        "the GPU cannot round to a table of levels");
    rig_draft draft;
    rig_draft_node(lowering, &draft, &schedule, 64);
    rig_draft_wide_loads(&draft, RIG_SRC);
    return rig_launch_threads(lowering, &draft,
                              (int64_t[]){shape[0] / RIG_RUN, shape[1], shape[2], shape[3]});
}
