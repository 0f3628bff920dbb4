// Makes our own code run short of memory or threads. A program that uses it is linked by
// make_scarce() in tests/CMakeLists.txt, which sends those calls here.
#ifndef RIG_TESTS_SCARCITY_H
#define RIG_TESTS_SCARCITY_H

#include <stdbool.h>

// Refuses the nth request from now, and if `lasts`, every one after it.
void start_scarcity(int nth, bool lasts);
// Says whether any was refused.
bool end_scarcity(void);

// Blocks, mappings and threads that have not been given back.
int resources_held(void);

#endif
