#include "cpu/ukernels/arm/panel.h"

const rig_matmul_kernel ISA(integer_kernels)[] = {
    {rig_is_quantised, RIG_AS_STORED, RIG_FORM_I8, RIG_FORM_I8, GEMV_ROWS, RIG_PANEL, RIG_TILE_WIDTH,
     sizeof(panel), GEMV(gemv_i8), ISA(pack_i8), ISA(gemm)},
    {0},
};
