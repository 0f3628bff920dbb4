// A plan's textures.
#include "ir/layouts.h"
#include "runtime/bind.h"

#include <stdlib.h>
#include <string.h>

typedef struct rig_texture {
    void *block;
    rig_texture_size size;
} rig_texture;

static rig_texture_size size_of_slot(const rig_plan *plan, int slot) {
    rig_texture_size size = {0};
    for (int i = 0; i < plan->graph->n_values; i++) {
        const rig_tensor *whole = plan->graph->values[i]->whole;
        if (plan->slots[RIG_TEXTURE_SPACE].of_value[i] == slot)
            size = rig_covering(size, rig_texture_for(whole, whole->scope));
    }
    return size;
}

bool rig_textures_still_fit(const rig_plan *plan, const rig_target *target) {
    for (int slot = 0; slot < plan->slots[RIG_TEXTURE_SPACE].count; slot++)
        if (!rig_texture_fits(&target->devices[RIG_ON_DEVICE]->info, size_of_slot(plan, slot)))
            return false;
    return true;
}

static rig_status reserve(rig_device *device, rig_texture *texture, rig_texture_size size,
                          rig_why *why) {
    rig_texture_size both = rig_covering(texture->size, size);
    if (texture->block && memcmp(&both, &texture->size, sizeof both) == 0)
        return RIG_OK;
    rig_device_free(device, texture->block);
    *texture = (rig_texture){NULL, size};
    rig_device_enter(device);
    rig_status status = device->textures.alloc_texture(device->state, &size, &texture->block, why);
    rig_device_leave(device);
    return status;
}

rig_status rig_reserve_textures(rig_plan *plan, const rig_target *target, rig_why *why) {
    int count = plan->slots[RIG_TEXTURE_SPACE].count;
    if (count == 0)
        return RIG_OK;
    if (!plan->textures)
        plan->textures = calloc(count, sizeof *plan->textures);
    if (!plan->textures)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to keep track of textures");
    for (int slot = 0; slot < count; slot++)
        RIG_TRY(reserve(target->devices[RIG_ON_DEVICE], &plan->textures[slot],
                        size_of_slot(plan, slot), why));
    return RIG_OK;
}

void *rig_texture_of(const rig_plan *plan, const rig_value *value) {
    return plan->textures[plan->slots[RIG_TEXTURE_SPACE].of_value[value->id]].block;
}

void rig_free_textures(rig_plan *plan, const rig_target *target) {
    for (int slot = 0; plan->textures && slot < plan->slots[RIG_TEXTURE_SPACE].count; slot++)
        rig_device_free(target->devices[RIG_ON_DEVICE], plan->textures[slot].block);
    free(plan->textures);
    plan->textures = NULL;
}
