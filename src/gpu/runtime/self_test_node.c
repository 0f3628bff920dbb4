// The self-tests that hold a small node to the reference. Each goes a little beyond one tile.
#include "formats/formats.h"
#include "gpu/runtime/self_test.h"
#include "gpu/runtime/trial.h"
#include "gpu/schedules/attention.h"
#include "ir/ops.h"
#include "ir/shapes.h"
#include "util/util.h"

#include <math.h>
#include <stdlib.h>

enum { RESULT = RIG_MAX_SOURCES, NEW_STATE, N_TENSORS };

// All the tensors are in one block.
typedef struct test {
    rig_tensor tensors[N_TENSORS];
    rig_node node, *nodes[1];
    rig_region region;
    size_t size;
} test;

static void add_tensor(test *t, int which, rig_type type, int64_t n0, int64_t n1, int64_t n2) {
    rig_tensor *tensor = &t->tensors[which];
    *tensor = rig_trial_tensor(type, n0, n1, n2);
    tensor->device.offset = t->size;
    t->size += rig_align(rig_extent(tensor));
    if (which < RESULT)
        t->node.src[which] = tensor;
}

static void shape_recurrence(test *t, const rig_recipe *recipe, const rig_node *like) {
    int64_t n_values = (int64_t)recipe->tile.slices * recipe->tile.rows;
    int64_t n_tokens = recipe->tile.tokens + 1, state_size = n_values * recipe->head_size;
    t->node.params.recurrence = (rig_recurrence_params){recipe->kind, 1};
    for (int i = 0; i <= RIG_REC_B && like->src[i]; i++) {
        bool is_fixed = i == RIG_REC_STATE ||
                        (i == RIG_REC_GATE && recipe->kind == RIG_RECURRENCE_MAMBA) ||
                        (i == RIG_REC_A && recipe->kind == RIG_RECURRENCE_RWKV6);
        int64_t length = i == RIG_REC_V       ? n_values
                         : i == RIG_REC_STATE ? state_size
                                              : like->src[i]->shape[0];
        add_tensor(t, i, RIG_TYPE_F32, length, 1, is_fixed ? 1 : n_tokens);
    }
    add_tensor(t, RESULT, RIG_TYPE_F32, n_values, 1, n_tokens);
    add_tensor(t, NEW_STATE, RIG_TYPE_F32, state_size, 1, 1);
    t->node.extra_dst[0] = &t->tensors[NEW_STATE];
}

// The types are the node's where we can write them, so that this is often the very same kernel.
static void shape_attention(test *t, const rig_recipe *recipe, const rig_node *like) {
    int64_t n_tokens = recipe->tile.tokens / 2 + 1, n_keys = 2 * recipe->tile.depth + 8;
    t->node.params.score = (rig_score_params){.scale = 1};
    add_tensor(t, RIG_Q, RIG_TYPE_F32, recipe->head_size, n_tokens, 2);
    for (int i = RIG_KEYS; i <= RIG_VALUES; i++) {
        rig_type type = rig_can_quantize(like->src[i]->type) ? like->src[i]->type : RIG_TYPE_F16;
        add_tensor(t, i, type, like->src[i]->shape[0], n_keys, 1);
    }
    add_tensor(t, RIG_MASK, RIG_TYPE_F16, n_keys, n_tokens, 1);
    add_tensor(t, RESULT, RIG_TYPE_F32, like->result->shape[0], 2, n_tokens);
}

static void shape_rows(test *t, const rig_recipe *recipe, const rig_node *like) {
    int64_t length = 2 * recipe->n_threads + (recipe->operands[RIG_SRC].is_aligned ? 36 : 37);
    if (like->op == RIG_OP_SOFTMAX) {
        t->node.params.score = (rig_score_params){.scale = 4};
        add_tensor(t, 1, RIG_TYPE_F16, length, 2, 1);
    } else if (like->op == RIG_OP_NORM) {
        t->node.params.norm = (rig_norm_params){recipe->kind, 1e-5F};
    } else {
        t->node.params = like->params;
    }
    add_tensor(t, 0, RIG_TYPE_F32, length, 2, 1);
    add_tensor(t, RESULT, RIG_TYPE_F32, like->op == RIG_OP_REDUCE ? 1 : length, 2, 1);
}

