// A model of ggml's scheduler that also keeps the cause of each decision. docs/explain.md
// describes the rules.
#ifndef RIG_DIAGNOSTICS_EXPLAIN_SCHEDULER_H
#define RIG_DIAGNOSTICS_EXPLAIN_SCHEDULER_H

#include "diagnostics/explain/record.h"
#include "util/arena.h"

typedef enum rig_rule {
    RIG_RULE_UNKNOWN,
    // Seeds, from which the other nodes are placed.
    RIG_RULE_PINNED,
    RIG_RULE_STORED,
    RIG_RULE_INPUT,
    RIG_RULE_WEIGHT,
    RIG_RULE_OFFLOADED,

    RIG_RULE_SPREAD,
    RIG_RULE_UNSUPPORTED, // by the backends of all its neighbours
    RIG_RULE_UPGRADED,
    RIG_RULE_VIEW,
    RIG_RULE_USER,
    RIG_RULE_FIRST,
    RIG_RULE_COUNT,
} rig_rule;

typedef struct rig_decision {
    int backend;
    rig_rule rule;
    int because; // the weight, neighbour, base or user; for an upgrade, the backend that it left
    int split;   // for a node
} rig_decision;

typedef enum rig_split_cause {
    RIG_SPLIT_START,
    RIG_SPLIT_NEW_BACKEND,
    RIG_SPLIT_WEIGHT, // another weight has to be copied in
    RIG_SPLIT_INPUTS_FULL,
    RIG_SPLIT_UNKNOWN,
} rig_split_cause;

typedef struct rig_split {
    int backend, first_node;
    rig_split_cause cause;
    int n_copies;
    uint64_t bytes_copied;
} rig_split;

// The rules that differ between releases.
typedef struct rig_dialect {
    bool attention_follows_weights, splits_without_inputs;
    int max_inputs;
} rig_dialect;

typedef struct rig_scene {
    rig_seen_graph graph;
    rig_seen_tensor *tensors;
    rig_dialect dialect;
} rig_scene;

typedef struct rig_placement {
    rig_decision *decisions; // by tensor
    uint32_t *copied_to;     // by tensor
    rig_split *splits;
    int n_splits;
    uint64_t bytes_copied;
    int stranded; // a tensor whose buffer no backend that runs it can use, on which ggml aborts
} rig_placement;

// Both are false if memory ran out.
bool rig_predict(const rig_scene *scene, rig_arena *arena, rig_placement *out_schedule);
// Finds the dialect that reproduces what really happened. Whatever none does keeps its real
// placement, with an unknown cause; *out_n_unknown counts those nodes and splits.
bool rig_replay(rig_scene *scene, rig_arena *arena, rig_placement *out_schedule,
                int *out_n_unknown);

static inline bool rig_has_backend(uint32_t set, int backend) {
    return set >> backend & 1;
}

static inline bool rig_is_seed(rig_rule rule) {
    return rule >= RIG_RULE_PINNED && rule <= RIG_RULE_OFFLOADED;
}

// The type of the buffer that a tensor or its base is in already, or RIG_NONE.
static inline int rig_home_of(const rig_scene *scene, const rig_seen_tensor *tensor) {
    return (tensor->base == RIG_NONE ? tensor : &scene->tensors[tensor->base])->buffer_type;
}

#endif
