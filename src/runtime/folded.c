// The constants that plans compute from weights. A session keeps each once, however many of its
// plans use it, and computes it again when one of those weights is rewritten.
#include "ir/layouts.h"
#include "runtime/bind.h"
#include "runtime/execute.h"
#include "runtime/memory.h"
#include "util/counters.h"
#include "util/half.h"
#include "util/util.h"

#include <stdlib.h>

// Two hashes. The recipe is how a value is computed, and from which addresses; the version changes
// whenever a weight at one of those is rewritten.
typedef struct identity {
    uint64_t recipe, version;
} identity;

typedef struct rig_folded {
    struct rig_folded *next;
    identity holds; // the version is 0 until it has been computed
    // A foldable output stays in the application's memory instead, until that is overwritten.
    rig_memory *memory;
    uint64_t output_stamp;
    int n_users;
} rig_folded;

typedef struct rig_folded_use {
    identity wanted;
    rig_folded *folded; // NULL for a value that is not kept
    bool is_outdated;
} rig_folded_use;

static rig_status no_bookkeeping(rig_why *why) {
    return rig_fail(why, RIG_NO_MEMORY, "no memory to keep track of a weight");
}

static uint64_t mix_tensor(uint64_t hash, const rig_tensor *tensor) {
    for (int axis = 0; axis < RIG_RANK; axis++)
        hash = rig_mix(rig_mix(hash, tensor->shape[axis]), tensor->stride[axis]);
    return rig_mix(rig_mix(hash, tensor->offset), tensor->type << 8 | tensor->layout);
}

static uint64_t hash_operation(const rig_node *node) {
    uint64_t hash = rig_mix(node->op, node->dst->value->size);
    for (int i = 0; i < RIG_MAX_SOURCES; i++)
        hash = rig_mix(hash, node->src[i] != NULL);
    for (size_t i = 0; i < RIG_COUNT_OF(node->params.words); i++)
        hash = rig_mix(hash, (uint32_t)node->params.words[i]);
    for (int i = 0; i < node->n_terms; i++) {
        rig_term term = node->terms[i];
        uint32_t fields = (uint32_t)term.kind << 24 | term.fn << 16 | term.a << 8 | term.b;
        hash = rig_mix(hash, (uint64_t)fields << 32 | rig_float_bits(term.number));
    }
    return mix_tensor(mix_tensor(hash, node->result), node->dst);
}

static uint64_t hash_address(const rig_value *value) {
    return rig_mix(rig_mix(0, (uintptr_t)value->memory), value->offset);
}

// The version is 0 if memory ran out.
static identity identify_weight(const rig_value *value) {
    if (value->size == 0)
        return (identity){0, 1};
    return (identity){hash_address(value), rig_memory_stamp(value->memory, rig_value_range(value))};
}

static bool identify_result(rig_folded_use *uses, const rig_node *node) {
    identity result = {hash_operation(node), 0};
    rig_reads reads;
    rig_node_reads(node, &reads);
    for (int i = 0; i < reads.count; i++) {
        const rig_value *value = reads.tensors[i]->value;
        identity operand =
            value->role == RIG_ROLE_CONSTANT ? identify_weight(value) : uses[value->id].wanted;
        if (operand.version == 0)
            return false;
        result.recipe = mix_tensor(rig_mix(result.recipe, operand.recipe), reads.tensors[i]);
        result.version = rig_mix(result.version, operand.version);
    }
    if (node->dst->value->is_foldable)
        result.recipe = rig_mix(result.recipe, hash_address(node->dst->value));
    result.version |= 1;
    uses[node->dst->value->id].wanted = result;
    return true;
}

static void release(rig_session *session, rig_folded_use *use, rig_value *value) {
    rig_folded *folded = use->folded;
    use->folded = NULL;
    if (!value->is_foldable)
        value->memory = NULL;
    if (--folded->n_users > 0)
        return;
    rig_folded **link = &session->folded;
    while (*link != folded)
        link = &(*link)->next;
    *link = folded->next;
    rig_memory_free(folded->memory);
    free(folded);
}

