// A chip as the host sees it between launches.
#include "machine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

rig_status open_chip(chip **out_chip, rig_why *why) {
    chip *c = calloc(1, sizeof *c);
    if (c && memory_open(&c->memory))
        c->harts = aligned_alloc(_Alignof(hart), N_HARTS * sizeof(hart));
    if (!c || !c->harts) {
        close_chip(c);
        return rig_fail(why, RIG_NO_MEMORY, "et-sim cannot reserve its 24 GiB of address space");
    }
    *out_chip = c;
    return RIG_OK;
}

void close_chip(chip *c) {
    if (!c)
        return;
    memory_close(&c->memory);
    free(c->image.code);
    free(c->bitmaps);
    free(c->harts);
    free(c);
}

void report_memory(chip *c, size_t *out_free, size_t *out_total) {
    *out_total = memory_total();
    *out_free = memory_total() - c->memory.taken;
}

rig_status alloc_block(chip *c, size_t size, uint64_t *out_address, rig_why *why) {
    return memory_alloc(&c->memory, size, out_address, why);
}

void free_block(chip *c, uint64_t address) {
    memory_free(&c->memory, address);
}

static rig_status outside(uint64_t address, size_t size, rig_why *why) {
    return rig_fail(why, RIG_DEVICE_ERROR,
                    "on et-sim, %zu bytes at 0x%" PRIx64 " are not within one buffer", size,
                    address);
}

rig_status upload(chip *c, uint64_t to, const void *from, size_t size, rig_why *why) {
    char *bytes = memory_of_block(&c->memory, to, size);
    if (!bytes)
        return outside(to, size, why);
    memcpy(bytes, from, size);
    return RIG_OK;
}

rig_status download(chip *c, void *to, uint64_t from, size_t size, rig_why *why) {
    const char *bytes = memory_of_block(&c->memory, from, size);
    if (!bytes)
        return outside(from, size, why);
    memcpy(to, bytes, size);
    return RIG_OK;
}
