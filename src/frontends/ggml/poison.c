#include "frontends/ggml/import.h"

#include <string.h>

// ggml reuses the bytes of dead results, so those that the graph exposes are spared.
static bool find_unowned(const rig_graph *graph, const rig_memory *memory, rig_range range,
                         rig_ranges *out_ranges) {
    bool has_memory = rig_ranges_add(out_ranges, range);
    for (int i = 0; has_memory && i < graph->n_values; i++) {
        const rig_value *value = graph->values[i];
        if (value->memory == memory && value->role == RIG_ROLE_OUTPUT)
            has_memory = rig_ranges_remove(out_ranges, rig_value_range(value));
    }
    return has_memory;
}

rig_status rig_import_poison(const rig_import *import, const rig_ggml_device *device,
                             rig_why *why) {
    rig_status status = RIG_OK;
    for (const rig_facts *each = import->escapes.first; each && status == RIG_OK;
         each = each->next) {
        const ggml_tensor *tensor = each->key;
        rig_memory *memory = tensor->data ? rig_buffer_memory(device, tensor->buffer) : NULL;
        if (!memory || !each->is_computed || each->is_exposed)
            continue;
        size_t start = tensor->data - memory->bytes;
        rig_ranges unowned = {0};
        if (!find_unowned(import->graph, memory,
                          (rig_range){start, start + rig_host.nbytes(tensor)}, &unowned))
            status = rig_fail(why, RIG_NO_MEMORY, "no memory to poison '%s'", tensor->name);
        for (size_t part = 0; part < unowned.count && status == RIG_OK; part++) {
            rig_range range = unowned.items[part];
            status = rig_memory_before_write(memory, range, why);
            memset(memory->bytes + range.start, 0xff, range.end - range.start);
        }
        rig_ranges_free(&unowned);
    }
    return status;
}
