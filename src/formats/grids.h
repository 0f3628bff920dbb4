// The codebooks of the grid types, with a byte for each level.
#ifndef RIG_FORMATS_GRIDS_H
#define RIG_FORMATS_GRIDS_H

#include <stdint.h>

// Hidden, so that a kernel finds them without the global offset table.
#pragma GCC visibility push(hidden)

extern const uint64_t rig_iq1_grid[2048], rig_iq2_xxs_grid[256], rig_iq2_xs_grid[512],
    rig_iq2_s_grid[1024];
extern const uint32_t rig_iq3_xxs_grid[256], rig_iq3_s_grid[512];

// Byte i is -1 if bit i is set, and otherwise 1. After seven bits, the eighth is their parity.
extern const uint64_t rig_signs_of_8_bits[256], rig_signs_of_7_bits[128];

#pragma GCC visibility pop

#endif
