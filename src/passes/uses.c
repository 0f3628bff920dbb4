#include "passes/uses.h"

void rig_count_reads(rig_uses *uses, const rig_node *node, int change) {
    rig_reads reads;
    rig_node_reads(node, &reads);
    for (int i = 0; i < reads.count; i++)
        uses[reads.tensors[i]->value->id].n_reads += change;
}

rig_uses *rig_find_uses(rig_compilation *unit) {
    const rig_graph *graph = unit->graph;
    rig_uses *uses = RIG_NEW(&unit->scratch, rig_uses, graph->n_values);
    for (int i = 0; uses && i < graph->n_nodes; i++) {
        const rig_node *node = graph->nodes[i];
        rig_count_reads(uses, node, 1);
        for (int n = 0; rig_nth_dst(node, n); n++) {
            uses[rig_nth_dst(node, n)->value->id].n_writers += n == 0 ? 1 : 2;
            uses[rig_nth_dst(node, n)->value->id].writer = i;
        }
        for (int s = 0; s < RIG_MAX_SOURCES && rig_writes_sources(node); s++)
            if (node->src[s])
                uses[node->src[s]->value->id].n_writers += 2;
    }
    return uses;
}
