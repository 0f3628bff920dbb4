// The ways to turn a float matmul into one that the NPU has.
#ifndef RIG_DRIVERS_RKNPU_PIPELINES_H
#define RIG_DRIVERS_RKNPU_PIPELINES_H

#include <stdbool.h>
#include <stdint.h>

// The NPU's products. The last has F16 in A and int4 in B.
typedef enum rig_npu_type {
    RIG_NPU_F16,
    RIG_NPU_INT8,
    RIG_NPU_INT4,
    RIG_NPU_F16_INT4,
    RIG_NPU_TYPES
} rig_npu_type;

typedef struct rig_npu_type_info {
    const char *name;
    int code;                   // the vendor's
    int a_bits, b_bits, c_bits; // an operand of 16 bits is F16, and one of fewer is integers
} rig_npu_type_info;

extern const rig_npu_type_info rig_npu_types[RIG_NPU_TYPES];

// The bytes that `count` elements take.
static inline int64_t rig_npu_size_in_a(rig_npu_type type, int64_t count) {
    return count * rig_npu_types[type].a_bits / 8;
}

static inline int64_t rig_npu_size_in_b(rig_npu_type type, int64_t count) {
    return count * rig_npu_types[type].b_bits / 8;
}

static inline int64_t rig_npu_size_in_c(rig_npu_type type, int64_t count) {
    return count * rig_npu_types[type].c_bits / 8;
}

typedef struct rig_npu_pipeline {
    const char *name;
    rig_npu_type type;
    bool rotates;
    int parts;    // rows of A for each row of activations
    double error; // as in rig_offer
} rig_npu_pipeline;

enum {
    RIG_W16A16 = 0,
    RIG_W8A8_ROTATED = 3,
    RIG_W4A8_ROTATED = 5,
    RIG_W4A16_ROTATED = 8,
    RIG_W4_MIXED, // stands for another, which is chosen for each weight
    RIG_NPU_PIPELINES
};
extern const rig_npu_pipeline rig_npu_pipelines[RIG_NPU_PIPELINES];

#endif
