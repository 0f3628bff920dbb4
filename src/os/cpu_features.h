#ifndef RIG_OS_CPU_FEATURES_H
#define RIG_OS_CPU_FEATURES_H

#include <stdbool.h>

// True if this processor and its kernel allow every feature in a list such as "avx2 fma". The names
// are those of /proc/cpuinfo, and one that cpu_features.c does not list is never there.
bool rig_cpu_has(const char *features);

#endif
