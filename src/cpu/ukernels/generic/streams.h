// The order in which dot products read their weights.
//
// One core gets more from memory by reading several places at once, each of them in order. So the
// rows are cut into four runs, and one row of each is taken at a time.
#ifndef RIG_CPU_UKERNELS_GENERIC_STREAMS_H
#define RIG_CPU_UKERNELS_GENERIC_STREAMS_H

#include "cpu/ukernels/generic/simd.h"
#include "util/util.h"

enum { STREAMS = 4, STREAM_LEAD = 1024 };

typedef struct streams {
    rig_weights weights;
    int row, n_rows; // of each run
    int lead;        // in rows
    const char *rows[STREAMS];
    int64_t ahead; // bytes from a row to the one to prefetch
} streams;

INLINE streams first_of_streams(rig_weights weights) {
    return (streams){.weights = weights,
                     .n_rows = (int)rig_divide_up(weights.count, STREAMS),
                     .lead = (int)rig_divide_up(STREAM_LEAD, rig_max(weights.stride, 16))};
}

// Spare rows repeat the last. A run's end leads to the same run of the weights that follow these,
// which are most likely this thread's next.
INLINE void find_rows(streams *s) {
    UNROLLED for (int i = 0; i < STREAMS; i++) s->rows[i] =
        s->weights.first +
        rig_min(i * s->n_rows + s->row, s->weights.count - 1) * s->weights.stride;
    int skipped = s->row + s->lead < s->n_rows ? 0 : s->weights.count - s->n_rows;
    s->ahead = (s->lead + skipped) * s->weights.stride;
}

INLINE void prefetch_stream(const streams *s, const char *reading, int64_t size) {
    UNROLLED for (int64_t offset = 0; offset < size; offset += 64)
        __builtin_prefetch(reading + s->ahead + offset);
}

INLINE void store_sums(const streams *s, const vf sums[STREAMS], float *out) {
    float totals[STREAMS];
    vf_sum4(sums, totals);
    UNROLLED for (int i = 0; i < STREAMS; i++) if (i * s->n_rows + s->row < s->weights.count)
        out[i * s->n_rows + s->row] = totals[i];
}

#endif
