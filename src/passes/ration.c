// A weight that the device uses for prompts and the CPU uses for single tokens is in memory twice.
// If the machine cannot hold that, each weight goes to one side for good. Only totals that never
// change are used, so that every plan of a model agrees on which.
#include "passes/ration.h"

#include "base/util.h"
#include "runtime/memory.h"

enum { PERCENT_FOR_WEIGHTS = 80 };

bool rig_ration_start(rig_compilation *unit, rig_ration *out_ration) {
    const rig_graph *graph = unit->graph;
    rig_device *device = unit->target->devices[RIG_ON_DEVICE];
    rig_ration ration = {.capacity =
                             device->info.packed_capacity ? device->info.packed_capacity : SIZE_MAX,
                         .verdicts = RIG_NEW(&unit->scratch, uint8_t, graph->n_tensors)};
    size_t wanted = 0;
    for (int i = 0; i < graph->n_nodes && device->driver->pack; i++) {
        rig_offer offer;
        if (graph->nodes[i]->op != RIG_OP_OPAQUE &&
            rig_device_accepts(device, graph->nodes[i], &offer, NULL))
            wanted += offer.packed_size;
    }
    if (wanted > 0) {
        size_t available, total;
        rig_device_memory(device, &available, &total);
        ration.limit = total / 100 * PERCENT_FOR_WEIGHTS;
        for (int i = 0; i < graph->n_values; i++)
            ration.resident +=
                graph->values[i]->role == RIG_ROLE_CONSTANT ? graph->values[i]->size : 0;
        ration.holds_both =
            ration.resident + (wanted < ration.capacity ? wanted : ration.capacity) <= ration.limit;
    }
    *out_ration = ration;
    return ration.verdicts != NULL;
}

static rig_room decide(rig_ration *ration, const rig_tensor *weight, size_t packed_size) {
    const rig_memory *memory = weight->value->memory;
    size_t freed = memory && memory->is_mapped_file ? rig_extent(weight) : 0;
    size_t growth = packed_size > freed ? packed_size - freed : 0;
    if (packed_size > ration->capacity - ration->packed ||
        (!ration->holds_both && ration->resident + growth > ration->limit))
        return RIG_NO_ROOM;
    ration->packed += packed_size;
    ration->resident += growth;
    return ration->holds_both || freed == 0 ? RIG_ROOM_FOR_BOTH : RIG_ROOM_FOR_ONE;
}

rig_room rig_ration_take(rig_ration *ration, const rig_tensor *weight, size_t packed_size,
                         rig_why *why) {
    uint8_t *verdict = &ration->verdicts[weight->id];
    if (*verdict == 0)
        *verdict = decide(ration, weight, packed_size);
    if (*verdict == RIG_ROOM_FOR_ONE)
        rig_say(why,
                "the %.0f MiB of memory that weights may take cannot hold both the device's copy "
                "and the CPU's",
                rig_mebibytes(ration->limit));
    else if (*verdict == RIG_NO_ROOM && packed_size > ration->capacity - ration->packed)
        rig_say(why, "its weight needs %.1f MiB, and earlier ones leave %.1f of the device's %.0f",
                rig_mebibytes(packed_size), rig_mebibytes(ration->capacity - ration->packed),
                rig_mebibytes(ration->capacity));
    else if (*verdict == RIG_NO_ROOM)
        rig_say(why,
                "packing its weight needs %.1f MiB, and the weights already take %.0f of the %.0f "
                "MiB of memory that they may",
                rig_mebibytes(packed_size), rig_mebibytes(ration->resident),
                rig_mebibytes(ration->limit));
    return *verdict;
}
