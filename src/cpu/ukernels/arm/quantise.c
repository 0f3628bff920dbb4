// Rounds activations to bytes.
#include "cpu/ukernels/arm/vectors.h"

INLINE vb round_sixteen(const vf x[4], float per_step) {
    vi whole[4];
    UNROLLED for (int i = 0; i < 4; i++) whole[i] = vcvtnq_s32_f32(x[i] * per_step);
    return (vb)vi_pack_bytes(whole);
}

INLINE void quantise_block(const float *x, quantised_group *group, int64_t block) {
    vf values[8], most[4];
    UNROLLED for (int64_t i = 0; i < 8; i++) values[i] = vf_load(x + i * LANES);
    // These maxima let a NaN through to the scale.
    UNROLLED for (int i = 0; i < 4; i++) most[i] =
        vmaxq_f32(vabsq_f32(values[i]), vabsq_f32(values[i + 4]));
    float largest = vmaxvq_f32(vmaxq_f32(vmaxq_f32(most[0], most[1]), vmaxq_f32(most[2], most[3])));
    float per_step = largest > 1e-35F ? 127 / largest : 0, scale = largest * (1.F / 127);
    vb first = round_sixteen(values, per_step), second = round_sixteen(values + 4, per_step);
    vst1q_s8(group->codes[block], first);
    vst1q_s8(group->codes[block] + BLOCK / 2, second);
    int first_sum = vaddlvq_s8(first), sum = first_sum + vaddlvq_s8(second);
    group->scale[block] = scale;
    group->sum[block] = scale * (float)sum;
    group->first_half_sum[block] = scale * (float)first_sum;
}

void ISA(quantise)(const float *x, int length, void *group) {
    if (length < RIG_GROUP)
        memset(group, 0, sizeof(quantised_group));
    for (int64_t block = 0; block < length / BLOCK; block++)
        quantise_block(x + block * BLOCK, group, block);
}
