#include "os/proxy.h"

#include "os/system.h"

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0)
        continue;
}

static void *serve(void *argument) {
    rig_proxy *self = argument;
    for (await(&self->asked); self->function; await(&self->asked)) {
        self->function(self->data);
        sem_post(&self->answered);
    }
    return NULL;
}

bool rig_proxy_start(rig_proxy *self) {
    if (!self->is_running) {
        sem_init(&self->asked, 0, 0);
        sem_init(&self->answered, 0, 0);
        self->is_running = rig_start_thread(&self->thread, serve, self);
    }
    return self->is_running;
}

void rig_proxy_stop(rig_proxy *self) {
    if (!self->is_running)
        return;
    rig_proxy_begin(self, NULL, NULL);
    pthread_join(self->thread, NULL);
    sem_destroy(&self->asked);
    sem_destroy(&self->answered);
    self->is_running = false;
}

void rig_proxy_begin(rig_proxy *self, void (*function)(void *data), void *data) {
    self->function = function;
    self->data = data;
    if (self->is_running)
        sem_post(&self->asked);
}

void rig_proxy_finish(rig_proxy *self) {
    if (self->is_running)
        await(&self->answered);
    else
        self->function(self->data);
}
