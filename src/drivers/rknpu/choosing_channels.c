// Measures a matrix's columns, and from that chooses its means, gains and exact channels.
#include "drivers/rknpu/channels.h"

#include <math.h>
#include <stdlib.h>

typedef struct column {
    float mean, deviation, lowest, highest;
    float size, peak; // RMS and largest magnitude, about the mean if that is taken out
} column;

typedef struct measuring {
    const rig_job *job;
    const rig_tensor *w;
    column *columns;
} measuring;

// One group of one matrix. A column that is not finite passes for a plain one, and so spoils only
// its own rows.
static void measure_columns(void *data, int64_t task, int thread) {
    (void)thread;
    const measuring *m = data;
    const int64_t *shape = m->w->shape;
    int64_t n_groups = rig_divide_up(shape[0], RIG_GROUP), matrix = task / n_groups;
    int64_t first = task % n_groups * RIG_GROUP, count = rig_min(RIG_GROUP, shape[0] - first);
    double sums[RIG_GROUP] = {0}, squares[RIG_GROUP] = {0};
    float values[RIG_GROUP] = {0}, lowest[RIG_GROUP], highest[RIG_GROUP];
    rig_fill(lowest, INFINITY, RIG_GROUP);
    rig_fill(highest, -INFINITY, RIG_GROUP);
    for (rig_row row = {0, matrix % shape[2], matrix / shape[2]}; row.i < shape[1]; row.i++) {
        rig_job_read(m->job, m->w, row, first, count, values);
        for (int i = 0; i < RIG_GROUP; i++) {
            sums[i] += values[i];
            squares[i] += (double)values[i] * values[i];
            lowest[i] = values[i] < lowest[i] ? values[i] : lowest[i];
            highest[i] = values[i] > highest[i] ? values[i] : highest[i];
        }
    }
    for (int64_t i = 0; i < count; i++) {
        double mean = sums[i] / (double)shape[1];
        double variance = fmax(0, squares[i] / (double)shape[1] - mean * mean);
        m->columns[matrix * shape[0] + first + i] =
            isfinite(squares[i])
                ? (column){(float)mean, (float)sqrt(variance), lowest[i], highest[i], 0, 0}
                : (column){.deviation = NAN};
    }
}

static void choose_means(column *columns, int64_t count, rig_npu_channels *out) {
    double common = 0, apart = 0;
    for (const column *c = columns; c < columns + count; c++) {
        common += (double)c->mean * c->mean;
        apart += isnan(c->deviation) ? 0 : (double)c->deviation * c->deviation;
    }
    out->is_centred = common > apart / 7;
    for (int64_t i = 0; i < count; i++) {
        column *c = &columns[i];
        out->means[i] = out->is_centred ? c->mean : 0;
        c->size = hypotf(c->deviation, c->mean - out->means[i]);
        c->peak = fmaxf(c->highest - out->means[i], out->means[i] - c->lowest);
    }
}

// The geometric mean, which a few columns of any size hardly move.
static float usual_size(const column *columns, int64_t count) {
    double sum = 0;
    int64_t n_counted = 0;
    for (int64_t i = 0; i < count; i++) {
        if (isnormal(columns[i].size)) {
            sum += log2f(columns[i].size);
            n_counted++;
        }
    }
    return n_counted ? (float)exp2(sum / (double)n_counted) : 1;
}

// Columns up to LARGE times the usual are left alone: in real models their activations tend to be
// large too, and raising those costs more than it gains.
static void choose_gains(column *columns, int64_t count, float *gains) {
    enum { LARGE = 8 };
    float usual = usual_size(columns, count), largest = 1;
    for (int64_t i = 0; i < count; i++) {
        float size = isnan(columns[i].size) ? 1 : fminf(columns[i].size / usual, 0x1p40F);
        size = columns[i].size == 0 ? 0 : fmaxf(size, 0x1p-40F);
        gains[i] = size < 1 ? size : fmaxf(1, size / LARGE);
        largest = fmaxf(largest, gains[i]);
    }
    for (int64_t i = 0; i < count; i++) {
        gains[i] /= largest; // so that no activation overflows
        columns[i].size /= gains[i];
        columns[i].peak /= gains[i];
    }
}

// By turns, the column with the largest weight and the one that is largest as a whole.
static void choose_exact(column *columns, int count, int most, rig_npu_channels *out) {
    for (; out->n_exact < most; out->n_exact++) {
        int best = -1;
        float largest = 0;
        for (int i = 0; i < count; i++) {
            float measure = out->n_exact % 2 ? columns[i].size : columns[i].peak;
            if (measure > largest && isnormal(columns[i].peak)) {
                largest = measure;
                best = i;
            }
        }
        if (best < 0)
            return;
        out->exact[out->n_exact] = best;
        out->peaks[out->n_exact] = columns[best].peak;
        columns[best].peak = 0;
    }
}

static rig_npu_channels *carve(rig_carver *carver, int64_t n_matrices, int most_exact,
                               const rig_npu_split *split) {
    rig_npu_channels *all = rig_carve(carver, n_matrices * sizeof *all);
    for (int64_t i = 0; i < n_matrices; i++) {
        rig_npu_channels one = {0};
        one.gains = rig_carve(carver, split->padded_length * sizeof(float));
        one.means = rig_carve(carver, split->padded_length * sizeof(float));
        one.columns = rig_carve(carver, sizeof(uint16_t) * most_exact * split->padded_width);
        if (carver->base)
            all[i] = one;
    }
    return all;
}

rig_npu_channels *rig_npu_choose_channels(const rig_job *job, const rig_tensor *w,
                                          const rig_npu_split *split) {
    int64_t n_matrices = w->shape[2] * w->shape[3];
    int length = split->length, most_exact = (int)rig_min(RIG_NPU_MOST_EXACT, length / 32);
    rig_carver measure = {0};
    carve(&measure, n_matrices, most_exact, split);
    column *columns = malloc(n_matrices * length * sizeof *columns);
    char *bytes = columns ? calloc(1, measure.used) : NULL;
    if (!bytes) {
        free(columns);
        return NULL;
    }
    rig_npu_channels *all = carve(&(rig_carver){.base = bytes}, n_matrices, most_exact, split);
    job->context->parallel(job->context, n_matrices * rig_divide_up(length, RIG_GROUP),
                           measure_columns, &(measuring){job, w, columns});
    for (int64_t i = 0; i < n_matrices; i++) {
        choose_means(columns + i * length, length, &all[i]);
        choose_gains(columns + i * length, length, all[i].gains);
        choose_exact(columns + i * length, length, most_exact, &all[i]);
    }
    free(columns);
    return all;
}
