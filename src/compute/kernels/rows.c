// Kernels that work along one row of floats.
#include "compute/kernels/vmath.h"

enum { CHAINS = 4 }; // independent sums, to hide the latency of addition

// The sum of x - centre, or of its square.
INLINE float total(const float *x, int64_t count, float centre, bool is_squared) {
    vf sums[CHAINS] = {{0}};
    int64_t i = 0;
    for (; i + (int64_t)CHAINS * LANES <= count; i += (int64_t)CHAINS * LANES) {
        UNROLLED for (int64_t chain = 0; chain < CHAINS; chain++) {
            vf value = vf_load(x + i + chain * LANES) - centre;
            sums[chain] += is_squared ? value * value : value;
        }
    }
    for (; i < count; i += LANES) {
        vf value = vf_load_some(x + i, count - i, centre) - centre;
        sums[0] += is_squared ? value * value : value;
    }
    return vf_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

float BASE(sum)(const float *x, int64_t count) {
    return total(x, count, 0, false);
}

void BASE(normalise)(rig_norm_params params, const float *x, float *out, int64_t count) {
    float mean = params.kind == RIG_NORM_LAYER ? BASE(sum)(x, count) / (float)count : 0;
    float squares = total(x, count, mean, true);
    float scale = 1 / (params.kind == RIG_NORM_L2 ? fmaxf(sqrtf(squares), params.eps)
                                                  : sqrtf(squares / (float)count + params.eps));
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vf_store(out + i, (vf_load(x + i) - mean) * scale);
    for (; i < count; i++)
        out[i] = (x[i] - mean) * scale;
}

float BASE(bias)(const float *x, float scale, const float *mask, float slope, float *out,
                 int64_t count) {
    vf most = vf_all(-INFINITY);
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vf value = vf_load(x + i) * scale;
        if (mask)
            value += vf_load(mask + i) * slope;
        vf_store(out + i, value);
        most = vf_max(value, most);
    }
    float largest = vf_largest(most);
    for (; i < count; i++) {
        out[i] = x[i] * scale + (mask ? mask[i] * slope : 0);
        largest = out[i] > largest ? out[i] : largest;
    }
    return largest;
}

float BASE(exponentiate)(float *x, float largest, int64_t count) {
    vf sum = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vf value = vf_exp_negative(vf_load(x + i) - largest);
        vf_store(x + i, value);
        sum += value;
    }
    if (i < count) {
        vf value = vf_exp_negative(vf_load_some(x + i, count - i, -INFINITY) - largest);
        vf_store_some(x + i, value, count - i);
        sum += value;
    }
    return vf_sum(sum);
}

void BASE(sin_cos)(const float *turns, float gain, float *sines, float *cosines, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        vf right_angles = 4.F * vf_load_some(turns + i, count - i, 0);
        vf shifted = right_angles + ROUNDER, sine, cosine;
        sin_cos_reduced((right_angles - (shifted - ROUNDER)) * (float)(RIG_PI / 2), (vu)shifted,
                        &sine, &cosine);
        vf_store_some(sines + i, sine * gain, count - i);
        vf_store_some(cosines + i, cosine * gain, count - i);
    }
}

void BASE(rotate)(const float *x, const float *sines, const float *cosines, bool is_adjacent,
                  float *out, int64_t n_pairs) {
    static const float alternating[] = {-1, 1, -1, 1, -1, 1, -1, 1};
    int64_t pair = 0;
    for (; is_adjacent && pair + LANES / 2 <= n_pairs; pair += LANES / 2) {
        vf both = vf_load(x + 2 * pair),
           sine = vf_load_doubled(sines + pair) * vf_load(alternating);
        vf_store(out + 2 * pair,
                 both * vf_load_doubled(cosines + pair) + vf_swap_pairs(both) * sine);
    }
    for (; !is_adjacent && pair + LANES <= n_pairs; pair += LANES) {
        vf a = vf_load(x + pair), b = vf_load(x + n_pairs + pair);
        vf sine = vf_load(sines + pair), cosine = vf_load(cosines + pair);
        vf_store(out + pair, a * cosine - b * sine);
        vf_store(out + n_pairs + pair, a * sine + b * cosine);
    }
    for (; pair < n_pairs; pair++) {
        int64_t first = is_adjacent ? 2 * pair : pair, second = first + (is_adjacent ? 1 : n_pairs);
        float a = x[first], b = x[second];
        out[first] = a * cosines[pair] - b * sines[pair];
        out[second] = a * sines[pair] + b * cosines[pair];
    }
}

void BASE(transpose)(const float *x, int64_t pitch, int64_t n_rows, int64_t width, float *out,
                     int64_t out_pitch) {
    int64_t whole_rows = n_rows - n_rows % LANES, whole_width = width - width % LANES;
    for (int64_t r = 0; r < whole_rows; r += LANES) {
        for (int64_t c = 0; c < whole_width; c += LANES) {
            vf square[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) square[i] = vf_load(x + (r + i) * pitch + c);
            vf_transpose(square);
            UNROLLED for (int i = 0; i < LANES; i++)
                vf_store(out + (c + i) * out_pitch + r, square[i]);
        }
    }
    for (int64_t r = 0; r < n_rows; r++)
        for (int64_t c = r < whole_rows ? whole_width : 0; c < width; c++)
            out[c * out_pitch + r] = x[r * pitch + c];
}

void BASE(take_every)(const float *x, int64_t step, float *out, int64_t count) {
    int64_t i = 0;
    for (; step == 1 && i + LANES <= count; i += LANES)
        vf_store(out + i, vf_load(x + i));
    for (; step == 2 && i + LANES < count;
         i += LANES) // reads one float past the last that it takes
        vf_store(out + i, vf_evens(vf_load(x + 2 * i), vf_load(x + 2 * i + LANES)));
    for (; i + LANES <= count; i += LANES) {
        vf taken = {0};
        UNROLLED for (int lane = 0; lane < LANES; lane++) taken[lane] = x[(i + lane) * step];
        vf_store(out + i, taken);
    }
    for (; i < count; i++)
        out[i] = x[i * step];
}

void BASE(add_picked)(const float *x, const int32_t *at, const float *weights, float *out,
                      int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vf picked = {0};
        UNROLLED for (int lane = 0; lane < LANES; lane++) picked[lane] = x[at[i + lane]];
        vf_store(out + i, vf_load(out + i) + vf_load(weights + i) * picked);
    }
    for (; i < count; i++)
        out[i] += weights[i] * x[at[i]];
}
