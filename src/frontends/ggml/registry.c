// The plugin's entry point.
#include "diagnostics/explain/report.h"
#include "engine/chosen.h"
#include "frontends/ggml/plugin.h"
#include "frontends/ggml/symbols.h"
#include "os/variables.h"
#include "os/witness.h"
#include "util/log.h"

#include <string.h>

static rig_chosen chosen;
static rig_ggml_device devices[RIG_MAX_DEVICES];
static ggml_registry registry, empty_registry;

static const char *get_name(ggml_registry *self) {
    (void)self;
    return RIG_REGISTRY_NAME;
}

static size_t get_device_count(ggml_registry *self) {
    return self == &registry ? chosen.count : 0;
}

static ggml_device *get_device(ggml_registry *self, size_t index) {
    return index < get_device_count(self) ? &devices[index].ggml : NULL;
}

// With none, llama.cpp's --split-mode row splits by layer. Without the function, it will not load.
static ggml_buffer_type *no_split_buffer_type(int main_device, const float *shares) {
    (void)main_device, (void)shares;
    return NULL;
}

static ggml_slot get_proc_address(ggml_registry *self, const char *name) {
    (void)self;
    if (strcmp(name, "ggml_backend_set_n_threads") == 0)
        return (ggml_slot)rig_backend_set_threads;
    if (strcmp(name, "ggml_backend_set_abort_callback") == 0)
        return (ggml_slot)rig_backend_set_abort_callback;
    if (strcmp(name, "ggml_backend_split_buffer_type") == 0)
        return (ggml_slot)no_split_buffer_type;
    if (strcmp(name, RIG_PROFILE_EXTENSION) == 0)
        return (ggml_slot)rig_backend_profile;
    return NULL;
}

static void tell_of_start(void) {
    typedef struct {
        const char *name, *value;
    } feature;
    const feature *(*list)(ggml_registry *) =
        (const feature *(*)(ggml_registry *))rig_host_extension(rig_host.cpu,
                                                                "ggml_backend_get_features");
    char text[400] = "";
    for (const feature *each = list ? list(rig_host.cpu->registry) : NULL; each && each->name;
         each++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s ", each->name);
    rig_tell_witness(RIG_MARK_STARTED, text);
}

// The command repeats it at the end, since a host may have silenced this.
static void decline(const rig_why *why, const char *who) {
    rig_log("%s, so %s goes on without Outrigger", why->text, who);
    rig_tell_witness(RIG_MARK_DECLINED, why->text);
}

static rig_status start(rig_why *why) {
    static rig_counter_table *shared;
    if (!shared && (shared = rig_map_witness()) != NULL)
        rig_use_counter_table(shared);
    rig_warn_of_misspellings(NULL);
    RIG_TRY(rig_open_chosen(&chosen, why));
    rig_status status = rig_report_start(chosen.settings.report, why);
    if (status != RIG_OK) {
        rig_close_chosen(&chosen);
        return status;
    }
    for (int i = 0; i < chosen.count; i++) {
        devices[i].device = chosen.devices[i];
        devices[i].settings = &chosen.settings;
        rig_ggml_device_init(&devices[i], &registry, i);
    }
    registry = empty_registry = (ggml_registry){.api_version = rig_host.layout.api,
                                                .get_name = get_name,
                                                .get_device_count = get_device_count,
                                                .get_device = get_device,
                                                .get_proc_address = get_proc_address};
    rig_wrap_fit(devices, chosen.count);
    rig_watch_host_pools();
    if (chosen.settings.report || shared)
        rig_watch_host_work();
    tell_of_start();
    return RIG_OK;
}

// Our host is the first ggml that loads us and has a known layout. Any other is told why not, once.
static bool is_host(const void *ggml) {
    static bool has_host;
    static rig_ggml_set declined;
    rig_why why = {"another copy of ggml in this process has the plugin already"};
    if (has_host ? ggml == rig_host.ggml : (has_host = rig_host_measure(ggml, &why) == RIG_OK))
        return true;
    if (rig_ggml_set_add(&declined, ggml ? ggml : &declined))
        decline(&why, has_host ? "this one" : "the program");
    return false;
}

// Hosts load a plugin again and again, and only a lack of memory may have passed by then.
static bool has_started(const void *ggml) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static rig_status status = RIG_NO_MEMORY;
    rig_why why;
    pthread_mutex_lock(&lock);
    bool is_served = is_host(ggml);
    if (is_served && status == RIG_NO_MEMORY && (status = start(&why)) != RIG_OK)
        decline(&why, "the program");
    bool is_ready = is_served && status == RIG_OK;
    pthread_mutex_unlock(&lock);
    return is_ready;
}

RIG_EXPORTED ggml_registry *ggml_backend_init(void) {
    if (!has_started(rig_ggml_of(RIG_CALLER)))
        return NULL;
    // Older hosts list a registry's devices again each time that it is loaded.
    bool is_registered = rig_host.backend_reg_by_name(RIG_REGISTRY_NAME) == &registry;
    return is_registered ? &empty_registry : &registry;
}
