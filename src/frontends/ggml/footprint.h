// What a host must count against a device's own memory, if all that it fits there is to run.
#ifndef RIG_FRONTENDS_GGML_FOOTPRINT_H
#define RIG_FRONTENDS_GGML_FOOTPRINT_H

#include "frontends/ggml/host.h"
#include "runtime/device.h"

// The bytes that a tensor takes. A quantised weight may take more once it is packed.
size_t rig_footprint_of(const rig_device *device, const ggml_tensor *tensor);

// How much of the free memory the host may have. The rest is for the driver's scratch and metadata,
// and for the gaps between blocks.
static inline size_t rig_room_for_host(size_t available) {
    size_t kept = available / 32 + (32 << 20);
    return available > kept ? available - kept : 0;
}

#endif
