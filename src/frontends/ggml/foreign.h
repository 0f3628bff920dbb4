// Tensors in host memory that is not in one of our buffers. ggml's scheduler gives us one when an
// op works in place on a tensor of the CPU's, and a program may compute any graph on any backend.
#ifndef RIG_FRONTENDS_GGML_FOREIGN_H
#define RIG_FRONTENDS_GGML_FOREIGN_H

#include "frontends/ggml/plugin.h"

// The memory that one backend has met. Start from a zeroed one.
typedef struct rig_foreign {
    struct rig_wrapper *wrappers;
    uint64_t n_graphs;
} rig_foreign;

// Gives lent memory that holds `tensor`, or NULL if the host cannot address that.
rig_status rig_foreign_wrap(rig_foreign *foreign, rig_device *device, const ggml_tensor *tensor,
                            rig_memory **out_memory, rig_why *why);

// Call before each graph is imported. Nobody says when such memory is freed, so what has gone
// unused for long is forgotten.
void rig_foreign_age(rig_foreign *foreign);
void rig_foreign_free(rig_foreign *foreign);

#endif
