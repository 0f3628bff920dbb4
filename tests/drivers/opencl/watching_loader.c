// Stands in front of the OpenCL loader; see watching.h. FAULTY_WITH may be dot or textures, and
// FAULT may also be cramp, which allows a kernel only 64 threads, or refuse, which gives the error
// in REFUSAL when it is enqueued. These make it another device:
//
//     DEVICE_NAME, DEVICE_VERSION
//     IMAGE_SIDE      in texels; 0 for no images
//     REFUSED_WIDTH   of images that it will not make after all
#include "drivers/gpu/watching.h"
#include "drivers/opencl/functions.h"

#include <dlfcn.h>

static cl_functions real;
static __typeof__(clGetKernelInfo) *real_kernel_info;
static bool is_faulty; // the latest program

static cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *out_size) {
    if (out && size <= room)
        memcpy(out, value, size);
    if (out_size)
        *out_size = size;
    return CL_SUCCESS;
}

static cl_int GetDeviceInfo(cl_device_id device, uint32_t question, size_t room, void *out,
                            size_t *out_size) {
    const char *text = question == CL_DEVICE_NAME      ? getenv("DEVICE_NAME")
                       : question == CL_DEVICE_VERSION ? getenv("DEVICE_VERSION")
                                                       : NULL;
    long side = number_in("IMAGE_SIDE", -1);
    if (text)
        return answer(text, strlen(text) + 1, room, out, out_size);
    if (side >= 0 && question == CL_DEVICE_IMAGE2D_MAX_WIDTH)
        return answer(&(size_t){side}, sizeof(size_t), room, out, out_size);
    if (side == 0 && question == CL_DEVICE_IMAGE_SUPPORT)
        return answer(&(uint32_t){0}, sizeof(uint32_t), room, out, out_size);
    return real.GetDeviceInfo(device, question, room, out, out_size);
}

#define MAY_FAIL()                                                                                 \
    if (fails_now())                                                                               \
    return CL_OUT_OF_RESOURCES

static bool cannot_make(size_t size, cl_int *result) {
    *result = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    seen.made++;
    return fails_now() || !has_room_for(size);
}

static cl_command_queue CreateCommandQueue(cl_context context, cl_device_id device,
                                           uint64_t properties, cl_int *result) {
    return cannot_make(0, result) ? NULL
                                  : real.CreateCommandQueue(context, device, properties, result);
}

static cl_mem CreateBuffer(cl_context context, uint64_t flags, size_t size, void *bytes,
                           cl_int *result) {
    return cannot_make(size, result) ? NULL
                                     : real.CreateBuffer(context, flags, size, bytes, result);
}

static cl_mem CreateImage(cl_context context, uint64_t flags, const cl_image_format *format,
                          const cl_image_desc *info, void *bytes, cl_int *result) {
    *result = CL_INVALID_IMAGE_SIZE;
    if ((long)info->image_width == number_in("REFUSED_WIDTH", 0))
        return NULL;
    return cannot_make(16 * info->image_width * info->image_height * info->image_array_size, result)
               ? NULL
               : real.CreateImage(context, flags, format, info, bytes, result);
}

static cl_kernel CreateKernel(cl_program program, const char *name, cl_int *result) {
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
static cl_program CreateProgramWithSource(cl_context context, uint32_t count, const char **sources,
                                          const size_t *sizes, cl_int *result) {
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
    cl_program program =
        real.CreateProgramWithSource(context, count, (const char **)&source, sizes, result);
    free(source);
    return program;
}

static cl_program CreateProgramWithBinary(cl_context context, uint32_t count,
                                          const cl_device_id *devices, const size_t *sizes,
                                          const unsigned char **binaries, cl_int *each,
                                          cl_int *result) {
    is_faulty = false;
    seen.cached += (long)*sizes;
    return real.CreateProgramWithBinary(context, count, devices, sizes, binaries, each, result);
}

static cl_int GetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, uint32_t question,
                                     size_t room, void *out, size_t *out_size) {
    if (is_faulty && is_set_to("FAULT", "cramp"))
        return answer(&(size_t){64}, sizeof(size_t), room, out, out_size);
    return real.GetKernelWorkGroupInfo(kernel, device, question, room, out, out_size);
}

static cl_int SetKernelArg(cl_kernel kernel, uint32_t number, size_t size, const void *value) {
    MAY_FAIL();
    seen.begun++;
    return real.SetKernelArg(kernel, number, size, value);
}

static cl_int EnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, uint32_t waits,
                                 size_t offset, size_t size, const void *bytes, uint32_t count,
                                 const cl_event *events, cl_event *event) {
    MAY_FAIL();
    return real.EnqueueWriteBuffer(queue, buffer, waits, offset, size, bytes, count, events, event);
}

static bool is_refused(cl_kernel kernel) {
    static char source[1 << 20];
    cl_program program;
    return is_set_to("FAULT", "refuse") &&
           real_kernel_info(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, NULL) ==
               CL_SUCCESS &&
           real.GetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof source, source, NULL) ==
               CL_SUCCESS &&
           has_the_fault(source);
}

static cl_int EnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, uint32_t rank,
                                   const size_t *first, const size_t *all, const size_t *group,
                                   uint32_t count, const cl_event *events, cl_event *event) {
    MAY_FAIL();
    if (is_refused(kernel))
        return (cl_int)number_in("REFUSAL", CL_OUT_OF_RESOURCES);
    return real.EnqueueNDRangeKernel(queue, kernel, rank, first, all, group, count, events, event);
}

static cl_int WaitForEvents(uint32_t count, const cl_event *events) {
    cl_int result = real.WaitForEvents(count, events);
    return is_lost_on_submitting() ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : result;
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
#define FIND(name)                                                                                 \
    symbol = dlsym(library, "cl" #name);                                                           \
    memcpy(&real.name, &symbol, sizeof symbol);
    CL_FUNCTIONS(FIND)
    symbol = dlsym(library, "clGetKernelInfo");
    memcpy(&real_kernel_info, &symbol, sizeof symbol);
}

// No function has more than nine parameters, and each is passed as a word. The C names differ
// from the symbols, because the header declares the true types.
#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i
typedef long any_function(WORDS);
#define EXPORT(name)                                                                               \
    __attribute__((visibility("default"))) any_function export_##name __asm__("cl" #name);         \
    long export_##name(WORDS) {                                                                    \
        any_function *function;                                                                    \
        memcpy(&function, watching.name ? &watching.name : &real.name, sizeof function);           \
        return function(a, b, c, d, e, f, g, h, i);                                                \
    }
CL_FUNCTIONS(EXPORT)
