// A compiled graph: what the passes make and the runtime runs.
#ifndef RIG_RUNTIME_PLAN_H
#define RIG_RUNTIME_PLAN_H

#include "ir/graph.h"
#include "os/settings.h"
#include "runtime/device.h"

// Answers in place of the device, to see how a graph would be placed if its driver were different.
typedef struct rig_supposition {
    bool (*accepts)(const struct rig_supposition *self, const rig_node *node, rig_offer *out_offer,
                    rig_why *why);
} rig_supposition;

// Who can run nodes, and how to choose among them.
typedef struct rig_target {
    rig_device *devices[RIG_PLACE_COUNT]; // RIG_ON_HOST is NULL if there is no host
    rig_options options;
    const rig_supposition *supposition; // NULL for any plan that is to run
} rig_target;

static inline rig_target rig_target_of(rig_device *device, rig_device *host,
                                       const rig_options *options) {
    return (rig_target){{[RIG_ON_CPU] = device->cpu,
                         [RIG_ON_DEVICE] = device,
                         [RIG_ON_HOST] = host,
                         [RIG_AT_BIND] = device->cpu},
                        *options,
                        NULL};
}

// As rig_device_accepts(), unless there is a supposition.
bool rig_target_accepts(const rig_target *target, rig_place place, const rig_node *node,
                        rig_offer *out_offer, rig_why *why);

typedef enum rig_space {
    RIG_HOST_SPACE,
    RIG_DEVICE_SPACE,
    RIG_TEXTURE_SPACE, // also the device's, but each slot is a texture
    RIG_SPACE_COUNT
} rig_space;

static inline rig_space rig_space_of(const rig_target *target, rig_place place) {
    return target->devices[place]->info.own_memory ? RIG_DEVICE_SPACE : RIG_HOST_SPACE;
}

// A use of an input, state or output.
typedef struct rig_access {
    const rig_tensor *tensor;
    bool reads, writes;
} rig_access;

// How much some nodes do, for the report.
typedef struct rig_work {
    uint64_t n_origins, n_kernels;
    uint64_t weight_operations; // in products with a constant
} rig_work;

// Counts only the nodes that have elements at their present sizes.
rig_work rig_work_in(const rig_region *region);

// A region, and what has to reach its side before it runs.
typedef struct rig_step {
    rig_place place;
    rig_region region;
    rig_value **fetches; // private values to copy from the other space
    rig_access *accesses;
    int n_fetches, n_accesses;

    bool is_prepared;
    void *program;
    rig_counter *node_counter;
    rig_work work;
} rig_step;

// Private values whose lives do not overlap share a slot. A slot's size is settled at each bind.
typedef struct rig_slots {
    int count;
    int *of_value;   // by value id; -1 if the value is never in this space
    size_t *offsets; // count + 1 of them
} rig_slots;

// A chain as it was put to a dispatch rule's condition, which is asked again at new sizes.
typedef struct rig_offered_chain {
    struct rig_offered_chain *next;
    rig_region chain; // copies of the nodes, with the rule set
    bool was_wanted;
} rig_offered_chain;

// All of it but `textures`, `folded` and `snapshot` is in the graph's arena.
typedef struct rig_plan {
    rig_graph *graph;
    rig_step *steps;
    int n_steps;
    rig_slots slots[RIG_SPACE_COUNT];
    struct rig_texture *textures; // by slot; NULL until it is bound
    rig_offered_chain *offered;
    bool uses_host;
    bool uses_lent_memory; // as last bound
    bool has_new_scalars;  // since it was last bound

    // The first step may be RIG_AT_BIND. These are its results, by value id.
    struct rig_folded_use *folded;

    uint64_t signature;
    uint64_t uid, epoch; // as last bound; a uid of 0 never matches
    void *snapshot;      // a front end's record of the graph with that uid, for free()
    uint64_t last_used;
} rig_plan;

#endif
