#include "frontends/ggml/exposures.h"

#include "util/util.h"

#include <stdlib.h>

// NULL if memory ran out.
static bool *find_form(rig_exposures *exposures, const ggml_graph *graph) {
    uint64_t hash = 0;
    for (int i = 0; i < graph->n_nodes; i++)
        hash = rig_mix(hash, (uint64_t)graph->nodes[i]->op << 32 | graph->nodes[i]->flags);
    for (size_t i = 0; i < RIG_COUNT_OF(exposures->forms); i++) {
        const struct rig_form *form = &exposures->forms[i];
        if (form->was_exposed && form->hash == hash && form->n_nodes == graph->n_nodes)
            return form->was_exposed;
    }
    struct rig_form *oldest =
        &exposures->forms[exposures->n_met++ % RIG_COUNT_OF(exposures->forms)];
    free(oldest->was_exposed);
    *oldest = (struct rig_form){hash, graph->n_nodes, calloc(graph->n_nodes + 1, sizeof(bool))};
    return oldest->was_exposed;
}

void rig_exposures_merge(rig_exposures *exposures, rig_escape_analysis *escapes,
                         const ggml_graph *graph) {
    bool *was_exposed = find_form(exposures, graph);
    for (int i = 0; was_exposed && i < graph->n_nodes; i++) {
        rig_facts *facts = rig_facts_of(escapes, graph->nodes[i]);
        // Storing one token's scores is cheap, but a prompt's are not.
        if (facts && facts->is_computed && !facts->is_transient)
            was_exposed[i] = facts->is_exposed |= was_exposed[i];
    }
}

void rig_exposures_free(rig_exposures *exposures) {
    for (size_t i = 0; i < RIG_COUNT_OF(exposures->forms); i++)
        free(exposures->forms[i].was_exposed);
    *exposures = (rig_exposures){0};
}
