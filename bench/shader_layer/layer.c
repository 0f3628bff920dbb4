// A Vulkan layer that logs what a program asks of its one device, and what the device's compiler
// made of each kernel. SHADER_LOG is a folder, which gets `events` and each pipeline's assembly. An
// event is a line of fields with tabs between them.
#define VK_NO_PROTOTYPES
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <vulkan/vk_layer.h>

#define EXPORTED __attribute__((visibility("default")))
#define OF_DEVICE(name) ((PFN_vk##name)find_for_device(device, "vk" #name))
#define OF_INSTANCE(name) ((PFN_vk##name)find_for_instance(instance, "vk" #name))

enum { MOST = 128, STRUCTURE_OF_LATER_FLAGS = 1000470005, OP_NAME = 5 };

static PFN_vkGetInstanceProcAddr find_for_instance;
static PFN_vkGetDeviceProcAddr find_for_device;
static VkInstance instance;
static VkDevice device;
static FILE *events;
static _Thread_local VkPipeline bound;

static FILE *open_log(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("SHADER_LOG"), name);
    FILE *file = fopen(path, "a");
    if (!file)
        abort();
    setvbuf(file, NULL, _IOLBF, 0);
    return file;
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info,
                               const VkAllocationCallbacks *allocator, VkInstance *out) {
    VkLayerInstanceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO ||
           link->function != VK_LAYER_LINK_INFO)
        link = (void *)link->pNext;
    find_for_instance = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    events = events ? events : open_log("events");
    instance = NULL;
    VkResult result = OF_INSTANCE(CreateInstance)(info, allocator, out);
    instance = *out;
    return result;
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkDevice *out) {
    VkLayerDeviceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO ||
           link->function != VK_LAYER_LINK_INFO)
        link = (void *)link->pNext;
    find_for_device = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;

    const char *names[MOST] = {VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME};
    bool has_statistics = false;
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++) {
        names[i + 1] = info->ppEnabledExtensionNames[i];
        has_statistics |= strcmp(names[i + 1], names[0]) == 0;
    }
    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR feature = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR,
        (void *)info->pNext, true};
    VkDeviceCreateInfo more = *info;
    more.pNext = &feature;
    more.enabledExtensionCount++;
    more.ppEnabledExtensionNames = names;
    VkResult result =
        OF_INSTANCE(CreateDevice)(physical, has_statistics ? info : &more, allocator, out);
    device = *out;
    return result;
}

static VkResult CreateShaderModule(VkDevice own, const VkShaderModuleCreateInfo *info,
                                   const VkAllocationCallbacks *allocator, VkShaderModule *out) {
    VkResult result = OF_DEVICE(CreateShaderModule)(own, info, allocator, out);
    const uint32_t *at = info->pCode + 5, *end = info->pCode + info->codeSize / 4;
    while (at < end && (*at & 0xffff) != OP_NAME)
        at += *at >> 16;
    fprintf(events, "name\t%p\t%s\n", (void *)*out, at < end ? (const char *)&at[2] : "");
    return result;
}

static void log_statistics(const VkPipelineExecutableInfoKHR *executable) {
    VkPipelineExecutableStatisticKHR all[MOST];
    uint32_t count = MOST;
    for (uint32_t i = 0; i < count; i++)
        all[i] = (VkPipelineExecutableStatisticKHR){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR};
    OF_DEVICE(GetPipelineExecutableStatisticsKHR)(device, executable, &count, all);
    for (const VkPipelineExecutableStatisticKHR *each = all; each < all + count; each++) {
        const double values[] = {each->value.b32, (double)each->value.i64, (double)each->value.u64,
                                 each->value.f64};
        fprintf(events, "statistic\t%p\t%s\t%.10g\n", (void *)executable->pipeline, each->name,
                values[each->format]);
    }
}

// The last of a compiler's forms is the nearest to the machine's.
static void save_assembly(const VkPipelineExecutableInfoKHR *executable) {
    VkPipelineExecutableInternalRepresentationKHR all[8];
    uint32_t count = 8;
    for (uint32_t i = 0; i < count; i++)
        all[i] = (VkPipelineExecutableInternalRepresentationKHR){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR};
    OF_DEVICE(GetPipelineExecutableInternalRepresentationsKHR)(device, executable, &count, all);
    char name[32], *text = count > 0 ? calloc(all[count - 1].dataSize + 1, 1) : NULL;
    if (!text)
        return;
    all[count - 1].pData = text;
    OF_DEVICE(GetPipelineExecutableInternalRepresentationsKHR)(device, executable, &count, all);
    snprintf(name, sizeof name, "%p", (void *)executable->pipeline);
    FILE *file = open_log(name);
    fputs(text, file);
    fclose(file);
    free(text);
}

