// A graph with memory of its own for everything that the application can see.
#ifndef RIG_ENGINE_PROGRAM_H
#define RIG_ENGINE_PROGRAM_H

#include "runtime/session.h"

struct rig_program {
    rig_graph *graph;
    rig_session *session;
    rig_plan *plan;
};

// Every node on the device and as it was written, for a result to compare others with.
extern const rig_options rig_literal_options;

// As rig_program_compile(), which takes its options from the environment.
rig_status rig_program_compile_with(rig_device *device, const rig_graph *graph,
                                    const rig_options *options, rig_program **out_program,
                                    rig_why *why);

// Makes `plan` one that is bound to the graph, as each run does first.
rig_status rig_program_bind(rig_program *program, rig_why *why);

#endif
