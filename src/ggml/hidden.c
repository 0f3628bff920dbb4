#include "ggml/hidden.h"

#include <stdlib.h>
#include <string.h>

void rig_hidden_set(rig_hidden *hidden, const ggml_tensor *const *tensors, size_t count) {
    pthread_mutex_lock(&hidden->lock);
    if (count > hidden->capacity) {
        free(hidden->tensors);
        hidden->tensors = malloc(count * sizeof(ggml_tensor *));
        hidden->capacity = hidden->tensors ? count : 0;
    }
    hidden->count = hidden->tensors ? count : 0;
    if (hidden->count > 0)
        memcpy(hidden->tensors, tensors, count * sizeof(ggml_tensor *));
    pthread_mutex_unlock(&hidden->lock);
}

bool rig_hidden_has(rig_hidden *hidden, const ggml_tensor *tensor) {
    const ggml_tensor *root = ggml_root(tensor);
    // A leaf of a later graph may have the address of an earlier graph's node.
    if (root->op == 0 || root->flags & GGML_OUTPUT)
        return false;
    bool found = false;
    pthread_mutex_lock(&hidden->lock);
    for (size_t i = 0; i < hidden->count && !found; i++)
        found = hidden->tensors[i] == root;
    pthread_mutex_unlock(&hidden->lock);
    return found;
}
