// How much memory this process can have.
#ifndef RIG_OS_HOST_MEMORY_H
#define RIG_OS_HOST_MEMORY_H

#include <stddef.h>

// The machine's free and total memory, capped by the process's control group if it has a limit.
void rig_host_memory(size_t *out_free, size_t *out_total);

#endif
