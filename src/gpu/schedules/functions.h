// Elementwise functions, built from the few that GPUs compute accurately.
#ifndef RIG_GPU_SCHEDULES_FUNCTIONS_H
#define RIG_GPU_SCHEDULES_FUNCTIONS_H

#include "gpu/kir/build.h"
#include "outrigger/core.h"

val rig_call(rig_kernel *k, rig_fn fn, val a, val b);

// Of an angle in whole turns.
val rig_sine_of_turns(rig_kernel *k, val turns);
val rig_cosine_of_turns(rig_kernel *k, val turns);

#endif