static rig_status acquire(rig_session *session, rig_folded_use *use, const rig_value *value,
                          rig_why *why) {
    rig_folded *folded = session->folded;
    while (folded && folded->holds.recipe != use->wanted.recipe)
        folded = folded->next;
    if (!folded) {
        rig_memory *memory = NULL;
        if (!value->is_foldable)
            RIG_TRY(rig_memory_new(session->target.devices[RIG_ON_DEVICE], NULL, value->size,
                                   &memory, why));
        folded = malloc(sizeof *folded);
        if (!folded) {
            rig_memory_free(memory);
            return no_bookkeeping(why);
        }
        *folded = (rig_folded){session->folded, {use->wanted.recipe, 0}, .memory = memory};
        session->folded = folded;
    }
    folded->n_users++;
    use->folded = folded;
    return RIG_OK;
}

static bool is_outdated(const rig_folded_use *use, const rig_value *value) {
    return use->folded->holds.version != use->wanted.version ||
           (value->is_foldable &&
            use->folded->output_stamp != rig_memory_stamp(value->memory, rig_value_range(value)));
}

rig_status rig_plan_house_folded(rig_plan *plan, rig_session *session, bool *out_must_fold,
                                 rig_why *why) {
    *out_must_fold = false;
    if (plan->n_steps == 0 || plan->steps[0].place != RIG_AT_BIND)
        return RIG_OK;
    if (!plan->folded)
        plan->folded = calloc(plan->graph->n_values, sizeof *plan->folded);
    const rig_region *region = &plan->steps[0].region;
    for (int i = 0; i < region->n_nodes; i++) {
        if (!plan->folded || !identify_result(plan->folded, region->nodes[i]))
            return no_bookkeeping(why);
        rig_value *value = region->nodes[i]->dst->value;
        rig_folded_use *use = &plan->folded[value->id];
        if (value->role != RIG_ROLE_FOLDED)
            continue;
        if (use->folded && use->folded->holds.recipe != use->wanted.recipe)
            release(session, use, value);
        if (!use->folded)
            RIG_TRY(acquire(session, use, value, why));
        if (!value->is_foldable) {
            value->memory = use->folded->memory;
            value->offset = 0;
        }
        use->is_outdated = is_outdated(use, value);
        *out_must_fold |= use->is_outdated;
    }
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
        rig_count("nodes_folded", part.work.n_origins);
        if (end < all->n_nodes)
            rig_pack_on_host(all->nodes[end]->dst, all->nodes[end]->src[0]);
    }
    return RIG_OK;
}

// Values that are up to date are computed with the rest, but come out the same, and so keep
// whatever a device has made of them.
static rig_status open_for_folding(rig_folded_use *use, const rig_value *value, rig_why *why) {
    use->folded->holds.version = 0;
    if (!use->is_outdated)
        return RIG_OK;
    RIG_TRY(rig_memory_make_constant(value->memory, rig_value_range(value), why));
    return rig_memory_before_write(value->memory, rig_value_range(value), why);
}

static rig_status note_folded(rig_folded_use *use, const rig_value *value, rig_why *why) {
    if (value->is_foldable) {
        use->folded->output_stamp = rig_memory_stamp(value->memory, rig_value_range(value));
        if (use->folded->output_stamp == 0)
            return no_bookkeeping(why);
    }
    use->folded->holds = use->wanted;
    return RIG_OK;
}

static rig_status fold(rig_plan *plan, rig_session *session, rig_why *why) {
    const rig_graph *graph = plan->graph;
    for (int i = 0; i < graph->n_values; i++)
        if (plan->folded[i].folded)
            RIG_TRY(open_for_folding(&plan->folded[i], graph->values[i], why));
    RIG_TRY(compute(plan, session, why));
    for (int i = 0; i < graph->n_values; i++)
        if (plan->folded[i].folded)
            RIG_TRY(note_folded(&plan->folded[i], graph->values[i], why));
    rig_count("folds", 1);
    return RIG_OK;
}

rig_status rig_plan_fold(rig_plan *plan, rig_session *session, rig_why *why) {
    rig_status status = fold(plan, session, why);
    if (status != RIG_OK)
        rig_session_unbind(session); // other plans may share what is now half written
    return status;
}

void rig_plan_forget_folded(rig_plan *plan, rig_session *session) {
    for (int i = 0; plan->folded && i < plan->graph->n_values; i++)
        if (plan->folded[i].folded)
            release(session, &plan->folded[i], plan->graph->values[i]);
    free(plan->folded);
    plan->folded = NULL;
}
