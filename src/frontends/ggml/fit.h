// llama.cpp's --fit, on devices that share the CPU's memory.
#ifndef RIG_FRONTENDS_GGML_FIT_H
#define RIG_FRONTENDS_GGML_FIT_H

#include "frontends/ggml/plugin.h"

// Has the host fit each model as it would without us, wherever all of the model's devices are
// among these and share its memory. They must last as long as the process.
void rig_wrap_fit(rig_ggml_device *devices, int n_devices);

// True while the calling thread is in such a fit, which should not choose our devices.
bool rig_is_fitting(void);

#endif
