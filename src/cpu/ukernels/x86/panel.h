// A group of sixteen rows of weights, unpacked to bytes, with a row to a lane.
#ifndef RIG_CPU_UKERNELS_X86_PANEL_H
#define RIG_CPU_UKERNELS_X86_PANEL_H

#include "cpu/ukernels/x86/unpacked.h"

// The instruction that widens 16-bit sums can multiply them by a block's integer factor for
// nothing, which leaves the float that the factors share to be applied once a group.
#if defined(RIG_WITH_VNNI)
enum { USES_FACTORS = false };
#else
enum { USES_FACTORS = true };
#endif

// The last index of each array is 0 for rows 0-7, and 1 for rows 8-15.
typedef struct panel {
    __m256i codes[GROUP_BLOCKS][STEPS][PANEL_VECTORS];
    vf scales[2][GROUP_BLOCKS][PANEL_VECTORS]; // or factors, each in both halves of its lane
    vf offsets[2][GROUP_BLOCKS][PANEL_VECTORS];
    vf units[PANEL_VECTORS];
} panel;

typedef struct panel_kind {
    bool is_halved, has_offsets, has_factors;
} panel_kind;

INLINE panel_kind kind_of(rig_type type) {
    bool has_small_sums = has_offsets(type) && largest_level(type) <= 15;
    return (panel_kind){is_halved(type), has_offsets(type),
                        USES_FACTORS && rig_format_of(type)->factor_length &&
                            !has_signed_codes(type) && (is_halved(type) || has_small_sums)};
}

// What an i8_group's starting values take from each code.
INLINE int full_zero(panel_kind kind) {
    return kind.is_halved ? HALF_ZERO : BLOCK_ZERO;
}

// The code for zero in a panel. Types with factors and offsets have at most four bits, so their
// sums fit without centring.
INLINE int panel_zero(panel_kind kind) {
    return kind.has_factors && kind.has_offsets ? 0 : full_zero(kind);
}

// Five-bit codes with an offset are too large for 16-bit sums until this is taken from them.
INLINE int panel_centre(panel_kind kind) {
    return kind.has_offsets && BLOCK_ZERO == 16 ? panel_zero(kind) : 0;
}

// One for each kind of panel, named for a type that has it.
#define EACH_PANEL_KIND(DO) DO(Q4_0) DO(Q4_1) DO(Q4_K) DO(Q6_K) DO(Q2_K) DO(NVFP4)

#define DECLARE_GEMM(NAME) rig_gemm_fn ISA(gemm_like_##NAME);
EACH_PANEL_KIND(DECLARE_GEMM)

rig_pack_fn NARROW(pack_i8), ISA(expand_i8);
rig_gemv_fn ISA(gemv_repacked);

#endif
