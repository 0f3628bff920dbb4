// Rockchip's NPU, which multiplies matrices in memory that it shares with the processor.
#include "drivers/drivers.h"
#include "drivers/rknpu/ops.h"
#include "drivers/rknpu/timeline.h"
#include "drivers/rknpu/weights.h"

#include <pthread.h>

// The whole NPU works in one domain at a time, however often a process has opened it.
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static rig_status calibrate(void *device, rig_context *context, const rig_calibration *request,
                            FILE *page, rig_why *why) {
    pthread_mutex_lock(&turn);
    rig_status status = rig_npu_calibrate(device, context, request, page, why);
    pthread_mutex_unlock(&turn);
    return status;
}

static void note_cpu_work(void *device, const rig_region *region) {
    rig_npu_note_nodes(&((rig_npu *)device)->vendor.calls, region);
}

static rig_status open_either(const rig_services *services, bool is_model, int index,
                              void **out_device, rig_device_info *info, rig_why *why) {
    if (index != 0)
        return rig_fail(why, RIG_NOT_FOUND,
                        "a chip has one NPU; RKNPU_CORES chooses among its cores");
    rig_npu *npu;
    pthread_mutex_lock(&turn);
    rig_status status = rig_npu_open(services, is_model, &npu, why);
    pthread_mutex_unlock(&turn);
    RIG_TRY(status);
    snprintf(info->description, sizeof info->description, "%sthe %s's NPU, with %d core%s",
             is_model ? "a software model of " : "", npu->chip->name, npu->n_cores,
             npu->n_cores == 1 ? "" : "s");
    info->automatic = !is_model;
    info->simulated = is_model;
    info->lost_in_fork = info->concurrent = info->joins_matmuls = true;
    info->shared_cpu->uses_cpu = info->shared_cpu->wants_big_cores = true;
    info->shared_cpu->packed_capacity = npu->heap.capacity;
    info->shared_cpu->cpu_operations_per_second = npu->costs.cpu_operations_per_second;
    info->shared_cpu->cpu_bytes_per_second = npu->costs.cpu_bytes_per_second;
    info->shared_cpu->note_cpu_work = note_cpu_work;
    info->calibration->calibrate = calibrate;
    info->calibration->is_due = !is_model && !npu->has_saved_costs;
    *out_device = npu;
    return RIG_OK;
}

static rig_status open_board(const rig_services *services, int index, void **out_device,
                             rig_device_info *info, rig_why *why) {
    return open_either(services, false, index, out_device, info, why);
}

static rig_status open_model(const rig_services *services, int index, void **out_device,
                             rig_device_info *info, rig_why *why) {
    return open_either(services, true, index, out_device, info, why);
}

static void close_device(void *device) {
    pthread_mutex_lock(&turn);
    rig_npu_close(device);
    pthread_mutex_unlock(&turn);
}

static rig_status pack(void *device, rig_context *context, const rig_node *node, uint32_t layout,
                       void **out_packed, rig_why *why) {
    rig_npu_weight *weight = NULL;
    pthread_mutex_lock(&turn);
    rig_status status = ((rig_npu *)device)->is_lost
                            ? RIG_OK
                            : rig_npu_pack(device, context, node,
                                           rig_npu_pipeline_for_layout(layout), &weight, why);
    pthread_mutex_unlock(&turn);
    *out_packed = weight;
    return status;
}

static void free_packed(void *packed) {
    pthread_mutex_lock(&turn);
    rig_npu_free_weight(packed);
    pthread_mutex_unlock(&turn);
}

static bool is_for_the_cpu(const rig_npu *npu, const rig_region *group) {
    const rig_node *last = group->nodes[group->n_nodes - 1];
    return npu->is_lost || last->op == RIG_OP_NORM ||
           (last->op != RIG_OP_ATTENTION && last->src[0]->constant && !last->packed);
}

static rig_status run_on_npu(rig_npu *npu, const rig_region *group, rig_context *context,
                             rig_why *why) {
    rig_job job = {.isa = npu->isa, .context = context};
    const rig_node *first = group->nodes[0];
    rig_npu_return_all_buffers(&npu->cache);
    if (first->op == RIG_OP_ATTENTION)
        RIG_TRY(rig_npu_run_attention(npu, &job, first, why));
    else if (first->op == RIG_OP_CONV)
        RIG_TRY(rig_npu_run_conv(npu, &job, group->nodes, why));
    else
        RIG_TRY(rig_npu_run_matmuls(npu, &job, group->nodes, group->n_nodes, why));
    return job.has_bad_index ? rig_fail(why, RIG_INVALID,
                                        "%s was given an index that is out of range", first->name)
                             : RIG_OK;
}

static rig_status run_group(rig_npu *npu, const rig_region *group, rig_context *context,
                            rig_why *why) {
    if (rig_elements(group->nodes[0]->result) == 0)
        return RIG_OK;
    rig_why cause;
    pthread_mutex_lock(&turn);
    bool is_ours = !is_for_the_cpu(npu, group);
    npu->cache.is_out_of_room = false;
    rig_status status = is_ours ? run_on_npu(npu, group, context, &cause) : RIG_OK;
    if (status == RIG_DEVICE_ERROR && npu->cache.is_out_of_room)
        rig_npu_say_it_is_full(npu, group->nodes[group->n_nodes - 1]->src[0], &cause);
    else if (status == RIG_DEVICE_ERROR)
        rig_npu_lose(npu, &cause);
    pthread_mutex_unlock(&turn);
    if (!is_ours || status == RIG_DEVICE_ERROR) {
        note_cpu_work(npu, group);
        return context->shared_cpu->run_on_cpu(context, group, why);
    }
    return status == RIG_OK ? RIG_OK : rig_fail(why, status, "%s", cause.text);
}

static rig_status run(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why) {
    (void)program;
    for (int done = 0; done < region->n_nodes;) {
        if (context->should_stop(context))
            return rig_fail(why, RIG_STOPPED, "the application asked to stop");
        rig_node *const *nodes = region->nodes + done;
        rig_region group = {rig_npu_group_size(nodes, region->n_nodes - done), nodes};
        RIG_TRY(run_group(device, &group, context, why));
        done += group.n_nodes;
        if (context->kernel_done)
            context->kernel_done(context, done);
    }
    return RIG_OK;
}

#define DRIVER(its_name, its_open)                                                                 \
    {                                                                                              \
        .version = RIG_DRIVER_VERSION, .name = (its_name), .open = (its_open),                     \
        .close = close_device, .accept = rig_npu_accept, .pack = pack, .free_packed = free_packed, \
        .run = run, .describe = rig_npu_describe, .introduce = rig_npu_introduce                   \
    }

const rig_driver rig_rknpu_driver = DRIVER("rknpu", open_board);
const rig_driver rig_rknpu_sim_driver = DRIVER("rknpu-sim", open_model);
