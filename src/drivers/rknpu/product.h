// Multiplies rows of activations by one matrix of each of several weights. The work is cut into
// stages, so that the processor rounds the next and finishes the last while the NPU runs another.
#ifndef RIG_DRIVERS_RKNPU_PRODUCT_H
#define RIG_DRIVERS_RKNPU_PRODUCT_H

#include "drivers/rknpu/weights.h"

enum { RIG_NPU_MOST_MEMBERS = 8 };

// The most rows and columns in a block.
enum { RIG_NPU_BLOCK_HEIGHT = 32, RIG_NPU_BLOCK_WIDTH = 256 };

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

    // Two rings, and how far each has turned.
    struct rig_npu_tile *tiles;
    struct rig_npu_stage *stages;
    int64_t n_tiles, n_started, n_finished;
    int place; // of the next run
} rig_npu_product;

// Sets the height and the arrays. As with any carver, a NULL base only measures.
void rig_npu_carve_product(rig_npu_product *product, int64_t n_rows, rig_carver *shared);
size_t rig_npu_product_scratch(const rig_npu_product *product);

// May leave stages under way, which rig_npu_flush() finishes. After a failure of either, none is.
rig_status rig_npu_multiply(rig_npu_product *product, int64_t matrix, int n_rows, rig_why *why);
rig_status rig_npu_flush(rig_npu_product *product, rig_why *why);

#endif
