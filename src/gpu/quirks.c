// What is known to be wrong with vendors' drivers. The probes and self-tests may not provoke these
// faults, so a device that matches a row does without the feature whether they pass or not.
#include "gpu/limits.h"
#include "util/util.h"

#include <string.h>

static const struct quirk {
    const char *api;           // NULL for both
    const char *model, *other; // its name has the first, and not the second if there is one
    uint32_t features;
    bool spills; // unless it gets the smallest tiles
} quirks[] = {
    // Subgroup sums are wrong after divergent code. Source: llama.cpp 1.0.0's Vulkan backend, which
    // turns them off on Qualcomm's own driver.
    {"vulkan", "Adreno", "Turnip", RIG_GPU_SUBGROUPS, false},
    // Wrong tokens on a Pixel 10, until these were turned off together. Source:
    // https://github.com/ggml-org/llama.cpp/issues/28502
    {"vulkan", "PowerVR", NULL, RIG_GPU_MATRICES | RIG_GPU_INTEGER_DOT | RIG_GPU_MIXED_DOT, false},
    // AMD's own drivers offer matrices on GPUs that have none. Source: the same backend.
    {"vulkan", "Radeon", "RADV", RIG_GPU_MATRICES, false},
    // Source of both: the statistics of Mesa 26.2's compilers, from `make bench ARGS=shaders`.
    {NULL, "V3D", NULL, 0, true},
    {NULL, "Mali", NULL, 0, true},
};

void rig_apply_quirks(const char *api, const char *model, rig_gpu_limits *limits) {
    for (const struct quirk *q = quirks; q < quirks + RIG_COUNT_OF(quirks); q++) {
        if ((q->api && strcmp(q->api, api) != 0) || !strstr(model, q->model) ||
            (q->other && strstr(model, q->other)))
            continue;
        limits->faulty_features |= q->features;
        limits->class = q->spills ? RIG_GPU_SMALLEST : limits->class;
    }
}
