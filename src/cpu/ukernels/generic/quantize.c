// From floats to the types that a graph may store, bit for bit as rig_quantize() does it.
#include "cpu/ukernels/generic/quantised.h"

enum { BLOCK_VECTORS = BLOCK / LANES };

INLINE vu to_bf16(vf a) {
    vu bits = (vu)a, rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return (vu)vf_select((vi)vf_abs(a) > 0x7f800000, (vf)(bits >> 16 | 0x40), (vf)rounded);
}

INLINE vi to_i32(vf a) {
    vi is_large = a >= 0x1p31F;
    vf inside = vf_select(is_large, vf_all(0), vf_max(a, vf_all(-0x1p31F)));
    return __builtin_convertvector(inside, vi) | (vi)((vu)is_large >> 1);
}

// Two vectors at a time. Returns how many elements it did.
INLINE int64_t quantize_plain(rig_type type, const float *values, char *out, int64_t count) {
    int64_t i = 0;
    _Pragma("GCC unroll 2") for (; i + 2 * (int64_t)LANES <= count; i += 2 * (int64_t)LANES) {
        vf a = vf_load(values + i), b = vf_load(values + i + LANES);
        if (type == RIG_TYPE_I32) {
            vf_store((float *)out + i, (vf)to_i32(a));
            vf_store((float *)out + i + LANES, (vf)to_i32(b));
        } else if (type == RIG_TYPE_BF16) {
            vf_store((float *)(out + 2 * i), (vf)vu_pack_halves(to_bf16(a), to_bf16(b)));
        } else {
            *(unaligned_vh *)(out + 2 * i) = vf_to_f16(a);
            *(unaligned_vh *)(out + 2 * (i + LANES)) = vf_to_f16(b);
        }
    }
    return i;
}

// Lane i is the greatest of block i's floats, or the least. With `of_sizes` the order is that of
// their magnitudes as integers, in which a NaN is the greatest.
INLINE vf extreme_of_each(const float *x, bool of_sizes, bool wants_least) {
    vf each[LANES];
    UNROLLED_IF_TUNED for (int64_t block = 0; block < LANES; block++) {
        UNROLLED for (int64_t v = 0; v < BLOCK_VECTORS; v++) {
            vf next = vf_load(x + block * BLOCK + v * LANES);
            next = of_sizes ? vf_abs(next) : next;
            each[block] = v == 0        ? next
                          : of_sizes    ? vf_larger_size(next, each[block])
                          : wants_least ? vf_min(next, each[block])
                                        : vf_max(next, each[block]);
        }
    }
    vf_transpose(each);
    UNROLLED for (int i = 1; i < LANES; i++) each[0] = of_sizes ? vf_larger_size(each[i], each[0])
                                                       : wants_least ? vf_min(each[i], each[0])
                                                                     : vf_max(each[i], each[0]);
    return each[0];
}

INLINE vf divided_or_zero(float dividend, vf divisor) {
    return (vf)((vi)(dividend / divisor) & (divisor != 0.F));
}

INLINE void store_bytes(const float *x, float per_step, char *out) {
    UNROLLED for (int64_t i = 0; i < BLOCK; i += 4 * (int64_t)LANES) {
        vi codes[4];
        UNROLLED for (int64_t v = 0; v < 4; v++) codes[v] =
            vf_round(vf_load(x + i + v * LANES) * per_step);
        vi bytes = vi_pack_bytes(codes);
        memcpy(out + i, &bytes, sizeof bytes);
    }
}

// Codes are (x - origin) * per_step + shift, rounded down. They end the block, after any fifth
// bits.
INLINE void store_nibbles(int bits, const float *x, float origin, float per_step, float shift,
                          char *end) {
    rig_u8x16 halves[2];
    UNROLLED for (int64_t i = 0; i < BLOCK; i += 4 * (int64_t)LANES) {
        vi codes[4];
        UNROLLED for (int64_t v = 0; v < 4; v++) {
            vf code = (vf_load(x + i + v * LANES) - origin) * per_step + shift;
            codes[v] = __builtin_convertvector(vf_min(code, vf_all((float)((1 << bits) - 1))), vi);
        }
        vi bytes = vi_pack_bytes(codes);
        memcpy((char *)halves + i, &bytes, sizeof bytes);
    }
    rig_u8x16 low = (halves[0] & 15) | (rig_u8x16)((rig_u64x2)(halves[1] & 15) << 4);
    memcpy(end - sizeof low, &low, sizeof low);
    UNROLLED for (int i = 0; i < 4 && bits == 5; i++) {
        uint64_t fifth_bits = ((rig_u64x2)halves[i / 2])[i % 2] & 0x1010101010101010U;
        end[i - 4 - BLOCK / 2] = (char)((fifth_bits >> 4) * 0x0102040810204080U >> 56);
    }
}

