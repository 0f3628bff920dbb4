// llama.cpp's --fit, on devices that share the CPU's memory.
//
// --fit takes a GPU's memory to be apart from the host's. When the model and the smallest context
// leave less than its margin, it moves layers to the host, which on `cpu` or an NPU is slower and
// saves nothing. No figure for free memory prevents that and also keeps stock's context size, since
// a device is told neither the margin nor what the model needs.
//
// So the host's call is wrapped, and fits the model to an empty list of devices. That is stock's
// own calculation: it may shrink the context, and leaves the number of layers alone.
#include "frontends/ggml/plugin.h"
#include "frontends/ggml/symbols.h"
#include "os/host_memory.h"
#include "os/objects.h"
#include "util/util.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

// The mangled types of the arguments that follow the path.
#define FIT_ARGUMENTS                                                                              \
    "P18llama_model_paramsP20llama_context_paramsPfP32llama_model_tensor_buft_overridePm"

// The first is a whole name, and the others are the starts of C++ names.
static const char *const fit_functions[] = {
    "llama_params_fit", "_Z17common_fit_paramsPKc" FIT_ARGUMENTS,
    "_Z17common_fit_paramsRKSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS5_"
    "EE" FIT_ARGUMENTS, // from 1.0.0, with a list of paths
};

// The start of llama_model_params.
typedef struct model_params {
    ggml_device **devices; // ends with NULL; or is NULL for every GPU that is listed
    const void *overrides;
    int32_t n_gpu_layers;
} model_params;

// The start of llama_context_params.
typedef struct context_params {
    uint32_t size; // 0 leaves it to the fit
} context_params;

// Releases have up to three more arguments, all integers or pointers. Passing too many is harmless.
typedef int fit_fn(const void *path, model_params *model, context_params *context, void *shares,
                   void *overrides, size_t *margins, void *a, void *b, void *c, void *d);

static fit_fn *real_fit;
static bool has_margins; // a C name does not say, and the first releases passed one by value
static rig_ggml_device *own_devices;
static _Thread_local bool is_fitting;
static atomic_bool has_placed_layers;

static bool is_ours(const ggml_device *device) {
    return device->registry == own_devices->ggml.registry;
}

static bool shares_memory(const ggml_device *device) {
    return is_ours(device) && !((const rig_ggml_device *)device)->device->info.own_memory;
}

static bool all_listed_gpus_share_memory(void) {
    bool displaces = dlsym(RTLD_DEFAULT, RIG_PRELOAD_MARK) != NULL;
    for (size_t r = 0; r < rig_host.backend_reg_count(); r++) {
        ggml_registry *registry = rig_host.backend_reg_get(r);
        for (size_t i = 0; i < registry->get_device_count(registry); i++) {
            ggml_device *device = registry->get_device(registry, i);
            // llama.cpp passes over an integrated GPU when it has us.
            bool is_used = device->get_type(device) == GGML_DEVICE_GPU &&
                           (is_ours(device) || !displaces || !rig_is_displaced(device));
            if (is_used && !shares_memory(device))
                return false;
        }
    }
    return true;
}

static bool all_share_memory(ggml_device **devices) {
    if (!devices)
        return all_listed_gpus_share_memory();
    size_t count = 0;
    while (devices[count] && shares_memory(devices[count]))
        count++;
    return count > 0 && !devices[count];
}

// The host does not know of a container's limit, and would choose a context that gets it killed.
static size_t margin_within_limit(size_t margin) {
    size_t unused, machine, limit;
    rig_host.cpu->get_memory(rig_host.cpu, &unused, &machine);
    rig_host_memory(&unused, &limit);
    size_t least = limit < machine ? machine - limit + limit / 8 : 0;
    return margin > least ? margin : least;
}

static int fit(const void *path, model_params *model, context_params *context, void *shares,
               void *overrides, size_t *margins, void *a, void *b, void *c, void *d) {
    enum { SUCCESS };
    ggml_device **devices = model->devices, *none = NULL;
    if (!all_share_memory(devices)) {
        int32_t asked = model->n_gpu_layers;
        int status = real_fit(path, model, context, shares, overrides, margins, a, b, c, d);
        has_placed_layers |= model->n_gpu_layers != asked;
        return status;
    }
    if (context->size != 0) // which was all that it could have changed
        return SUCCESS;
    size_t margin = has_margins ? margin_within_limit(margins[0]) : 0;
    is_fitting = true;
    model->devices = &none;
    int status = real_fit(path, model, context, shares, overrides, has_margins ? &margin : margins,
                          a, b, c, d);
    model->devices = devices;
    is_fitting = false;
    return status;
}

bool rig_is_fitting(void) {
    return is_fitting;
}

bool rig_fit_has_placed_layers(void) {
    return has_placed_layers;
}

// A draft model is measured with a list of its own. If that names us, what it puts here must count
// as the host's. No tensor has any bytes during a fit.
static bool is_host(ggml_buffer_type *type) {
    (void)type;
    return is_fitting;
}

static void wrap_calls_in(const rig_object *object, const char *prefix) {
    bool is_mangled = strncmp(prefix, "_Z", 2) == 0;
    rig_import_slot slot;
    for (int nth = 0; rig_find_import(object, prefix, nth, &slot); nth++) {
        ggml_word real = {.pointer = rig_object_symbol(object, slot.name)};
        if ((!is_mangled && strcmp(slot.name, prefix) != 0) || !real.pointer ||
            rig_ggml_of(real.pointer) != rig_host.ggml ||
            (real_fit && real_fit != (fit_fn *)real.slot))
            continue;
        real_fit = (fit_fn *)real.slot;
        has_margins = is_mangled;
        rig_ggml_retain(real.pointer);
        rig_redirect_import(object, &slot, (ggml_word){.slot = (ggml_slot)fit}.pointer);
    }
}

void rig_wrap_fit(rig_ggml_device *devices, int n_devices) {
    own_devices = devices;
    for (int i = 0; i < n_devices; i++)
        if (shares_memory(&devices[i].ggml))
            devices[i].buffer_type[rig_host.layout.buffer_type_slots - 1].slot = (ggml_slot)is_host;
    rig_object object;
    for (int i = 0; n_devices > 0 && rig_object_at(i, &object); i++)
        for (size_t f = 0; f < RIG_COUNT_OF(fit_functions); f++)
            wrap_calls_in(&object, fit_functions[f]);
}
