// A weight that the device uses for prompts and the CPU uses for single tokens is in memory twice.
// If the machine cannot hold that, each weight goes to one side for good. Free memory is never
// consulted, so that every plan of a model agrees on which.
//
// Models on one device share the memory in the order that they are first compiled.
#include "passes/budget.h"

#include "runtime/memory.h"
#include "util/util.h"

#include <string.h>

enum { PERCENT_FOR_WEIGHTS = 80 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

static rig_room decide(rig_budget *budget, const rig_tensor *weight, size_t packed_size) {
    const rig_memory *memory = weight->value->memory;
    size_t freed = memory && memory->is_mapped_file ? rig_extent(weight) : 0;
    size_t growth = packed_size > freed ? packed_size - freed : 0;
    if (packed_size > budget->capacity - budget->packed ||
        (!budget->holds_both && budget->resident + growth > budget->limit))
        return RIG_NO_ROOM;
    budget->packed += packed_size;
    budget->resident += growth;
    return budget->holds_both || freed == 0 ? RIG_ROOM_FOR_BOTH : RIG_ROOM_FOR_ONE;
}

static rig_room verdict_for(rig_budget *budget, const rig_tensor *weight, size_t packed_size) {
    uint8_t *verdict = &budget->verdicts[weight->id];
    if (*verdict == 0)
        *verdict = decide(budget, weight, packed_size);
    return *verdict;
}

typedef struct demand {
    size_t *packed_sizes; // by node
    size_t packed, resident;
    rig_memory *model; // the largest memory with weights to pack, which is not an adapter's
} demand;

static void measure(const rig_graph *graph, const rig_device *device, demand *wanted) {
    for (int i = 0; i < graph->n_nodes; i++) {
        const rig_node *node = graph->nodes[i];
        rig_offer offer;
        if (node->op == RIG_OP_OPAQUE || !rig_device_accepts(device, node, &offer, NULL) ||
            offer.packed_size == 0)
            continue;
        wanted->packed += wanted->packed_sizes[i] = offer.packed_size;
        rig_memory *memory = node->src[0]->value->memory;
        if (memory && memory->device == device &&
            (!wanted->model || memory->size > wanted->model->size))
            wanted->model = memory;
    }
    for (int i = 0; i < graph->n_values; i++)
        wanted->resident +=
            graph->values[i]->role == RIG_ROLE_CONSTANT ? graph->values[i]->size : 0;
}

// A model's budget grows when an earlier model is freed, and never shrinks for a later one.
static rig_allotment left_to_others(const rig_device *device, rig_memory *model) {
    if (!model)
        return device->allotted;
    rig_allotment now = {device->allotted.resident - model->allotted.resident,
                         device->allotted.packed - model->allotted.packed};
    if (model->allotted.resident > 0)
        now = (rig_allotment){least(now.resident, model->left_to_others.resident),
                              least(now.packed, model->left_to_others.packed)};
    return model->left_to_others = now;
}

static void raise_to(size_t size, size_t *own, size_t *total) {
    *total += size - least(size, *own);
    *own += size - least(size, *own);
}

// Rehearses the placement, so that a model that is compiled meanwhile finds the memory taken.
static void allot(const rig_graph *graph, rig_device *device, const demand *wanted,
                  rig_allotment others, rig_budget trial) {
    for (int i = 0; i < graph->n_nodes; i++)
        if (wanted->packed_sizes[i] > 0)
            verdict_for(&trial, graph->nodes[i]->src[0], wanted->packed_sizes[i]);
    memset(trial.verdicts, 0, graph->n_tensors);
    size_t packed = trial.packed - others.packed;
    size_t resident =
        trial.holds_both ? wanted->resident + packed : trial.resident - others.resident;
    raise_to(resident, &wanted->model->allotted.resident, &device->allotted.resident);
    raise_to(packed, &wanted->model->allotted.packed, &device->allotted.packed);
}

bool rig_budget_start(rig_compilation *unit, rig_budget *out_budget) {
    const rig_graph *graph = unit->graph;
    rig_device *device = unit->target->devices[RIG_ON_DEVICE];
    *out_budget = (rig_budget){.capacity = device->shared_cpu.packed_capacity
                                               ? device->shared_cpu.packed_capacity
                                               : SIZE_MAX,
                               .verdicts = RIG_NEW(&unit->scratch, uint8_t, graph->n_tensors)};
    demand wanted = {.packed_sizes = RIG_NEW(&unit->scratch, size_t, graph->n_nodes)};
    if (!out_budget->verdicts || !wanted.packed_sizes)
        return false;
    if (device->driver->pack)
        measure(graph, device, &wanted);
    if (wanted.packed == 0)
        return true;

    size_t available, total;
    rig_device_memory(device, &available, &total);
    out_budget->limit = total / 100 * PERCENT_FOR_WEIGHTS;
    pthread_mutex_lock(&device->lock);
    rig_allotment others = left_to_others(device, wanted.model);
    out_budget->packed = others.packed = least(others.packed, out_budget->capacity);
    out_budget->resident = others.resident + wanted.resident;
    out_budget->holds_both =
        out_budget->resident + least(wanted.packed, out_budget->capacity - out_budget->packed) <=
        out_budget->limit;
    if (wanted.model)
        allot(graph, device, &wanted, others, *out_budget);
    pthread_mutex_unlock(&device->lock);
    return true;
}

rig_room rig_budget_take(rig_budget *budget, const rig_tensor *weight, size_t packed_size,
                         rig_why *why) {
    rig_room verdict = verdict_for(budget, weight, packed_size);
    if (verdict == RIG_ROOM_FOR_ONE)
        rig_say(why,
                "the %.0f MiB of memory that weights may take cannot hold both the device's copy "
                "and the CPU's",
                rig_mebibytes(budget->limit));
    else if (verdict == RIG_NO_ROOM && packed_size > budget->capacity - budget->packed)
        rig_say(why, "its weight needs %.1f MiB, and earlier ones leave %.1f of the device's %.0f",
                rig_mebibytes(packed_size), rig_mebibytes(budget->capacity - budget->packed),
                rig_mebibytes(budget->capacity));
    else if (verdict == RIG_NO_ROOM)
        rig_say(why,
                "packing its weight needs %.1f MiB, and the weights already take %.0f of the %.0f "
                "MiB of memory that they may",
                rig_mebibytes(packed_size), rig_mebibytes(budget->resident),
                rig_mebibytes(budget->limit));
    return verdict;
}
