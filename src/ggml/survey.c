// Use counts and the output flag are not enough. Hosts also read the sources of a graph's last
// node (evaluation callbacks), results that only their name marks (embeddings), and anything that
// they allocated themselves; and a result with no use at all is there for the next graph.
#include "ggml/survey.h"

#include "base/util.h"
#include "ggml/translate.h"

#include <string.h>

static rig_facts **slot_for(const rig_survey *survey, const ggml_tensor *tensor) {
    for (size_t hash = (uintptr_t)tensor >> 4;; hash++) {
        rig_facts **slot = &survey->slots[hash & (survey->capacity - 1)];
        if (!*slot || (*slot)->key == tensor)
            return slot;
    }
}

static bool reserve(rig_survey *survey, size_t count) {
    rig_survey larger = *survey;
    for (larger.capacity = 32; larger.capacity < 2 * count;)
        larger.capacity *= 2;
    larger.slots = RIG_NEW(survey->arena, rig_facts *, larger.capacity);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < survey->capacity; i++)
        if (survey->slots[i])
            *slot_for(&larger, survey->slots[i]->key) = survey->slots[i];
    *survey = larger;
    return true;
}

rig_facts *rig_facts_of(rig_survey *survey, const ggml_tensor *tensor) {
    if (2 * survey->count >= survey->capacity && !reserve(survey, survey->count + 1))
        return NULL;
    rig_facts **slot = slot_for(survey, tensor);
    if (!*slot && (*slot = RIG_NEW(survey->arena, rig_facts, 1)) != NULL) {
        (*slot)->key = tensor;
        survey->count++;
    }
    return *slot;
}

bool rig_node_computes(const ggml_tensor *node) {
    return (!rig_host.has_compute_flag || node->flags & GGML_COMPUTE) && !rig_is_view_op(node);
}

// Over the whole graph of which `graph` may be a part; -1 if it is not known.
static int use_count(const ggml_graph *graph, const ggml_tensor *tensor) {
    if (!graph->use_counts || graph->n_slots == 0)
        return -1;
    size_t slot = ((uintptr_t)tensor >> 4) % graph->n_slots;
    for (size_t tried = 0; tried < graph->n_slots; tried++) {
        if (!(graph->slot_is_used[slot / 32] >> slot % 32 & 1))
            break;
        if (graph->slot_keys[slot] == tensor)
            return graph->use_counts[slot];
        slot = slot + 1 < graph->n_slots ? slot + 1 : 0;
    }
    return -1;
}

static bool note_node(rig_survey *survey, const ggml_tensor *node) {
    bool computes = rig_node_computes(node);
    bool updates_sources = computes && rig_op_updates_sources(node);
    for (int i = 0; i < GGML_MAX_SOURCES; i++) {
        if (!node->src[i])
            continue;
        rig_facts *source = rig_facts_of(survey, node->src[i]);
        rig_facts *root = updates_sources ? rig_facts_of(survey, ggml_root(node->src[i])) : source;
        if (!source || !root)
            return false;
        source->n_uses++;
        root->is_updated |= updates_sources;
    }
    rig_facts *root = rig_facts_of(survey, ggml_root(node));
    if (root && computes)
        *(node->view_src ? &root->is_updated : &root->is_computed) = true;
    return root != NULL;
}

static bool may_hide(const ggml_tensor *root, rig_privacy privacy) {
    if (privacy == RIG_PRIVACY_ANY) // op tests read indices through views
        return rig_type_of(root) != RIG_TYPE_I32;
    return privacy == RIG_PRIVACY_COMPUTE && rig_is_compute_buffer(root->buffer);
}

static bool is_seen_outside(const ggml_graph *graph, const rig_facts *facts) {
    const ggml_tensor *node = facts->key;
    int own_uses = node->src[1] == node; // a cast lists itself
    return facts->n_uses == own_uses || use_count(graph, node) != facts->n_uses ||
           node->flags & (GGML_INPUT | GGML_OUTPUT | GGML_PARAM | GGML_LOSS) ||
           strncmp(node->name, "result_", strlen("result_")) == 0;
}

static bool expose(rig_survey *survey, const ggml_tensor *tensor) {
    rig_facts *root = rig_facts_of(survey, ggml_root(tensor));
    if (root)
        root->is_exposed = true;
    return root != NULL;
}

bool rig_survey_graph(rig_survey *survey, const ggml_graph *graph, rig_privacy privacy) {
    if (!reserve(survey, 2 * (size_t)graph->n_nodes))
        return false;
    for (int i = 0; i < graph->n_nodes; i++)
        if (!note_node(survey, graph->nodes[i]))
            return false;
    for (int i = 0; i < graph->n_nodes; i++) {
        const ggml_tensor *node = graph->nodes[i];
        const rig_facts *facts = rig_facts_of(survey, node);
        bool is_last = i == graph->n_nodes - 1;
        if (facts &&
            (is_last || !may_hide(ggml_root(node), privacy) || is_seen_outside(graph, facts)))
            expose(survey, node);
        for (int s = 0; is_last && s < GGML_MAX_SOURCES; s++)
            if (node->src[s])
                expose(survey, node->src[s]);
    }
    return !survey->arena->failed;
}
