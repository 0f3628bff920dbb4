#include "frontends/ggml/withheld.h"

#include <string.h>

enum { SMALLEST_NETWORK = 32 }; // nodes

// NaN as F32 and as F16.
static const uint32_t mark[4] = {0x7ff57e31, 0x7fd27f48, 0x7fe97e6c, 0x7fc77f9d};

static bool is_read_by(const ggml_tensor *node, const ggml_tensor *root) {
    for (int i = 0; i < GGML_MAX_SOURCES; i++)
        if (node->src[i] && ggml_root(node->src[i]) == root)
            return true;
    return false;
}

void rig_withhold_transients(rig_escape_analysis *escapes, const rig_ggml_device *device,
                             const ggml_graph *graph) {
    if (graph->n_nodes < SMALLEST_NETWORK)
        return;
    for (rig_facts *facts = escapes->first; facts; facts = facts->next) {
        if (!facts->is_transient || !facts->is_computed || facts->is_overwritten ||
            facts->is_wanted)
            continue;
        const ggml_tensor *root = facts->key;
        const rig_memory *memory = rig_buffer_memory(device, root->buffer);
        facts->is_withheld = memory && root->data && memory->owns_bytes && !memory->stores_all &&
                             (rig_is_compute_buffer(root->buffer) || memory->is_reused) &&
                             rig_host.nbytes(root) >= sizeof mark &&
                             !is_read_by(graph->nodes[graph->n_nodes - 1], root);
        facts->is_exposed = !facts->is_withheld;
    }
}

static rig_range range_of_mark(const rig_memory *memory, const ggml_tensor *root) {
    size_t start = root->data - memory->bytes;
    return (rig_range){start, start + sizeof mark};
}

rig_status rig_mark_withheld(const rig_escape_analysis *escapes, const rig_ggml_device *device,
                             rig_why *why) {
    for (const rig_facts *facts = escapes->first; facts; facts = facts->next) {
        if (!facts->is_withheld)
            continue;
        rig_memory *memory = rig_buffer_memory(device, facts->key->buffer);
        RIG_TRY(rig_memory_before_write(memory, range_of_mark(memory, facts->key), why));
        memcpy(facts->key->data, mark, sizeof mark);
    }
    return RIG_OK;
}

rig_status rig_check_not_withheld(rig_memory *memory, const ggml_tensor *tensor, rig_why *why) {
    const ggml_tensor *root = ggml_root(tensor);
    if (root->op == 0 || root->flags & GGML_OUTPUT || root->buffer != tensor->buffer ||
        rig_host.nbytes(root) < sizeof mark || memcmp(root->data, mark, sizeof mark) != 0)
        return RIG_OK;
    // The device may have stored something there since.
    RIG_TRY(rig_memory_before_read(memory, range_of_mark(memory, root), why));
    if (memcmp(root->data, mark, sizeof mark) != 0)
        return RIG_OK;
    memory->stores_all = true;
    memory->device->epoch++;
    return rig_fail(why, RIG_INVALID,
                    "the program read '%s', which it had not marked as an output; later graphs "
                    "will store it, as all do with OUTRIGGER_PRIVATE=none",
                    tensor->name);
}
