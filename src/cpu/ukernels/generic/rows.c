// Kernels that work along one row of floats.
#include "cpu/ukernels/generic/vmath.h"

enum { CHAINS = 4 }; // independent sums, to hide the latency of addition

// Positive terms are summed in F32 for this many at a time, and then in F64.
enum { FLOAT_RUN = 2048 };

// In F64 throughout, since terms may cancel.
double BASE(sum)(const float *x, int64_t count) {
    vd sums[CHAINS][2] = {{{0}}};
    int64_t i = 0;
    for (; i + (int64_t)CHAINS * LANES <= count; i += (int64_t)CHAINS * LANES) {
        UNROLLED for (int64_t chain = 0; chain < CHAINS; chain++) {
            vf value = vf_load(x + i + chain * LANES);
            UNROLLED for (int half = 0; half < 2; half++) sums[chain][half] +=
                vd_from_half(value, half);
        }
    }
    for (; i + LANES <= count; i += LANES) {
        UNROLLED for (int half = 0; half < 2; half++) sums[0][half] +=
            vd_from_half(vf_load(x + i), half);
    }
    vd lanes = ((sums[0][0] + sums[0][1]) + (sums[1][0] + sums[1][1])) +
               ((sums[2][0] + sums[2][1]) + (sums[3][0] + sums[3][1]));
    double sum = 0;
    UNROLLED for (int lane = 0; lane < LANES / 2; lane++) sum += lanes[lane];
    for (; i < count; i++)
        sum += x[i];
    return sum;
}

INLINE double sum_of_few(const float *x, int64_t count) {
    vd sums = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        vf value = vf_load_some(x + i, count - i, 0);
        sums += vd_from_half(value, 0) + vd_from_half(value, 1);
    }
    double sum = sums[0] + sums[1];
    return LANES > 4 ? sum + (sums[LANES / 2 - 2] + sums[LANES / 2 - 1]) : sum;
}

INLINE float largest_of(const float *x, int64_t count) {
    vf most = vf_all(-INFINITY);
    int64_t i = 0;
    for (; i + (int64_t)CHAINS * LANES <= count; i += (int64_t)CHAINS * LANES) {
        vf run = vf_all(-INFINITY);
        UNROLLED for (int64_t v = 0; v < CHAINS; v++) run = vf_max(vf_load(x + i + v * LANES), run);
        most = vf_max(run, most);
    }
    for (; i < count; i += LANES)
        most = vf_max(vf_load_some(x + i, count - i, -INFINITY), most);
    return vf_largest(most);
}

void BASE(reduce)(rig_reduce_kind kind, rig_rows x, int64_t n_rows, int64_t count, float *out) {
    double divisor = kind == RIG_REDUCE_MEAN ? (double)count : 1;
    for (int64_t r = 0; r < n_rows; r++) {
        const float *row = x.first + r * x.pitch;
        if (kind == RIG_REDUCE_MAX)
            out[r] = largest_of(row, count);
        else
            out[r] =
                (float)((count <= 64 ? sum_of_few(row, count) : BASE(sum)(row, count)) / divisor);
    }
}

// A mean in two parts, so that subtracting it from a nearly constant row leaves no residue.
typedef struct centre {
    float high, low;
} centre;

INLINE vf centred(vf x, centre mean) {
    return (x - mean.high) - mean.low;
}

INLINE float squares_of_run(const float *x, int64_t count, centre mean) {
    vf sums[CHAINS] = {{0}};
    int64_t i = 0;
    for (; i + (int64_t)CHAINS * LANES <= count; i += (int64_t)CHAINS * LANES) {
        UNROLLED for (int64_t chain = 0; chain < CHAINS; chain++) {
            vf value = centred(vf_load(x + i + chain * LANES), mean);
            sums[chain] += value * value;
        }
    }
    for (; i + LANES <= count; i += LANES) {
        vf value = centred(vf_load(x + i), mean);
        sums[0] += value * value;
    }
    float sum = vf_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < count; i++) {
        float value = centred(vf_all(x[i]), mean)[0];
        sum += value * value;
    }
    return sum;
}

static double norm_divisor(rig_norm_params params, double squares, int64_t count) {
    return params.kind == RIG_NORM_L2 ? fmax(sqrt(squares), params.eps)
                                      : sqrt(squares / (double)count + params.eps);
}

static void normalise_in_f64(rig_norm_params params, const float *x, double mean, float *out,
                             int64_t count) {
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += (x[i] - mean) * (x[i] - mean);
    double scale = 1 / norm_divisor(params, squares, count);
    for (int64_t i = 0; i < count; i++)
        out[i] = (float)((x[i] - mean) * scale);
}

