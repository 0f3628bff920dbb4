// No version number identifies a layout, so the host's own CPU objects serve as rulers: each has a
// known pointer just after its table of slots.
#include "frontends/ggml/host.h"

#include "frontends/ggml/symbols.h"
#include "util/util.h"

#include <stdalign.h>
#include <string.h>

rig_ggml_host rig_host;

static const rig_layout known_layouts[] = {
    {2, 6, 9, 14, 15, 368},  // llama.cpp from September 2025
    {2, 6, 11, 16, 15, 368}, // from April 2026
    {3, 8, 11, 16, 15, 368},
    {3, 8, 14, 16, 15, 368}, // llama.cpp 1.0.0
};

#define NAME_AND_PLACE(result, name, parameters) {"ggml_" #name, offsetof(rig_ggml_host, name)},

ggml_slot rig_host_symbol(const char *name) {
    return rig_ggml_symbol(rig_host.ggml, name);
}

static rig_status find_functions(rig_why *why) {
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {RIG_EACH_HOST_FUNCTION(NAME_AND_PLACE)};
    for (size_t i = 0; i < RIG_COUNT_OF(functions); i++) {
        ggml_slot found = rig_host_symbol(functions[i].name);
        if (!found)
            return rig_fail(why, RIG_UNSUPPORTED,
                            "this program's ggml is linked statically or is not a release that "
                            "Outrigger knows (it has no %s)",
                            functions[i].name);
        memcpy((char *)&rig_host + functions[i].offset, &found, sizeof found);
    }
    rig_host.has_compute_flag = rig_host_symbol("ggml_build_forward_select");
    return RIG_OK;
}

// The index of the word that holds `pointer`, or -1.
static int word_holding(const void *object, const void *pointer) {
    for (int i = 0; object && i < 2 * GGML_MOST_SLOTS; i++)
        if (((const ggml_word *)object)[i].pointer == pointer)
            return i;
    return -1;
}

static void measure_objects(rig_layout *layout, ggml_device *cpu) {
    alignas(RIG_ALIGNMENT) static char ruler[RIG_ALIGNMENT];
    ggml_buffer *buffer = rig_host.backend_cpu_buffer_from_ptr(ruler, sizeof ruler);
    layout->buffer_slots = word_holding(buffer, ruler) - 1;
    rig_host.backend_buffer_free(buffer);

    ggml_backend *backend = cpu->init_backend(cpu, NULL);
    layout->backend_slots = word_holding(backend, cpu) - 1;
    rig_host.backend_free(backend);

    // The CPU's buffer type has no device, but its last slot, is_host, is the last word in use.
    const ggml_buffer_type *type = cpu->get_buffer_type(cpu);
    int expected = layout->api >= 3 ? 8 : 6;
    bool ends_there = type[expected - 1].slot && !type[expected + 1].pointer &&
                      (!type[expected].pointer || type[expected].pointer == cpu);
    layout->buffer_type_slots = ends_there ? expected : -1;
}

// The host cuts a name that is too long, and so shows how much room it has.
static size_t measure_name(void) {
    enum { F32 = 0 };
    ggml_slot set = rig_host_symbol("ggml_set_name"), get = rig_host_symbol("ggml_get_name");
    void *context = set && get ? rig_host.init((ggml_context_params){4096, NULL, true}) : NULL;
    if (!context)
        return GGML_USUAL_NAME;
    char name[GGML_LONGEST_NAME + 1] = "";
    memset(name, 'x', GGML_LONGEST_NAME);
    ggml_tensor *tensor = rig_host.new_tensor_1d(context, F32, 1);
    ((ggml_tensor * (*)(ggml_tensor *, const char *)) set)(tensor, name);
    const char *kept = ((const char *(*)(const ggml_tensor *))get)(tensor);
    size_t size = strlen(kept) + 1;
    bool is_known = kept == tensor->name && size % 8 == 0;
    rig_host.free(context);
    return is_known ? size : GGML_USUAL_NAME;
}

rig_status rig_host_measure(const void *ggml, rig_why *why) {
    rig_host.ggml = ggml;
    RIG_TRY(find_functions(why));
    ggml_registry *registry = rig_host.backend_reg_by_name("CPU");
    if (!registry)
        return rig_fail(why, RIG_UNSUPPORTED, "this program has not loaded ggml's CPU backend");

    // Nothing is called through a table until that table is known to have its usual shape.
    rig_layout *layout = &rig_host.layout;
    *layout = (rig_layout){.api = registry->api_version};
    if (layout->api < 2 || layout->api > 3)
        return rig_fail(why, RIG_UNSUPPORTED,
                        "this program's ggml has backend API %d, and Outrigger " RIG_VERSION
                        " knows 2 and 3",
                        layout->api);
    // Later hosts hide this function, but all that have API 3 are newer than it.
    rig_host.has_uid = layout->api >= 3 || rig_host_symbol("ggml_graph_next_uid");
    rig_host.cpu = registry->get_device(registry, 0);
    rig_host.cpu_proc_address = registry->get_proc_address;
    layout->device_slots = word_holding(rig_host.cpu, registry);
    rig_host.name_size = measure_name();
    layout->tensor_overhead =
        (int)(rig_host.tensor_overhead() - rig_host.name_size + GGML_USUAL_NAME);
    if (layout->device_slots == known_layouts[0].device_slots)
        measure_objects(layout, rig_host.cpu);

    for (size_t i = 0; i < RIG_COUNT_OF(known_layouts); i++)
        if (memcmp(layout, &known_layouts[i], sizeof *layout) == 0) {
            rig_ggml_retain(ggml);
            return RIG_OK;
        }
    return rig_fail(why, RIG_UNSUPPORTED,
                    "this program's ggml has a layout that Outrigger " RIG_VERSION
                    " does not know (API %d; %d buffer type, %d buffer, %d backend and %d device "
                    "slots; %d bytes a tensor)",
                    layout->api, layout->buffer_type_slots, layout->buffer_slots,
                    layout->backend_slots, layout->device_slots, (int)rig_host.tensor_overhead());
}

ggml_slot rig_host_extension(ggml_device *device, const char *name) {
    ggml_registry *registry = device->registry;
    ggml_slot (*find)(ggml_registry *, const char *) =
        device == rig_host.cpu ? rig_host.cpu_proc_address : registry->get_proc_address;
    return find ? find(registry, name) : NULL;
}
