#include "cpu/ukernels/x86/i8.h"

INLINE vf largest_of_each_block(const float *x, int n_blocks) {
    vf each[GROUP_BLOCKS] = {{0}};
    UNROLLED for (int64_t block = 0; block < GROUP_BLOCKS; block++) {
        UNROLLED for (int64_t i = 0; i < BLOCK; i += LANES) if (block < n_blocks) each[block] =
            vf_larger_size(each[block], vf_abs(vf_load(x + block * BLOCK + i)));
    }
    vf_transpose(each);
    return vf_larger_size(
        vf_larger_size(vf_larger_size(each[0], each[1]), vf_larger_size(each[2], each[3])),
        vf_larger_size(vf_larger_size(each[4], each[5]), vf_larger_size(each[6], each[7])));
}

// Scaled values are at most 127, unless they are NaN; the scale is then NaN too.
INLINE __m256i round_block(const float *x, float per_step) {
    vi rounded[4];
    UNROLLED for (int64_t i = 0; i < 4; i++) rounded[i] =
        vf_round(vf_load(x + i * LANES) * per_step);
    return (__m256i)vi_pack_bytes(rounded);
}

INLINE void round_blocks(const float *x, int n_blocks, bool keeps_steps, i8_group *group) {
    vf largest = largest_of_each_block(x, n_blocks), steps[STEPS] = {{0}};
    vf per_step = (vf)((vi)(127.F / largest) & (largest > 1e-35F));
    UNROLLED for (int64_t block = 0; block < GROUP_BLOCKS; block++) if (block < n_blocks)
        steps[block] = (vf)round_block(x + block * BLOCK, per_step[block]);
    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) group->blocks[block] =
        (vi)steps[block];
    vf_transpose(steps);

    __m256i halves[2] = {{0}};
    UNROLLED for (int step = 0; step < STEPS; step++) {
        if (keeps_steps)
            group->steps[step] = (vi)steps[step];
        __m256i *half = &halves[step / (STEPS / 2)];
        *half = add_i8_products(*half, _mm256_set1_epi8(1), (__m256i)steps[step]);
    }
    i8_sums first = (i8_sums)halves[0], second = (i8_sums)halves[1];
    group->scale = largest * (1.F / 127);
    group->sum = group->scale * vf_from_ints(widen((__m256i)(first + second)));
    group->first_sum = group->scale * vf_from_ints(widen(halves[0]));
    group->start = (vi) - ((first + second) * BLOCK_ZERO);
    group->halves_start[0] = (vi) - (first * HALF_ZERO);
    group->halves_start[1] = (vi) - (second * HALF_ZERO);
}

static void round_group(const float *x, int length, bool keeps_steps, void *group) {
    if (length == RIG_GROUP)
        round_blocks(x, GROUP_BLOCKS, keeps_steps, group);
    else
        round_blocks(x, length / BLOCK, keeps_steps, group);
}

void ISA(quantise)(const float *x, int length, void *group) {
    round_group(x, length, false, group);
}

#if !defined(RIG_WITH_VNNI)
void BASE(quantise_by_step)(const float *x, int length, void *group) {
    round_group(x, length, true, group);
}
#endif
