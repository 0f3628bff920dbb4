#include "drivers/rknpu/pipelines.h"

const rig_npu_type_info rig_npu_types[RIG_NPU_TYPES] = {{"F16", 1, 16, 16, 32},
                                                        {"int8", 2, 8, 8, 32},
                                                        {"int4", 10, 4, 4, 16},
                                                        {"F16 by int4", 8, 16, 4, 16}};

// W16A16, W8A8 and W4A4 are rk-llama.cpp's names. W4A8 sends each row of activations as two of
// int4.
const rig_npu_pipeline rig_npu_pipelines[RIG_NPU_PIPELINES] = {
    {"W16A16_STANDARD", RIG_NPU_F16, false, 1, 0},
    {"W16A16_HADAMARD", RIG_NPU_F16, true, 1, 0},
    {"W8A8_STANDARD", RIG_NPU_INT8, false, 1, 0.015},
    {"W8A8_HADAMARD", RIG_NPU_INT8, true, 1, 0.015},
    {"W4A8_STANDARD", RIG_NPU_INT4, false, 2, 0.15},
    {"W4A8_HADAMARD", RIG_NPU_INT4, true, 2, 0.125},
    {"W4A4_STANDARD", RIG_NPU_INT4, false, 1, 0.17},
    {"W4A4_HADAMARD", RIG_NPU_INT4, true, 1, 0.17},
    {"W4A16_HADAMARD", RIG_NPU_F16_INT4, true, 1, 0.125},
    {"W4_MIXED", RIG_NPU_INT4, true, 2, 0.125},
};
