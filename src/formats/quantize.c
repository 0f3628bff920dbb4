// From floats to the types that a graph may store.
#include "formats/f8_e4m3.h"
#include "formats/format.h"
#include "formats/formats.h"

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

// The extreme value takes code 0, since that side of the range is one step longer.
uint16_t rig_quantize_centred(const float *values, uint8_t *low, uint8_t *high) {
    float centre = high ? 16 : 8;
    float step = furthest_from_zero(values) / -centre;
    pack_codes(values, 0, step, centre + 0.5F, low, high);
    return rig_to_f16(step);
}

uint16_t rig_quantize_from_least(const float *values, uint16_t *out_offset, uint8_t *low,
                                 uint8_t *high) {
    float least = values[0], most = values[0];
    for (int i = 1; i < LENGTH; i++) {
        least = fminf(least, values[i]);
        most = fmaxf(most, values[i]);
    }
    float step = (most - least) / (high ? 31.0F : 15.0F);
    *out_offset = rig_to_f16(least);
    pack_codes(values, least, step, 0.5F, low, high);
    return rig_to_f16(step);
}

uint16_t rig_quantize_bytes(const float *values, int8_t *codes) {
    float largest = fabsf(furthest_from_zero(values)), step = largest / 127;
#if defined(__x86_64__) // the two forms break ties differently, and ggml uses one on each
    float per_step = largest != 0 ? 127 / largest : 0;
#else
    float per_step = reciprocal(step);
#endif
    for (int i = 0; i < LENGTH; i++)
        codes[i] = (int8_t)code(rintf(values[i] * per_step), -127, 127);
    return rig_to_f16(step);
}

// The extreme value takes the first level, and each other the nearest on that scale. The step is
// then fitted to those codes by least squares, with each error weighted by its value's square.
uint16_t rig_quantize_to_levels(const float *values, const int8_t levels[16], uint8_t *low) {
    float per_step = reciprocal(furthest_from_zero(values) / (float)levels[0]);
    float products = 0, squares = 0;
    memset(low, 0, LENGTH / 2);
    for (int i = 0; i < LENGTH; i++) {
        float twice = 2 * (values[i] * per_step);
        int q = 0;
        for (int stride = 8; stride > 0; stride /= 2)
            q += twice < (float)(levels[q + stride - 1] + levels[q + stride]) ? 0 : stride;
        low[i % 16] |= q << (i / 16 * 4);
        float weighted = values[i] * values[i] * (float)levels[q];
        products += weighted * values[i];
        squares += weighted * (float)levels[q];
    }
    return rig_to_f16(squares > 0 ? products / squares : 0);
}

void rig_quantize(rig_type type, const float *values, void *out, int64_t count) {
    const rig_format *format = rig_formats[type];
    for (int64_t i = 0; i < rig_blocks(type, count); i++) {
        if (type == RIG_TYPE_F32)
            ((float *)out)[i] = values[i];
        else if (type == RIG_TYPE_F16)
            ((uint16_t *)out)[i] = rig_to_f16(values[i]);
        else if (type == RIG_TYPE_BF16)
            ((uint16_t *)out)[i] = rig_to_bf16(values[i]);
        else if (type == RIG_TYPE_F8_E4M3)
            ((uint8_t *)out)[i] = rig_to_e4m3(values[i]);
        else if (type == RIG_TYPE_I32)
            ((int32_t *)out)[i] = code(values[i], INT32_MIN, INT32_MAX);
        else
            format->quantize(values + i * format->block_length,
                             (char *)out + i * format->block_size);
    }
}
