// The RKNPU_ variables of rk-llama.cpp, and our own OUTRIGGER_RKNPU_MEMORY.
#ifndef RIG_DRIVERS_RKNPU_SETTINGS_H
#define RIG_DRIVERS_RKNPU_SETTINGS_H

#include "drivers/rknpu/board.h"
#include "drivers/rknpu/pipelines.h"

enum { RIG_NPU_LONGEST_HYBRID = 256 };

typedef struct rig_npu_settings {
    unsigned cores, domains; // bit masks
    size_t memory;           // the most for packed weights; 0 for no limit
    int n_hybrid;
    const rig_npu_pipeline *hybrid[RIG_NPU_LONGEST_HYBRID]; // NULL stands for the CPU
} rig_npu_settings;

// RKNPU_DEVICE; NULL if it is not set.
rig_status rig_npu_named_chip(const rig_npu_chip **out_chip, rig_why *why);
rig_status rig_npu_read_settings(const rig_npu_chip *chip, rig_npu_settings *out_settings,
                                 rig_why *why);

#endif
