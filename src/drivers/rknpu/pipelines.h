// The ways to turn a float matmul into one that the NPU has.
#ifndef RIG_DRIVERS_RKNPU_PIPELINES_H
#define RIG_DRIVERS_RKNPU_PIPELINES_H

#include <stdbool.h>
#include <stdint.h>

// Most accurate first.
typedef enum rig_npu_type { RIG_NPU_F16, RIG_NPU_INT8, RIG_NPU_INT4, RIG_NPU_TYPES } rig_npu_type;

typedef struct rig_npu_type_info {
    const char *name;
    int code; // the vendor's
    int bits, result_size;
} rig_npu_type_info;

extern const rig_npu_type_info rig_npu_types[RIG_NPU_TYPES];

static inline int64_t rig_npu_size(rig_npu_type type, int64_t count) {
    return count * rig_npu_types[type].bits / 8;
}

typedef struct rig_npu_pipeline {
    const char *name;
    rig_npu_type type;
    bool rotates;
    int parts;    // rows of A for each row of activations
    double error; // as in rig_offer
} rig_npu_pipeline;

enum { RIG_W16A16 = 0, RIG_W8A8_ROTATED = 3, RIG_NPU_PIPELINES = 8 };
extern const rig_npu_pipeline rig_npu_pipelines[RIG_NPU_PIPELINES];

#endif
