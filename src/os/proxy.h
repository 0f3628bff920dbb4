// A thread that makes calls on behalf of another.
#ifndef RIG_OS_PROXY_H
#define RIG_OS_PROXY_H

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

// Starts zeroed, and must not move while its thread runs.
typedef struct rig_proxy {
    bool is_running;
    pthread_t thread;
    sem_t asked, answered;
    void (*function)(void *data); // NULL to end the thread
    void *data;
} rig_proxy;

// True if the thread is running, from this call or an earlier one.
bool rig_proxy_start(rig_proxy *self);
void rig_proxy_stop(rig_proxy *self);
// The second waits for the call, or makes it on this thread if the proxy's is not running.
void rig_proxy_begin(rig_proxy *self, void (*function)(void *data), void *data);
void rig_proxy_finish(rig_proxy *self);

#endif
