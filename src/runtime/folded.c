#include "runtime/folded.h"

#include "base/layouts.h"
#include "base/util.h"
#include "runtime/execute.h"
#include "runtime/memory.h"

static uint64_t mix_geometry(uint64_t hash, const rig_tensor *tensor) {
    for (int axis = 0; axis < RIG_RANK; axis++)
        hash = rig_mix(rig_mix(hash, tensor->shape[axis]), tensor->stride[axis]);
    return rig_mix(hash, tensor->offset);
}

// A hash of all that the results depend on, or 0 if memory ran out.
static uint64_t hash_sources(const rig_region *region) {
    uint64_t hash = 0;
    for (int i = 0; i < region->n_nodes; i++) {
        const rig_node *node = region->nodes[i];
        hash = mix_geometry(mix_geometry(hash, node->result), node->dst);
        rig_reads reads;
        rig_node_reads(node, &reads);
        for (int r = 0; r < reads.count; r++) {
            const rig_value *value = reads.tensors[r]->value;
            hash = mix_geometry(hash, reads.tensors[r]);
            if (value->role != RIG_ROLE_CONSTANT || value->size == 0)
                continue;
            pthread_mutex_lock(&value->memory->lock);
            uint64_t stamp = rig_copies_stamp(
                &value->memory->copies, (rig_range){value->offset, value->offset + value->size});
            pthread_mutex_unlock(&value->memory->lock);
            if (stamp == 0)
                return 0;
            hash = rig_mix(hash, stamp);
        }
    }
    return hash | 1;
}

// Returns how many bytes the folded values need.
static size_t lay_out(const rig_plan *plan) {
    size_t size = 0;
    for (int i = 0; i < plan->graph->n_values; i++) {
        rig_value *value = plan->graph->values[i];
        if (value->role != RIG_ROLE_FOLDED)
            continue;
        value->memory = plan->folded;
        value->offset = size;
        size += rig_align(value->size);
    }
    return size;
}

rig_status rig_plan_house_folded(rig_plan *plan, const rig_session *session, bool *out_must_fold,
                                 rig_why *why) {
    *out_must_fold = false;
    if (plan->n_steps == 0 || plan->steps[0].place != RIG_AT_BIND)
        return RIG_OK;
    size_t size = lay_out(plan);
    if (plan->folded && size > plan->folded->size)
        rig_plan_forget_folded(plan);
    if (!plan->folded) {
        RIG_TRY(
            rig_memory_new(session->target.devices[RIG_ON_DEVICE], NULL, size, &plan->folded, why));
        lay_out(plan);
    }
    *out_must_fold =
        !plan->folded_from || plan->folded_from != hash_sources(&plan->steps[0].region);
    return RIG_OK;
}

// The cpu driver knows only the plain layout, so conversions are done here, between its runs.
static rig_status compute(const rig_plan *plan, rig_session *session, rig_why *why) {
    const rig_region *all = &plan->steps[0].region;
    for (int first = 0, end; first < all->n_nodes; first = end + 1) {
        for (end = first; end < all->n_nodes && !rig_is_conversion(all->nodes[end]);)
            end++;
        rig_step part = plan->steps[0];
        part.region = (rig_region){end - first, all->nodes + first};
        part.work = rig_work_in(&part.region);
        if (end > first)
            RIG_TRY(rig_step_run(plan, session, &part, why));
        if (end < all->n_nodes)
            rig_pack_on_host(all->nodes[end]->dst, all->nodes[end]->src[0]);
    }
    return RIG_OK;
}

rig_status rig_plan_fold(rig_plan *plan, rig_session *session, rig_why *why) {
    plan->folded_from = 0;
    uint64_t sources = hash_sources(&plan->steps[0].region);
    if (sources == 0)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to keep track of a weight");
    RIG_TRY(rig_memory_before_write(plan->folded, (rig_range){0, plan->folded->size}, why));

    RIG_TRY(compute(plan, session, why));
    plan->folded_from = sources;
    rig_count("folds", 1);
    return RIG_OK;
}

void rig_plan_forget_folded(rig_plan *plan) {
    rig_memory_free(plan->folded);
    plan->folded = NULL;
    plan->folded_from = 0;
}
