// Threads that wait on the NPU, so that the caller can work meanwhile. Each does its tasks in
// order. A core has two, so that one sets up while the other runs.
#ifndef RIG_DRIVERS_RKNPU_LANES_H
#define RIG_DRIVERS_RKNPU_LANES_H

#include "drivers/rknpu/board.h"
#include "drivers/rknpu/rknn.h"

#include <pthread.h>

enum {
    RIG_NPU_LANES_PER_CORE = 2,
    RIG_NPU_MOST_LANES = RIG_NPU_LANES_PER_CORE * RIG_NPU_MOST_CORES
};

typedef struct rig_npu_task {
    void (*perform)(struct rig_npu_task *task);
    struct rig_npu_task *next;
    int lane;
    uint64_t number;
} rig_npu_task;

typedef struct rig_npu_lanes {
    const rknn_library *library; // NULL until they are started
    pthread_mutex_t lock;
    pthread_cond_t progress;
    bool is_closing;
    struct rig_npu_lane {
        struct rig_npu_lanes *all;
        bool has_thread;
        pthread_t thread;
        pthread_cond_t has_work;
        rig_npu_task *first, *last;
        uint64_t n_given, n_done, n_awaited;
    } each[RIG_NPU_MOST_LANES];
} rig_npu_lanes;

// They may use any core that the caller may. They mostly sleep, and the big cores are busy.
void rig_npu_start_lanes(rig_npu_lanes *lanes, const rknn_library *library, int count);
void rig_npu_stop_lanes(rig_npu_lanes *lanes);

// The task must stay in place until it has been awaited, or the lanes drained. If the system
// refused the lane a thread, it is done at once.
void rig_npu_give(rig_npu_lanes *lanes, int index, rig_npu_task *task);
void rig_npu_await_task(rig_npu_lanes *lanes, const rig_npu_task *task);
void rig_npu_drain(rig_npu_lanes *lanes);

#endif
