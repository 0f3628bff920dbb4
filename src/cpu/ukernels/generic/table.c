#if defined(RIG_WITH_AVX2)
#include "cpu/ukernels/x86/i8.h"
#else
#include "cpu/ukernels/generic/quantised.h"
#endif

#if defined(RIG_WITH_AVX512)
#define FLOATS ISA
#else
#define FLOATS BASE
#endif

extern const rig_matmul_kernel FLOATS(float_kernels)[];
extern const rig_cpu_isa ISA(isa);
const rig_cpu_isa ISA(isa) = {
    .name = RIG_ISA_NAME,
    .needs = RIG_ISA_NEEDS,
    .is_untried = RIG_ISA_IS_UNTRIED,
    .roofline = &ISA(roofline),
    .dequantize = BASE(dequantize),
    .quantize = BASE(quantize),
    .apply = BASE(apply),
    .evaluate = BASE(evaluate),
    .sum = BASE(sum),
    .reduce = BASE(reduce),
    .normalise = BASE(normalise),
    .bias = BASE(bias),
    .exponentiate = BASE(exponentiate),
    .sin_cos = BASE(sin_cos),
    .rotate = BASE(rotate),
    .hadamard = BASE(hadamard),
    .slide = BASE(slide),
    .transpose = BASE(transpose),
    .take_every = BASE(take_every),
    .pick = BASE(pick),
    .rank = BASE(rank),
    .integer_kernels = ISA(integer_kernels),
    .float_kernels = FLOATS(float_kernels),
#if defined(RIG_WITH_AVX2)
    .forms = {[RIG_FORM_I8] = {NARROW(quantise), I8_GROUP_SIZE},
              [RIG_FORM_I8_BY_STEP] = {BASE(quantise_by_step), sizeof(i8_group)},
              [RIG_FORM_I16] = {NARROW(round_group), sizeof(rig_i16_group)}},
    .i16 = &NARROW(i16),
#else
    .forms = {[RIG_FORM_I8] = {ISA(quantise), sizeof(quantised_group)}},
#endif
    .gemm_panel = BASE(gemm_panel),
    .softmax_panel = BASE(softmax_panel),
    .score_keys = BASE(score_keys),
    .add_values = BASE(add_values),
    .recur = BASE(recur),
    .recur_transposed = BASE(recur_transposed),
};
