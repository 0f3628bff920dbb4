// A plan's textures: one for each slot of RIG_TEXTURE_SPACE, large enough for all its values.
#ifndef RIG_RUNTIME_TEXTURES_H
#define RIG_RUNTIME_TEXTURES_H

#include "runtime/plan.h"

// False if the plan's present sizes need a texture that the device cannot make.
bool rig_textures_still_fit(const rig_plan *plan, const rig_target *target);

// Makes the textures that are missing, and replaces those that are now too small.
rig_status rig_reserve_textures(rig_plan *plan, const rig_target *target, rig_why *why);
void *rig_texture_of(const rig_plan *plan, const rig_value *value);
void rig_free_textures(rig_plan *plan, const rig_target *target);

#endif
