#include "gpu/runtime/self_test.h"

#include "gpu/runtime/trial.h"
#include "gpu/schedules/attention.h"
#include "gpu/schedules/matmul.h"
#include "gpu/schedules/schedules.h"
#include "ir/shapes.h"
#include "util/counters.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

enum { LENGTH = 768, N_ROWS = 44, N_TOKENS = 33, MANY_ROWS = 2816 };
static const double tolerance = 2e-4; // of the squared result; 8-bit activations stay well inside

typedef struct test {
    rig_trial trial;
    uint64_t seed;
    float floats[]; // the activations, the results and the weights
} test;

static float random_float(test *t) {
    t->seed = rig_mix(t->seed, 1);
    return (float)(t->seed >> 40) * 0x1p-23F - 1;
}

// Random bytes make a valid block once its scales are finite. The scales here are subnormal, as
// real ones often are.
static void fill_block(test *t, rig_type type, unsigned char *block) {
    float value = random_float(t);
    if (rig_is_any_float(type)) {
        rig_quantize(type, &value, block, 1);
        return;
    }
    for (int i = 0; i < rig_formats[type]->block_size; i++)
        block[i] = (unsigned char)(128 + 128 * random_float(t));
    rig_set_block_scales(type, block, value * 5e-5F, random_float(t) * 5e-4F);
}

// NULL if memory ran out.
static test *set_up(const rig_recipe *recipe, const rig_dispatch_rule *rule) {
    const rig_operand_form *form = &recipe->operands[RIG_WEIGHTS];
    bool is_large = rule && recipe->kind;
    size_t n_rows =
        is_large ? MANY_ROWS
                 : N_ROWS + (recipe->tile.arithmetic == RIG_IN_MATRICES ? recipe->tile.rows : 0);
    size_t n_tokens = is_large ? RIG_GEMM_TOKENS : rule ? N_TOKENS : recipe->tile.tokens + 1;
    size_t n_floats = n_tokens * LENGTH + n_tokens * n_rows + n_rows * LENGTH;
    test *t = calloc(1, sizeof *t + n_floats * sizeof(float));
    if (!t)
        return NULL;
    rig_trial *trial = &t->trial;
    rig_shape_trial(trial, form->type, LENGTH, (int64_t)n_rows, (int64_t)n_tokens);
    trial->x.host = (char *)t->floats;
    trial->y.host = trial->x.host + rig_extent(&trial->x);
    trial->w.host = trial->y.host + rig_extent(&trial->y);
    trial->w.constant = form->is_packed;
    trial->node.rule = rule;
    for (size_t at = 0; at < rig_extent(&trial->w); at += rig_formats[form->type]->block_size)
        fill_block(t, form->type, (unsigned char *)trial->w.host + at);
    for (size_t i = 0; i < n_tokens * LENGTH; i++)
        t->floats[i] = random_float(t);
    return t;
}

static rig_status multiply(rig_gpu *gpu, rig_trial *trial, const rig_recipe *recipe, rig_why *why) {
    RIG_TRY(rig_start_trial(gpu, trial, why));
    RIG_TRY(rig_compile_trial(trial->program, recipe, why));
    RIG_TRY(rig_gpu_run(gpu, &trial->region, trial->program, NULL, why));
    return gpu->api->download(gpu, trial->y.host, trial->y.device, rig_extent(&trial->y), why);
}

// Of a large product, only a spread of the results.
static rig_status compare(const test *t, const rig_recipe *recipe, rig_why *why) {
    double squared_error = 0, squared_result = 0;
    const int64_t n_rows = t->trial.y.shape[0], n_tokens = t->trial.y.shape[1];
    const float *results = t->floats + n_tokens * LENGTH;
    for (int64_t row = 0; row < n_rows; row += n_rows / N_ROWS | 1) {
        float weights[LENGTH];
        rig_dequantize(t->trial.w.type, t->trial.w.host + row * t->trial.w.stride[1], weights,
                       LENGTH);
        for (int64_t token = 0; token < n_tokens; token += n_tokens / N_TOKENS | 1) {
            double expected = 0;
            for (int i = 0; i < LENGTH; i++)
                expected += (double)weights[i] * t->floats[token * LENGTH + i];
            squared_result += expected * expected;
            squared_error += pow(results[token * n_rows + row] - expected, 2);
        }
    }
    if (squared_error <= tolerance * squared_result)
        return RIG_OK;
    const char *kind = t->trial.node.rule            ? t->trial.node.rule->provider
                       : rig_is_tiled(&recipe->tile) ? "matmul"
                                                     : "matrix-vector";
    return rig_fail(why, RIG_UNSUPPORTED,
                    "the %s %s kernel failed its self-test, with a squared error of %.2g",
                    rig_formats[t->trial.w.type]->name, kind, squared_error / squared_result);
}

