#include "drivers/rknpu/smoothing.h"

#include <math.h>

typedef struct measuring {
    const rig_job *job;
    const rig_tensor *w;
    float *gains;
} measuring;

// The RMS of each column in one group of one matrix.
static void measure_columns(void *data, int64_t task, int thread) {
    (void)thread;
    const measuring *m = data;
    const int64_t *shape = m->w->shape;
    int64_t n_groups = rig_divide_up(shape[0], RIG_GROUP), matrix = task / n_groups;
    int64_t first = task % n_groups * RIG_GROUP, count = rig_min(RIG_GROUP, shape[0] - first);
    double squares[RIG_GROUP] = {0};
    float values[RIG_GROUP] = {0};
    for (rig_row row = {0, matrix % shape[2], matrix / shape[2]}; row.i < shape[1]; row.i++) {
        rig_job_read(m->job, m->w, row, first, count, values);
        for (int i = 0; i < RIG_GROUP; i++)
            squares[i] += (double)values[i] * values[i];
    }
    for (int64_t i = 0; i < count; i++)
        m->gains[matrix * shape[0] + first + i] = (float)sqrt(squares[i] / (double)shape[1]);
}

// The geometric mean, which a few columns of any size hardly move.
static float usual_size(const float *sizes, int64_t count) {
    double sum = 0;
    int64_t n_counted = 0;
    for (int64_t i = 0; i < count; i++) {
        if (isnormal(sizes[i])) {
            sum += log2f(sizes[i]);
            n_counted++;
        }
    }
    return n_counted ? (float)exp2(sum / (double)n_counted) : 1;
}

// Columns up to LARGE times the usual are left alone: in real models their activations tend to be
// large too, and raising those costs more than it gains.
static void sizes_to_gains(float *sizes, int64_t count) {
    enum { LARGE = 8 };
    float usual = usual_size(sizes, count), largest = 1;
    for (int64_t i = 0; i < count; i++) {
        // A column that is not finite spoils only its own rows.
        float size = isfinite(sizes[i]) ? fminf(sizes[i] / usual, 0x1p40F) : 1;
        size = sizes[i] == 0 ? 0 : fmaxf(size, 0x1p-40F);
        sizes[i] = size < 1 ? size : fmaxf(1, size / LARGE);
        largest = fmaxf(largest, sizes[i]);
    }
    for (int64_t i = 0; i < count; i++) // so that no activation overflows
        sizes[i] /= largest;
}

void rig_npu_find_gains(const rig_job *job, const rig_tensor *w, float *out_gains) {
    int64_t n_matrices = w->shape[2] * w->shape[3];
    job->context->parallel(job->context, n_matrices * rig_divide_up(w->shape[0], RIG_GROUP),
                           measure_columns, &(measuring){job, w, out_gains});
    for (int64_t i = 0; i < n_matrices; i++)
        sizes_to_gains(out_gains + i * w->shape[0], w->shape[0]);
}

void rig_npu_smooth(const float *restrict gains, bool is_weight, float *restrict values,
                    int64_t count) {
    if (is_weight) {
        for (int64_t i = 0; i < count; i++)
            values[i] /= gains[i] + (float)(gains[i] == 0);
    } else {
        for (int64_t i = 0; i < count; i++)
            values[i] *= gains[i];
    }
}
