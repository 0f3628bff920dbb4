// The self-test of a recurrence: one group takes a state through a tile of tokens and one more.
#include "gpu/runtime/program.h"
#include "gpu/runtime/self_test.h"
#include "ir/ops.h"
#include "ir/shapes.h"
#include "util/util.h"

#include <math.h>
#include <stdlib.h>

enum { RESULT = RIG_REC_B + 1, NEW_STATE, N_TENSORS };

// All the tensors are in one block.
typedef struct test {
    rig_tensor tensors[N_TENSORS];
    rig_node node, *nodes[1];
    rig_region region;
    size_t size;
} test;

static rig_tensor *add_tensor(test *t, int which, int64_t length, int64_t n_tokens) {
    rig_tensor *tensor = &t->tensors[which];
    *tensor = (rig_tensor){.type = RIG_TYPE_F32,
                           .shape = {length, 1, n_tokens, 1},
                           .device.offset = t->size,
                           .name = "test"};
    rig_pack_strides(tensor);
    t->size += 16 * rig_divide_up(length * n_tokens, 4);
    return tensor;
}

static void shape_test(test *t, const rig_recipe *recipe, const rig_node *like) {
    int64_t n_values = (int64_t)recipe->tile.slices * recipe->tile.rows;
    int64_t n_tokens = recipe->tile.tokens + 1, state_size = n_values * recipe->head_size;
    *t = (test){.node = {.op = RIG_OP_RECURRENCE,
                         .name = "a trial",
                         .params.recurrence = {recipe->kind, 1},
                         .plan = &t->region},
                .nodes = {&t->node},
                .region = {1, t->nodes}};
    for (int i = 0; i <= RIG_REC_B && like->src[i]; i++) {
        bool is_fixed = i == RIG_REC_STATE ||
                        (i == RIG_REC_GATE && recipe->kind == RIG_RECURRENCE_MAMBA) ||
                        (i == RIG_REC_A && recipe->kind == RIG_RECURRENCE_RWKV6);
        int64_t length = i == RIG_REC_V       ? n_values
                         : i == RIG_REC_STATE ? state_size
                                              : like->src[i]->shape[0];
        t->node.src[i] = add_tensor(t, i, length, is_fixed ? 1 : n_tokens);
    }
    t->node.result = t->node.dst = add_tensor(t, RESULT, n_values, n_tokens);
    t->node.extra_dst[0] = add_tensor(t, NEW_STATE, state_size, 1);
}

static rig_status run_program(rig_gpu *gpu, rig_gpu_program *program, const rig_recipe *recipe,
                              rig_why *why) {
    RIG_TRY(rig_lay_out(program, recipe, why));
    for (int i = 0; i < program->n_launches; i++)
        RIG_TRY(rig_compile_kernel(gpu, program->launches[i].kernel, why));
    return rig_gpu_run(gpu, program->region, program, NULL, why);
}

static rig_status run_on_device(rig_gpu *gpu, test *t, const rig_recipe *recipe, float *floats,
                                void *block, rig_why *why) {
    for (int i = 0; i < N_TENSORS; i++) {
        t->tensors[i].host = (char *)floats + t->tensors[i].device.offset;
        t->tensors[i].device.block = block;
    }
    for (size_t i = 0; i < t->size / sizeof(float); i++)
        floats[i] = (float)(rig_mix(rig_mix(1, i), i) >> 40) * 0x1p-24F - 0.5F;
    void *program;
    RIG_TRY(gpu->api->upload(gpu, (rig_address){block, 0}, floats, t->size, why));
    RIG_TRY(rig_gpu_prepare(gpu, &t->region, &program, why));
    rig_status status = run_program(gpu, program, recipe, why);
    rig_gpu_release(gpu, program);
    RIG_TRY(status);
    return gpu->api->download(gpu, floats, (rig_address){block, 0}, t->size, why);
}

// `expected` has room for every float of the block, and then for the reference's work.
static rig_status compare(const test *t, double *expected, rig_why *why) {
    double *results[] = {expected, expected + rig_elements(t->node.result)};
    rig_ops[RIG_OP_RECURRENCE]->reference_whole(&t->node, results,
                                                expected + t->size / sizeof(float));
    for (int n = 0; n < 2; n++) {
        const rig_tensor *found = &t->tensors[RESULT + n];
        double squared_error = 0, squared_result = 0;
        for (int64_t i = 0; i < rig_elements(found); i++) {
            squared_result += pow(results[n][i], 2);
            squared_error += pow(((const float *)found->host)[i] - results[n][i], 2);
        }
        if (!(squared_error <= RIG_AS_F16 * squared_result))
            return rig_fail(why, RIG_UNSUPPORTED,
                            "the recurrence kernel failed its self-test, with a squared error of "
                            "%.2g",
                            squared_error / squared_result);
    }
    return RIG_OK;
}

rig_status rig_test_recurrence(rig_gpu *gpu, const rig_recipe *recipe, const rig_node *node,
                               rig_why *why) {
    test t;
    shape_test(&t, recipe, node);
    size_t n_doubles = t.size / sizeof(float) + rig_ops[RIG_OP_RECURRENCE]->work_size(&t.node);
    double *expected = malloc(n_doubles * sizeof(double) + t.size);
    void *block = NULL;
    rig_status status = expected ? rig_gpu_alloc(gpu, t.size, &block, why)
                                 : rig_fail(why, RIG_NO_MEMORY, "no memory for a self-test");
    if (expected && status == RIG_OK)
        status = run_on_device(gpu, &t, recipe, (float *)(expected + n_doubles), block, why);
    if (expected && status == RIG_OK)
        status = compare(&t, expected, why);
    rig_gpu_free(gpu, block);
    free(expected);
    return status;
}
