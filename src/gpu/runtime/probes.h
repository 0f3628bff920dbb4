// Known-answer tests of what kernels are built from, which run when a device is opened.
#ifndef RIG_GPU_RUNTIME_PROBES_H
#define RIG_GPU_RUNTIME_PROBES_H

#include "gpu/runtime/gpu.h"

// Takes from gpu->limits each feature that fails, with a warning. Fails if the basics do.
rig_status rig_probe_device(rig_gpu *gpu, rig_why *why);

#endif
