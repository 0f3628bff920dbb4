// The steps of a product: round a tile of rows, start its runs, and collect their sums.
#ifndef RIG_DRIVERS_RKNPU_STAGES_H
#define RIG_DRIVERS_RKNPU_STAGES_H

#include "drivers/rknpu/product.h"
#include "drivers/rknpu/runs.h"

typedef struct rig_npu_tile {
    int64_t matrix;
    int n_rows, m;
    int n_holders; // of its buffers
    const rig_npu_memory *buffers[RIG_NPU_MOST_SEGMENTS];
    rig_row rows[RIG_NPU_TALLEST_TILE];
    float scales[RIG_NPU_TALLEST_TILE];
    rig_npu_outliers outliers[RIG_NPU_TALLEST_TILE];
} rig_npu_tile;

// Every segment of a few slices of one member.
typedef struct rig_npu_stage {
    const rig_npu_product *product;
    rig_npu_tile *tile;
    int member, first_slice, n_slices, n_runs;
    rig_npu_run runs[RIG_NPU_MOST_SEGMENTS]; // [slice][segment]
    rig_npu_memory spare_views[RIG_NPU_MOST_SEGMENTS];
} rig_npu_stage;

// The tile's matrix, rows and sizes are set. The caller becomes a holder, even after a failure.
rig_status rig_npu_round_tile(const rig_npu_product *product, int member, rig_npu_tile *tile,
                              rig_why *why);
void rig_npu_release_tile(rig_npu_tile *tile);

// Takes as many slices as give each core a run. It must be released, even after a failure.
rig_status rig_npu_start_stage(rig_npu_product *product, rig_npu_tile *tile, int member,
                               int first_slice, rig_npu_stage *out_stage, rig_why *why);
rig_status rig_npu_collect_stage(rig_npu_stage *stage, rig_why *why);
// Its runs are over.
void rig_npu_release_stage(rig_npu_stage *stage);

#endif
