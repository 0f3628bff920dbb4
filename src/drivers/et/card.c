#include "drivers/et/card.h"

#include "os/paths.h"
#include "os/variables.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static rig_status load_transport(bool is_simulated, const rig_et_transport **out, rig_why *why) {
    char found[2 * PATH_MAX];
    const char *path = is_simulated ? NULL : rig_variable("OUTRIGGER_ET_TRANSPORT");
    if (!path) {
        rig_own_library_path(is_simulated ? "liboutrigger-et-sim.so" : "liboutrigger-et.so", found,
                             sizeof found);
        path = found;
        if (!is_simulated && access(path, F_OK) != 0)
            return rig_fail(why, RIG_NOT_FOUND,
                            "this build has no way to an ET-SoC1 card; install the vendor's SDK "
                            "in /opt/et or ET_PLATFORM, and build again");
    }
    // Never closed, since the vendor's runtime starts threads.
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return rig_fail(why, RIG_NOT_FOUND, "cannot load the way to ET-SoC1: %s", dlerror());
    union {
        void *pointer;
        const rig_et_transport *(*call)(void);
    } entry = {dlsym(library, "rig_et_transport_entry")};
    *out = entry.pointer ? entry.call() : NULL;
    if (!*out || (*out)->version != RIG_ET_TRANSPORT_VERSION)
        return rig_fail(why, RIG_NOT_FOUND, "%.200s is not an ET-SoC1 transport of version %d",
                        path, RIG_ET_TRANSPORT_VERSION);
    return RIG_OK;
}

static rig_status choose_shires(rig_et_device *device, rig_why *why) {
    uint32_t present = device->shire_mask = device->properties.shire_mask;
    const char *value = rig_variable("OUTRIGGER_ET_SHIRES");
    if (!value)
        return present ? RIG_OK : rig_fail(why, RIG_DEVICE_ERROR, "the card has no working shire");
    char *end;
    errno = 0;
    unsigned long long mask = strtoull(value, &end, 16);
    if (errno || !isxdigit((unsigned char)*value) || end[strspn(end, " ,")] || mask == 0 ||
        (mask & ~(unsigned long long)present))
        return rig_fail(why, RIG_INVALID,
                        "OUTRIGGER_ET_SHIRES is '%.40s'; it needs a hexadecimal mask of one or "
                        "more of the card's shires, which are 0x%x",
                        value, present);
    device->shire_mask = (uint32_t)mask;
    return RIG_OK;
}

rig_status rig_et_open_card(rig_et_device *device, bool is_simulated, int index, rig_why *why) {
    if (rig_et_image_size == 0)
        return rig_fail(why, RIG_NOT_FOUND,
                        "this build has no kernels for ET-SoC1; install gcc-riscv64-unknown-elf "
                        "and build again");
    RIG_TRY(load_transport(is_simulated, &device->transport, why));
    RIG_TRY(device->transport->open(index, &device->card, &device->properties, why));
    rig_status status = choose_shires(device, why);
    if (status == RIG_OK)
        status = device->transport->load(device->card, rig_et_image, rig_et_image_size, why);
    if (status != RIG_OK)
        device->transport->close(device->card);
    return status;
}

void rig_et_close_card(rig_et_device *device) {
    rig_et_release(&device->status);
    rig_et_release(&device->workspaces);
    rig_et_release(&device->shire_memories);
    rig_et_release(&device->staging);
    device->transport->close(device->card);
}

rig_status rig_et_reserve(rig_et_device *device, rig_et_block *block, size_t size, rig_why *why) {
    if (size <= block->size)
        return RIG_OK;
    rig_et_release(block);
    uint64_t address;
    RIG_TRY(device->transport->alloc(device->card, size, &address, why));
    *block = (rig_et_block){device, address, size};
    return RIG_OK;
}

void rig_et_release(rig_et_block *block) {
    if (block->address)
        block->device->transport->free(block->device->card, block->address);
    *block = (rig_et_block){0};
}

rig_status rig_et_block_new(rig_et_device *device, size_t size, rig_et_block **out_block,
                            rig_why *why) {
    rig_et_block *block = calloc(1, sizeof *block);
    if (!block)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to keep track of the card's");
    rig_status status = rig_et_reserve(device, block, size ? size : 1, why);
    if (status == RIG_OK)
        *out_block = block;
    else
        free(block);
    return status;
}

void rig_et_block_free(rig_et_block *block) {
    rig_et_release(block);
    free(block);
}

static rig_status check_bounds(const rig_et_block *block, size_t offset, size_t size,
                               rig_why *why) {
    if (!block || offset > block->size || size > block->size - offset)
        return rig_fail(why, RIG_DEVICE_ERROR, "%zu bytes at offset %zu are outside their block",
                        size, offset);
    return RIG_OK;
}

rig_status rig_et_write(const rig_et_block *block, size_t offset, const void *from, size_t size,
                        rig_why *why) {
    RIG_TRY(check_bounds(block, offset, size, why));
    return block->device->transport->upload(block->device->card, block->address + offset, from,
                                            size, why);
}

rig_status rig_et_read(const rig_et_block *block, size_t offset, void *to, size_t size,
                       rig_why *why) {
    RIG_TRY(check_bounds(block, offset, size, why));
    return block->device->transport->download(block->device->card, to, block->address + offset,
                                              size, why);
}
