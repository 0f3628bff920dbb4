#ifndef RIG_CLI_BENCH_MEDIAN_H
#define RIG_CLI_BENCH_MEDIAN_H

#include <stdlib.h>

static inline int rig_by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Sorts `values`.
static inline double rig_median(double *values, int count) {
    qsort(values, count, sizeof *values, rig_by_size);
    return values[count / 2];
}

#endif
