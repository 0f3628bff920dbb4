#include "ggml/hidden.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static rig_hidden *all; // those that have items

void rig_hidden_clear(rig_hidden *hidden) {
    pthread_mutex_lock(&lock);
    rig_hidden **link = &all;
    while (*link && *link != hidden)
        link = &(*link)->next;
    if (*link)
        *link = hidden->next;
    pthread_mutex_unlock(&lock);
    free(hidden->items);
    *hidden = (rig_hidden){0};
}

bool rig_hidden_set(rig_hidden *hidden, const ggml_tensor *const *tensors, size_t count) {
    bool grows = count > hidden->capacity;
    if (grows) {
        rig_hidden_clear(hidden);
        hidden->items = malloc(count * sizeof *hidden->items);
        if (!hidden->items)
            return false;
        hidden->capacity = count;
    }
    pthread_mutex_lock(&lock);
    if (grows) {
        hidden->next = all;
        all = hidden;
    }
    hidden->count = count;
    for (size_t i = 0; i < count; i++) {
        hidden->items[i].tensor = tensors[i];
        hidden->items[i].data = tensors[i]->data;
    }
    pthread_mutex_unlock(&lock);
    return true;
}

bool rig_is_hidden(const ggml_tensor *tensor) {
    const ggml_tensor *root = ggml_root(tensor);
    if (root->op == 0 || root->flags & GGML_OUTPUT)
        return false;
    bool found = false;
    pthread_mutex_lock(&lock);
    for (const rig_hidden *each = all; each; each = each->next)
        for (size_t i = 0; i < each->count && !found; i++)
            found = each->items[i].tensor == root && each->items[i].data == root->data;
    pthread_mutex_unlock(&lock);
    return found;
}
