// Writes a kernel as a SPIR-V compute shader, shaped as glslang's are: structured control flow and
// function variables, in version 1.0, or 1.3 if it uses a feature that came later.
//
// Its entry point is "main". In descriptor set 0, binding 0 is the metadata, as a uniform buffer,
// and binding n + 1 is the kernel's binding n, as a storage buffer. The one push constant is the
// number of the dispatch's first group.
#ifndef RIG_GPU_EMIT_SPIRV_H
#define RIG_GPU_EMIT_SPIRV_H

#include "gpu/kir/kernel.h"

// The words are in the kernel's arena. NULL if memory ran out.
const uint32_t *rig_emit_spirv(rig_kernel *kernel, uint32_t device_features, size_t *out_size);

#endif
