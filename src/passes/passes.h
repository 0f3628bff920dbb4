// The compiler's passes. pipeline.c runs them.
#ifndef RIG_PASSES_PASSES_H
#define RIG_PASSES_PASSES_H

#include "runtime/plan.h"

// What a pass works on. A pass that runs out of memory just returns; the arenas remember.
typedef struct rig_compilation {
    rig_graph *graph;
    rig_plan *plan;
    const rig_target *target;
    const char *pass;  // the name of the one that is running
    rig_arena scratch; // lasts for one pass
} rig_compilation;

typedef void rig_pass(rig_compilation *unit);

rig_pass rig_pass_decompose, rig_pass_prune, rig_pass_raise, rig_pass_fold, rig_pass_absorb,
    rig_pass_state, rig_pass_dispatch, rig_pass_place, rig_pass_fuse, rig_pass_layout,
    rig_pass_scope, rig_pass_join, rig_pass_schedule, rig_pass_plan;

// Records why the running pass left a node alone, in place of any reason that it gave before.
void rig_hold_back(rig_compilation *unit, const rig_node *node, const rig_why *why);

// True if the node at `position` is verified together with the one before: a packed node and the
// copies on either side of it are checked as one.
static inline bool rig_is_verified_with_previous(const rig_compilation *unit, int position) {
    return unit->target->options.verify && position > 0 &&
           unit->graph->nodes[position - 1]->dst->layout != RIG_LAYOUT_PLAIN;
}

// Checks the patterns in a driver's dispatch table, which may be NULL.
rig_status rig_check_dispatch_table(const rig_dispatch_rule *table, rig_why *why);

// Checks the names of the skipped passes, and makes the folder for dumps.
rig_status rig_check_options(const rig_options *options, rig_why *why);

// On success the caller owns *out_plan, which has the graph's sizes and keeps no pointer into it.
rig_status rig_compile(const rig_graph *graph, const rig_target *target, rig_plan **out_plan,
                       rig_why *why);

// True if `device` accepts every node that `graph` decomposes into. Changes the graph.
bool rig_runs_whole(rig_device *device, rig_graph *graph);

#endif
