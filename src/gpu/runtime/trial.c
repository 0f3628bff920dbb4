#include "gpu/runtime/trial.h"

#include "gpu/runtime/cache_file.h"
#include "ir/shapes.h"
#include "util/util.h"

rig_tensor rig_trial_tensor(rig_type type, int64_t length, int64_t n_rows, int64_t n_matrices) {
    rig_tensor tensor = {.type = type, .shape = {length, n_rows, n_matrices, 1}, .name = "test"};
    rig_pack_strides(&tensor);
    return tensor;
}

uint64_t rig_tuning_identity(const rig_gpu *gpu) {
    uint64_t identity = rig_mix(gpu->identity, rig_hash_bytes(RIG_VERSION, sizeof RIG_VERSION));
    return rig_mix(rig_mix(identity, gpu->limits.class), gpu->limits.features);
}

void rig_shape_trial(rig_trial *trial, rig_type type, int64_t length, int64_t n_rows,
                     int64_t n_tokens) {
    *trial = (rig_trial){.w = rig_trial_tensor(type, length, n_rows, 1),
                         .x = rig_trial_tensor(RIG_TYPE_F32, length, n_tokens, 1),
                         .y = rig_trial_tensor(RIG_TYPE_F32, n_rows, n_tokens, 1),
                         .node = {.op = RIG_OP_MATMUL,
                                  .name = "a trial",
                                  .src = {&trial->w, &trial->x},
                                  .result = &trial->y,
                                  .dst = &trial->y,
                                  .plan = &trial->region},
                         .nodes = {&trial->node},
                         .region = {1, trial->nodes}};
}

static rig_status send(rig_gpu *gpu, rig_tensor *tensor, rig_why *why) {
    RIG_TRY(rig_gpu_alloc(gpu, rig_extent(tensor), &tensor->device.block, why));
    return gpu->api->upload(gpu, tensor->device, tensor->host, rig_extent(tensor), why);
}

rig_status rig_start_trial(rig_gpu *gpu, rig_trial *trial, rig_why *why) {
    RIG_TRY(trial->w.constant ? rig_gpu_pack(gpu, NULL, &trial->node, 1, &trial->node.packed, why)
                              : send(gpu, &trial->w, why));
    RIG_TRY(send(gpu, &trial->x, why));
    RIG_TRY(send(gpu, &trial->y, why));
    void *program;
    RIG_TRY(rig_gpu_prepare(gpu, &trial->region, &program, why));
    trial->program = program;
    return RIG_OK;
}

rig_status rig_compile_trial(rig_gpu_program *program, const rig_recipe *tested, rig_why *why) {
    RIG_TRY(rig_lay_out(program, tested, why));
    for (int i = 0; i < program->n_launches; i++)
        RIG_TRY(rig_compile_kernel(program->gpu, program->launches[i].kernel, why));
    return RIG_OK;
}

void rig_end_trial(rig_gpu *gpu, rig_trial *trial) {
    if (trial->program)
        rig_gpu_release(gpu, trial->program);
    rig_gpu_free_packed(trial->node.packed);
    rig_gpu_free(gpu, trial->w.device.block);
    rig_gpu_free(gpu, trial->x.device.block);
    rig_gpu_free(gpu, trial->y.device.block);
}
