// The interface between Outrigger and a device. A driver is one `rig_driver` table: it describes
// its device, accepts or declines nodes, and runs the regions that it is given.
//
// A driver lives in someone else's process. It never aborts, exits or writes to stdout.
//
// Structs here grow only at their ends and reach a driver only through pointers, so a driver
// keeps working with later releases that have the same RIG_DRIVER_VERSION.
#ifndef OUTRIGGER_DRIVER_H
#define OUTRIGGER_DRIVER_H

#include "formats.h"
#include "node.h"

#include <stdarg.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RIG_DRIVER_VERSION 1

// ---- What Outrigger offers a driver -----------------------------------------------------------

// Good for the life of the process, from any thread.
typedef struct rig_services {
    const rig_format *(*type_info)(rig_type type);
    // Converts `count` packed elements, a whole number of blocks, to floats.
    void (*decode)(rig_type type, const void *source, float *out, int64_t count);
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

    // For run() on a device that reads host memory: gives the CPU some nodes that the device turns
    // out to be unable to run. They count as the CPU's. If accept() now declines one, later graphs
    // are placed afresh. It may reuse the workspace.
    rig_status (*run_on_cpu)(struct rig_context *context, const rig_region *nodes, rig_why *why);
    // For pack(): the sum of packed_size over this weight and those that the plan has yet to pack.
    size_t size_to_pack;
} rig_context;

// ---- What a driver offers Outrigger -----------------------------------------------------------

// One change to the list of passes that docs/architecture.md gives.
typedef struct rig_pass_edit {
    const char *name;
    // With `run`, a pass of the driver's own, which goes before the pass that `before` names. It
    // may rewrite any node's op, params and terms, and the graph is verified afterwards. Without
    // `run`, the pass called `name` is left out.
    void (*run)(void *device, const rig_region *graph);
    const char *before;
} rig_pass_edit;

// Sends a chain of nodes to a library, before fusion can change them.
typedef struct rig_dispatch_rule {
    // Names from the text form, such as "conv add relu": an op, and then up to seven functions,
    // each applied by the only reader of the one before. The chain then fuses with nothing else.
    const char *pattern;
    // Whether the library should have these nodes at these sizes, or why not. NULL for always.
    // It is asked again when sizes change, and only once accept() has taken the first node with
    // node->rule set.
    bool (*condition)(void *device, const rig_region *chain, rig_why *why);
    const char *provider; // the library's name
} rig_dispatch_rule;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): its order is fixed
typedef struct rig_device_info {
    char description[128];
    // The device cannot read host memory, and has alloc, free, upload and download.
    bool own_memory;
    size_t max_block_size; // the most that one alloc() can give; 0 for no limit
    // Real hardware that beats the CPU, which `auto` may choose.
    bool automatic;
    // Any call may come from several threads at once. Otherwise they come one at a time, except
    // for accept() and memory().
    bool concurrent;
    // The driver gains from running as one kernel: a NORM that gives the activations, then
    // MATMULs that share them. Each of these reads no other's result, except that a MATMUL may
    // have the result of the one before as an argument, element for element.
    bool joins_matmuls;
    // For placement: the time to start a region, and to move a byte to or from own memory.
    double launch_seconds;
    double seconds_per_byte;
    // Asks for norms, or softmaxes, as maps and reductions.
    bool decomposes_norms, decomposes_softmaxes;
    const rig_pass_edit *pass_edits; // ends with a NULL name; may be NULL

    // The driver itself uses the processor to ready its operands and finish its results. So an
    // expression, store or leading norm may fuse with its nodes even though it declines them alone.
    bool uses_cpu;
    bool wants_big_cores; // slow cores hold its work up, so on big.LITTLE chips they are left idle
    size_t packed_capacity; // the most that all packed weights may take; 0 for no limit
    // The speed of the processor beside this device, for placement; 0 if the driver does not know.
    double cpu_operations_per_second, cpu_bytes_per_second;

    // The first row that fits a node wins. Ends with a NULL pattern; may be NULL.
    const rig_dispatch_rule *dispatch_table;
    // Asks for convolutions in NCHW4c and OIHW4o, and for the pools and maps that follow them in
    // NCHW4c. accept() is asked about each, and about the copies that convert.
    bool packs_channels;
    // A bit for each texture scope that alloc_texture() offers, and the most that it can make.
    uint32_t scopes;
    rig_texture_size largest_texture;

    // It has threads, or state outside the process. So a forked child's work is refused, and
    // nothing of the parent's is freed there.
    bool lost_in_fork;

    // prepare() reads no term's number and no floating-point parameter, so bind() is enough when
    // those change. Otherwise the region is released and prepared again.
    bool binds_scalars;
} rig_device_info;

