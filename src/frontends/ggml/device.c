// A device as ggml sees it: a GPU that accepts whatever the host's CPU backend does.
#include "frontends/ggml/import.h"
#include "os/process.h"

static rig_ggml_device *own(ggml_device *device) {
    return (rig_ggml_device *)device;
}

// Ollama learns of devices by having llama-server list them. It takes words in a description, such
// as "vulkan" or "hip", for its own backends, and loads models while they fit in the free memory.
static bool is_listing_for_ollama(void) {
    char next[1];
    return rig_parent_is("ollama") && rig_was_given("--list-devices", next, sizeof next);
}

static const char *get_name(ggml_device *device) {
    return own(device)->name;
}

static const char *get_description(ggml_device *device) {
    return own(device)->description;
}

// The host calls all of its own memory free, and so must a device that shares it. Otherwise --fit,
// on a busy machine, moves layers to the host, where they are slower and no smaller.
static void get_memory(ggml_device *device, size_t *out_free, size_t *out_total) {
    rig_device_memory(own(device)->device, out_free, out_total);
    // Some of its own is for the driver's scratch and metadata, and for the gaps between blocks.
    size_t kept = *out_free / 32 + (32 << 20);
    if (own(device)->device->info.own_memory)
        *out_free = *out_free > kept ? *out_free - kept : 0;
    else if (!is_listing_for_ollama())
        *out_free = *out_total;
}

// llama.cpp may pass over an integrated GPU, and gives an accelerator no layers.
static int get_type(ggml_device *device) {
    (void)device;
    return rig_is_fitting() ? GGML_DEVICE_CPU : GGML_DEVICE_GPU;
}

static void get_props(ggml_device *device, ggml_props *props) {
    *props = (ggml_props){.name = get_name(device),
                          .description = get_description(device),
                          .type = get_type(device),
                          .buffer_from_host_ptr = true,
                          .mmap_support = true};
    get_memory(device, &props->memory_free, &props->memory_total);
}

static ggml_backend *init_backend(ggml_device *device, const char *params) {
    (void)params;
    rig_note_own_backend();
    rig_stop_host_polling();
    return rig_backend_new(own(device));
}

static ggml_buffer_type *get_buffer_type(ggml_device *device) {
    return own(device)->buffer_type;
}

static ggml_buffer *buffer_from_host_ptr(ggml_device *device, void *bytes, size_t size,
                                         size_t largest_tensor) {
    (void)largest_tensor;
    return rig_buffer_new(own(device), bytes, size);
}

static bool supports_op(ggml_device *device, const ggml_tensor *node) {
    if (own(device)->settings->options.strict)
        return rig_device_runs(own(device), node);
    return rig_host.cpu->supports_op(rig_host.cpu, node);
}

// Accepting the host's buffers would also attract the layers that the user left on the CPU.
static bool supports_buft(ggml_device *device, ggml_buffer_type *type) {
    return rig_owns_buffer_type(own(device), type);
}

void rig_ggml_device_init(rig_ggml_device *self, ggml_registry *registry, int index) {
    self->ggml = (ggml_device){.get_name = get_name,
                               .get_description = get_description,
                               .get_memory = get_memory,
                               .get_type = get_type,
                               .get_props = get_props,
                               .init_backend = init_backend,
                               .get_buffer_type = get_buffer_type,
                               .buffer_from_host_ptr = buffer_from_host_ptr,
                               .supports_op = supports_op,
                               .supports_buft = supports_buft,
                               .registry = registry};
    snprintf(self->name, sizeof self->name, "RIG%d", index);
    snprintf(self->description, sizeof self->description, "Outrigger %s: %s", self->device->name,
             self->device->info.description);
    if (is_listing_for_ollama())
        snprintf(self->description, sizeof self->description, "Outrigger");
    rig_buffer_type_init(self);
}
