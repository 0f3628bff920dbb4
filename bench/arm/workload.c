// Runs single ops through ggml, on its own CPU backend and then on the plugin, for counter.c to
// count. Both have one thread. What happens only once is run first, uncounted: ggml starting up,
// and the plugin compiling a plan.
//
//     workload PLUGIN CASE...
//
// A case is "matmul TYPE LENGTH ROWS TOKENS", "attention TYPE HEAD_SIZE KEYS TOKENS", or "delta" or
// "mamba" and then "F32 STATE_SIZE HEADS TOKENS". Each gives a line with the buffer that upstream
// chose for its first operand, and the results' NMSE.
#include "ggml-alloc.h"
#include "ggml-backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Quantising is slow under emulation, so rows repeat.
enum { DISTINCT_ROWS = 7, N_HEADS = 8, N_KV_HEADS = 2, HEAD_SIZE = 64 };

typedef struct work {
    char op[16];
    enum ggml_type type;
    int length, n_rows, n_tokens;
} work;

static bool parse(const char *text, work *out) {
    char type[16];
    if (sscanf(text, "%15s %15s %d %d %d", out->op, type, &out->length, &out->n_rows,
               &out->n_tokens) != 5)
        return false;
    for (out->type = 0; out->type < GGML_TYPE_COUNT; out->type++)
        if (ggml_type_name(out->type) && strcasecmp(ggml_type_name(out->type), type) == 0)
            return true;
    return false;
}

static void fill(struct ggml_tensor *tensor, float magnitude) {
    if (tensor->type == GGML_TYPE_I32) {
        ggml_backend_tensor_memset(tensor, 0, 0, ggml_nbytes(tensor));
        return;
    }
    int64_t length = tensor->ne[0];
    size_t size = ggml_nbytes(tensor), period = DISTINCT_ROWS * tensor->nb[1];
    float *values = malloc(DISTINCT_ROWS * length * sizeof(float));
    char *bytes = malloc(size + period);
    for (int64_t i = 0; i < DISTINCT_ROWS * length; i++)
        values[i] = magnitude * (float)(drand48() - drand48());
    ggml_quantize_chunk(tensor->type, values, bytes, 0, DISTINCT_ROWS, length, NULL);
    for (size_t at = period; at < size; at += period)
        memcpy(bytes + at, bytes, period);
    ggml_backend_tensor_set(tensor, bytes, 0, size);
    free(values);
    free(bytes);
}

