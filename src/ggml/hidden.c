#include "ggml/hidden.h"

#include <stdlib.h>

void rig_hidden_set(rig_hidden *hidden, const ggml_tensor *const *tensors, size_t count) {
    pthread_mutex_lock(&hidden->lock);
    if (count > hidden->capacity) {
        free(hidden->items);
        hidden->items = malloc(count * sizeof *hidden->items);
        hidden->capacity = hidden->items ? count : 0;
    }
    hidden->count = hidden->items ? count : 0;
    for (size_t i = 0; i < hidden->count; i++) {
        hidden->items[i].tensor = tensors[i];
        hidden->items[i].data = tensors[i]->data;
    }
    pthread_mutex_unlock(&hidden->lock);
}

bool rig_hidden_has(rig_hidden *hidden, const ggml_tensor *tensor) {
    const ggml_tensor *root = ggml_root(tensor);

    if (root->op == 0 || root->flags & GGML_OUTPUT)
        return false;
    bool found = false;
    pthread_mutex_lock(&hidden->lock);
    for (size_t i = 0; i < hidden->count && !found; i++)
        found = hidden->items[i].tensor == root && hidden->items[i].data == root->data;
    pthread_mutex_unlock(&hidden->lock);
    return found;
}
