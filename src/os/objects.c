#include "os/objects.h"

#include <dlfcn.h>
#include <stdio.h>

typedef struct search {
    int wanted_index, n_seen;
    const void *wanted_address;
    rig_object *out;
} search;

static bool holds(const struct dl_phdr_info *info, const void *address) {
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            (ElfW(Addr))address - (info->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return true;
    }
    return false;
}

// This callback only copies the object's details, because calling dlopen() from it could deadlock.
static int visit(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    search *s = data;
    int index = s->n_seen++;
    if (s->wanted_address ? !holds(info, s->wanted_address) : index != s->wanted_index)
        return 0;
    s->out->index = index;
    s->out->base = info->dlpi_addr;
    s->out->segments = info->dlpi_phdr;
    s->out->n_segments = info->dlpi_phnum;
    snprintf(s->out->path, sizeof s->out->path, "%s", info->dlpi_name);
    return 1;
}

bool rig_object_at(int index, rig_object *out) {
    return dl_iterate_phdr(visit, &(search){.wanted_index = index, .out = out});
}

bool rig_object_holding(const void *address, rig_object *out) {
    return address && dl_iterate_phdr(visit, &(search){.wanted_address = address, .out = out});
}

void *rig_object_open(const rig_object *object) {
    return dlopen(object->index == 0 ? NULL : object->path, RTLD_LAZY | RTLD_NOLOAD);
}

void *rig_object_symbol(const rig_object *object, const char *name) {
    void *handle = rig_object_open(object), *found = handle ? dlsym(handle, name) : NULL;
    if (handle)
        dlclose(handle);
    if (!found)
        dlerror(); // or the host would take our failure for its own
    return found;
}
