#include "cpu/ukernels/arm/panel.h"

#if defined(RIG_WITH_DOT)
#include "cpu/ukernels/arm/lanes.h"

static bool repacks(rig_type type) {
    return rig_is_quantised(type) && gains_from_repacking(type);
}
#endif

#define BYTES RIG_FORM_I8, RIG_FORM_I8
#define TILE RIG_PANEL, RIG_TILE_WIDTH, sizeof(panel)

// clang-format off
const rig_matmul_kernel ISA(integer_kernels)[] = {
    // weights         layout                   few is up to              few rows            packer          many rows
#if defined(RIG_WITH_I8MM)
    {repacks,          RIG_PAIRED_LANES, BYTES, REPACKED_GEMV_ROWS, TILE, ISA(gemv_repacked), ISA(expand_i8), ISA(gemm)},
#elif defined(RIG_WITH_DOT)
    {repacks,          RIG_SIGNED_LANES, BYTES, REPACKED_GEMV_ROWS, TILE, ISA(gemv_repacked), ISA(expand_i8), ISA(gemm)},
#endif
    {rig_is_quantised, RIG_AS_STORED,    BYTES, GEMV_ROWS,          TILE, GEMV(gemv_i8),      ISA(pack_i8),   ISA(gemm)},
    {0},
};
// clang-format on
