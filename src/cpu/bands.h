// Sorts the rows of a matmul's result by the weight matrix that they meet.
#ifndef RIG_CPU_BANDS_H
#define RIG_CPU_BANDS_H

#include "cpu/job.h"

// Some of the result's rows that meet one weight matrix.
typedef struct rig_band {
    int64_t matrix;    // -1 if these rows are to be zero
    int64_t n_sharing; // how many rows meet that matrix in all
    int64_t first;
    int n_rows;
    int64_t place; // how many rows the bands before it have
} rig_band;

typedef struct rig_bands {
    const rig_node *node;
    int height; // the most rows in a band
    rig_band *items;
    int64_t count;
    int64_t *by_expert, *expert_ends; // for an indexed matmul: row numbers, sorted
} rig_bands;

// How many rows meet each matrix, on average for an indexed matmul.
int64_t rig_rows_per_matrix(const rig_node *node);

void rig_bands_carve(rig_bands *bands, rig_carver *shared);
void rig_bands_find(rig_bands *bands, rig_job *job);
// The coordinates in the result of each of a band's rows.
void rig_band_rows(const rig_bands *bands, const rig_band *band, rig_row *out_rows);

#endif