INLINE void normalise_about(rig_norm_params params, const float *x, double mean, float *out,
                            int64_t count) {
    centre parts = {(float)mean, (float)(mean - (float)mean)};
    double squares = 0;
    for (int64_t done = 0; done < count; done += FLOAT_RUN)
        squares += squares_of_run(x + done, rig_min(FLOAT_RUN, count - done), parts);
    double divisor = norm_divisor(params, squares, count);
    if (!(squares < 1e38 && divisor > 1e-13)) { // squares overflowed, or their underflow matters
        normalise_in_f64(params, x, mean, out, count);
        return;
    }
    float scale = 1 / (float)divisor;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vf_store(out + i, centred(vf_load(x + i), parts) * scale);
    for (; i < count; i++)
        out[i] = centred(vf_all(x[i]), parts)[0] * scale;
}

void BASE(normalise)(rig_norm_params params, const float *x, float *out, int64_t count) {
    if (params.kind == RIG_NORM_LAYER)
        normalise_about(params, x, BASE(sum)(x, count) / (double)count, out, count);
    else
        normalise_about(params, x, 0, out, count);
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
    if (i < count) {
        vf value = vf_load_some(x + i, count - i, NAN) * scale;
        if (mask)
            value += vf_load_some(mask + i, count - i, 0) * slope;
        vf_store_some(out + i, value, count - i);
        most = vf_max(value, most);
    }
    return vf_largest(most);
}

INLINE float exponentiate_run(float *x, float largest, float cutoff, int64_t count) {
    vf sum = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vf value = vf_exp_down_to(vf_load(x + i) - largest, cutoff);
        vf_store(x + i, value);
        sum += value;
    }
    if (i < count) {
        vf value = vf_exp_down_to(vf_load_some(x + i, count - i, -INFINITY) - largest, cutoff);
        vf_store_some(x + i, value, count - i);
        sum += value;
    }
    return vf_sum(sum);
}

float BASE(exponentiate)(float *x, float largest, float cutoff, int64_t count) {
    if (count <= FLOAT_RUN)
        return exponentiate_run(x, largest, cutoff, count);
    double sum = 0;
    for (int64_t done = 0; done < count; done += FLOAT_RUN)
        sum += exponentiate_run(x + done, largest, cutoff, rig_min(FLOAT_RUN, count - done));
    return (float)sum;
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

void BASE(rotate)(const float *x, const float *sines, const float *cosines, bool is_normal_mode,
                  float *out, int64_t n_pairs) {
    int64_t i = 0;
    for (; is_normal_mode && i + LANES <= 2 * n_pairs; i += LANES) {
        vf both = vf_load(x + i);
        vf_store(out + i, both * vf_load(cosines + i) + vf_swap_pairs(both) * vf_load(sines + i));
    }
    if (is_normal_mode && i < 2 * n_pairs) {
        int64_t left = 2 * n_pairs - i;
        vf both = vf_load_some(x + i, left, 0), sine = vf_load_some(sines + i, left, 0);
        vf_store_some(out + i,
                      both * vf_load_some(cosines + i, left, 0) + vf_swap_pairs(both) * sine, left);
    }
    int64_t pair = is_normal_mode ? n_pairs : 0;
    for (; pair + LANES <= n_pairs; pair += LANES) {
        vf a = vf_load(x + pair), b = vf_load(x + n_pairs + pair);
        vf sine = vf_load(sines + pair), cosine = vf_load(cosines + pair);
        vf_store(out + pair, a * cosine - b * sine);
        vf_store(out + n_pairs + pair, a * sine + b * cosine);
    }
    for (; pair < n_pairs; pair++) {
        float a = x[pair], b = x[n_pairs + pair];
        out[pair] = a * cosines[pair] - b * sines[pair];
        out[n_pairs + pair] = a * sines[pair] + b * cosines[pair];
    }
}

// The steps within a vector, in each of which a lane meets the one `reach` away.
INLINE vf hadamard_of_lanes(vf x) {
    UNROLLED for (int reach = 1; reach < LANES; reach *= 2) {
        vf others, signs;
        UNROLLED for (int i = 0; i < LANES; i++) {
            others[i] = x[i ^ reach];
            signs[i] = i & reach ? -1 : 1;
        }
        x = x * signs + others;
    }
    return x;
}

void BASE(hadamard)(const float *x, float *out, int64_t count) {
    float scale = 1 / sqrtf((float)count);
    for (int64_t i = 0; i < count; i += 2 * (int64_t)LANES) {
        vf a = hadamard_of_lanes(vf_load(x + i) * scale);
        vf b = hadamard_of_lanes(vf_load(x + i + LANES) * scale);
        vf_store(out + i, a + b);
        vf_store(out + i + LANES, a - b);
    }
    for (int64_t reach = 2 * (int64_t)LANES; reach < count; reach *= 2) {
        for (int64_t done = 0; done < count / 2; done += LANES) {
            float *low = out + done + (done & -reach);
            vf a = vf_load(low), b = vf_load(low + reach);
            vf_store(low, a + b);
            vf_store(low + reach, a - b);
        }
    }
}
