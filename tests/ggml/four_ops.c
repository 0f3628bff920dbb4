// A plain ggml backend, as someone bringing up new hardware might write it: an accelerator called
// FOUR, with a buffer type of its own, that supports ADD, SUB, MUL and DIV. It borrows the CPU's
// memory and kernels, and says at the end how many MULs and ADDs it ran.
//
// FOUR_OPS replaces the list of ops. FOUR_HOST_BUFFERS makes it use the CPU's buffer type.
#include "frontends/ggml/host.h"
#include "frontends/ggml/symbols.h"

#include <stdlib.h>
#include <string.h>

static ggml_registry registry;
static ggml_device device;
static ggml_buffer_type own_type[GGML_MOST_SLOTS];
static int n_adds, n_muls;

static const char *get_name(void *object) {
    (void)object;
    return "FOUR";
}

static ggml_buffer_type *cpu_type(void) {
    return rig_host.cpu->get_buffer_type(rig_host.cpu);
}

static ggml_buffer *alloc_buffer(ggml_buffer_type *type, size_t size) {
    ggml_buffer *buffer = rig_host.backend_buft_alloc_buffer(cpu_type(), size);
    if (buffer)
        buffer[rig_host.layout.buffer_slots].pointer = type;
    return buffer;
}

static size_t get_alignment(ggml_buffer_type *type) {
    (void)type;
    return 64;
}

static ggml_buffer_type *get_buffer_type(ggml_device *self) {
    (void)self;
    return getenv("FOUR_HOST_BUFFERS") ? cpu_type() : own_type;
}

static bool supports_buft(ggml_device *self, ggml_buffer_type *type) {
    bool (*is_host)(ggml_buffer_type *) =
        (bool (*)(ggml_buffer_type *))type[rig_host.layout.buffer_type_slots - 1].slot;
    return get_buffer_type(self) == own_type ? type == own_type : is_host && is_host(type);
}

static bool supports_op(ggml_device *self, const ggml_tensor *node) {
    (void)self;
    const char *ops = getenv("FOUR_OPS");
    char list[256], word[64];
    snprintf(list, sizeof list, ",NONE,VIEW,RESHAPE,PERMUTE,TRANSPOSE,%s,",
             ops ? ops : "ADD,SUB,MUL,DIV");
    snprintf(word, sizeof word, ",%s,", rig_host.op_name(node->op));
    return strstr(list, word);
}

static int graph_compute(ggml_backend *self, ggml_graph *graph) {
    for (int i = 0; i < graph->n_nodes; i++) {
        n_adds += strcmp(rig_host.op_name(graph->nodes[i]->op), "ADD") == 0;
        n_muls += strcmp(rig_host.op_name(graph->nodes[i]->op), "MUL") == 0;
    }
    return rig_host.backend_graph_compute(self[rig_host.layout.backend_slots + 2].pointer, graph);
}

static void free_backend(ggml_backend *self) {
    fprintf(stderr, "FOUR ran %d MUL and %d ADD\n", n_muls, n_adds);
    rig_host.backend_free(self[rig_host.layout.backend_slots + 2].pointer);
    free(self);
}

static ggml_backend *init_backend(ggml_device *self, const char *params) {
    static char guid[16] = "four-operations";
    ggml_backend *words = calloc(GGML_MOST_SLOTS + 3, sizeof(ggml_word));
    if (!words)
        return NULL;
    words[0].pointer = guid;
    words[1].slot = (ggml_slot)get_name;
    words[2].slot = (ggml_slot)free_backend;
    words[rig_graph_compute_word()].slot = (ggml_slot)graph_compute;
    words[rig_host.layout.backend_slots + 1].pointer = self;
    words[rig_host.layout.backend_slots + 2].pointer =
        rig_host.cpu->init_backend(rig_host.cpu, params);
    return words;
}

static const char *device_name(ggml_device *self) {
    return get_name(self);
}

static void get_memory(ggml_device *self, size_t *out_free, size_t *out_total) {
    (void)self;
    *out_free = *out_total = 0;
}

static int get_type(ggml_device *self) {
    (void)self;
    return GGML_DEVICE_ACCEL;
}

static void get_props(ggml_device *self, ggml_props *props) {
    *props = (ggml_props){.name = get_name(self),
                          .description = get_name(self),
                          .type = get_type(self),
                          .mmap_support = true};
}

static const char *registry_name(ggml_registry *self) {
    return get_name(self);
}

static size_t get_device_count(ggml_registry *self) {
    (void)self;
    return 1;
}

static ggml_device *get_device(ggml_registry *self, size_t index) {
    (void)self, (void)index;
    return &device;
}

RIG_EXPORTED ggml_registry *ggml_backend_init(void) {
    if (rig_host_measure(rig_ggml_of(RIG_CALLER), NULL) != RIG_OK)
        return NULL;
    own_type[0].slot = (ggml_slot)get_name;
    own_type[1].slot = (ggml_slot)alloc_buffer;
    own_type[rig_host.layout.api >= 3 ? 3 : 2].slot = (ggml_slot)get_alignment;
    own_type[rig_host.layout.buffer_type_slots].pointer = &device;
    device = (ggml_device){device_name,
                           device_name,
                           get_memory,
                           get_type,
                           get_props,
                           init_backend,
                           get_buffer_type,
                           .supports_op = supports_op,
                           .supports_buft = supports_buft,
                           .registry = &registry};
    registry = (ggml_registry){rig_host.layout.api, registry_name, get_device_count,
                               get_device,          NULL,          NULL};
    return &registry;
}
