#include "drivers/rknpu/bindings.h"

#include <stdlib.h>

typedef struct rig_npu_binding {
    rig_npu_context *context;
    double seconds_lost; // to binding, for want of one
} binding;

// A context takes up to this much memory, so a smaller piece is not worth one.
enum { SMALLEST_PIECE = 512 << 10, N_HEIGHTS = 2 };

// A piece that is used once is expected to be used about this often.
static const double expected_uses = 16;

static int64_t piece_size(const rig_npu_split *split) {
    return rig_npu_matrix_size(split) / rig_npu_piece_count(split);
}

bool rig_npu_can_stay_bound(const rig_npu *npu, const rig_npu_split *split, int m) {
    return npu->cache.most_own_contexts > 0 && piece_size(split) >= SMALLEST_PIECE &&
           (m == rig_npu_bucket_for(split->pipeline->parts) || m == rig_npu_tallest_bucket(split));
}

binding *rig_npu_new_bindings(const rig_npu_weight *weight) {
    return weight->n_matrices == 1
               ? calloc((size_t)N_HEIGHTS * rig_npu_piece_count(&weight->split), sizeof(binding))
               : NULL;
}

static rig_npu_context *new_context(rig_npu *npu, const rig_npu_run *run) {
    rig_npu_context *context = malloc(sizeof *context);
    if (context &&
        rig_npu_create_context(&npu->vendor, run->shape, rig_npu_core_at(npu, run->place),
                               rig_npu_lane_at(npu, run->place), context, NULL) == RIG_OK) {
        npu->n_own_contexts++;
        return context;
    }
    free(context);
    npu->has_refused_a_context = true;
    return NULL;
}

rig_npu_context *rig_npu_own_context(const rig_npu_weight *weight, int piece,
                                     const rig_npu_run *run) {
    rig_npu *npu = weight->npu;
    const rig_npu_split *split = &weight->split;
    if (!weight->bindings || !weight->views || !rig_npu_can_stay_bound(npu, split, run->shape.m))
        return NULL;
    binding *self =
        &weight->bindings[N_HEIGHTS * piece + (run->shape.m == rig_npu_tallest_bucket(split))];
    if (self->context || npu->has_refused_a_context ||
        npu->n_own_contexts >= npu->cache.most_own_contexts)
        return self->context;
    const rig_npu_costs *costs = &npu->costs;
    self->seconds_lost += rig_npu_bind_seconds(costs, piece_size(split));
    if (expected_uses * self->seconds_lost >=
        (run->shape.type == RIG_NPU_INT4 ? costs->int4_context_seconds : costs->context_seconds))
        self->context = new_context(npu, run);
    return self->context;
}

void rig_npu_unbind(const rig_npu_weight *weight) {
    for (int i = 0; weight->bindings && i < N_HEIGHTS * rig_npu_piece_count(&weight->split); i++) {
        rig_npu_context *context = weight->bindings[i].context;
        if (!context)
            continue;
        rig_npu_destroy_context(&weight->npu->vendor, context->handle);
        weight->npu->n_own_contexts--;
        weight->bindings[i] = (binding){0};
        free(context);
    }
}

bool rig_npu_unbind_all(rig_npu *npu) {
    if (npu->n_own_contexts == 0)
        return false;
    for (const rig_npu_weight *each = npu->weights; each; each = each->next)
        rig_npu_unbind(each);
    npu->has_refused_a_context = true;
    return true;
}
