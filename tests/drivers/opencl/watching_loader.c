// Stands in front of the OpenCL loader; see watching.h. FAULTY_WITH may be dot or textures, and
// FAULT may also be cramp, which allows a kernel only 64 threads, or refuse, which gives the error
// in REFUSAL when it is enqueued. These make it another device:
//
//     DEVICE_NAME, DEVICE_VERSION
//     IMAGE_SIDE      in texels; 0 for no images
//     REFUSED_WIDTH   of images that it will not make after all
#include "drivers/gpu/watching.h"
#include "drivers/opencl/abi.h"

#include <dlfcn.h>

enum { CL_INVALID_IMAGE_SIZE = -40, CL_PROGRAM_SOURCE = 0x1164, CL_KERNEL_PROGRAM = 0x1194 };

static cl_functions real;
static cl_result (*real_kernel_info)(cl_handle, uint32_t, size_t, void *, size_t *);
static bool is_faulty; // the latest program

static cl_result answer(const void *value, size_t size, size_t room, void *out, size_t *out_size) {
    if (out && size <= room)
        memcpy(out, value, size);
    if (out_size)
        *out_size = size;
    return CL_SUCCESS;
}

static cl_result GetDeviceInfo(cl_handle device, uint32_t question, size_t room, void *out,
                               size_t *out_size) {
    const char *text = question == CL_DEVICE_NAME      ? getenv("DEVICE_NAME")
                       : question == CL_DEVICE_VERSION ? getenv("DEVICE_VERSION")
                                                       : NULL;
    long side = number_in("IMAGE_SIDE", -1);
    if (text)
        return answer(text, strlen(text) + 1, room, out, out_size);
    if (side >= 0 && question == CL_DEVICE_IMAGE_WIDTH)
        return answer(&(size_t){side}, sizeof(size_t), room, out, out_size);
    if (side == 0 && question == CL_DEVICE_HAS_IMAGES)
        return answer(&(uint32_t){0}, sizeof(uint32_t), room, out, out_size);
    return real.GetDeviceInfo(device, question, room, out, out_size);
}

#define MAY_FAIL()                                                                                 \
    if (fails_now())                                                                               \
    return CL_OUT_OF_RESOURCES

static bool cannot_make(size_t size, cl_result *result) {
    *result = CL_ALLOCATION_FAILURE;
    seen.made++;
    return fails_now() || !has_room_for(size);
}

static cl_handle CreateCommandQueue(cl_handle context, cl_handle device, uint64_t properties,
                                    cl_result *result) {
    return cannot_make(0, result) ? NULL
                                  : real.CreateCommandQueue(context, device, properties, result);
}

static cl_handle CreateBuffer(cl_handle context, uint64_t flags, size_t size, void *bytes,
                              cl_result *result) {
    return cannot_make(size, result) ? NULL
                                     : real.CreateBuffer(context, flags, size, bytes, result);
}

static cl_handle CreateImage(cl_handle context, uint64_t flags, const cl_format *format,
                             const cl_image_info *info, void *bytes, cl_result *result) {
    *result = CL_INVALID_IMAGE_SIZE;
    if ((long)info->width == number_in("REFUSED_WIDTH", 0))
        return NULL;
    return cannot_make(16 * info->width * info->height * info->layers, result)
               ? NULL
               : real.CreateImage(context, flags, format, info, bytes, result);
}

static cl_handle CreateKernel(cl_handle program, const char *name, cl_result *result) {
    return cannot_make(0, result) ? NULL : real.CreateKernel(program, name, result);
}

static void replace(char *source, const char *old, const char *new) {
    for (char *at = strstr(source, old); at; at = strstr(at, old))
        memcpy(at, new, strlen(old));
}

static bool has_the_fault(const char *source) {
    char name[64] = "";
    sscanf(source, "// %63[^\n]", name);
    return is_set_to("FAULTY_KERNEL", name) &&
           (!getenv("FAULTY_WITH") ||
            (is_set_to("FAULTY_WITH", "dot") && strstr(source, "dot_bytes")) ||
            (is_set_to("FAULTY_WITH", "textures") && strstr(source, "read_image")));
}

// A miscompiled kernel takes signed bytes for unsigned ones, adds where a dot product multiplies,
// and has no border round its textures.
static cl_handle CreateProgramWithSource(cl_handle context, uint32_t count, const char **sources,
                                         const size_t *sizes, cl_result *result) {
    char *source = cannot_make(0, result) ? NULL : strdup(*sources);
    if (!source)
        return NULL;
    is_faulty = has_the_fault(source);
    if (is_faulty && is_set_to("FAULT", "reject"))
        replace(source, "void run", "vain run");
    if (is_faulty && is_set_to("FAULT", "miscompile")) {
        replace(source, "((int)(v", "(     (v");
        replace(source, "x.s0 * y.s0", "x.s0 + y.s0");
        replace(source, "CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP ",
                "CLK_ADDRESS_CLAMP_TO_EDGE                       ");
    }
    cl_handle program =
        real.CreateProgramWithSource(context, count, (const char **)&source, sizes, result);
    free(source);
    return program;
}