static rig_status run_test(rig_gpu *gpu, const rig_recipe *recipe, const rig_dispatch_rule *rule,
                           rig_why *why) {
    test *t = set_up(recipe, rule);
    if (!t)
        return rig_fail(why, RIG_NO_MEMORY, "no memory for a self-test");
    rig_status status = multiply(gpu, &t->trial, recipe, why);
    if (status == RIG_OK)
        status = compare(t, recipe, why);
    rig_end_trial(gpu, &t->trial);
    free(t);
    return status;
}

static bool is_tested(const rig_recipe *recipe) {
    const rig_schedule *const schedules[] = {
        &rig_matmul_schedule,           &rig_matrix_vector_schedule, &rig_matrix_matmul_schedule,
        &rig_library_schedule,          &rig_recurrence_schedule,    &rig_attention_schedule,
        &rig_matrix_attention_schedule, &rig_shared_rows_schedule};
    for (size_t i = 0; i < RIG_COUNT_OF(schedules); i++)
        if (recipe->schedule == schedules[i])
            return true;
    return false;
}

// A verdict is kept among the kernels, under a recipe that has no schedule. It holds whatever the
// epilogue.
static void make_key(const rig_recipe *recipe, rig_op op, rig_recipe *key) {
    memset(key, 0, sizeof *key);
    key->op = op == RIG_OP_MATMUL_ID ? RIG_OP_MATMUL : op;
    key->features = recipe->features;
    key->n_threads = recipe->n_threads;
    key->matrix_side = recipe->matrix_side;
    key->is_compact = recipe->is_compact;
    key->is_frugal = recipe->is_frugal;
    key->kind = recipe->kind;
    key->tile = recipe->tile;
    key->head_size = recipe->head_size;
    key->has_key_gates = recipe->has_key_gates;
    if (key->op == RIG_OP_MATMUL) {
        key->operands[RIG_WEIGHTS].type = recipe->operands[RIG_WEIGHTS].type;
        key->operands[RIG_WEIGHTS].is_packed = recipe->operands[RIG_WEIGHTS].is_packed;
        key->operands[RIG_WEIGHTS].is_fetched = recipe->operands[RIG_WEIGHTS].is_fetched;
    } else if (op == RIG_OP_NORM) {
        key->operands[RIG_SRC].is_aligned = recipe->operands[RIG_SRC].is_aligned;
    } else if (op == RIG_OP_ATTENTION) {
        key->operands[RIG_KEYS].type = recipe->operands[RIG_KEYS].type;
        key->operands[RIG_VALUES].type = recipe->operands[RIG_VALUES].type;
        key->kind = recipe->operands[RIG_SHARES].record ? 2 : 1;
    }
}

rig_status rig_self_test(rig_gpu *gpu, const rig_recipe *recipe, const rig_node *node,
                         rig_why *why) {
    if (!is_tested(recipe))
        return RIG_OK;
    rig_recipe key;
    make_key(recipe, node->op, &key);
    rig_gpu_kernel *verdict = rig_kernel_for(gpu, &key);
    if (!verdict)
        return rig_fail(why, RIG_NO_MEMORY, "no memory for a self-test");
    if (verdict->fault)
        return rig_fail(why, RIG_UNSUPPORTED, "%s", verdict->fault->text);
    if (verdict->is_trusted)
        return RIG_OK;
    rig_mute_counters(true);
    rig_status status = key.op == RIG_OP_MATMUL ? run_test(gpu, &key, node->rule, why)
                                                : rig_test_like(gpu, &key, node, why);
    rig_mute_counters(false);
    gpu->services->count("self_tests", 1);
    verdict->is_trusted = status == RIG_OK;
    return rig_remember_fault(verdict, status, why);
}
