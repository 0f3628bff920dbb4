// The interface between Outrigger and a device. A driver is one `rig_driver` table: it describes
// its device, accepts or declines nodes (node.h), and runs the regions that it is given. services.h
// has what it may call, and ext/ has what only some kinds of device need.
//
// A driver lives in someone else's process. It never aborts, exits or writes to stdout.
//
// While RIG_DRIVER_VERSION stays the same, a built driver keeps working: the table does not change,
// and the structs that Outrigger passes in grow only at their ends.
#ifndef OUTRIGGER_DRIVER_H
#define OUTRIGGER_DRIVER_H

#include "services.h"

#ifdef __cplusplus
extern "C" {
#endif

#define RIG_DRIVER_VERSION 2

// For open() to fill in. Every field may be left as it arrives.
typedef struct rig_device_info {
    char description[128];
    bool own_memory;       // it cannot read host memory, and has alloc, free, upload and download
    size_t max_block_size; // the most that one alloc() can give; 0 for no limit
    // For placement: the time to start a region, and to move a byte to or from own memory.
    double launch_seconds, seconds_per_byte;
    bool automatic;     // real hardware that beats the CPU, which `auto` may choose
    bool concurrent;    // any call may come from several threads; accept() and memory() always may
    bool lost_in_fork;  // it has threads or outside state, so a forked child must not call it
    bool binds_scalars; // prepare() reads no term's number or float parameter; bind() is enough
    // It gains from running as one kernel: a NORM, then MATMULs that share its result. None of them
    // reads another's result, except the previous one's as an argument, element for element.
    bool joins_matmuls;

    // Extensions. Each points to a zeroed struct, which the header of that name in ext/ defines.
    struct rig_textures_ext *textures;
    struct rig_dispatch_ext *dispatch;
    struct rig_shared_cpu_ext *shared_cpu;
    struct rig_calibration_ext *calibration;
    struct rig_passes_ext *passes;

    bool simulated; // its times say nothing of hardware, so `outrigger compare` passes it over
} rig_device_info;

// For accept() to fill in. Arrives zeroed.
typedef struct rig_offer {
    double seconds; // how long the node would take; 0 asks for it whatever the CPU could do
    // If the device rounds more coarsely than ggml does: the error of a product of well-behaved
    // data, as a share of its norm. `outrigger check` holds the device to it, and says so.
    double error;
    uint32_t layout; // nonzero asks for a constant src[0] to be packed; the meaning is yours
    size_t packed_size, packed_own_size; // what that takes of the host's and the device's memory
} rig_offer;

// For `outrigger explain`: each is what was chosen, and why. Arrives empty.
typedef struct rig_choices {
    rig_why kernel, layout, precision;
} rig_choices;

// `device` is whatever open() gave.
typedef struct rig_driver {
    int version; // RIG_DRIVER_VERSION
    const char *name;

    // Opens device number `index`. RIG_NOT_FOUND if there is none.
    rig_status (*open)(const rig_services *services, int index, void **out_device,
                       rig_device_info *info, rig_why *why);
    void (*close)(void *device);
    // Says whether the device computes all three steps of `node` correctly at these sizes, or why
    // not. Addresses are not known yet. It is asked again whenever sizes change, so it must be
    // cheap and give the same answer every time, unless the device has failed meanwhile.
    bool (*accept)(void *device, const rig_node *node, rig_offer *offer, rig_why *why);
    // Runs the region to completion. Some of its nodes may have no elements.
    rig_status (*run)(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why);

    // ---- With own_memory. Transfers finish before they return.
    rig_status (*alloc)(void *device, size_t size, void **out_block, rig_why *why);
    void (*free)(void *device, void *block);
    rig_status (*upload)(void *device, rig_address to, const void *from, size_t size, rig_why *why);
    rig_status (*download)(void *device, void *to, rig_address from, size_t size, rig_why *why);

    // ---- The rest may be NULL.
    void (*memory)(void *device, size_t *out_free, size_t *out_total); // else the host's figures

    // Packs node->src[0], read at its `host` address, or gives NULL to use it as it is. The result
    // is node->packed for every node with that weight and layout, until the weight is rewritten or
    // freed. A packed weight gets no plain copy on the device.
    rig_status (*pack)(void *device, rig_context *context, const rig_node *node, uint32_t layout,
                       void **out_packed, rig_why *why);
    void (*free_packed)(void *packed);

    // Once a plan: does the work that depends on neither sizes nor addresses. `region` and its
    // nodes stay in place until release().
    rig_status (*prepare)(void *device, const rig_region *region, void **out_program, rig_why *why);
    // Sizes, strides, addresses or scalars have been set or changed. If accept() must now decline a
    // node, such as one whose kernel does not compile, RIG_UNSUPPORTED has the graph placed afresh.
    rig_status (*bind)(void *device, const rig_region *region, void *program, rig_why *why);
    void (*release)(void *device, void *program);

    // Says how a bound node is computed.
    void (*describe)(void *device, const rig_node *node, rig_choices *choices);
    // Prints what a bug report should say of this machine, in lines that start with two spaces.
    void (*introduce)(void *device, FILE *page);
} rig_driver;

// A driver in a library of its own defines this, and is chosen by the library's path.
__attribute__((visibility("default"))) const rig_driver *rig_driver_entry(void);

#ifdef __cplusplus
}
#endif

#endif
