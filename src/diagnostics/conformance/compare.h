#ifndef RIG_DIAGNOSTICS_CONFORMANCE_COMPARE_H
#define RIG_DIAGNOSTICS_CONFORMANCE_COMPARE_H

#include "engine/program.h"

// Gives two programs of one graph the same samples, runs both, and compares their outputs and
// state as rig_agree() does. `magnitude` is that of the constants. Returns RIG_DEVICE_ERROR if
// they differ.
rig_status rig_compare_programs(rig_program *tested, rig_program *trusted, double tolerance,
                                float magnitude, uint64_t *seed, rig_why *why);

#endif
