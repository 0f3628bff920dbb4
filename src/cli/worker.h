// A child process that holds the device for `outrigger check`, so that a driver that crashes or
// hangs costs one case.
#ifndef RIG_CLI_WORKER_H
#define RIG_CLI_WORKER_H

#include "diagnostics/conformance/capture.h"
#include "diagnostics/conformance/suite.h"

#include <sys/types.h>

typedef struct rig_worker {
    // The owner sets these, and zeroes the rest.
    int index;                  // among the chosen devices
    int timeout;                // in seconds, for any one request
    const rig_capture *capture; // for RIG_REPLAY

    pid_t pid; // 0 unless it is running
    int socket;
    bool is_lost, has_hung; // in the latest request, by a crash or a hang; and by the second
    int n_devices;
    char name[48];
} rig_worker;

typedef enum rig_request {
    RIG_INTRODUCE, // prints the head of the device's page
    RIG_ASK,       // whether the device accepts the case
    RIG_JUDGE,
    RIG_SAVE, // the case's wrong region, to the file that the case's name gives
    RIG_REPLAY,
} rig_request;

// RIG_INVALID if the settings are wrong or the device does not open, and RIG_DEVICE_ERROR if the
// driver crashes or hangs.
rig_status rig_start_worker(rig_worker *worker, rig_why *why);

// Starts the worker if need be. A failure ends it, since the driver may have damaged its memory.
rig_finding rig_ask_worker(rig_worker *worker, rig_request request, const rig_test_case *given);

// Closes the device, and fails if the driver crashes or hangs in that.
rig_status rig_stop_worker(rig_worker *worker, rig_why *why);

#endif