static double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// Both sides make their pipelines one at a time.
static VkResult CreateComputePipelines(VkDevice own, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *infos,
                                       const VkAllocationCallbacks *allocator, VkPipeline *out) {
    const uint32_t capture = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR |
                             VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;
    VkComputePipelineCreateInfo info = *infos;
    info.flags |= capture;
    for (VkBaseOutStructure *next = (void *)info.pNext; next; next = next->pNext)
        if ((uint32_t)next->sType == STRUCTURE_OF_LATER_FLAGS)
            *(uint64_t *)(next + 1) |= capture;
    double start = thread_seconds();
    VkResult result = count == 1
                          ? OF_DEVICE(CreateComputePipelines)(own, cache, 1, &info, allocator, out)
                          : VK_ERROR_UNKNOWN;
    if (result != VK_SUCCESS)
        return result;
    fprintf(events, "pipeline\t%p\t%p\t%.2f\n", (void *)*out, (void *)info.stage.module,
            thread_seconds() - start);
    VkPipelineExecutableInfoKHR executable = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, NULL,
                                              *out, 0};
    log_statistics(&executable);
    save_assembly(&executable);
    return result;
}

// Pipelines are never freed, so that each keeps its address as a name.
static void DestroyPipeline(VkDevice own, VkPipeline pipeline,
                            const VkAllocationCallbacks *allocator) {
    (void)own, (void)pipeline, (void)allocator;
}

static VkResult SetDebugUtilsObjectNameEXT(VkDevice own,
                                           const VkDebugUtilsObjectNameInfoEXT *info) {
    (void)own;
    fprintf(events, "name\t%#llx\t%s\n", (unsigned long long)info->objectHandle, info->pObjectName);
    return VK_SUCCESS;
}

static void CmdBindPipeline(VkCommandBuffer commands, VkPipelineBindPoint point,
                            VkPipeline pipeline) {
    bound = pipeline;
    OF_DEVICE(CmdBindPipeline)(commands, point, pipeline);
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    fprintf(events, "dispatch\t%p\t%u\n", (void *)bound, x * y * z);
    OF_DEVICE(CmdDispatch)(commands, x, y, z);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos,
                            VkFence fence) {
    fprintf(events, "submission\t%s\n", fence ? "fenced" : "free");
    return OF_DEVICE(QueueSubmit)(queue, count, infos, fence);
}

#define HOOK(function)                                                                             \
    if (strcmp(name, "vk" #function) == 0)                                                         \
    return (PFN_vkVoidFunction)(function)

EXPORTED PFN_vkVoidFunction shaders_GetDeviceProcAddr(VkDevice own, const char *name);
EXPORTED PFN_vkVoidFunction shaders_GetInstanceProcAddr(VkInstance own, const char *name);

PFN_vkVoidFunction shaders_GetDeviceProcAddr(VkDevice own, const char *name) {
    if (strcmp(name, "vkGetDeviceProcAddr") == 0)
        return (PFN_vkVoidFunction)shaders_GetDeviceProcAddr;
    HOOK(CreateShaderModule);
    HOOK(CreateComputePipelines);
    HOOK(DestroyPipeline);
    HOOK(SetDebugUtilsObjectNameEXT);
    HOOK(CmdBindPipeline);
    HOOK(CmdDispatch);
    HOOK(QueueSubmit);
    return find_for_device(own, name);
}

PFN_vkVoidFunction shaders_GetInstanceProcAddr(VkInstance own, const char *name) {
    if (strcmp(name, "vkGetInstanceProcAddr") == 0)
        return (PFN_vkVoidFunction)shaders_GetInstanceProcAddr;
    HOOK(CreateInstance);
    HOOK(CreateDevice);
    HOOK(SetDebugUtilsObjectNameEXT);
    return find_for_instance ? find_for_instance(own, name) : NULL;
}
