#include "ggml/contexts/network.h"

#include "frontends/ggml/host.h"
#include "util/counters.h"

#include <dlfcn.h>
#include <math.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

enum { F32 = 0, F16 = 1, Q4_0 = 2, Q8_0 = 8, I64 = 27, CELLS = 64 };

// Those that the plugin itself has no need of.
#define EACH_FUNCTION(F)                                                                           \
    F(ggml_device *, backend_dev_by_type, (int))                                                   \
    F(ggml_buffer *, backend_alloc_ctx_tensors_from_buft, (void *, ggml_buffer_type *))            \
    F(void, backend_buffer_clear, (ggml_buffer *, uint8_t))                                        \
    F(void, backend_tensor_get, (const ggml_tensor *, void *, size_t, size_t))                     \
    F(void *, gallocr_new, (ggml_buffer_type *))                                                   \
    F(bool, gallocr_alloc_graph, (void *, ggml_graph *))                                           \
    F(void, gallocr_free, (void *))                                                                \
    F(size_t, quantize_chunk, (int, const float *, void *, int64_t, int64_t, int64_t, float *))    \
    F(void, build_forward_expand, (ggml_graph *, ggml_tensor *))                                   \
    F(ggml_tensor *, new_tensor_2d, (void *, int, int64_t, int64_t))                               \
    F(ggml_tensor *, exp, (void *, ggml_tensor *))                                                 \
    F(ggml_tensor *, soft_max, (void *, ggml_tensor *))                                            \
    F(ggml_tensor *, rms_norm, (void *, ggml_tensor *, float))                                     \
    F(ggml_tensor *, add, (void *, ggml_tensor *, ggml_tensor *))                                  \
    F(ggml_tensor *, mul, (void *, ggml_tensor *, ggml_tensor *))                                  \
    F(ggml_tensor *, mul_mat, (void *, ggml_tensor *, ggml_tensor *))                              \
    F(ggml_tensor *, set_rows, (void *, ggml_tensor *, ggml_tensor *, ggml_tensor *))

// The plugin has not measured its host when the trusted answers are found.
static struct {
    EACH_FUNCTION(RIG_DECLARE_HOST_FUNCTION)
    RIG_EACH_HOST_FUNCTION(RIG_DECLARE_HOST_FUNCTION)
} ggml;

static void find(void *library, const char *name, void *out_function) {
    void *found = library ? dlsym(library, name) : NULL;
    require(found, "libggml loads, and has every function");
    memcpy(out_function, &found, sizeof found);
}

ggml_device *open_libggml(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
#define FIND(result, name, parameters) find(library, "ggml_" #name, &ggml.name);
    EACH_FUNCTION(FIND)
    RIG_EACH_HOST_FUNCTION(FIND)
    ggml_device *cpu = ggml.backend_dev_by_type(GGML_DEVICE_CPU);
    // The host makes this list at first use, behind a guard that ThreadSanitizer cannot see.
    ((void *(*)(ggml_device *))rig_host_extension(cpu, "ggml_backend_dev_get_extra_bufts"))(cpu);
    return cpu;
}

ggml_registry *ggml_backend_init(void);

ggml_device *load_plugin(void) {
    ggml_registry *registry = ggml_backend_init();
    return registry ? registry->get_device(registry, 0) : NULL;
}

// Sets some rows, from `first` on, to numbers that `seed` chooses.
static void fill(ggml_tensor *tensor, int first, int n_rows, int seed, float size) {
    float values[WIDTH * WIDTH], bytes[WIDTH * WIDTH];
    for (int i = 0; i < n_rows * WIDTH; i++)
        values[i] = size * sinf((float)((i * i + seed * 131 * i) % 1009));
    ggml.quantize_chunk(tensor->type, values, bytes, 0, n_rows, WIDTH, NULL);
    ggml.backend_tensor_set(tensor, bytes, first * tensor->nb[1], n_rows * tensor->nb[1]);
}

static void *new_tensors(void) {
    return ggml.init((ggml_context_params){64 << 10, NULL, true});
}

static ggml_buffer *allocate(void *tensors, ggml_device *device) {
    return ggml.backend_alloc_ctx_tensors_from_buft(tensors, device->get_buffer_type(device));
}

// ggml gives a name to a weight that has none, in whichever thread first builds a graph on it.
static ggml_tensor *new_weight(void *tensors, const char *name, int type, int n_rows) {
    ggml_tensor *weight = ggml.new_tensor_2d(tensors, type, WIDTH, n_rows);
    snprintf(weight->name, sizeof weight->name, "%s", name);
    return weight;
}

bool load_model(model *self, ggml_device *device) {
    alignas(64) static char file[2 * WIDTH * WIDTH];
    *self = (model){device, .tensors = new_tensors()};
    self->gain = new_weight(self->tensors, "gain", F32, 1);
    self->keys = new_weight(self->tensors, "keys", Q8_0, WIDTH);
    self->last = new_weight(self->tensors, "last", Q4_0, WIDTH);
    self->allocated = allocate(self->tensors, device);
    if (self->allocated)
        self->mapped = device->buffer_from_host_ptr(device, file, sizeof file, sizeof file);
    if (!self->mapped) {
        free_model(self);
        return false;
    }
    self->values = new_weight(self->tensors, "values", F16, WIDTH);
    ggml.backend_tensor_alloc(self->mapped, self->values, file);
    fill(self->gain, 0, 1, 1, 0.2F);
    fill(self->keys, 0, WIDTH, 2, 0.04F);
    fill(self->values, 0, WIDTH, 3, 4);
    fill(self->last, 0, WIDTH, 4, 0.2F);
    return true;
}

