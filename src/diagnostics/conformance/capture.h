// A region cut out of a running plan, with the contents of everything that it touches.
#ifndef RIG_DIAGNOSTICS_CONFORMANCE_CAPTURE_H
#define RIG_DIAGNOSTICS_CONFORMANCE_CAPTURE_H

#include "runtime/plan.h"

// Starts zeroed. Every function leaves one that rig_capture_free() can take.
typedef struct rig_capture {
    // As in a file: a line giving the format, the graph's text, a zero byte, and then the bytes of
    // each value in the order declared.
    char *text;
    size_t size;
    rig_graph *graph;
    const rig_tensor **live; // by value id, a tensor in the plan; NULL if this came from a file
} rig_capture;

void rig_capture_free(rig_capture *capture);

// Call these just before and just after `device` runs the region. The second gives
// RIG_DEVICE_ERROR if the results are not the reference's.
rig_status rig_capture_region(rig_capture *capture, rig_device *device, const rig_region *region,
                              rig_why *why);
rig_status rig_capture_verify(const rig_capture *capture, rig_device *device, int n_threads,
                              rig_why *why);

rig_status rig_capture_load(rig_capture *capture, const char *path, rig_why *why);
// Runs it on `device` again, and compares as rig_capture_verify() does.
rig_status rig_capture_replay(const rig_capture *capture, rig_device *device, rig_why *why);

#endif
