#ifndef RIG_FRONTENDS_GGML_FOLDABLE_H
#define RIG_FRONTENDS_GGML_FOLDABLE_H

#include "ir/graph.h"

// Sets `is_foldable` on the outputs of an imported graph that may be folded where they lie. False
// if memory ran out.
bool rig_find_foldable_outputs(rig_graph *graph);

#endif
