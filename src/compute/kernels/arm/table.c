#include "compute/kernels/arm/panel.h"

static bool takes(rig_type type) {
    return rig_is_quantised(type) && suits_bytes(type);
}

const rig_matmul_kernel ISA(integer_kernels)[] = {
    {takes, RIG_BYTES, RIG_BYTES, DOT_ROWS, RIG_PANEL, RIG_TILE_WIDTH, sizeof(panel),
     DOT(dot_bytes), ISA(pack_bytes), ISA(multiply)},
    {NULL},
};
