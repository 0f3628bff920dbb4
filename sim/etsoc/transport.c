// The model as a card behind the driver's transport.
#include "machine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void close_card(chip *c) {
    memory_close(&c->memory);
    free(c->image.code);
    free(c->bitmaps);
    free(c->harts);
    free(c);
}

// The interpreter is built for these, and this file is not.
static bool can_run_here(void) {
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#elif defined(__aarch64__)
    return true;
#else
    return false;
#endif
}

static rig_status open_card(int index, chip **out_card, rig_et_properties *properties,
                            rig_why *why) {
    if (index != 0)
        return rig_fail(why, RIG_NOT_FOUND, "there is no et-sim:%d; the only one is et-sim:0",
                        index);
    if (!can_run_here())
        return rig_fail(why, RIG_NOT_FOUND, "et-sim needs AArch64, or x86-64 with AVX2 and FMA");
    chip *c = calloc(1, sizeof *c);
    if (!c || !memory_open(&c->memory) ||
        !(c->harts = aligned_alloc(_Alignof(hart), N_HARTS * sizeof(hart)))) {
        if (c)
            close_card(c);
        return rig_fail(why, RIG_NO_MEMORY, "et-sim cannot reserve its 24 GiB of address space");
    }
    *properties = (rig_et_properties){"simulated ET-SoC1 (slow; for checking and counting)", true,
                                      UINT32_MAX, 0};
    *out_card = c;
    return RIG_OK;
}

static void report_memory(chip *c, size_t *out_free, size_t *out_total) {
    *out_total = memory_total();
    *out_free = memory_total() - c->memory.taken;
}

static rig_status alloc_block(chip *c, size_t size, uint64_t *out_address, rig_why *why) {
    return memory_alloc(&c->memory, size, out_address, why);
}

static void free_block(chip *c, uint64_t address) {
    memory_free(&c->memory, address);
}

static rig_status outside(uint64_t address, size_t size, rig_why *why) {
    return rig_fail(why, RIG_DEVICE_ERROR,
                    "on et-sim, %zu bytes at 0x%" PRIx64 " are not within one buffer", size,
                    address);
}

static rig_status upload(chip *c, uint64_t to, const void *from, size_t size, rig_why *why) {
    char *bytes = memory_of_block(&c->memory, to, size);
    if (!bytes)
        return outside(to, size, why);
    memcpy(bytes, from, size);
    return RIG_OK;
}

static rig_status download(chip *c, void *to, uint64_t from, size_t size, rig_why *why) {
    const char *bytes = memory_of_block(&c->memory, from, size);
    if (!bytes)
        return outside(from, size, why);
    memcpy(to, bytes, size);
    return RIG_OK;
}

const rig_et_transport *rig_et_transport_entry(void) {
    static const rig_et_transport transport = {
        .version = RIG_ET_TRANSPORT_VERSION,
        .open = open_card,
        .close = close_card,
        .memory = report_memory,
        .alloc = alloc_block,
        .free = free_block,
        .upload = upload,
        .download = download,
        .load = load_image,
        .launch = launch_kernel,
    };
    return &transport;
}