// Makes LANES blocks. False, with nothing done, if they need the care of the plain code: they are
// not finite, or could overflow, or have two values that are the furthest from zero.
INLINE bool quantize_blocks(rig_type type, const float *x, char *out) {
    const rig_format *format = rig_format_of(type);
    vf size = extreme_of_each(x, true, false), origin = {0}, step = size / 127;
    vi is_awkward = ~((size < 1e30F) & ((size > 1e-25F) | (size == 0.F)));
    if (format->code_bits < 8) {
        vf most = extreme_of_each(x, false, false), least = extreme_of_each(x, false, true);
        if (format->has_offset) {
            origin = least;
            step = (most - least) / (float)format->largest_level;
        } else {
            is_awkward |= (most == -least) & (size != 0.F);
            step = vf_select(most < size, least, size) / (float)-format->zero_code;
        }
    }
    if (vi_any(is_awkward))
        return false;
    vf per_step = divided_or_zero(1, step);
#if defined(__x86_64__) // as rig_quantize_bytes() says
    if (format->code_bits == 8)
        per_step = divided_or_zero(127, size);
#endif
    vh scales = vf_to_f16(step), offsets = vf_to_f16(origin);
    for (int block = 0; block < LANES; block++, x += BLOCK, out += format->block_size) {
        memcpy(out + format->scale_at, &(uint16_t){scales[block]}, sizeof(uint16_t));
        if (format->has_offset)
            memcpy(out + format->offset_at, &(uint16_t){offsets[block]}, sizeof(uint16_t));
        if (format->code_bits == 8)
            store_bytes(x, per_step[block], out + offsetof(rig_q8_0, codes));
        else
            store_nibbles(format->code_bits, x, format->has_offset ? origin[block] : 0,
                          per_step[block], (float)format->zero_code + 0.5F,
                          out + format->block_size);
    }
    return true;
}

INLINE int64_t quantize_in_blocks(rig_type type, const float *values, char *out, int64_t count) {
    enum { RUN = LANES * BLOCK };
    if (!IS_TUNED && type != RIG_TYPE_Q8_0)
        return 0;
    int64_t size = rig_format_of(type)->block_size;
    for (int64_t i = 0; i < count; i += RUN, out += LANES * size) {
        int64_t length = count - i < RUN ? count - i : RUN;
        float padded[RUN];
        char spare[RUN + 2 * LANES];
        if (length < RUN) {
            memcpy(padded, values + i, length * sizeof(float));
            memset(padded + length, 0, (RUN - length) * sizeof(float));
        }
        if (!quantize_blocks(type, length < RUN ? padded : values + i, length < RUN ? spare : out))
            rig_quantize(type, values + i, out, length);
        else if (length < RUN)
            memcpy(out, spare, length / BLOCK * size);
    }
    return count;
}

#define QUANTIZE_CASE(NAME, how)                                                                   \
    case RIG_TYPE_##NAME:                                                                          \
        done = how(RIG_TYPE_##NAME, values, out, count);                                           \
        break;

void BASE(quantize)(rig_type type, const float *values, void *out, int64_t count) {
    int64_t done = 0;
    switch (type) {
        QUANTIZE_CASE(F16, quantize_plain)
        QUANTIZE_CASE(BF16, quantize_plain)
        QUANTIZE_CASE(I32, quantize_plain)
        QUANTIZE_CASE(Q8_0, quantize_in_blocks)
        QUANTIZE_CASE(Q4_0, quantize_in_blocks)
        QUANTIZE_CASE(Q4_1, quantize_in_blocks)
        QUANTIZE_CASE(Q5_0, quantize_in_blocks)
        QUANTIZE_CASE(Q5_1, quantize_in_blocks)
    case RIG_TYPE_F32:
        memmove(out, values, count * sizeof(float));
        return;
    default:
        break;
    }
    if (done < count)
        rig_quantize(type, values + done, (char *)out + rig_row_size(type, done), count - done);
}
