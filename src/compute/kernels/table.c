#include "compute/kernels/quantised.h"

static const rig_matmul_kernel *matmul_kernel(rig_type weights, bool precise) {
    // A type with no row in this instruction set's table is decoded to floats.
    const rig_matmul_kernel *integer = ISA(integer_kernel)(weights);
    return integer->pack && !precise ? integer : ISA(float_kernel)(weights);
}

extern const rig_cpu_isa ISA(isa);
const rig_cpu_isa ISA(isa) = {
    .name = RIG_ISA_NAME,
    .ceilings = &ISA(ceilings),
    .decode = ISA(decode),
    .encode = ISA(encode),
    .apply = ISA(apply),
    .sum = ISA(sum),
    .normalise = ISA(normalise),
    .bias = ISA(bias),
    .exponentiate = ISA(exponentiate),
    .sin_cos = ISA(sin_cos),
    .rotate = ISA(rotate),
    .take_every = ISA(take_every),
    .add_picked = ISA(add_picked),
    .quantise = ISA(quantise),
    .group_size = sizeof(quantised_group),
    .matmul_kernel = matmul_kernel,
    .multiply_panel = ISA(multiply_panel),
    .softmax_panel = ISA(softmax_panel),
    .score_keys = ISA(score_keys),
    .add_values = ISA(add_values),
};
