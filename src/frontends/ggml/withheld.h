// A network's last attention scores, or its unfolded image, often outlast the graph in ggml's
// buffer. Storing them would cost a fused attention or convolution on every run, so they are
// withheld unless the program has flagged them, has been stopped near them by a callback, or has
// ever read one. A mark is left in their place, so that such a read is noticed.
#ifndef RIG_FRONTENDS_GGML_WITHHELD_H
#define RIG_FRONTENDS_GGML_WITHHELD_H

#include "frontends/ggml/escape.h"
#include "frontends/ggml/plugin.h"

// Before the graph is imported, and after it has run.
void rig_withhold_transients(rig_escape_analysis *escapes, const rig_ggml_device *device,
                             const ggml_graph *graph);
rig_status rig_mark_withheld(const rig_escape_analysis *escapes, const rig_ggml_device *device,
                             rig_why *why);

// For a read of `tensor`. Fails if it was withheld, and then nothing more in `memory` will be.
rig_status rig_check_not_withheld(rig_memory *memory, const ggml_tensor *tensor, rig_why *why);

#endif
