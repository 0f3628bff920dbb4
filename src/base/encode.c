// Encodes floats. The rounding matches ggml's, so that a cache we fill is one that stock could
// have filled.
#include "base/blocks.h"
#include "base/half.h"
#include "base/types.h"

enum { LENGTH = 32 };

static float reciprocal(float step) {
    return step != 0 ? 1 / step : 0;
}

// Truncates into [low, high]. A NaN gives `low`.
static int code(float value, int low, int high) {
    if (!(value > (float)low))
        return low;
    return value < (float)high ? (int)value : high;
}

static float furthest_from_zero(const float *values) {
    float furthest = 0;
    for (int i = 0; i < LENGTH; i++)
        if (fabsf(values[i]) > fabsf(furthest))
            furthest = values[i];
    return furthest;
}

// Codes are (value - origin) / step + shift, rounded down. `high` is NULL for four-bit codes.
static void pack_codes(const float *values, float origin, float step, float shift, uint8_t *low,
                       uint8_t *high) {
    float per_step = reciprocal(step);
    memset(low, 0, LENGTH / 2);
    if (high)
        memset(high, 0, LENGTH / 8);
    for (int i = 0; i < LENGTH; i++) {
        int q = code((values[i] - origin) * per_step + shift, 0, high ? 31 : 15);
        low[i % 16] |= (q & 15) << (i / 16 * 4);
        if (high)
            high[i / 8] |= (q >> 4) << (i % 8);
    }
}

// The extreme value takes code 0, since that side of the range is one step longer. Returns
// the scale.
static uint16_t encode_centred(const float *values, uint8_t *low, uint8_t *high) {
    float centre = high ? 16 : 8;
    float step = furthest_from_zero(values) / -centre;
    pack_codes(values, 0, step, centre + 0.5F, low, high);
    return rig_to_f16(step);
}

static void encode_from_minimum(const float *values, uint16_t *d, uint16_t *m, uint8_t *low,
                                uint8_t *high) {
    float least = values[0], most = values[0];
    for (int i = 1; i < LENGTH; i++) {
        least = fminf(least, values[i]);
        most = fmaxf(most, values[i]);
    }
    float step = (most - least) / (high ? 31.0F : 15.0F);
    *d = rig_to_f16(step);
    *m = rig_to_f16(least);
    pack_codes(values, least, step, 0.5F, low, high);
}

static void encode_bytes(const float *values, rig_q8_0 *block) {
    float largest = fabsf(furthest_from_zero(values)), step = largest / 127;
#if defined(__x86_64__) // the two forms break ties differently, and ggml uses one on each
    float per_step = largest != 0 ? 127 / largest : 0;
#else
    float per_step = reciprocal(step);
#endif
    block->d = rig_to_f16(step);
    for (int i = 0; i < LENGTH; i++)
        block->q[i] = (int8_t)code(rintf(values[i] * per_step), -127, 127);
}

__attribute__((nonnull)) static void encode_block(rig_type type, const float *values, void *block) {
    rig_q4_0 *q4_0 = block;
    rig_q4_1 *q4_1 = block;
    rig_q5_0 *q5_0 = block;
    rig_q5_1 *q5_1 = block;
    if (type == RIG_TYPE_F32)
        *(float *)block = *values;
    else if (type == RIG_TYPE_F16)
        *(uint16_t *)block = rig_to_f16(*values);
    else if (type == RIG_TYPE_BF16)
        *(uint16_t *)block = rig_to_bf16(*values);
    else if (type == RIG_TYPE_I32)
        *(int32_t *)block = code(*values, INT32_MIN, INT32_MAX);
    else if (type == RIG_TYPE_Q8_0)
        encode_bytes(values, block);
    else if (type == RIG_TYPE_Q4_0)
        q4_0->d = encode_centred(values, q4_0->low, NULL);
    else if (type == RIG_TYPE_Q5_0)
        q5_0->d = encode_centred(values, q5_0->low, q5_0->high);
    else if (type == RIG_TYPE_Q4_1)
        encode_from_minimum(values, &q4_1->d, &q4_1->m, q4_1->low, NULL);
    else if (type == RIG_TYPE_Q5_1)
        encode_from_minimum(values, &q5_1->d, &q5_1->m, q5_1->low, q5_1->high);
}

void rig_set_block_scales(rig_type type, void *block, float scale, float minimum) {
    if (type == RIG_TYPE_MXFP4) {
        ((rig_mxfp4 *)block)->exponent = (uint8_t)((rig_float_bits(scale) >> 23) + 1);
        return;
    }
    uint16_t halves[2] = {rig_to_f16(scale), rig_to_f16(minimum)};
    bool has_minimum = type == RIG_TYPE_Q4_1 || type == RIG_TYPE_Q5_1 || type == RIG_TYPE_Q4_K ||
                       type == RIG_TYPE_Q5_K || type == RIG_TYPE_Q2_K;
    size_t size = has_minimum ? 4 : 2;
    bool is_last = type == RIG_TYPE_Q2_K || type == RIG_TYPE_Q3_K || type == RIG_TYPE_Q6_K;
    memcpy((char *)block + (is_last ? rig_types[type].block_size - size : 0), halves, size);
}

bool rig_can_encode(rig_type type) {
    return rig_is_float(type) || type == RIG_TYPE_I32 ||
           (rig_types[type].block_length == LENGTH && type != RIG_TYPE_IQ4_NL &&
            type != RIG_TYPE_MXFP4);
}

void rig_encode(rig_type type, const float *values, void *out, int64_t count) {
    const rig_type_info *info = &rig_types[type];
    char *block = out;
    for (int64_t done = 0; done < count; done += info->block_length, block += info->block_size)
        encode_block(type, values + done, block);
}
