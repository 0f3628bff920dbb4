// The fast cores of a chip that has two kinds.
#ifndef RIG_BASE_CORES_H
#define RIG_BASE_CORES_H

#include <sched.h>
#include <stdbool.h>

// Those that this thread may use. False if all of its cores are alike, or the system does not say.
bool rig_find_big_cores(cpu_set_t *out_cores);

#endif
