// The part of OpenCL 1.2's binary interface that the driver uses, so that it builds with no SDK.
#ifndef RIG_DRIVERS_OPENCL_ABI_H
#define RIG_DRIVERS_OPENCL_ABI_H

#include <stddef.h>
#include <stdint.h>

typedef int32_t cl_result;
typedef void *cl_handle;

enum {
    CL_SUCCESS = 0,
    CL_DEVICE_NOT_AVAILABLE = -2,
    CL_ALLOCATION_FAILURE = -4,
    CL_OUT_OF_RESOURCES = -5,
    CL_OUT_OF_HOST_MEMORY = -6,
    CL_EARLIER_COMMAND_FAILED = -14,
};

// What can be asked about a device, program or kernel.
enum {
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_GROUP_THREADS = 0x1004,
    CL_DEVICE_GROUP_SIZES = 0x1005,
    CL_DEVICE_READ_IMAGES = 0x100e,
    CL_DEVICE_ALLOCATION_SIZE = 0x1010,
    CL_DEVICE_IMAGE_WIDTH = 0x1011,
    CL_DEVICE_IMAGE_HEIGHT = 0x1012,
    CL_DEVICE_HAS_IMAGES = 0x1016,
    CL_DEVICE_ARGUMENT_SIZE = 0x1017,
    CL_DEVICE_MEMORY_SIZE = 0x101f,
    CL_DEVICE_SHARED_SIZE = 0x1023,
    CL_DEVICE_IS_LITTLE_ENDIAN = 0x1026,
    CL_DEVICE_IS_AVAILABLE = 0x1027,
    CL_DEVICE_HAS_COMPILER = 0x1028,
    CL_DEVICE_NAME = 0x102b,
    CL_DEVICE_DRIVER_VERSION = 0x102d,
    CL_DEVICE_VERSION = 0x102f,
    CL_DEVICE_EXTENSIONS = 0x1030,
    CL_DEVICE_SHARES_MEMORY = 0x1035,
    CL_DEVICE_BUFFER_TEXELS = 0x1040,
    CL_DEVICE_IMAGE_LAYERS = 0x1041,
    CL_PROGRAM_BINARY_SIZES = 0x1165,
    CL_PROGRAM_BINARIES = 0x1166,
    CL_PROGRAM_BUILD_LOG = 0x1183,
    CL_KERNEL_GROUP_THREADS = 0x11b0,
};

enum { CL_CPU = 2, CL_GPU = 4, CL_ACCELERATOR = 8 };
enum { CL_CONTEXT_PLATFORM = 0x1084 };
enum { CL_READ_WRITE = 1, CL_READ_ONLY = 4 };
enum { CL_RGBA = 0x10b5, CL_UINT32 = 0x10dc, CL_FLOAT = 0x10de };
enum { CL_IMAGE_2D_ARRAY = 0x10f3, CL_IMAGE_OVER_BUFFER = 0x10f6 };

typedef struct cl_format {
    uint32_t order, type;
} cl_format;

typedef struct cl_image_info {
    uint32_t type;
    size_t width, height, depth, layers, row_pitch, slice_pitch;
    uint32_t n_levels, n_samples;
    cl_handle buffer;
} cl_image_info;

// The last three parameters of a command: events to wait for, and its own.
#define CL_EVENTS uint32_t, const cl_handle *, cl_handle *

// clang-format off
#define CL_FUNCTIONS(F)                                                                            \
    F(cl_result, GetPlatformIDs, (uint32_t, cl_handle *, uint32_t *))                              \
    F(cl_result, GetDeviceIDs, (cl_handle, uint64_t, uint32_t, cl_handle *, uint32_t *))           \
    F(cl_result, GetDeviceInfo, (cl_handle, uint32_t, size_t, void *, size_t *))                   \
    F(cl_handle, CreateContext,                                                                    \
      (const intptr_t *, uint32_t, const cl_handle *, void *, void *, cl_result *))                \
    F(cl_result, ReleaseContext, (cl_handle))                                                      \
    F(cl_handle, CreateCommandQueue, (cl_handle, cl_handle, uint64_t, cl_result *))                \
    F(cl_result, ReleaseCommandQueue, (cl_handle))                                                 \
    F(cl_handle, CreateBuffer, (cl_handle, uint64_t, size_t, void *, cl_result *))                 \
    F(cl_handle, CreateImage,                                                                      \
      (cl_handle, uint64_t, const cl_format *, const cl_image_info *, void *, cl_result *))        \
    F(cl_result, ReleaseMemObject, (cl_handle))                                                    \
    F(cl_handle, CreateProgramWithSource,                                                          \
      (cl_handle, uint32_t, const char **, const size_t *, cl_result *))                           \
    F(cl_handle, CreateProgramWithBinary,                                                          \
      (cl_handle, uint32_t, const cl_handle *, const size_t *, const char **, cl_result *,         \
       cl_result *))                                                                               \
    F(cl_result, BuildProgram,                                                                     \
      (cl_handle, uint32_t, const cl_handle *, const char *, void *, void *))                      \
    F(cl_result, GetProgramInfo, (cl_handle, uint32_t, size_t, void *, size_t *))                  \
    F(cl_result, GetProgramBuildInfo, (cl_handle, cl_handle, uint32_t, size_t, void *, size_t *))  \
    F(cl_result, ReleaseProgram, (cl_handle))                                                      \
    F(cl_handle, CreateKernel, (cl_handle, const char *, cl_result *))                             \
    F(cl_result, GetKernelWorkGroupInfo,                                                           \
      (cl_handle, cl_handle, uint32_t, size_t, void *, size_t *))                                  \
    F(cl_result, SetKernelArg, (cl_handle, uint32_t, size_t, const void *))                        \
    F(cl_result, ReleaseKernel, (cl_handle))                                                       \
    F(cl_result, EnqueueWriteBuffer,                                                               \
      (cl_handle, cl_handle, uint32_t, size_t, size_t, const void *, CL_EVENTS))                   \
    F(cl_result, EnqueueReadBuffer,                                                                \
      (cl_handle, cl_handle, uint32_t, size_t, size_t, void *, CL_EVENTS))                         \
    F(cl_result, EnqueueNDRangeKernel,                                                             \
      (cl_handle, cl_handle, uint32_t, const size_t *, const size_t *, const size_t *, CL_EVENTS)) \
    F(cl_result, WaitForEvents, (uint32_t, const cl_handle *))                                     \
    F(cl_result, ReleaseEvent, (cl_handle))                                                        \
    F(cl_result, Finish, (cl_handle))
// clang-format on

typedef struct cl_functions {
#define CL_MEMBER(result, name, parameters) result(*name) parameters; // NOLINT
    CL_FUNCTIONS(CL_MEMBER)
#undef CL_MEMBER
} cl_functions;

#endif
