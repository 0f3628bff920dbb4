// ET-SoC1, on a card or on our simulator. Only the library behind transport.h differs.
#include "drivers/drivers.h"
#include "drivers/et/pack.h"
#include "drivers/et/program.h"
#include "drivers/et/support.h"

#include <stdlib.h>

static void describe_card(const rig_et_device *device, rig_device_info *info) {
    char clock[32] = "";
    if (device->properties.megahertz)
        snprintf(clock, sizeof clock, " at %u MHz", device->properties.megahertz);
    int n_shires = __builtin_popcount(device->shire_mask);
    snprintf(info->description, sizeof info->description, "%s, %d shire%s%s",
             device->properties.name, n_shires, n_shires > 1 ? "s" : "", clock);
    info->own_memory = info->lost_in_fork = info->binds_scalars = true;
    info->joins_matmuls = true; // side by side in the list, they need no barrier between them
    info->simulated = device->properties.is_simulated;
    info->automatic = !info->simulated;
    // As others have published for cards: a launch that is waited for, and PCIe.
    info->launch_seconds = 560e-6;
    info->seconds_per_byte = 1e-10;
}

static void introduce(void *state, FILE *page) {
    const rig_et_device *device = state;
    fprintf(page, "  using shires 0x%x of 0x%x; the kernels are %zu bytes\n", device->shire_mask,
            device->properties.shire_mask, rig_et_image_size);
}

static void close_device(void *device) {
    rig_et_close_card(device);
    free(device);
}

static rig_status open_device(const rig_services *services, bool is_simulated, int index,
                              void **out_device, rig_device_info *info, rig_why *why) {
    rig_et_device *device = calloc(1, sizeof *device);
    if (!device)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to open ET-SoC1");
    device->services = services;
    rig_status status = rig_et_open_card(device, is_simulated, index, why);
    if (status != RIG_OK) {
        free(device);
        return status;
    }
    if ((status = rig_et_self_test(device, why)) != RIG_OK) {
        close_device(device);
        return status;
    }
    describe_card(device, info);
    *out_device = device;
    return RIG_OK;
}

static rig_status open_card(const rig_services *services, int index, void **out_device,
                            rig_device_info *info, rig_why *why) {
    return open_device(services, false, index, out_device, info, why);
}

static rig_status open_simulator(const rig_services *services, int index, void **out_device,
                                 rig_device_info *info, rig_why *why) {
    return open_device(services, true, index, out_device, info, why);
}

static void memory(void *state, size_t *out_free, size_t *out_total) {
    const rig_et_device *device = state;
    device->transport->memory(device->card, out_free, out_total);
}

static rig_status alloc_block(void *device, size_t size, void **out_block, rig_why *why) {
    rig_et_block *block = NULL;
    RIG_TRY(rig_et_block_new(device, size, &block, why));
    *out_block = block;
    return RIG_OK;
}

static void free_packed(void *block) {
    rig_et_block_free(block);
}

static void free_block(void *device, void *block) {
    (void)device;
    rig_et_block_free(block);
}

static rig_status upload(void *device, rig_address to, const void *from, size_t size,
                         rig_why *why) {
    (void)device;
    return rig_et_write(to.block, to.offset, from, size, why);
}

static rig_status download(void *device, void *to, rig_address from, size_t size, rig_why *why) {
    (void)device;
    return rig_et_read(from.block, from.offset, to, size, why);
}

static rig_status pack(void *device, rig_context *context, const rig_node *node, uint32_t layout,
                       void **out_packed, rig_why *why) {
    (void)layout;
    rig_et_block *block = NULL;
    RIG_TRY(rig_et_pack(device, context, node->src[0], &block, why));
    *out_packed = block;
    return RIG_OK;
}

static rig_status prepare(void *device, const rig_region *region, void **out_program,
                          rig_why *why) {
    (void)device, (void)region;
    *out_program = calloc(1, sizeof(rig_et_program));
    return *out_program ? RIG_OK : rig_fail(why, RIG_NO_MEMORY, "no memory for a plan on ET-SoC1");
}

static rig_status bind(void *device, const rig_region *region, void *program, rig_why *why) {
    return rig_et_program_bind(device, program, region, rig_et_useful_shires(region), why);
}

static rig_status run(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why) {
    (void)region, (void)context;
    return rig_et_program_run(device, program, true, why);
}

static void release(void *device, void *program) {
    (void)device;
    rig_et_program_clear(program);
    free(program);
}

#define ET_DRIVER(driver_name, open_entry)                                                         \
    {                                                                                              \
        .version = RIG_DRIVER_VERSION, .name = (driver_name), .open = (open_entry),                \
        .close = close_device, .memory = memory, .accept = rig_et_accept, .alloc = alloc_block,    \
        .free = free_block, .upload = upload, .download = download, .pack = pack,                  \
        .free_packed = free_packed, .prepare = prepare, .bind = bind, .run = run,                  \
        .release = release, .describe = rig_et_describe, .introduce = introduce,                   \
    }

const rig_driver rig_et_driver = ET_DRIVER("et", open_card);
const rig_driver rig_et_sim_driver = ET_DRIVER("et-sim", open_simulator);
