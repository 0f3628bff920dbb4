// Writes a kernel as OpenCL C 1.2, with a statement for each instruction.
//
// Its name is "run". Argument 0 is the number of the dispatch's first group. Then come the metadata
// and each binding in turn. A texture is an array of 2-D images. Anything else is a buffer and how
// many quads into it the binding starts, followed, if it is fetched, by a 1-D image over all of it.
#ifndef RIG_GPU_EMIT_OPENCL_C_H
#define RIG_GPU_EMIT_OPENCL_C_H

#include "gpu/kir/kernel.h"

// For free(). NULL if memory ran out. The kernel must not use subgroups.
char *rig_emit_opencl_c(const rig_kernel *kernel);

#endif
