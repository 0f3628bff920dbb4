#include "drivers/rknpu/lanes.h"

#include "os/system.h"

typedef struct rig_npu_lane lane;

static void mark(const lane *self, int event, uint64_t number) {
    if (self->all->library->sim_mark)
        self->all->library->sim_mark(event, (int)(self - self->all->each), number);
}

static void perform(lane *self, rig_npu_task *task) {
    mark(self, RKNN_SIM_TAKE, 0);
    task->perform(task);
    mark(self, RKNN_SIM_DONE, 0);
    pthread_mutex_lock(&self->all->lock);
    self->n_done++;
    pthread_mutex_unlock(&self->all->lock);
    pthread_cond_signal(&self->all->progress);
}

// NULL when the lanes are closing.
static rig_npu_task *take(lane *self) {
    pthread_mutex_lock(&self->all->lock);
    while (!self->first && !self->all->is_closing)
        pthread_cond_wait(&self->has_work, &self->all->lock);
    rig_npu_task *task = self->first;
    if (task)
        self->first = task->next;
    pthread_mutex_unlock(&self->all->lock);
    return task;
}

static void *serve(void *self) {
    for (rig_npu_task *task; (task = take(self)) != NULL;)
        perform(self, task);
    return NULL;
}

void rig_npu_start_lanes(rig_npu_lanes *lanes, const rknn_library *library, int count) {
    lanes->library = library;
    pthread_mutex_init(&lanes->lock, NULL);
    pthread_cond_init(&lanes->progress, NULL);
    for (int i = 0; i < RIG_NPU_MOST_LANES; i++) {
        lane *self = &lanes->each[i];
        self->all = lanes;
        pthread_cond_init(&self->has_work, NULL);
        self->has_thread = i < count && rig_start_thread(&self->thread, serve, self);
    }
}

void rig_npu_stop_lanes(rig_npu_lanes *lanes) {
    if (!lanes->library)
        return;
    pthread_mutex_lock(&lanes->lock);
    lanes->is_closing = true;
    pthread_mutex_unlock(&lanes->lock);
    for (lane *self = lanes->each; self < lanes->each + RIG_NPU_MOST_LANES; self++) {
        pthread_cond_signal(&self->has_work);
        if (self->has_thread)
            pthread_join(self->thread, NULL);
        pthread_cond_destroy(&self->has_work);
    }
    pthread_cond_destroy(&lanes->progress);
    pthread_mutex_destroy(&lanes->lock);
}

void rig_npu_give(rig_npu_lanes *lanes, int index, rig_npu_task *task) {
    lane *self = &lanes->each[index];
    *task = (rig_npu_task){task->perform, NULL, index, ++self->n_given};
    mark(self, RKNN_SIM_GIVE, 0);
    if (!self->has_thread) {
        perform(self, task);
        return;
    }
    pthread_mutex_lock(&lanes->lock);
    *(self->first ? &self->last->next : &self->first) = task;
    self->last = task;
    pthread_mutex_unlock(&lanes->lock);
    pthread_cond_signal(&self->has_work);
}

static void await(lane *self, uint64_t number) {
    if (number <= self->n_awaited)
        return;
    pthread_mutex_lock(&self->all->lock);
    while (self->n_done < number)
        pthread_cond_wait(&self->all->progress, &self->all->lock);
    pthread_mutex_unlock(&self->all->lock);
    self->n_awaited = number;
    mark(self, RKNN_SIM_AWAIT, self->n_given - number);
}

void rig_npu_await_task(rig_npu_lanes *lanes, const rig_npu_task *task) {
    await(&lanes->each[task->lane], task->number);
}

void rig_npu_drain(rig_npu_lanes *lanes) {
    for (lane *self = lanes->each; self < lanes->each + RIG_NPU_MOST_LANES; self++)
        await(self, self->n_given);
}
