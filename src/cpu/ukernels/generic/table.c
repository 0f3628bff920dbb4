#if defined(RIG_WITH_AVX2)
#include "cpu/ukernels/x86/i8.h"
#define GROUP_SIZE sizeof(i8_group)
#else
#include "cpu/ukernels/generic/quantised.h"
#define GROUP_SIZE sizeof(quantised_group)
#endif

extern const rig_cpu_isa ISA(isa);
const rig_cpu_isa ISA(isa) = {
    .name = RIG_ISA_NAME,
    .needs = RIG_ISA_NEEDS,
    .roofline = &ISA(roofline),
    .dequantize = BASE(dequantize),
    .quantize = BASE(quantize),
    .apply = BASE(apply),
    .sum = BASE(sum),
    .normalise = BASE(normalise),
    .bias = BASE(bias),
    .exponentiate = BASE(exponentiate),
    .sin_cos = BASE(sin_cos),
    .rotate = BASE(rotate),
    .transpose = BASE(transpose),
    .take_every = BASE(take_every),
    .add_picked = BASE(add_picked),
    .quantise = ISA(quantise),
    .group_size = GROUP_SIZE,
    .integer_kernels = ISA(integer_kernels),
    .float_kernels = BASE(float_kernels),
#if defined(RIG_WITH_AVX2)
    .i16 = &ISA(i16),
#endif
    .gemm_panel = BASE(gemm_panel),
    .softmax_panel = BASE(softmax_panel),
    .score_keys = BASE(score_keys),
    .add_values = BASE(add_values),
    .recur = BASE(recur),
    .recur_transposed = BASE(recur_transposed),
};