// Arrives zeroed.
typedef struct rig_offer {
    double seconds;     // how long the node would take; 0 asks for it whatever the CPU could do
    uint32_t layout;    // nonzero asks for a constant src[0] to be packed; the meaning is yours
    size_t packed_size; // how much of the host's memory that takes
    // If the device rounds more coarsely than ggml does: the error of a product of well-behaved
    // data, as a share of its norm. `outrigger check` holds the device to it, and says so.
    double error;
    size_t packed_own_size; // how much of the device's own memory the packed src[0] takes
    bool prefers_host;      // for the cpu driver: at these sizes the host's own kernel is faster
} rig_offer;

// For `outrigger explain`: each is what was chosen, and why. Arrives empty.
typedef struct rig_choices {
    rig_why kernel, layout, precision;
} rig_choices;

// For `outrigger bench`.
typedef struct rig_calibration {
    double cpu_operations_per_second, cpu_bytes_per_second; // just measured
    bool saves; // keep the results, for this machine's later runs
} rig_calibration;

// `device` is whatever open() gave. Entries marked optional may be NULL.
typedef struct rig_driver {
    int version; // RIG_DRIVER_VERSION
    size_t size; // sizeof(rig_driver)
    const char *name;

    // Opens device number `index` and fills the zeroed *info. RIG_NOT_FOUND if there is none.
    rig_status (*open)(const rig_services *services, int index, void **out_device,
                       rig_device_info *info, rig_why *why);
    void (*close)(void *device);
    // Optional; without it the figures are the host's.
    void (*memory)(void *device, size_t *out_free, size_t *out_total);

    // Says whether the device computes all three steps of `node` correctly at these sizes, or why
    // not. Addresses are not known yet. It is asked again whenever sizes change, so it must be
    // cheap and give the same answer every time, unless the device has failed meanwhile.
    bool (*accept)(void *device, const rig_node *node, rig_offer *offer, rig_why *why);

    // Only with own_memory. Transfers finish before they return.
    rig_status (*alloc)(void *device, size_t size, void **out_block, rig_why *why);
    void (*free)(void *device, void *block);
    rig_status (*upload)(void *device, rig_address to, const void *from, size_t size, rig_why *why);
    rig_status (*download)(void *device, void *to, rig_address from, size_t size, rig_why *why);

    // Optional. Packs node->src[0], read at its `host` address, or gives NULL to use it as it is.
    // The result serves every node with that weight and layout until the weight is rewritten or
    // freed. A packed weight gets no plain copy on the device.
    rig_status (*pack)(void *device, rig_context *context, const rig_node *node, uint32_t layout,
                       void **out_packed, rig_why *why);
    void (*free_packed)(void *packed);

    // Optional, once a plan: does the work that depends on neither sizes nor addresses. `region`
    // and its nodes stay in place until release().
    rig_status (*prepare)(void *device, const rig_region *region, void **out_program, rig_why *why);
    // Optional. Sizes, strides, addresses or scalars in the region have been set or changed.
    // If it finds that accept() must now decline a node, such as one whose kernel does not compile,
    // RIG_UNSUPPORTED has the graph placed afresh.
    rig_status (*bind)(void *device, const rig_region *region, void *program, rig_why *why);
    // Runs the region to completion. Some of its nodes may have no elements.
    rig_status (*run)(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why);
    void (*release)(void *device, void *program); // optional

    // Optional. Says how a bound node is computed.
    void (*describe)(void *device, const rig_node *node, rig_choices *choices);

    // Optional. Prints what a report of a fault should say of this machine, in lines that start
    // with two spaces.
    void (*introduce)(void *device, FILE *page);
    // Optional. Measures the constants behind its offers, and prints them likewise.
    rig_status (*calibrate)(void *device, rig_context *context, const rig_calibration *request,
                            FILE *page, rig_why *why);

    // Only with `scopes`. Gives a block for free(), which is never uploaded or downloaded.
    rig_status (*alloc_texture)(void *device, const rig_texture_size *size, void **out_block,
                                rig_why *why);
} rig_driver;

// A driver in a library of its own defines this, and is chosen by the library's path.
__attribute__((visibility("default"))) const rig_driver *rig_driver_entry(void);

// ---- Helpers ----------------------------------------------------------------------------------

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

#ifdef __cplusplus
}
#endif

#endif
