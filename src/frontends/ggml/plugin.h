// What the objects that we give to ggml have in common.
#ifndef RIG_FRONTENDS_GGML_PLUGIN_H
#define RIG_FRONTENDS_GGML_PLUGIN_H

#include "diagnostics/explain/record.h"
#include "frontends/ggml/host.h"
#include "os/cores.h"
#include "os/settings.h"
#include "runtime/memory.h"

// One of RIG0, RIG1 and so on. It lasts as long as the process.
typedef struct rig_ggml_device {
    ggml_device ggml; // first, so that a pointer to it is a pointer to the whole
    ggml_buffer_type buffer_type[GGML_MOST_SLOTS];
    // For the host's memory, on a device whose usual type asks for more than a tensor's own bytes.
    // ggml would abort on finding that the last tensor of a mapped file had no room for that.
    ggml_buffer_type exact_buffer_type[GGML_MOST_SLOTS];
    rig_device *device;
    const rig_settings *settings;
    struct rig_backend *_Atomic resting; // the last that was freed, kept for its plans
    char name[16], description[200];
} rig_ggml_device;

// Fills in everything else, given `device` and `settings`.
void rig_ggml_device_init(rig_ggml_device *self, ggml_registry *registry, int index);

void rig_buffer_type_init(rig_ggml_device *owner);

static inline bool rig_owns_buffer_type(const rig_ggml_device *owner,
                                        const ggml_buffer_type *type) {
    return type == owner->buffer_type || type == owner->exact_buffer_type;
}

// Wraps the host's `bytes`. Says why and returns NULL on failure.
ggml_buffer *rig_buffer_new(rig_ggml_device *owner, void *bytes, size_t size);
// NULL unless the buffer is one of `owner`'s.
rig_memory *rig_buffer_memory(const rig_ggml_device *owner, const ggml_buffer *buffer);

// Says why and returns NULL on failure.
ggml_backend *rig_backend_new(rig_ggml_device *owner);
void rig_backend_set_threads(ggml_backend *words, int n_threads);
void rig_backend_set_abort_callback(ggml_backend *words, ggml_abort_fn *should_stop, void *data);

// For when memory has run out: frees what can be made again, in every backend that is not running a
// graph. False if there is none.
bool rig_trim_idle_backends(void);

// As RIG_PROFILE_EXTENSION.
const rig_profile *rig_backend_profile(ggml_backend *words);

// ---- Hooks in the host --------------------------------------------------------------------------

// Has the host fit each model as it would without us, wherever all of the model's devices are
// among these and share its memory. They must last as long as the process.
void rig_wrap_fit(rig_ggml_device *devices, int n_devices);

// True while the calling thread is in such a fit, which should not choose our devices.
bool rig_is_fitting(void);

// True once a fit has chosen the number of layers, as it does when a device's own memory is short.
bool rig_fit_has_placed_layers(void);

// From now on, notes the thread pools that the host makes and gives to its CPU backend.
void rig_watch_host_pools(void);

// In pools made from now on, idle threads sleep at once. In a build without OpenMP they would
// otherwise spin on our cores through much of each graph.
void rig_stop_host_polling(void);

// The affinity of the pool that the calling thread last chose, to which that thread is now pinned.
// It has no cores if the host has asked for none.
rig_affinity rig_adopt_host_affinity(void);

// Counts, for the report, the work that the host's scheduler gives to its own backends. Covers
// those that it starts from now on, on the devices that it has now.
void rig_watch_host_work(void);

// The arithmetic of a matmul by weights, or 0 for any other node.
uint64_t rig_weight_operations_in(const ggml_tensor *node);

// Tells the witness, once, why the host's `device` has been given weights.
void rig_tell_why_kept(const char *device);

// Called as one of our backends starts. A context lists its backends by priority, so the host's
// that this thread starts next, up to its CPU backend, are in the same context.
void rig_note_own_backend(void);

#endif
