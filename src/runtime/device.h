// An open device, and the calls into its driver that need a lock or a count.
#ifndef RIG_RUNTIME_DEVICE_H
#define RIG_RUNTIME_DEVICE_H

#include "outrigger/ext/calibration.h"
#include "outrigger/ext/dispatch.h"
#include "outrigger/ext/passes.h"
#include "outrigger/ext/shared_cpu.h"
#include "outrigger/ext/textures.h"
#include "outrigger/outrigger.h"
#include "util/counters.h"

#include <pthread.h>

// Memory that is set aside for weights, in bytes: the host's in either form, and the packed part.
typedef struct rig_allotment {
    size_t resident, packed;
} rig_allotment;

struct rig_device {
    const rig_driver *driver;
    void *state;
    rig_device_info info;
    // What `info` points to.
    rig_textures_ext textures;
    rig_dispatch_ext dispatch;
    rig_shared_cpu_ext shared_cpu;
    rig_calibration_ext calibration;
    rig_passes_ext passes;

    char name[48];
    unsigned generation; // of the process that opened it
    rig_device *cpu;     // runs what this device does not; may be the device itself

    // Advances whenever something that a bound plan may point to, or rely on, changes.
    _Atomic uint64_t epoch;
    _Atomic uint64_t n_copies, bytes_moved; // to and from its own memory
    _Atomic uint64_t n_runs;                // of any plan
    pthread_mutex_t lock;
    rig_allotment allotted; // to all models together; under the lock
};

// The driver stays loaded for the life of the process.
rig_status rig_load_driver(const char *path, const rig_driver **out_driver, rig_why *why);

// `index` is the device's number within its driver.
rig_status rig_device_open_driver(const rig_driver *driver, int index, rig_device **out_device,
                                  rig_why *why);

// The same with no CPU beside it, for a device that is given only what it must run.
rig_status rig_device_open_alone(const rig_driver *driver, int index, rig_device **out_device,
                                 rig_why *why);

// Opens every device in a comma list, or none.
#define RIG_MAX_DEVICES 8
rig_status rig_devices_open(const char *list, rig_device *out_devices[RIG_MAX_DEVICES],
                            int *out_count, rig_why *why);

void rig_device_memory(rig_device *device, size_t *out_free, size_t *out_total);
bool rig_device_accepts(const rig_device *device, const rig_node *node, rig_offer *out_offer,
                        rig_why *why);
// The driver's describe(), and why the runtime did not let it repack.
void rig_device_describe(const rig_device *device, const rig_node *node, rig_choices *choices);

// Whether the condition of the rule on a chain's first node holds.
bool rig_device_wants(rig_device *device, const rig_region *chain, rig_why *why);

// is_inherited is true in a forked child that must not call the driver. check_process then fails,
// and says why.
bool rig_device_is_inherited(const rig_device *device);
rig_status rig_device_check_process(const rig_device *device, rig_why *why);

// Brackets any other call into the driver.
void rig_device_enter(rig_device *device);
void rig_device_leave(rig_device *device);

rig_status rig_device_alloc(rig_device *device, size_t size, void **out_block, rig_why *why);
void rig_device_free(rig_device *device, void *block);
rig_status rig_device_copy(rig_device *device, bool is_upload, rig_address own, void *host,
                           size_t size, rig_why *why);

#endif
