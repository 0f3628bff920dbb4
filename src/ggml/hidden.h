// The tensors of each backend's latest graph whose results never reached ggml's memory. That nobody
// reads them rests on the habits of hosts, so a read is looked for rather than ruled out.
#ifndef RIG_GGML_HIDDEN_H
#define RIG_GGML_HIDDEN_H

#include "ggml/abi.h"

// One backend's. Start from a zeroed one. Any thread may call these.
typedef struct rig_hidden {
    struct rig_hidden *next;
    // A later graph may reuse the address of a tensor, but hardly with the same bytes.
    struct {
        const ggml_tensor *tensor;
        const char *data;
    } * items;
    size_t count, capacity;
} rig_hidden;

// False if memory ran out.
bool rig_hidden_set(rig_hidden *hidden, const ggml_tensor *const *tensors, size_t count);
void rig_hidden_clear(rig_hidden *hidden);

// A buffer is read without naming a backend, so this looks through them all.
bool rig_is_hidden(const ggml_tensor *tensor);

#endif