// As llama.cpp chooses: a buffer that repacks the weight, if there is one that takes this op.
static ggml_backend_buffer_type_t buffer_type_for(ggml_backend_dev_t device,
                                                  struct ggml_tensor *result) {
    ggml_backend_dev_get_extra_bufts_t list =
        (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(
            ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts");
    struct ggml_tensor *weight = result->src[0];
    list = result->op == GGML_OP_MUL_MAT ? list : NULL;
    for (ggml_backend_buffer_type_t *type = list ? list(device) : NULL; type && *type; type++) {
        weight->buffer = ggml_backend_buft_alloc_buffer(*type, 0);
        bool is_taken = ggml_backend_dev_supports_op(device, result);
        ggml_backend_buffer_free(weight->buffer);
        weight->buffer = NULL;
        if (is_taken)
            return *type;
    }
    return ggml_backend_dev_buffer_type(device);
}

static struct ggml_tensor *input(struct ggml_tensor *tensor) {
    ggml_set_input(tensor);
    return tensor;
}

static struct ggml_tensor *floats(struct ggml_context *context, int a, int b, int c) {
    return input(ggml_new_tensor_3d(context, GGML_TYPE_F32, a, b, c));
}

// As in a model, the state comes from a cache and goes back to it.
static struct ggml_tensor *recurrence(const work *w, struct ggml_context *stored,
                                      struct ggml_context *rest, struct ggml_cgraph *graph) {
    bool is_delta = strcmp(w->op, "delta") == 0;
    int size = w->length, n_heads = w->n_rows, n_tokens = w->n_tokens;
    int n_values = is_delta ? size : HEAD_SIZE, n_outputs = n_values * n_heads * n_tokens;
    struct ggml_tensor *cache =
        ggml_new_tensor_1d(stored, GGML_TYPE_F32, size * n_values * n_heads);
    struct ggml_tensor *ids = input(ggml_new_tensor_1d(rest, GGML_TYPE_I32, 1));
    struct ggml_tensor *state = ggml_reshape_3d(
        rest, is_delta ? ggml_get_rows(rest, cache, ids) : cache, size, n_values, n_heads);
    struct ggml_tensor *packed =
        is_delta ? ggml_gated_delta_net(rest, floats(rest, size, n_heads, n_tokens),
                                        floats(rest, size, n_heads, n_tokens),
                                        floats(rest, size, n_heads, n_tokens),
                                        floats(rest, 1, n_heads, n_tokens),
                                        floats(rest, 1, n_heads, n_tokens), state, 1)
                 : ggml_ssm_scan(rest, state, floats(rest, HEAD_SIZE, n_heads, n_tokens),
                                 floats(rest, n_heads, n_tokens, 1), floats(rest, 1, n_heads, 1),
                                 floats(rest, size, 1, n_tokens), floats(rest, size, 1, n_tokens),
                                 ids, 1);
    struct ggml_tensor *new_state =
        ggml_view_1d(rest, packed, cache->ne[0], n_outputs * sizeof(float));
    ggml_build_forward_expand(graph, ggml_cpy(rest, new_state, cache));
    return ggml_neg(rest, ggml_cont(rest, ggml_view_1d(rest, packed, n_outputs, 0)));
}

static struct ggml_tensor *build(const work *w, struct ggml_context *stored,
                                 struct ggml_context *rest, struct ggml_cgraph *graph) {
    if (strcmp(w->op, "matmul") == 0)
        return ggml_mul_mat(rest, ggml_new_tensor_2d(stored, w->type, w->length, w->n_rows),
                            input(ggml_new_tensor_2d(rest, GGML_TYPE_F32, w->length, w->n_tokens)));
    if (strcmp(w->op, "attention") != 0)
        return recurrence(w, stored, rest, graph);
    struct ggml_tensor *result = ggml_flash_attn_ext(
        rest, input(ggml_new_tensor_3d(stored, GGML_TYPE_F32, w->length, w->n_tokens, N_HEADS)),
        input(ggml_new_tensor_3d(rest, w->type, w->length, w->n_rows, N_KV_HEADS)),
        input(ggml_new_tensor_3d(rest, w->type, w->length, w->n_rows, N_KV_HEADS)),
        input(ggml_new_tensor_2d(rest, GGML_TYPE_F16, w->n_rows, w->n_tokens)), 0.125F, 0, 0);
    ggml_prec_set_acc(result, GGML_PREC_F32); // as llama.cpp does
    return result;
}

static void fill_operands(struct ggml_tensor *result, struct ggml_context *stored,
                          struct ggml_context *rest) {
    srand48(1);
    if (result->op != GGML_OP_UNARY) {
        for (int i = 0; i < GGML_MAX_SRC && result->src[i]; i++)
            fill(result->src[i], i == 3 ? 0 : 1); // a mask hides nothing
        return;
    }
    fill(ggml_get_first_tensor(stored), 1);
    for (struct ggml_tensor *each = ggml_get_first_tensor(rest); each;
         each = ggml_get_next_tensor(rest, each))
        if (each->flags & GGML_TENSOR_FLAG_INPUT)
            fill(each, 0.1F); // small keys keep a state from growing
}

// The caller frees the result.
static float *run(ggml_backend_t backend, const work *w, bool warms_up, size_t *out_count,
                  const char **out_buffer) {
    struct ggml_init_params params = {32 * ggml_tensor_overhead() + ggml_graph_overhead(), NULL,
                                      true};
    struct ggml_context *stored = ggml_init(params), *rest = ggml_init(params);
    struct ggml_cgraph *graph = ggml_new_graph(rest);
    struct ggml_tensor *result = build(w, stored, rest, graph);
    ggml_set_output(result);
    ggml_build_forward_expand(graph, result);
    ggml_backend_buffer_type_t type = buffer_type_for(ggml_backend_get_device(backend), result);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors_from_buft(stored, type);
    ggml_gallocr_t allocator = ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend));
    GGML_ASSERT(ggml_gallocr_alloc_graph(allocator, graph));
    fill_operands(result, stored, rest);
    GGML_ASSERT(!warms_up || ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS);
    if (result->op == GGML_OP_UNARY)
        fill_operands(result, stored, rest);
    getppid();
    enum ggml_status status = ggml_backend_graph_compute(backend, graph);
    getppid();
    GGML_ASSERT(status == GGML_STATUS_SUCCESS);
    float *values = malloc(ggml_nbytes(result));
    ggml_backend_tensor_get(result, values, 0, ggml_nbytes(result));
    *out_count = ggml_nelements(result);
    *out_buffer = ggml_backend_buft_name(type);
    ggml_gallocr_free(allocator);
    ggml_backend_buffer_free(buffer);
    ggml_free(stored);
    ggml_free(rest);
    return values;
}

static ggml_backend_t with_one_thread(ggml_backend_reg_t registry) {
    GGML_ASSERT(registry && ggml_backend_reg_dev_count(registry) > 0);
    ggml_backend_t backend = ggml_backend_dev_init(ggml_backend_reg_dev_get(registry, 0), NULL);
    ((ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(
        registry, "ggml_backend_set_n_threads"))(backend, 1);
    return backend;
}

int main(int argc, char **argv) {
    GGML_ASSERT(argc > 1);
    ggml_backend_t upstream = with_one_thread(ggml_backend_reg_by_name("CPU"));
    ggml_backend_t plugin = with_one_thread(ggml_backend_load(argv[1]));
    for (int i = 2; i < argc; i++) {
        work w;
        GGML_ASSERT(parse(argv[i], &w));
        size_t count;
        const char *their_buffer, *our_buffer;
        float *theirs = run(upstream, &w, i == 2, &count, &their_buffer);
        float *ours = run(plugin, &w, true, &count, &our_buffer);
        double error = 0, size = 0;
        for (size_t j = 0; j < count; j++) {
            error += (double)(ours[j] - theirs[j]) * (ours[j] - theirs[j]);
            size += (double)theirs[j] * theirs[j];
        }
        printf("%s %g\n", their_buffer, error / size);
        free(theirs);
        free(ours);
    }
    ggml_backend_free(plugin);
    ggml_backend_free(upstream);
}
