// The table of x86's integer kernels.
#include "cpu/ukernels/x86/i16.h"
#include "cpu/ukernels/x86/weights.h"

static bool takes_16_bit_floats(rig_type type) {
    return type == RIG_TYPE_F16 || type == RIG_TYPE_BF16;
}

static bool takes_signed_codes(rig_type type) {
    return rig_is_quantised(type) && has_signed_codes(type);
}

static bool takes_like(rig_type type, rig_type like) {
    if (!rig_is_quantised(type))
        return false;
    panel_kind own = kind_of(type), wanted = kind_of(like);
    return suits_i8(type) && own.is_halved == wanted.is_halved &&
           own.has_offsets == wanted.has_offsets && own.has_factors == wanted.has_factors;
}

#define DEFINE_TAKES(NAME)                                                                         \
    static bool takes_like_##NAME(rig_type type) {                                                 \
        return takes_like(type, RIG_TYPE_##NAME);                                                  \
    }                                                                                              \
    static bool repacks_like_##NAME(rig_type type) {                                               \
        return takes_like_##NAME(type) && gains_from_repacking(type);                              \
    }
EACH_PANEL_KIND(DEFINE_TAKES)

#define TILE RIG_PANEL, RIG_TILE_WIDTH

// clang-format off
#define REPACKED(NAME) \
    {repacks_like_##NAME, RIG_LANES,     RIG_FORM_I8,         RIG_FORM_I8,  MOST_GEMV_ROWS,     TILE, sizeof(panel),  ISA(gemv_repacked), ISA(expand_i8),   ISA(gemm_like_##NAME)},
#define AS_STORED(NAME) \
    {takes_like_##NAME,   RIG_AS_STORED, RIG_FORM_I8_BY_STEP, RIG_FORM_I8,  MOST_GEMV_ROWS,     TILE, sizeof(panel),  NARROW(gemv_i8),    NARROW(pack_i8),  ISA(gemm_like_##NAME)},

const rig_matmul_kernel ISA(integer_kernels)[] = {
    // weights            layout         few rows             many rows     few is up to        tile  panel           few rows            packer            many rows
    {takes_16_bit_floats, RIG_AS_STORED, RIG_FORM_F32,        RIG_FORM_I16, F32_GEMV_ROWS,      TILE, I16_PANEL_SIZE, BASE(gemv_f32),     NARROW(pack_i16), ISA(gemm_i16)},
    {takes_signed_codes,  RIG_AS_STORED, RIG_FORM_I8_BY_STEP, RIG_FORM_I16, MOST_GEMV_ROWS,     TILE, I16_PANEL_SIZE, NARROW(gemv_i8),    NARROW(pack_i8),  ISA(gemm_i16)},
    EACH_PANEL_KIND(REPACKED)
    EACH_PANEL_KIND(AS_STORED)
    {0},
};
// clang-format on
