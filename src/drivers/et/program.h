// A region's command list on the card, and its one launch.
#ifndef RIG_DRIVERS_ET_PROGRAM_H
#define RIG_DRIVERS_ET_PROGRAM_H

#include "drivers/et/card.h"
#include "drivers/et/list.h"

// Start from a zeroed one.
typedef struct rig_et_program {
    rig_et_list list;
    rig_et_block commands;
    // What `commands` holds, so that binding to the same sizes and addresses uploads nothing.
    char *uploaded;
    size_t uploaded_size;
    uint64_t staging; // where it takes that to be
    bool is_current;
} rig_et_program;

// Uses up to `n_shires` of the device's shires.
rig_status rig_et_program_bind(rig_et_device *device, rig_et_program *program,
                               const rig_region *region, int n_shires, rig_why *why);
// `is_counted` is false for work that is not the application's.
rig_status rig_et_program_run(rig_et_device *device, rig_et_program *program, bool is_counted,
                              rig_why *why);
void rig_et_program_clear(rig_et_program *program);

// Runs a small graph with known answers across two shires.
rig_status rig_et_self_test(rig_et_device *device, rig_why *why);

#endif
