// How long work takes on the NPU: from published measurements, or from this board's own.
#ifndef RIG_DRIVERS_RKNPU_COSTS_H
#define RIG_DRIVERS_RKNPU_COSTS_H

#include "drivers/rknpu/split.h"
#include "outrigger/ext/calibration.h"

typedef struct rig_npu_costs {
    // For all the cores in use together.
    double run_seconds;      // for a round of runs, however small
    double bytes_per_second; // of weights
    double operations_per_second[RIG_NPU_TYPES];
    double elements_per_second; // that the processor rounds or collects
    double cpu_operations_per_second, cpu_bytes_per_second;
    // For one call.
    double bind_seconds, bound_bytes_per_second, sync_seconds, synced_bytes_per_second;
    double context_seconds, int4_context_seconds;
} rig_npu_costs;

static inline double rig_npu_bind_seconds(const rig_npu_costs *costs, int64_t size) {
    return costs->bind_seconds + (double)size / costs->bound_bytes_per_second;
}

// The M for the next tile of `n_rows` rows of A: one that holds them all, or a smaller that is
// quicker than padding.
int rig_npu_next_bucket(const struct rig_npu *npu, const rig_npu_split *split, int64_t n_rows);
// For a matmul or a convolution.
double rig_npu_product_seconds(const struct rig_npu *npu, const rig_node *node,
                               const rig_npu_split *split);
double rig_npu_attention_seconds(const struct rig_npu *npu, const rig_node *node);

// costs_file.c. Loading takes the chip's usual constants, then any that were saved. Parsing leaves
// alone those that the file's format lacks.
void rig_npu_load_costs(struct rig_npu *npu);
rig_status rig_npu_parse_costs(const char *text, rig_npu_costs *costs, rig_why *why);
// Says where on `page`, which may be NULL.
rig_status rig_npu_save_costs(const struct rig_npu *npu, FILE *page, rig_why *why);
void rig_npu_print_costs(rig_npu_costs measured, rig_npu_costs in_use, FILE *page);

// calibration.c
rig_status rig_npu_calibrate(struct rig_npu *npu, rig_context *context,
                             const rig_calibration *request, FILE *page, rig_why *why);

#endif
