// Lets the VNNI kernels run on an AVX2 processor. Their own machine code runs, and each vpdpbusd or
// vpdpwssd in it traps and is carried out here, a few microseconds at a time.
#ifndef RIG_TESTS_VNNI_H
#define RIG_TESTS_VNNI_H

#include "cpu/isa.h"

// Sets the trap if it is needed, which lasts until the test ends.
bool can_run_or_emulate(const rig_cpu_isa *isa);

// How many instructions have been carried out so far.
uint64_t emulated_instructions(void);

#endif
