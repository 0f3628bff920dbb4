// How long work takes on the NPU: from published measurements, or from this board's own.
#ifndef RIG_DRIVERS_RKNPU_COSTS_H
#define RIG_DRIVERS_RKNPU_COSTS_H

#include "drivers/rknpu/split.h"
#include "outrigger/ext/calibration.h"

// Each is for all the cores in use together.
typedef struct rig_npu_costs {
    double run_seconds;      // for a round of runs, however small
    double bytes_per_second; // of weights
    double operations_per_second[RIG_NPU_TYPES];
    double elements_per_second; // that the processor rounds or collects
    double cpu_operations_per_second, cpu_bytes_per_second;
} rig_npu_costs;

// The M for the next tile of `n_rows` rows of A: one that holds them all, or a smaller that is
// quicker than padding.
int rig_npu_next_bucket(const struct rig_npu *npu, const rig_npu_split *split, int64_t n_rows);
// For one matrix and that many rows of activations.
double rig_npu_product_seconds(const struct rig_npu *npu, const rig_npu_split *split,
                               int64_t n_rows);
double rig_npu_attention_seconds(const struct rig_npu *npu, const rig_node *node);

// In calibration.c. Loading takes the chip's usual constants, then any that were saved.
void rig_npu_load_costs(struct rig_npu *npu);
rig_status rig_npu_parse_costs(const char *text, rig_npu_costs *out_costs, rig_why *why);
rig_status rig_npu_calibrate(struct rig_npu *npu, rig_context *context,
                             const rig_calibration *request, FILE *page, rig_why *why);

#endif
