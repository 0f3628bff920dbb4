// What the kernels can compute, and how.
#ifndef RIG_DRIVERS_ET_SUPPORT_H
#define RIG_DRIVERS_ET_SUPPORT_H

#include "outrigger/driver.h"

// The driver's entries of these names.
bool rig_et_accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why);
void rig_et_describe(void *device, const rig_node *node, rig_choices *choices);

// True for a copy or gather that converts nothing.
bool rig_et_moves_bytes(const rig_node *node);
// True for an indexed matmul that has enough rows for the tensor unit.
bool rig_et_sorts_by_expert(const rig_node *node);
// How many multiply-adds the node's op has.
double rig_et_products(const rig_node *node);

int64_t rig_et_group_filters(const rig_node *conv);
// True if a convolution is to be an unfold and a matmul, rather than a window slid for each filter.
bool rig_et_unfolds_conv(const rig_node *conv);

#endif