void free_model(model *self) {
    ggml.backend_buffer_free(self->allocated);
    ggml.backend_buffer_free(self->mapped);
    ggml.free(self->tensors);
}

bool open_context(context *self, const model *weights, int n_threads) {
    ggml_device *device = weights->device;
    *self = (context){weights, device->init_backend(device, NULL), .tensors = new_tensors()};
    self->cache = ggml.new_tensor_2d(self->tensors, F16, WIDTH, CELLS);
    self->buffer = self->backend ? allocate(self->tensors, device) : NULL;
    if (!self->buffer) {
        close_context(self);
        return false;
    }
    ggml.backend_buffer_clear(self->buffer, 0);
    ggml_slot set_threads = rig_host_extension(device, "ggml_backend_set_n_threads");
    ((void (*)(ggml_backend *, int))set_threads)(self->backend, n_threads);
    return true;
}

void close_context(context *self) {
    ggml.backend_free(self->backend);
    ggml.backend_buffer_free(self->buffer);
    ggml.free(self->tensors);
}

typedef struct batch {
    ggml_graph *graph;
    ggml_tensor *x, *cells, *y;
} batch;

static batch build(const context *self, void *c, int n_tokens, bool hands_back) {
    const model *m = self->model;
    batch b = {ggml.new_graph_custom(c, 64, false), ggml.new_tensor_2d(c, F32, WIDTH, n_tokens),
               .cells = ggml.new_tensor_1d(c, I64, n_tokens)};
    ggml_tensor *h = ggml.mul(c, ggml.rms_norm(c, b.x, 1e-5F), ggml.exp(c, m->gain));
    ggml.build_forward_expand(b.graph,
                              ggml.set_rows(c, self->cache, ggml.mul_mat(c, m->keys, h), b.cells));
    h = ggml.mul_mat(c, m->values, ggml.soft_max(c, ggml.mul_mat(c, self->cache, h)));
    h = ggml.mul_mat(c, m->last, h);
    h->params.ints[GGML_MAX_PARAMS - 1] = hands_back; // as a later ggml might add
    b.y = ggml.add(c, h, h);
    // Kept, so that the graph can run twice.
    b.x->flags |= GGML_INPUT | GGML_OUTPUT;
    b.cells->flags |= GGML_INPUT | GGML_OUTPUT;
    b.y->flags |= GGML_OUTPUT;
    ggml.build_forward_expand(b.graph, b.y);
    return b;
}

static int compute(context *self, const batch *b, int step, answer *out) {
    static atomic_uint n_graphs;
    int64_t cells[MOST_TOKENS];
    for (int i = 0; i < MOST_TOKENS; i++)
        cells[i] = (7 * step + i) % CELLS;
    fill(b->x, 0, (int)b->x->ne[1], 10 + step, 1);
    ggml.backend_tensor_set(b->cells, cells, 0, ggml.nbytes(b->cells));
    // As a restored prompt would, this leaves the newest cells in many pieces.
    for (int cell = step; cell < CELLS; cell += 2 + step)
        fill(self->cache, cell, 1, cell + step, 0.4F);
    if (rig_host.has_uid)
        b->graph->uid = ++n_graphs;
    int status = GGML_SUCCESS;
    for (int i = 0; i < 3 && status == GGML_SUCCESS; i++) // the last finds its plan still bound
        status = ggml.backend_graph_compute(self->backend, b->graph);
    *out = (answer){0};
    if (status == GGML_SUCCESS)
        ggml.backend_tensor_get(b->y, out->outputs, 0, ggml.nbytes(b->y));
    return status;
}

int take_step(context *self, int step, answer *out) {
    static const int n_tokens[N_STEPS] = {MOST_TOKENS, MOST_TOKENS - 3, 1, 1};
    ggml_device *device = self->model->device;
    void *tensors = new_tensors(), *allocator = ggml.gallocr_new(device->get_buffer_type(device));
    batch b = build(self, tensors, n_tokens[step], step % 2);
    int status = ggml.gallocr_alloc_graph(allocator, b.graph) ? compute(self, &b, step, out)
                                                              : GGML_ALLOC_FAILED;
    ggml.gallocr_free(allocator);
    ggml.free(tensors);
    return status;
}

void find_answers(ggml_device *cpu, answer out[N_STEPS]) {
    model weights;
    context only;
    require(load_model(&weights, cpu) && open_context(&only, &weights, 1), "the host's CPU starts");
    for (int step = 0; step < N_STEPS; step++)
        require(take_step(&only, step, &out[step]) == GGML_SUCCESS, "the host's CPU runs a graph");
    close_context(&only);
    free_model(&weights);
}

bool agrees(const answer *found, const answer *trusted) {
    double error = 0, size = 0;
    for (int i = 0; i < MOST_TOKENS * WIDTH; i++) {
        error += pow(found->outputs[i] - trusted->outputs[i], 2);
        size += pow(trusted->outputs[i], 2);
    }
    return error < 2e-3 * size;
}

uint64_t nodes_run_on(const char *name) {
    return rig_counter_named(RIG_COUNT_NODES, name)->value;
}
