// One look over a ggml graph, to learn which results anyone else can see.
#ifndef RIG_FRONTENDS_GGML_ESCAPE_H
#define RIG_FRONTENDS_GGML_ESCAPE_H

#include "frontends/ggml/host.h"
#include "ir/graph.h"
#include "os/settings.h"

// What is known about one ggml tensor. The flags are kept only for those that own their bytes.
typedef struct rig_facts {
    const ggml_tensor *key;
    struct rig_facts *next; // in the order that they were met
    rig_tensor *imported;
    int n_uses;
    bool is_node;     // of this graph; kept for views too
    bool is_computed; // by a node of this graph
    bool is_updated;  // in place, by a node of this graph
    bool is_wanted;   // it is flagged, or has a use outside this graph or none at all
    bool is_exposed, is_withheld;
    bool is_weight_operand; // of a matmul or a convolution
    bool is_transient;      // scores, an unfolded image or a passing state, which need no storing
    bool is_overwritten;    // by later nodes, so that stock ggml would not leave it to be read
    bool overlaps_result;   // and is not one itself
} rig_facts;

// Lives in an arena, and starts zeroed but for that.
typedef struct rig_escape_analysis {
    rig_arena *arena;
    rig_facts **slots, *first, *last;
    size_t count, capacity;
} rig_escape_analysis;

// Finds or adds a tensor's entry. NULL if memory ran out.
rig_facts *rig_facts_of(rig_escape_analysis *escapes, const ggml_tensor *tensor);

// False if memory ran out.
bool rig_analyse_escapes(rig_escape_analysis *escapes, const ggml_graph *graph,
                         rig_privacy privacy);

// False for views, and for the nodes of a branch that the host did not select.
bool rig_node_computes(const ggml_tensor *node);

#endif
