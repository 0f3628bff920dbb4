// A device with memory of its own, like a discrete card. Fresh memory is full of NaN, and the host
// never learns a real address, so a copy that the runtime forgets shows up as a wrong answer.
#include "drivers/drivers.h"
#include "drivers/ref/ref.h"
#include "ir/reference.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

typedef struct block {
    char *bytes;
    size_t size;
} block;

char *rig_ref_row(const rig_tensor *tensor, rig_row row) {
    const block *home = tensor->device.block;
    return home->bytes + tensor->device.offset + rig_row_offset(tensor, row.i, row.j, row.k);
}

static rig_status open_device(const rig_services *services, int index, void **out_device,
                              rig_device_info *info, rig_why *why) {
    (void)services;
    if (index != 0)
        return rig_fail(why, RIG_NOT_FOUND, "there is no ref:%d; the only one is ref:0", index);
    snprintf(info->description, sizeof info->description,
             "reference in plain C, with memory of its own (slow; for checking)");
    info->own_memory = info->simulated = true;
    info->concurrent = true;
    *out_device = NULL;
    return RIG_OK;
}

static void close_device(void *device) {
    (void)device;
}

static bool accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)device, (void)node, (void)offer, (void)why;
    return true;
}

static rig_status alloc_block(void *device, size_t size, void **out_block, rig_why *why) {
    (void)device;
    block *fresh = malloc(sizeof *fresh);
    char *bytes = fresh ? malloc(size) : NULL;
    if (!bytes) {
        free(fresh);
        return rig_fail(why, RIG_NO_MEMORY, "cannot allocate %.1f MiB on ref", rig_mebibytes(size));
    }
    *fresh = (block){memset(bytes, 0xff, size), size};
    *out_block = fresh;
    return RIG_OK;
}

static void free_block(void *device, void *memory) {
    (void)device;
    free(((block *)memory)->bytes);
    free(memory);
}

static rig_status check_bounds(rig_address address, size_t size, rig_why *why) {
    const block *home = address.block;
    if (size > 0 && (!home || address.offset > home->size || size > home->size - address.offset))
        return rig_fail(why, RIG_DEVICE_ERROR, "%zu bytes at offset %zu are outside their block",
                        size, address.offset);
    return RIG_OK;
}

static rig_status upload(void *device, rig_address to, const void *from, size_t size,
                         rig_why *why) {
    (void)device;
    RIG_TRY(check_bounds(to, size, why));
    memcpy(((block *)to.block)->bytes + to.offset, from, size);
    return RIG_OK;
}

static rig_status download(void *device, void *to, rig_address from, size_t size, rig_why *why) {
    (void)device;
    RIG_TRY(check_bounds(from, size, why));
    memcpy(to, ((block *)from.block)->bytes + from.offset, size);
    return RIG_OK;
}

static rig_status check_tensors(rig_tensor *const *tensors, int count, rig_why *why) {
    for (int i = 0; i < count; i++)
        if (tensors[i])
            RIG_TRY(check_bounds(tensors[i]->device, rig_extent(tensors[i]), why));
    return RIG_OK;
}

static rig_status bind(void *device, const rig_region *region, void *program, rig_why *why) {
    (void)device, (void)program;
    for (int i = 0; i < region->n_nodes; i++) {
        const rig_node *node = region->nodes[i];
        RIG_TRY(check_tensors(node->src, RIG_MAX_SOURCES, why));
        RIG_TRY(check_tensors(node->arg, node->n_args, why));
        RIG_TRY(check_tensors(node->extra_dst, RIG_MAX_EXTRA_DSTS, why));
        RIG_TRY(check_tensors((rig_tensor *[]){node->dst, node->rows}, 2, why));
    }
    return RIG_OK;
}

// The reference reads host addresses, so it gets copies of the tensors that point into our blocks.
static void locate(rig_tensor **tensors, int count, rig_tensor **next_copy) {
    for (int i = 0; i < count; i++) {
        if (!tensors[i])
            continue;
        rig_tensor *copy = (*next_copy)++;
        *copy = *tensors[i];
        copy->host = copy->device.block ? rig_ref_row(copy, (rig_row){0}) : NULL;
        tensors[i] = copy;
    }
}

static rig_status run_node(const rig_node *node, rig_context *context, rig_why *why) {
    rig_tensor copies[RIG_MAX_SOURCES + RIG_MAX_ARGS + RIG_MAX_EXTRA_DSTS + 2], *next = copies;
    rig_node located = *node;
    locate(located.src, RIG_MAX_SOURCES, &next);
    locate(located.arg, node->n_args, &next);
    locate(&located.dst, 1, &next);
    locate(&located.rows, 1, &next);
    locate(located.extra_dst, RIG_MAX_EXTRA_DSTS, &next);
    return rig_ref_run_node(&located, context, why);
}

static rig_status run(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why) {
    (void)device, (void)program;
    for (int i = 0; i < region->n_nodes; i++) {
        if (context->should_stop(context))
            return rig_fail(why, RIG_STOPPED, "the application asked to stop");
        if (rig_elements(region->nodes[i]->result) > 0)
            RIG_TRY(run_node(region->nodes[i], context, why));
        if (context->kernel_done)
            context->kernel_done(context, i + 1);
    }
    return RIG_OK;
}

static void describe(void *device, const rig_node *node, rig_choices *choices) {
    (void)device, (void)node;
    rig_say(&choices->kernel, "plain C, as the reference for other drivers");
    rig_say(&choices->precision, "double-precision sums, for the same reason");
}

const rig_driver rig_ref_driver = {
    .version = RIG_DRIVER_VERSION,
    .name = "ref",
    .open = open_device,
    .close = close_device,
    .accept = accept,
    .alloc = alloc_block,
    .free = free_block,
    .upload = upload,
    .download = download,
    .bind = bind,
    .run = run,
    .describe = describe,
};
