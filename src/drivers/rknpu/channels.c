#include "drivers/rknpu/channels.h"

#include "drivers/rknpu/vectors.h"
#include "util/half.h"

// An activation stands out if its square is this share of all the ordinary channels' together.
static const float outlying_share = 1.F / 64;

void rig_npu_even_out_weights(const rig_npu_channels *channels, const rig_npu_split *split,
                              int64_t row, float *restrict values) {
    const float *restrict gains = channels->gains, *restrict means = channels->means;
    for (int64_t i = 0; i < split->padded_length; i++)
        values[i] = (values[i] - means[i]) / (gains[i] + (float)(gains[i] == 0));
    for (int64_t i = 0; i < channels->n_exact; i++)
        channels->columns[i * split->padded_width + row] =
            rig_to_f16(values[channels->exact[i]] / channels->peaks[i]);
}

static float dot(const float *x, const float *y, int64_t count) {
    const stored_quad *a = (const stored_quad *)x, *b = (const stored_quad *)y;
    quad sums[4] = {0};
    for (int64_t first = 0; first < count / 4; first += 4)
        for (int i = 0; i < 4; i++)
            sums[i] += a[first + i] * b[first + i];
    return sum_of((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

void rig_npu_even_out_activations(const rig_npu_channels *channels, const rig_npu_split *split,
                                  float *restrict values, rig_npu_outliers *out_outliers) {
    const float *restrict gains = channels->gains;
    int64_t length = split->padded_length;
    out_outliers->with_means = channels->is_centred ? dot(values, channels->means, length) : 0;
    for (int64_t i = 0; i < length; i++)
        values[i] *= gains[i];

    float *apart = out_outliers->values;
    for (int i = 0; i < channels->n_exact; i++) {
        apart[i] = values[channels->exact[i]];
        values[channels->exact[i]] = 0;
    }
    float least = sqrtf(outlying_share * dot(values, values, length));
    for (int i = 0; i < channels->n_exact; i++) {
        bool stands_out = fabsf(apart[i]) > least;
        values[channels->exact[i]] = stands_out ? 0 : apart[i];
        apart[i] = stands_out ? apart[i] * channels->peaks[i] : 0;
    }
}

static void add_scaled(float *restrict sums, float factor, const float *restrict column,
                       int64_t count) {
    for (int64_t i = 0; i < count; i++)
        sums[i] += factor * column[i];
}

void rig_npu_add_outliers(const rig_cpu_isa *isa, const rig_npu_channels *channels,
                          const rig_npu_split *split, const rig_npu_outliers *outliers,
                          rig_tile block, float *sums, int64_t pitch) {
    float column[RIG_REGISTER_LENGTH];
    for (int64_t i = 0; i < channels->n_exact; i++) {
        bool is_read = false;
        for (int64_t r = 0; r < block.n_rows; r++) {
            if (outliers[r].values[i] == 0)
                continue;
            if (!is_read)
                isa->dequantize(RIG_TYPE_F16,
                                channels->columns + i * split->padded_width + block.column, column,
                                block.width);
            is_read = true;
            add_scaled(sums + r * pitch, outliers[r].values[i], column, block.width);
        }
    }
    if (channels->is_centred)
        rig_fill(column, 1, block.width);
    for (int64_t r = 0; channels->is_centred && r < block.n_rows; r++)
        add_scaled(sums + r * pitch, outliers[r].with_means, column, block.width);
}
