// Puts constant weights on the card, in the layouts of panels.h.
#ifndef RIG_DRIVERS_ET_PACK_H
#define RIG_DRIVERS_ET_PACK_H

#include "drivers/et/card.h"
#include "drivers/et/command.h"

// The et_type that weights of this type are packed as, or 0 if they cannot be.
uint32_t rig_et_layout_for(rig_type type);

size_t rig_et_packed_size(const rig_tensor *w);

// The caller frees *out_block with rig_et_block_free(). It is NULL if packing would lose some of
// the weights, which are then used as they are.
rig_status rig_et_pack(rig_et_device *device, rig_context *context, const rig_tensor *w,
                       rig_et_block **out_block, rig_why *why);

// The weights of a node whose `packed` is such a block.
et_operand rig_et_packed_operand(const rig_node *node);

#endif
