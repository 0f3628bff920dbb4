#include "support/mock_driver.h"

#include "drivers/drivers.h"
#include "drivers/ref/ref.h"
#include "ir/layouts.h"

#include <string.h>

static mock_habits mock;

// Here a texture is only so many bytes.
static rig_status alloc_texture(void *device, const rig_texture_size *size, void **out_block,
                                rig_why *why) {
    return rig_ref_driver.alloc(device, 16 * rig_texel_count(*size), out_block, why);
}

static rig_status open_device(const rig_services *services, int index, void **out_device,
                              rig_device_info *info, rig_why *why) {
    RIG_TRY(rig_ref_driver.open(services, index, out_device, info, why));
    info->launch_seconds = mock.launch_seconds;
    info->seconds_per_byte = mock.seconds_per_byte;
    info->passes->edits = mock.pass_edits;
    info->dispatch->table = mock.dispatch_table;
    info->textures->packs_channels = mock.packs_channels;
    info->textures->scopes = mock.largest_texture.width ? (1U << RIG_SCOPE_COUNT) - 2 : 0;
    info->textures->alloc_texture = alloc_texture;
    info->textures->largest_texture = mock.largest_texture;
    return RIG_OK;
}

static void copy_elements(const rig_tensor *to, const rig_tensor *from) {
    char *out = rig_ref_row(to, (rig_row){0}), *in = rig_ref_row(from, (rig_row){0});
    for (int64_t number = 0; number < rig_row_count(to); number++) {
        rig_row row = rig_row_numbered(to, number);
        for (int64_t x = 0; x < to->shape[0]; x++)
            memcpy(out + rig_offset_of_row(to, row) + x * to->stride[0],
                   in + rig_offset_of_row(from, row) + x * from->stride[0], sizeof(float));
    }
}

// ref knows only the plain layout, so it is given plain copies.
static rig_status run_node(void *device, const rig_node *node, rig_context *context, rig_why *why) {
    enum { COUNT = 3 + RIG_MAX_ARGS };
    rig_node plain = *node, *only = &plain;
    rig_tensor copies[COUNT] = {0}, **operands[COUNT] = {&plain.dst, &plain.src[0], &plain.src[1]};
    for (int i = 0; i < node->n_args; i++)
        operands[3 + i] = &plain.arg[i];
    for (int i = 0; i < 3 + node->n_args; i++) {
        if (!*operands[i] || !(*operands[i])->layout)
            continue;
        copies[i] = (rig_tensor){.type = RIG_TYPE_F32};
        memcpy(copies[i].shape, (*operands[i])->shape, sizeof copies[i].shape);
        rig_pack_strides(&copies[i]);
        RIG_TRY(rig_ref_driver.alloc(device, rig_extent(&copies[i]), &copies[i].device.block, why));
        copy_elements(&copies[i], *operands[i]);
        *operands[i] = &copies[i];
    }
    rig_status status = rig_ref_driver.run(device, &(rig_region){1, &only}, NULL, context, why);
    if (node->dst->layout)
        copy_elements(node->dst, plain.dst);
    for (int i = 0; i < COUNT; i++)
        if (copies[i].device.block)
            rig_ref_driver.free(device, copies[i].device.block);
    return status;
}

static bool accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)device;
    return !mock.accept || mock.accept(node, offer, why);
}

static rig_status run(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why) {
    (void)program;
    if (mock.fails_to_run)
        return rig_fail(why, RIG_DEVICE_ERROR, "the card is on fire");
    for (int i = 0; i < region->n_nodes; i++)
        if (!mock.skips || !mock.skips(region->nodes[i]))
            RIG_TRY(run_node(device, region->nodes[i], context, why));
    return RIG_OK;
}

const rig_driver *mock_driver(mock_habits habits) {
    static rig_driver driver;
    mock = habits;
    driver = rig_ref_driver;
    driver.name = "mock";
    driver.open = open_device;
    driver.accept = accept;
    driver.run = run;
    return &driver;
}
