#include "safetensors.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Writers differ in how they lay their JSON out.
static void drop_spaces(char *text) {
    char *kept = text;
    for (; *text; text++)
        if (!isspace((unsigned char)*text))
            *kept++ = *text;
    *kept = '\0';
}

bool safetensors_read(const char *path, safetensors *out_file) {
    *out_file = (safetensors){0};
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    uint64_t header_size;
    long size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) - 8 : -1;
    bool is_read = size > 0 && fseek(file, 0, SEEK_SET) == 0 &&
                   fread(&header_size, 8, 1, file) == 1 && header_size < (uint64_t)size;
    if (is_read) {
        size_t data_size = size - header_size;
        *out_file = (safetensors){calloc(header_size + 1, 1), malloc(data_size), data_size};
        is_read = out_file->header && out_file->data &&
                  fread(out_file->header, header_size, 1, file) == 1 &&
                  fread(out_file->data, data_size, 1, file) == 1;
    }
    fclose(file);
    if (is_read)
        drop_spaces(out_file->header);
    else
        safetensors_free(out_file);
    return is_read;
}

void safetensors_free(safetensors *file) {
    free(file->header);
    free(file->data);
    *file = (safetensors){0};
}

// The field within an entry, which holds no other object.
static const char *find_field(const char *entry, const char *field) {
    const char *found = strstr(entry, field);
    return found && found < entry + strcspn(entry, "}") ? found : NULL;
}

const void *safetensors_find(const safetensors *file, const char *name, size_t *out_size) {
    char key[128];
    snprintf(key, sizeof key, "\"%s\":{", name);
    const char *entry = strstr(file->header, key);
    bool is_f32 = entry && find_field(entry, "\"dtype\":\"F32\"");
    const char *offsets = is_f32 ? find_field(entry, "\"data_offsets\":") : NULL;
    size_t first, end;
    if (!offsets || sscanf(offsets, "\"data_offsets\":[%zu,%zu]", &first, &end) != 2 ||
        first > end || end > file->data_size)
        return NULL;
    *out_size = end - first;
    return file->data + first;
}
