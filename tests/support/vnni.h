// Lets the VNNI kernels run on an AVX2 processor. Their own machine code runs, and each vpdpbusd or
// vpdpwssd in it traps and is carried out here, a few microseconds at a time.
#ifndef RIG_TESTS_VNNI_H
#define RIG_TESTS_VNNI_H

#include "compute/isa.h"

// The instruction sets of this processor, then those that it can run only this way, then NULL.
// The trap lasts until the test ends.
void list_testable_isas(const rig_cpu_isa *out_isas[RIG_MAX_ISAS + 1]);

// How many instructions have been carried out so far.
uint64_t emulated_instructions(void);

#endif
