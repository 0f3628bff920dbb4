// Tensors in packed layouts, and the textures that hold them.
#ifndef RIG_IR_LAYOUTS_H
#define RIG_IR_LAYOUTS_H

#include "ir/shapes.h"
#include "outrigger/ext/textures.h"

extern const char *const rig_layout_names[], *const rig_scope_names[RIG_SCOPE_COUNT];

// Bytes from the first element of a tensor of floats, in any layout, to the start of a row.
int64_t rig_offset_of_row(const rig_tensor *tensor, rig_row row);

// Copies plain floats of any type to a packed tensor of the same shape, at their `host` addresses.
void rig_pack_on_host(const rig_tensor *packed, const rig_tensor *plain);

// The least that holds an NCHW4c tensor in a texture scope.
rig_texture_size rig_texture_for(const rig_tensor *image, rig_scope scope);
rig_texture_size rig_covering(rig_texture_size a, rig_texture_size b);
// False for an empty one.
bool rig_texture_fits(const rig_device_info *info, rig_texture_size size);

static inline int64_t rig_texel_count(rig_texture_size size) {
    return size.width * size.height * size.layers;
}

#endif
