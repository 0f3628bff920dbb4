// The tensors of a device's latest graph whose results never reached ggml's memory. That nobody
// reads them rests on the habits of hosts, so a read is looked for rather than ruled out.
#ifndef RIG_GGML_HIDDEN_H
#define RIG_GGML_HIDDEN_H

#include "ggml/abi.h"

#include <pthread.h>

typedef struct rig_hidden {
    pthread_mutex_t lock;
    // A later graph may reuse the address of a tensor, but hardly with the same bytes.
    struct {
        const ggml_tensor *tensor;
        const char *data;
    } * items;
    size_t count, capacity;
} rig_hidden;

void rig_hidden_set(rig_hidden *hidden, const ggml_tensor *const *tensors, size_t count);
bool rig_hidden_has(rig_hidden *hidden, const ggml_tensor *tensor);

#endif
