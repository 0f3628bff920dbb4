#include "cpu/ukernels/arm/panel.h"

static bool takes(rig_type type) {
    return rig_is_quantised(type) && suits_i8(type);
}

const rig_matmul_kernel ISA(integer_kernels)[] = {
    {takes, RIG_FORM_I8, RIG_FORM_I8, GEMV_ROWS, RIG_PANEL, RIG_TILE_WIDTH, sizeof(panel),
     GEMV(gemv_i8), ISA(pack_i8), ISA(gemm)},
    {0},
};