static cl_handle CreateProgramWithBinary(cl_handle context, uint32_t count,
                                         const cl_handle *devices, const size_t *sizes,
                                         const char **binaries, cl_result *each,
                                         cl_result *result) {
    is_faulty = false;
    seen.cached += (long)*sizes;
    return real.CreateProgramWithBinary(context, count, devices, sizes, binaries, each, result);
}

static cl_result GetKernelWorkGroupInfo(cl_handle kernel, cl_handle device, uint32_t question,
                                        size_t room, void *out, size_t *out_size) {
    if (is_faulty && is_set_to("FAULT", "cramp"))
        return answer(&(size_t){64}, sizeof(size_t), room, out, out_size);
    return real.GetKernelWorkGroupInfo(kernel, device, question, room, out, out_size);
}

static cl_result SetKernelArg(cl_handle kernel, uint32_t number, size_t size, const void *value) {
    MAY_FAIL();
    seen.begun++;
    return real.SetKernelArg(kernel, number, size, value);
}

static cl_result EnqueueWriteBuffer(cl_handle queue, cl_handle buffer, uint32_t waits,
                                    size_t offset, size_t size, const void *bytes, uint32_t count,
                                    const cl_handle *events, cl_handle *event) {
    MAY_FAIL();
    return real.EnqueueWriteBuffer(queue, buffer, waits, offset, size, bytes, count, events, event);
}

static bool is_refused(cl_handle kernel) {
    static char source[1 << 20];
    cl_handle program;
    return is_set_to("FAULT", "refuse") &&
           real_kernel_info(kernel, CL_KERNEL_PROGRAM, sizeof program, &program, NULL) ==
               CL_SUCCESS &&
           real.GetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof source, source, NULL) ==
               CL_SUCCESS &&
           has_the_fault(source);
}

static cl_result EnqueueNDRangeKernel(cl_handle queue, cl_handle kernel, uint32_t rank,
                                      const size_t *first, const size_t *all, const size_t *group,
                                      uint32_t count, const cl_handle *events, cl_handle *event) {
    MAY_FAIL();
    if (is_refused(kernel))
        return (cl_result)number_in("REFUSAL", CL_OUT_OF_RESOURCES);
    return real.EnqueueNDRangeKernel(queue, kernel, rank, first, all, group, count, events, event);
}

static cl_result WaitForEvents(uint32_t count, const cl_handle *events) {
    cl_result result = real.WaitForEvents(count, events);
    return is_lost_on_submitting() ? CL_EARLIER_COMMAND_FAILED : result;
}

static const cl_functions watching = {.GetDeviceInfo = GetDeviceInfo,
                                      .CreateCommandQueue = CreateCommandQueue,
                                      .CreateBuffer = CreateBuffer,
                                      .CreateImage = CreateImage,
                                      .CreateKernel = CreateKernel,
                                      .CreateProgramWithSource = CreateProgramWithSource,
                                      .CreateProgramWithBinary = CreateProgramWithBinary,
                                      .GetKernelWorkGroupInfo = GetKernelWorkGroupInfo,
                                      .SetKernelArg = SetKernelArg,
                                      .EnqueueWriteBuffer = EnqueueWriteBuffer,
                                      .EnqueueNDRangeKernel = EnqueueNDRangeKernel,
                                      .WaitForEvents = WaitForEvents};

__attribute__((constructor)) static void find_the_real_ones(void) {
    void *library = dlopen(getenv("REAL_LOADER"), RTLD_NOW), *symbol;
#define FIND(result, name, parameters)                                                             \
    symbol = dlsym(library, "cl" #name);                                                           \
    memcpy(&real.name, &symbol, sizeof symbol);
    CL_FUNCTIONS(FIND)
    symbol = dlsym(library, "clGetKernelInfo");
    memcpy(&real_kernel_info, &symbol, sizeof symbol);
}

// No function has more than nine parameters, and each is passed as a word.
#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i
typedef long any_function(WORDS);
#define EXPORT(result, name, parameters)                                                           \
    __attribute__((visibility("default"))) any_function cl##name;                                  \
    long cl##name(WORDS) {                                                                         \
        any_function *function;                                                                    \
        memcpy(&function, watching.name ? &watching.name : &real.name, sizeof function);           \
        return function(a, b, c, d, e, f, g, h, i);                                                \
    }
CL_FUNCTIONS(EXPORT)
