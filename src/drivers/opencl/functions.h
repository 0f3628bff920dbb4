// The OpenCL functions that the driver looks up at run time, so that it links no loader.
#ifndef RIG_DRIVERS_OPENCL_FUNCTIONS_H
#define RIG_DRIVERS_OPENCL_FUNCTIONS_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

// clang-format off
#define CL_FUNCTIONS(X) \
    X(GetPlatformIDs) X(GetDeviceIDs) X(GetDeviceInfo) X(CreateContext) X(ReleaseContext) \
    X(CreateCommandQueue) X(ReleaseCommandQueue) X(CreateBuffer) X(CreateImage) \
    X(ReleaseMemObject) X(CreateProgramWithSource) X(CreateProgramWithBinary) X(BuildProgram) \
    X(GetProgramInfo) X(GetProgramBuildInfo) X(ReleaseProgram) X(CreateKernel) \
    X(GetKernelWorkGroupInfo) X(SetKernelArg) X(ReleaseKernel) X(EnqueueWriteBuffer) \
    X(EnqueueReadBuffer) X(EnqueueNDRangeKernel) X(WaitForEvents) X(ReleaseEvent) X(Flush) \
    X(Finish)
// clang-format on

typedef struct cl_functions {
#define CL_MEMBER(name) __typeof__(cl##name) *name; // NOLINT(bugprone-macro-parentheses)
    CL_FUNCTIONS(CL_MEMBER)
#undef CL_MEMBER
} cl_functions;

#endif
