#include "ir/layouts.h"

#include "util/util.h"

#include <string.h>

const char *const rig_layout_names[] = {"plain", "NCHW4c", "OIHW4o"};
const char *const rig_scope_names[RIG_SCOPE_COUNT] = {"buffer", "texture-weight", "texture-nhwc",
                                                      "texture"};

int64_t rig_offset_of_row(const rig_tensor *tensor, rig_row row) {
    if (!tensor->layout)
        return rig_row_offset(tensor, row.i, row.j, row.k);
    int64_t *blocked = tensor->layout == RIG_LAYOUT_NCHW4C ? &row.j : &row.k, lane = *blocked % 4;
    *blocked /= 4;
    return rig_row_offset(tensor, row.i, row.j, row.k) + lane * (int64_t)sizeof(float);
}

static void pack_row(const rig_tensor *packed, const rig_tensor *plain, rig_row row) {
    const char *from = plain->host + rig_offset_of_row(plain, row);
    float *to = (float *)(packed->host + rig_offset_of_row(packed, row));
    for (int64_t x = 0; x < plain->shape[0]; x++, from += plain->stride[0], to += 4) {
        if (plain->type == RIG_TYPE_F32)
            memcpy(to, from, sizeof *to);
        else
            rig_dequantize(plain->type, from, to, 1);
    }
}

void rig_pack_on_host(const rig_tensor *packed, const rig_tensor *plain) {
    if (rig_elements(plain) == 0)
        return;
    memset(packed->host, 0, rig_extent(packed));
    for (rig_row row = {0}; row.k < plain->shape[3]; row.k++)
        for (row.j = 0; row.j < plain->shape[2]; row.j++)
            for (row.i = 0; row.i < plain->shape[1]; row.i++)
                pack_row(packed, plain, row);
}

rig_texture_size rig_texture_for(const rig_tensor *image, rig_scope scope) {
    int64_t width = image->shape[0], height = image->shape[1];
    int64_t n_blocks = rig_steps_along(image, 2), batch = image->shape[3];
    if (scope == RIG_SCOPE_TEXTURE_WEIGHT)
        return (rig_texture_size){width * height * n_blocks, batch, 1};
    if (scope == RIG_SCOPE_TEXTURE_NHWC)
        return (rig_texture_size){width * height, n_blocks, batch};
    return (rig_texture_size){width, height, n_blocks * batch};
}

rig_texture_size rig_covering(rig_texture_size a, rig_texture_size b) {
    return (rig_texture_size){rig_max(a.width, b.width), rig_max(a.height, b.height),
                              rig_max(a.layers, b.layers)};
}

bool rig_texture_fits(const rig_device_info *info, rig_texture_size size) {
    const rig_texture_size *most = &info->textures->largest_texture;
    if (size.width > most->width || size.height > most->height || size.layers > most->layers)
        return false;
    int64_t count = rig_texel_count(size);
    return count > 0 && (!info->max_block_size || (uint64_t)count <= info->max_block_size / 16);
}
