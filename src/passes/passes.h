// The compiler's passes. pipeline.c runs them.
#ifndef RIG_PASSES_PASSES_H
#define RIG_PASSES_PASSES_H

#include "runtime/plan.h"

// What a pass works on. A pass that runs out of memory just returns; the arenas remember.
typedef struct rig_compilation {
    rig_graph *graph;
    rig_plan *plan;
    const rig_target *target;
    rig_arena scratch; // lasts for one pass
} rig_compilation;

typedef void rig_pass(rig_compilation *unit);

rig_pass rig_pass_place, rig_pass_fuse, rig_pass_join, rig_pass_schedule, rig_pass_plan;

// On success the caller owns *out_plan, which has the graph's sizes and keeps no pointer into it.
rig_status rig_compile(const rig_graph *graph, const rig_target *target, rig_plan **out_plan,
                       rig_why *why);

#endif
