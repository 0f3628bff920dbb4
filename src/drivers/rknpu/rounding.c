// Rounds a row of floats to the NPU's codes, with one scale for the row.
#include "drivers/rknpu/operands.h"
#include "drivers/rknpu/vectors.h"
#include "util/half.h"
#include "util/util.h"

// Adding this leaves a small float rounded to an integer, which the low bits then hold.
#define ROUNDER 0x1.8p23F

enum { INT4_LIMIT = 7, TWO_PART_LIMIT = 15 * INT4_LIMIT + INT4_LIMIT, N_CANDIDATES = 6 };

// Bits order magnitudes as numbers do, and put NaN above them all.
static float peak_of(const float *x, int64_t count) {
    int32_t peak = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t magnitude = (int32_t)(rig_float_bits(x[i]) & INT32_MAX);
        peak = magnitude > peak ? magnitude : peak;
    }
    return rig_bits_float(peak);
}

// A power of two loses nothing. The peak comes to under twice `top`, so that products fit in F16,
// and subnormals are too small to matter.
static float to_halves(const rig_cpu_isa *isa, float *x, int64_t count, float peak, float top,
                       char *codes) {
    float scale = rig_bits_float(rig_float_bits(peak) & 0x7f800000U) / top, inverse = 1 / scale;
    for (int64_t i = 0; i < count; i++)
        x[i] *= inverse;
    isa->quantize(RIG_TYPE_F16, x, codes, count);
    return scale;
}

static float to_bytes(const float *restrict x, int64_t count, float peak, uint8_t *restrict codes) {
    float inverse = INT8_MAX / peak;
    for (int64_t i = 0; i < count; i++)
        codes[i] = (uint8_t)rig_float_bits(x[i] * inverse + ROUNDER);
    return peak / INT8_MAX;
}

INLINE uint8_t nibbles(float even, float odd) {
    return (uint8_t)((rig_float_bits(even + ROUNDER) & 15) | rig_float_bits(odd + ROUNDER) << 4);
}

static float to_two_parts(const float *restrict x, int64_t count, float peak,
                          uint8_t *restrict high, uint8_t *restrict low) {
    float inverse = TWO_PART_LIMIT / peak;
    for (int64_t i = 0; i < count / 2; i++) {
        float even = x[2 * i] * inverse + ROUNDER - ROUNDER;
        float odd = x[2 * i + 1] * inverse + ROUNDER - ROUNDER;
        float even_high = even * (1.F / 15) + ROUNDER - ROUNDER;
        float odd_high = odd * (1.F / 15) + ROUNDER - ROUNDER;
        high[i] = nibbles(even_high, odd_high);
        low[i] = nibbles(even - 15 * even_high, odd - 15 * odd_high);
    }
    return peak / TWO_PART_LIMIT;
}

// Sums over a row, whose elements x become codes q.
typedef struct fit {
    float xx, xq, qq, absolute_q;
} fit;

// Weights may be -8 too. Activations may not, since the bound on a sum relies on that.
INLINE quad int4_of(const rig_npu_rounding *how, quad x, float inverse) {
    float shift = how->is_weight ? 0.5F : 0;
    return clamped(x * inverse + shift, INT4_LIMIT + shift) - shift + ROUNDER - ROUNDER;
}

static fit fit_of(const rig_npu_rounding *how, const float *x, int64_t count, float step) {
    quad xx = {0}, xq = {0}, qq = {0}, absolute = {0};
    for (const stored_quad *at = (const stored_quad *)x; at < (const stored_quad *)(x + count);
         at++) {
        quad q = int4_of(how, *at, 1 / step);
        xx += *at * *at;
        xq += *at * q;
        qq += q * q;
        absolute += (quad)((int_quad)q & INT32_MAX);
    }
    return (fit){sum_of(xx), sum_of(xq), sum_of(qq), sum_of(absolute)};
}

// Clipping the largest elements buys a finer step for the rest. The peak is 1.
static float best_step(const rig_npu_rounding *how, const float *x) {
    float unclipped = 1.F / INT4_LIMIT, best = unclipped, most_kept = 0;
    float rms = sqrtf(fit_of(how, x, how->length, unclipped).xx / (float)how->length);
    // Rotated rows are close to normal, and activations have no time for a search.
    if (how->pipeline->rotates && !how->is_weight)
        return fminf(unclipped, 0.36F * rms);
    float ratio = powf(fminf(0.3F * rms / unclipped, 0.8F), 1.F / (N_CANDIDATES - 1));
    float step = unclipped;
    for (int i = 0; i < N_CANDIDATES; i++, step *= ratio) {
        fit f = fit_of(how, x, how->length, step);
        if (f.xq * f.xq > most_kept * f.qq) {
            most_kept = f.xq * f.xq / f.qq;
            best = step;
        }
    }
    return best;
}

// No int4 activation is beyond 7, so no sum is beyond 7 times the weights' magnitudes. The NPU says
// nothing when one overflows. F16 activations are below 8, and their sums have twice the range.
static float safe_step(const rig_npu_rounding *how, const float *x, float step) {
    const int most_allowed = INT16_MAX / INT4_LIMIT;
    for (;;) {
        float most = 0;
        for (int first = 0; first < how->length; first += how->segment_length) {
            int64_t count = rig_min(how->segment_length, how->length - first);
            most = fmaxf(most, fit_of(how, x + first, count, step).absolute_q);
        }
        if (most <= (float)most_allowed)
            return step;
        step *= 1.01F * most / (float)most_allowed;
    }
}

static float to_nibbles(const rig_npu_rounding *how, float *restrict x, float peak,
                        uint8_t *restrict codes) {
    int64_t count = how->length;
    float inverse = 1 / peak;
    for (int64_t i = 0; i < count; i++)
        x[i] *= inverse;
    float step = how->is_weight ? safe_step(how, x, best_step(how, x)) : best_step(how, x);
    fit f = fit_of(how, x, count, step);
    for (stored_quad *at = (stored_quad *)x; at < (stored_quad *)(x + count); at++)
        *at = int4_of(how, *at, 1 / step);
    for (int64_t i = 0; i < count / 2; i++)
        codes[i] = nibbles(x[2 * i], x[2 * i + 1]);
    // The scale with the least error would shrink every product a little, layer after layer.
    return peak * f.xx / f.xq;
}

float rig_npu_round(const rig_npu_rounding *how, float *values, char *out_codes) {
    int bits = rig_npu_bits_of(how), parts = how->is_weight ? 1 : how->pipeline->parts;
    int64_t size = (int64_t)how->length * bits / 8;
    uint8_t *codes = (uint8_t *)out_codes;
    float peak = peak_of(values, how->length);
    if (!isfinite(peak) || peak < 0x1p-110F) {
        memset(codes, 0, parts * size);
        return isfinite(peak) ? 0 : NAN;
    }
    if (bits == 16) // with int4 weights the sums are F16 as well
        return to_halves(how->isa, values, how->length, peak,
                         how->pipeline->type == RIG_NPU_F16 ? 16 : 4, out_codes);
    if (bits == 8)
        return to_bytes(values, how->length, peak, codes);
    return parts == 2 ? to_two_parts(values, how->length, peak, codes, codes + size)
                      : to_nibbles(how, values, peak, codes);
}
