// The cores that the host chose for its own threads, as with llama.cpp's --cpu-mask.
#ifndef RIG_FRONTENDS_GGML_HOST_AFFINITY_H
#define RIG_FRONTENDS_GGML_HOST_AFFINITY_H

#include "os/cores.h"

// From now on, notes the thread pools that the host makes and gives to its CPU backend.
void rig_watch_host_pools(void);

// In pools made from now on, idle threads sleep at once. In a build without OpenMP they would
// otherwise spin on our cores through much of each graph.
void rig_stop_host_polling(void);

// The affinity of the pool that the calling thread last chose, to which that thread is now pinned.
// It has no cores if the host has asked for none.
rig_affinity rig_adopt_host_affinity(void);

#endif
