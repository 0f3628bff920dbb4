// Extension: images with their channels packed in fours, and textures to hold them. node.h defines
// the layouts and scopes. accept() is asked about each node as it would become, and declining
// leaves the node as it was.
#ifndef OUTRIGGER_EXT_TEXTURES_H
#define OUTRIGGER_EXT_TEXTURES_H

#include "../driver.h"

// open() fills this in at info->textures.
typedef struct rig_textures_ext {
    // Asks for convolutions in NCHW4c and OIHW4o, for the pools and maps that follow them in
    // NCHW4c, and for the copies that convert.
    bool packs_channels;

    // A bit for each rig_scope that alloc_texture() offers, and the most that it can make. These
    // need own_memory.
    uint32_t scopes;
    rig_texture_size largest_texture;
    // Gives a block for the driver's free(), which is never uploaded or downloaded.
    rig_status (*alloc_texture)(void *device, const rig_texture_size *size, void **out_block,
                                rig_why *why);
} rig_textures_ext;

#endif
