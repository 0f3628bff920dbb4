// One run of a group of matmuls that share their activations.
//
// matmul.c plans it and multiplies, activations.c readies the activations, and bands.c sorts the
// result's rows by the weight matrix that they meet.
#ifndef RIG_DRIVERS_CPU_MATMUL_H
#define RIG_DRIVERS_CPU_MATMUL_H

#include "drivers/cpu/job.h"

typedef struct rig_activations {
    const rig_tensor *x;
    const rig_node *norm; // computes x first; may be NULL
    bool wants_groups, wants_floats;
    // Group g of every row comes before group g + 1 of any, the order in which kernels read them.
    char *groups;
    float *floats; // NULL if x's own rows will do
} rig_activations;

void rig_activations_carve(rig_activations *activations, const rig_cpu_isa *isa,
                           rig_carver *shared);
// Uses one row of floats in each thread's scratch.
void rig_activations_prepare(rig_activations *activations, rig_job *job);
// Where a row starts in the form that a kernel takes, and how far apart its groups are.
const char *rig_activations_row(const rig_activations *activations, const rig_cpu_isa *isa,
                                bool is_integer, rig_row row);
int64_t rig_activations_group_stride(const rig_activations *activations, const rig_cpu_isa *isa,
                                     bool is_integer);

// Some of the result's rows that meet one weight matrix.
typedef struct rig_band {
    int64_t matrix;    // -1 if these rows are to be zero
    int64_t n_sharing; // how many rows meet that matrix in all
    int64_t first;
    int n_rows;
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
