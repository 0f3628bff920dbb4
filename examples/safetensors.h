// Finds F32 tensors in a safetensors file, by names that have no spaces.
#ifndef EXAMPLES_SAFETENSORS_H
#define EXAMPLES_SAFETENSORS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct safetensors {
    char *header, *data;
    size_t data_size;
} safetensors;

bool safetensors_read(const char *path, safetensors *out_file);
void safetensors_free(safetensors *file);

// NULL if there is no such tensor.
const void *safetensors_find(const safetensors *file, const char *name, size_t *out_size);

#endif
