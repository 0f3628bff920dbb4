// A graph with memory of its own for everything that the application can see.
#ifndef RIG_API_PROGRAM_H
#define RIG_API_PROGRAM_H

#include "runtime/session.h"

struct rig_program {
    rig_graph *graph;
    rig_session *session;
    rig_plan *plan;
};

// As rig_program_compile(); `place_all` gives the device every node that it accepts.
rig_status rig_program_compile_placed(rig_device *device, const rig_graph *graph, bool place_all,
                                      rig_program **out_program, rig_why *why);

#endif
