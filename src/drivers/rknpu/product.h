// Multiplies some rows of activations by one matrix of each of several weights, a tile of rows at a
// time: round them, run the NPU, then rescale and finish while the sums are in cache.
#ifndef RIG_DRIVERS_RKNPU_PRODUCT_H
#define RIG_DRIVERS_RKNPU_PRODUCT_H

#include "drivers/rknpu/weights.h"

enum { RIG_NPU_MOST_MEMBERS = 8 };

// Scaled sums for some of the rows.
typedef struct rig_npu_block {
    const rig_node *node;
    const rig_row *rows;
    int n_rows, column, width;
    rig_rows values;
} rig_npu_block;

// The members have one pipeline and one length. Each may read the result of those before it.
typedef struct rig_npu_product {
    rig_npu *npu;
    rig_job *job;
    int n_members;
    rig_node *const *nodes;
    const rig_npu_weight *weights[RIG_NPU_MOST_MEMBERS];

    // A row may be read once for each member; `is_first` marks the first time.
    void (*read)(const struct rig_npu_product *product, rig_row row, bool is_first, float *out,
                 int thread);
    void (*finish)(rig_job *job, const rig_npu_block *block, int thread);
    const rig_node *norm; // for read()

    int height;    // the most rows that one call may have
    rig_row *rows; // for the caller to fill
    float *row_scales, *partial_sums;
} rig_npu_product;

// Sets the last four fields. As with any carver, a NULL base only measures.
void rig_npu_carve_product(rig_npu_product *product, int64_t n_rows, rig_carver *shared);
size_t rig_npu_product_scratch(const rig_npu_product *product);

rig_status rig_npu_multiply(const rig_npu_product *product, int64_t matrix, int n_rows,
                            rig_why *why);

// The most rows in a block.
enum { RIG_NPU_BLOCK_HEIGHT = 32 };

// The buffer role of a weight that is packed afresh for each run.
enum { RIG_NPU_LOOSE_WEIGHT = RIG_NPU_MOST_SEGMENTS + RIG_NPU_MOST_CORES };

#endif
