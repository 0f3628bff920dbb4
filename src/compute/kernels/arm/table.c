#include "compute/kernels/arm/panel.h"

#define KERNEL(NAME)                                                                               \
    [RIG_TYPE_##NAME] = {RIG_BYTES,       RIG_BYTES,        DOT_ROWS,     sizeof(panel),           \
                         DOT(dot_##NAME), ISA(pack_##NAME), ISA(multiply)},

const rig_matmul_kernel *ISA(integer_kernel)(rig_type weights) {
    static const rig_matmul_kernel kernels[RIG_TYPE_COUNT] = {EACH_QUANTISED_TYPE(KERNEL)};
    return &kernels[weights];
}
