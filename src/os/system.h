// The clock, processors and threads.
#ifndef RIG_OS_SYSTEM_H
#define RIG_OS_SYSTEM_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

double rig_seconds_now(void);

// How many processors this process may run on.
int rig_processor_count(void);

// A count of forks: one higher in a child, which lacks its parent's threads, than in the parent.
unsigned rig_generation(void);

// Blocks every signal in the calling thread, except those that report a fault, such as SIGSEGV.
void rig_block_signals(sigset_t *out_before);

// Starts a thread that takes no signals, since those are for the host's own threads.
bool rig_start_thread(pthread_t *out_thread, void *(*function)(void *), void *argument);

#endif