// A mask hides some keys from each query, so that the threads take different paths.
static void fill(test *t, char *bytes, void *block, float *values) {
    uint64_t seed = 1;
    for (int n = 0; n < N_TENSORS; n++) {
        rig_tensor *tensor = &t->tensors[n];
        bool is_mask = n > 0 && n == rig_ops[t->node.op]->mask;
        tensor->host = bytes + tensor->device.offset;
        tensor->device.block = block;
        for (int64_t i = 0; i < rig_elements(tensor); i++) {
            seed = rig_mix(seed, 1);
            values[i] = (float)(seed >> 40) * 0x1p-24F - 0.5F;
            values[i] = is_mask && values[i] < -0.2F ? -INFINITY : values[i];
        }
        if (rig_elements(tensor) > 0)
            rig_quantize(tensor->type, values, tensor->host, rig_elements(tensor));
    }
}

static rig_status run_on_device(rig_gpu *gpu, test *t, const rig_recipe *recipe, char *bytes,
                                void *block, rig_why *why) {
    void *program;
    RIG_TRY(gpu->api->upload(gpu, (rig_address){block, 0}, bytes, t->size, why));
    RIG_TRY(rig_gpu_prepare(gpu, &t->region, &program, why));
    rig_status status = rig_compile_trial(program, recipe, why);
    if (status == RIG_OK)
        status = rig_gpu_run(gpu, &t->region, program, NULL, why);
    rig_gpu_release(gpu, program);
    RIG_TRY(status);
    return gpu->api->download(gpu, bytes, (rig_address){block, 0}, t->size, why);
}

static rig_status compare(const test *t, double *expected, double *work, rig_why *why) {
    const rig_op_info *op = rig_ops[t->node.op];
    const rig_tensor *result = t->node.result;
    double *results[] = {expected, expected + rig_elements(result)};
    if (op->reference_whole)
        op->reference_whole(&t->node, results, work);
    for (int64_t row = 0; !op->reference_whole && row < rig_row_count(result); row++)
        op->reference_row(&t->node, rig_row_numbered(result, row),
                          expected + row * result->shape[0], work);
    for (int n = 0; n < 2; n++) {
        const rig_tensor *found = &t->tensors[RESULT + n];
        double squared_error = 0, squared_result = 0;
        for (int64_t i = 0; i < rig_elements(found); i++) {
            squared_result += pow(results[n][i], 2);
            squared_error += pow(((const float *)found->host)[i] - results[n][i], 2);
        }
        if (!(squared_error <= RIG_AS_F16 * squared_result))
            return rig_fail(why, RIG_UNSUPPORTED,
                            "the %s kernel failed its self-test, with a squared error of %.2g",
                            op->name, squared_error / squared_result);
    }
    return RIG_OK;
}

rig_status rig_test_like(rig_gpu *gpu, const rig_recipe *recipe, const rig_node *node,
                         rig_why *why) {
    test t = {.node = {.op = node->op, .name = "a trial", .plan = &t.region},
              .nodes = {&t.node},
              .region = {1, t.nodes}};
    t.node.result = t.node.dst = &t.tensors[RESULT];
    (node->op == RIG_OP_RECURRENCE  ? shape_recurrence
     : node->op == RIG_OP_ATTENTION ? shape_attention
                                    : shape_rows)(&t, recipe, node);
    const rig_op_info *op = rig_ops[node->op];
    int64_t n_elements = 0;
    for (int n = 0; n < N_TENSORS; n++)
        n_elements += rig_elements(&t.tensors[n]);
    int64_t n_doubles =
        n_elements + (op->work_size ? op->work_size(&t.node) : 2 * t.node.src[0]->shape[0]);
    double *doubles = calloc(1, n_doubles * sizeof(double) + t.size);
    if (!doubles)
        return rig_fail(why, RIG_NO_MEMORY, "no memory for a self-test");
    char *bytes = (char *)(doubles + n_doubles);
    void *block = NULL;
    rig_status status = rig_gpu_alloc(gpu, t.size, &block, why);
    fill(&t, bytes, block, (float *)doubles);
    if (status == RIG_OK)
        status = run_on_device(gpu, &t, recipe, bytes, block, why);
    if (status == RIG_OK)
        status = compare(&t, doubles, doubles + n_elements, why);
    rig_gpu_free(gpu, block);
    free(doubles);
    return status;
}
