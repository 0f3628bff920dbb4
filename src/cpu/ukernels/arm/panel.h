// A group of sixteen rows of weights, unpacked into the order in which gemm.c reads them.
#ifndef RIG_CPU_UKERNELS_ARM_PANEL_H
#define RIG_CPU_UKERNELS_ARM_PANEL_H

#if defined(RIG_WITH_I8MM)
#include "cpu/ukernels/arm/tile_i8mm.h"
#elif defined(RIG_WITH_DOT)
#include "cpu/ukernels/arm/tile_dot.h"
#else
#include "cpu/ukernels/arm/tile_plain.h"
#endif

typedef struct panel {
    // For each quad, its codes in order, with their scales after each block or half of one.
    vb quads[PANEL_VECTORS][GROUP_BLOCKS * 2 * (QUAD + SCALE_VECTORS)];
    // What multiplies each block's sum of activations, and then its first half's.
    vf offsets[2][GROUP_BLOCKS][PANEL_VECTORS];
    int n_offsets;
    code_range range;
} panel;

// The dot product instructions take any byte at the same cost. A code of two or three bits times
// its half's own scale is still a byte, which leaves one scale for the whole block.
INLINE bool folds_scales(rig_type type) {
#if defined(RIG_WITH_DOT)
    return type == RIG_TYPE_Q2_K || type == RIG_TYPE_Q3_K;
#else
    (void)type;
    return false;
#endif
}

INLINE void begin_panel(rig_type type, panel *out) {
    out->n_offsets = has_offsets(type) ? 1 + is_halved(type) : 0;
    out->range = folds_scales(type) ? WIDE : range_of(type);
}

#endif
