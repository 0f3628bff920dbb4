#include "gpu/runtime/kernels.h"

#include "util/checksum.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

rig_gpu_kernel *rig_kernel_for(rig_gpu *gpu, const rig_recipe *recipe) {
    size_t size = offsetof(rig_recipe, terms) + recipe->n_terms * sizeof(rig_term);
    rig_gpu_kernel **link = &gpu->kernels[rig_checksum(recipe, size) % RIG_COUNT_OF(gpu->kernels)];
    while (*link && memcmp(&(*link)->recipe, recipe, sizeof *recipe) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = calloc(1, sizeof **link);
        if (*link)
            memcpy(&(*link)->recipe, recipe, sizeof *recipe);
    }
    return *link;
}

rig_status rig_compile_checked(rig_gpu *gpu, rig_kernel *kernel, void **out_pipeline,
                               rig_why *why) {
    if (kernel->arena.failed)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to write the %s kernel", kernel->name);
    RIG_TRY(rig_check_kernel(&gpu->limits, kernel, why));
    gpu->has_new_kernels = true;
    return gpu->api->compile(gpu, kernel, out_pipeline, why);
}

rig_status rig_remember_fault(rig_gpu_kernel *kernel, rig_status status, const rig_why *why) {
    if (status == RIG_UNSUPPORTED && !kernel->fault) {
        kernel->fault = malloc(sizeof *why);
        if (kernel->fault)
            *kernel->fault = *why;
    }
    return status;
}

rig_status rig_compile_kernel(rig_gpu *gpu, rig_gpu_kernel *kernel, rig_why *why) {
    if (kernel->fault)
        return rig_fail(why, RIG_UNSUPPORTED, "%s", kernel->fault->text);
    if (kernel->pipeline || !kernel->recipe.schedule->write)
        return RIG_OK;
    rig_kernel code = {0};
    rig_write_kernel(&kernel->recipe, &code);
    rig_status status = rig_compile_checked(gpu, &code, &kernel->pipeline, why);
    rig_kernel_free(&code);
    gpu->services->count("pipelines", status == RIG_OK);
    return rig_remember_fault(kernel, status, why);
}

void rig_free_kernels(rig_gpu *gpu) {
    while (gpu->tuned) {
        rig_tuned *first = gpu->tuned;
        gpu->tuned = first->next;
        free(first);
    }
    for (size_t i = 0; i < RIG_COUNT_OF(gpu->kernels); i++) {
        while (gpu->kernels[i]) {
            rig_gpu_kernel *kernel = gpu->kernels[i];
            gpu->kernels[i] = kernel->next;
            if (kernel->pipeline)
                gpu->api->free_pipeline(gpu, kernel->pipeline);
            free(kernel->fault);
            free(kernel);
        }
    }
}
