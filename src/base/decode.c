// Decodes one element at a time, straight from each format's definition. The vector decoders in
// drivers are checked against this.
#include "base/blocks.h"
#include "base/half.h"
#include "base/types.h"

static int low_bits(const uint8_t *low, int i) {
    return low[i % 16] >> (i / 16 * 4) & 15;
}

static int fifth_bit(const uint8_t *high, int i) {
    return (high[i / 8] >> (i % 8) & 1) << 4;
}

// Scales and minimums have six bits. Those of runs 0 to 3 fill the low bits of bytes 0-3 and 4-7.
// Runs 4 to 7 keep their top two bits above those, and their low four in bytes 8-11.
static int six_bit_field(const uint8_t *fields, int run, int is_minimum) {
    int own = fields[4 * is_minimum + run % 4];
    if (run < 4)
        return own & 63;
    return (fields[4 + run] >> (4 * is_minimum) & 15) | (own >> 6) << 4;
}

static float k_element(uint16_t d, uint16_t m, const uint8_t *fields, const uint8_t *low, int top,
                       int i) {
    int run = i / 32;
    int q = (low[run / 2 * 32 + i % 32] >> (run % 2 * 4) & 15) | top << 4;
    return rig_from_f16(d) * (float)six_bit_field(fields, run, 0) * (float)q -
           rig_from_f16(m) * (float)six_bit_field(fields, run, 1);
}

static int two_bits(const uint8_t *bytes, int i) {
    return bytes[i / 128 * 32 + i % 32] >> (i % 128 / 32 * 2) & 3;
}

static float q2_k_element(const rig_q2_k *block, int i) {
    int factors = block->scales[i / 16];
    return rig_from_f16(block->d) * (float)(factors & 15) * (float)two_bits(block->low, i) -
           rig_from_f16(block->m) * (float)(factors >> 4);
}

static float q3_k_element(const rig_q3_k *block, int i) {
    int q = two_bits(block->low, i) | (block->high[i % 32] >> (i / 32) & 1) << 2;
    return rig_from_f16(block->d) * (float)rig_q3_k_scale(block, i / 16) * (float)(q - 4);
}

static float iq4_xs_element(const rig_iq4_xs *block, int i) {
    int q = block->low[i / 32 * 16 + i % 16] >> (i % 32 / 16 * 4) & 15;
    return rig_from_f16(block->d) * (float)rig_iq4_xs_scale(block, i / 32) *
           (float)rig_iq4_levels[q];
}

static float q6_k_element(const rig_q6_k *block, int i) {
    int half = i / 128, within = i % 128;
    int low = block->low[64 * half + within % 64] >> (within / 64 * 4) & 15;
    int high = two_bits(block->high, i);
    int run = i / 16;
    return rig_from_f16(block->d) * (float)block->scales[run] * (float)((low | high << 4) - 32);
}

static inline float element(rig_type type, const void *block, int i) {
    const rig_q8_0 *q8_0 = block;
    const rig_q4_0 *q4_0 = block;
    const rig_q4_1 *q4_1 = block;
    const rig_q5_0 *q5_0 = block;
    const rig_q5_1 *q5_1 = block;
    const rig_q4_k *q4_k = block;
    const rig_q5_k *q5_k = block;
    const rig_mxfp4 *mxfp4 = block;
    switch (type) {
    case RIG_TYPE_F32:
        return *(const float *)block;
    case RIG_TYPE_F16:
        return rig_from_f16(*(const uint16_t *)block);
    case RIG_TYPE_BF16:
        return rig_from_bf16(*(const uint16_t *)block);
    case RIG_TYPE_I32:
    case RIG_TYPE_I64:
        return (float)rig_index_at(type, block);
    case RIG_TYPE_Q8_0:
        return rig_from_f16(q8_0->d) * (float)q8_0->q[i];
    case RIG_TYPE_Q4_0:
        return rig_from_f16(q4_0->d) * (float)(low_bits(q4_0->low, i) - 8);
    case RIG_TYPE_IQ4_NL:
        return rig_from_f16(q4_0->d) * (float)rig_iq4_levels[low_bits(q4_0->low, i)];
    case RIG_TYPE_Q4_1:
        return rig_from_f16(q4_1->d) * (float)low_bits(q4_1->low, i) + rig_from_f16(q4_1->m);
    case RIG_TYPE_Q5_0:
        return rig_from_f16(q5_0->d) *
               (float)(low_bits(q5_0->low, i) + fifth_bit(q5_0->high, i) - 16);
    case RIG_TYPE_Q5_1:
        return rig_from_f16(q5_1->d) * (float)(low_bits(q5_1->low, i) + fifth_bit(q5_1->high, i)) +
               rig_from_f16(q5_1->m);
    case RIG_TYPE_Q4_K:
        return k_element(q4_k->d, q4_k->m, q4_k->scales, q4_k->low, 0, i);
    case RIG_TYPE_Q5_K:
        return k_element(q5_k->d, q5_k->m, q5_k->scales, q5_k->low,
                         q5_k->high[i % 32] >> (i / 32) & 1, i);
    case RIG_TYPE_Q6_K:
        return q6_k_element(block, i);
    case RIG_TYPE_Q2_K:
        return q2_k_element(block, i);
    case RIG_TYPE_Q3_K:
        return q3_k_element(block, i);
    case RIG_TYPE_IQ4_XS:
        return iq4_xs_element(block, i);
    case RIG_TYPE_MXFP4:
        return rig_mxfp4_scale(mxfp4) * (float)rig_fp4_levels[low_bits(mxfp4->low, i)];
    default:
        return NAN;
    }
}

void rig_decode(rig_type type, const void *source, float *out, int64_t count) {
    const rig_type_info *info = &rig_types[type];
    const char *block = source;
    for (int64_t done = 0; done < count; done += info->block_length, block += info->block_size)
        for (int i = 0; i < info->block_length; i++)
            out[done + i] = element(type, block, i);
}
