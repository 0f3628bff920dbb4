// What a driver may call: weight unpackers, threads, the expression interpreter, and helpers for
// giving a reason. A driver links no library of Outrigger's, so most come as function pointers.
#ifndef OUTRIGGER_SERVICES_H
#define OUTRIGGER_SERVICES_H

#include "formats.h"
#include "node.h"

#include <stdarg.h>
#include <stdio.h>

// Good for the life of the process, from any thread.
typedef struct rig_services {
    const rig_format *(*format)(rig_type type);
    // Converts `count` contiguous elements of any type, a whole number of blocks, to floats.
    void (*dequantize)(rig_type type, const void *source, float *out, int64_t count);
    // Gives the sub-block that starts at element `first` of a quantised row, as integers.
    void (*unpack)(rig_type type, const void *row, int64_t first, rig_unpacked *out);
    // Adds to a counter in the report. `name` must stay valid; a literal is best.
    void (*count)(const char *name, uint64_t amount);
    void (*warn)(const char *sentence);
} rig_services;

// `thread` is below n_threads, and no two tasks with the same `thread` run at once.
typedef void rig_task_fn(void *data, int64_t task, int thread);

// Good during the one call that receives it.
typedef struct rig_context {
    int n_threads;
    // Runs tasks 0 to n_tasks - 1 (fewer than 2^31) and returns when all are done. A thread tends
    // to get consecutive tasks. Tasks must not call back into the context.
    void (*parallel)(struct rig_context *context, int64_t n_tasks, rig_task_fn *task, void *data);
    // Host memory, aligned to 64 bytes, that lasts until the next call. NULL if there is none.
    void *(*workspace)(struct rig_context *context, size_t size);
    // A long run asks between nodes, and returns RIG_STOPPED if so.
    bool (*should_stop)(struct rig_context *context);
    // NULL unless someone wants times. A driver that can tell calls it as each kernel ends, with
    // how many of the region's nodes are then done.
    void (*kernel_done)(struct rig_context *context, int n_done);
    // Does steps 2 and 3 of a node, its expression and its store, on the CPU's threads. `values` is
    // the whole result of step 1 in row-major order, or NULL for a map; it may be in the workspace.
    // arg, dst and rows are reached at their `host` addresses, so a device with its own memory
    // passes a copy of the node, whose tensors point to memory that it has mapped or downloaded.
    // It fails for a dst that cannot be made from floats, which only a copy or a gather has.
    rig_status (*epilogue)(struct rig_context *context, const rig_node *node, const float *values,
                           rig_why *why);

    const struct rig_shared_cpu_context *shared_cpu; // see ext/shared_cpu.h
} rig_context;

__attribute__((format(printf, 2, 3))) static inline void rig_say(rig_why *why, const char *format,
                                                                 ...) {
    if (!why)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why->text, sizeof why->text, format, arguments);
    va_end(arguments);
}

// Both write the reason, as printf would, and yield the value to return.
#define rig_fail(why, status, ...) (rig_say(why, __VA_ARGS__), (status))
#define rig_decline(why, ...) (rig_say(why, __VA_ARGS__), false)

#define RIG_TRY(call)                                                                              \
    do {                                                                                           \
        rig_status tried_ = (call);                                                                \
        if (tried_ != RIG_OK)                                                                      \
            return tried_;                                                                         \
    } while (0)

#endif
