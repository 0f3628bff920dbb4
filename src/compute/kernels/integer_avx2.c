// Matmul of quantised weights on AVX2.
//
// maddubs multiplies unsigned by signed bytes into 16-bit lanes, and widening those lanes costs as
// much again. So a panel's products are summed in 16 bits for a whole block, and widened once:
//
//  - A lane gets 16 of a block's products. With weights of -16..15 their sum fits: 16 * 16 * 127.
//    Weights are stored plus 16, to be unsigned, and the lane starts at -16 times the sum of its
//    activations. It may wrap on the way, but ends exact.
//  - Q6_K's -32..31 fit likewise over half a block, which is where its scale changes anyway.
//  - Full bytes are split into two nibbles, which are summed apart.
//
// Both sides keep their own block scales, so this costs no accuracy.
#include "base/util.h"
#include "compute/kernels/unpack_avx2.h"

enum { STEPS = BLOCK / 4, TILE_ROWS = 4 }; // a step is four weights from each of eight rows

typedef enum panel_kind { CENTRED, WITH_OFFSETS, HALVED, SPLIT } panel_kind;

// The last index of each array is the side: rows 0-7 or 8-15. A SPLIT panel has one set of codes
// for each side instead, whose last index is the nibble.
typedef struct panel {
    vf factors[2 * GROUP_BLOCKS][2]; // scales and then offsets, or in half_index() order
    __m256i codes[][GROUP_BLOCKS][STEPS][2];
} panel;

#define PANEL_SIZE(kind)                                                                           \
    (sizeof(panel) + sizeof(__m256i) * GROUP_BLOCKS * STEPS * ((kind) == SPLIT ? 4 : 2))

INLINE vf widen(__m256i lanes) {
    return vf_from_ints((vi)_mm256_madd_epi16(lanes, _mm256_set1_epi16(1)));
}

// Integer order is float order for magnitudes, and lets a NaN through to the scale.
INLINE float largest_magnitude(const vf values[4]) {
    __m256i most =
        _mm256_max_epi32(_mm256_max_epi32((__m256i)vf_abs(values[0]), (__m256i)vf_abs(values[1])),
                         _mm256_max_epi32((__m256i)vf_abs(values[2]), (__m256i)vf_abs(values[3])));
    __m128i half = _mm_max_epi32(_mm256_castsi256_si128(most), _mm256_extracti128_si256(most, 1));
    half = _mm_max_epi32(half, _mm_shuffle_epi32(half, 0x4e));
    return ((__m128)_mm_max_epi32(half, _mm_shuffle_epi32(half, 0xb1)))[0];
}

INLINE void quantise_block(const float *x, quantised_group *group, int block) {
    vf values[4];
    __m256i rounded[4];
    UNROLLED for (int64_t i = 0; i < 4; i++) values[i] = vf_load(x + i * LANES);
    float largest = largest_magnitude(values), per_step = largest > 1e-35F ? 127 / largest : 0;
    UNROLLED for (int i = 0; i < 4; i++) rounded[i] = _mm256_cvtps_epi32(values[i] * per_step);
    __m256i codes =
        _mm256_permutevar8x32_epi32(_mm256_packs_epi16(_mm256_packs_epi32(rounded[0], rounded[1]),
                                                       _mm256_packs_epi32(rounded[2], rounded[3])),
                                    _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    _mm256_store_si256((__m256i *)group->codes[block], codes);

    __m256i sums = _mm256_maddubs_epi16(_mm256_set1_epi8(1), codes);
    sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, 0x4e));
    sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, 0xb1));
    __m256i whole = _mm256_add_epi16(sums, _mm256_permute2x128_si256(sums, sums, 1));
    vu half_biases = (vu)_mm256_mullo_epi16(sums, _mm256_set1_epi16(-32));
    group->half_bias[half_index(block, 0)] = half_biases[0];
    group->half_bias[half_index(block, 1)] = half_biases[4];
    group->block_bias[block] = ((vu)_mm256_mullo_epi16(whole, _mm256_set1_epi16(-16)))[0];
    group->scale[block] = largest * (1.F / 127);
    group->sum[block] = group->scale[block] * widen(whole)[0];
}

void ISA(quantise)(const float *x, int length, void *group) {
    if (length < RIG_GROUP)
        memset(group, 0, sizeof(quantised_group));
    for (int block = 0; block < length / BLOCK; block++)
        quantise_block(x + (ptrdiff_t)block * BLOCK, group, block);
}

// ---- One row of activations -------------------------------------------------------------------

INLINE vf block_products(rig_type type, const char *weights, const quantised_group *x, int block) {
    __m256i codes = unpack_codes(type, weights, block), activations = load_256(x->codes[block]);
    if (has_byte_codes(type))
        return widen(
            _mm256_maddubs_epi16(_mm256_abs_epi8(codes), _mm256_sign_epi8(activations, codes)));
    return widen(_mm256_maddubs_epi16(codes, activations));
}

INLINE void dot_halved_group(const char *weights, const quantised_group *x, vf sums[4]) {
    UNROLLED for (int side = 0; side < 2; side++) {
        vf scales = unpack_half_scales(weights, side) * (vf)load_128_twice(&x->scale[side ? 4 : 0]);
        sums[side] += scales * widen(load_256(&x->half_bias[side ? 8 : 0]));
        vf each[4] = {_mm256_permute_ps(scales, 0x00), _mm256_permute_ps(scales, 0x55),
                      _mm256_permute_ps(scales, 0xaa), _mm256_permute_ps(scales, 0xff)};
        UNROLLED for (int i = 0; i < 4; i++) sums[i] +=
            block_products(RIG_TYPE_Q6_K, weights, x, 4 * side + i) * each[i];
    }
}

INLINE void dot_group(rig_type type, const char *weights, const quantised_group *x, int n_blocks,
                      vf sums[4]) {
    if (type == RIG_TYPE_Q6_K) {
        dot_halved_group(weights, x, sums);
        return;
    }
    vf scales = unpack_scales(type, weights, n_blocks);
    if (has_offsets(type))
        sums[3] += unpack_offsets(type, weights, n_blocks) * vf_load(x->sum);
    else if (zero_code(type) != 0)
        sums[3] -= scales * (float)zero_code(type) * vf_load(x->sum);

    // Broadcasting from memory is cheaper than the shuffles that the compiler would choose.
    float both_scales[GROUP_BLOCKS];
    vf_store(both_scales, scales * vf_load(x->scale));
    __asm__("" : "+m"(both_scales));
    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) if (block < n_blocks)
        sums[block % 4] += block_products(type, weights, x, block) * both_scales[block];
}

INLINE void dot(rig_type type, rig_weights weights, const char *x, int64_t group_stride,
                int64_t length, float *out) {
    int64_t n_groups = length / RIG_GROUP;
    int last_blocks = is_k_type(type) ? 0 : (int)(length % RIG_GROUP / BLOCK);
    for (int row = 0; row < weights.count; row++) {
        const char *group = weights.first + row * weights.stride, *activations = x;
        vf sums[4] = {{0}};
        for (int64_t g = 0; g < n_groups;
             g++, group += group_bytes(type), activations += group_stride) {
            prefetch_group(type, group);
            dot_group(type, group, (const quantised_group *)activations, GROUP_BLOCKS, sums);
        }
        if (last_blocks > 0) {
            prefetch_group(type, group);
            dot_group(type, group, (const quantised_group *)activations, last_blocks, sums);
        }
        out[row] = vf_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
}

// ---- Panels -----------------------------------------------------------------------------------

INLINE void pack_factors(rig_type type, const char *const rows[LANES], int n_blocks, int side,
                         panel *out) {
    int n_parts = type == RIG_TYPE_Q6_K || has_offsets(type) ? 2 : 1;
    UNROLLED for (int part = 0; part < n_parts; part++) {
        vf square[LANES];
        UNROLLED for (int r = 0; r < LANES; r++) {
            if (type == RIG_TYPE_Q6_K)
                square[r] = unpack_half_scales(rows[r], part);
            else if (part == 0)
                square[r] = unpack_scales(type, rows[r], n_blocks);
            else
                square[r] = unpack_offsets(type, rows[r], n_blocks);
        }
        vf_transpose(square);
        UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) {
            if (part == 1 && has_offsets(type)) // the kernel takes 16 from every code
                square[block] += 16.F * out->factors[block][side];
            out->factors[part * GROUP_BLOCKS + block][side] = square[block];
        }
    }
}

INLINE void pack_block(rig_type type, const char *const rows[LANES], int block, int side,
                       panel *out) {
    vf square[LANES];
    UNROLLED for (int r = 0; r < LANES; r++) square[r] = (vf)unpack_codes(type, rows[r], block);
    vf_transpose(square);
    UNROLLED for (int step = 0; step < STEPS; step++) {
        __m256i codes = (__m256i)square[step];
        if (has_byte_codes(type)) {
            out->codes[side][block][step][0] = moved_bits(codes, 0, 15);
            // Flipping the top bit adds 8 to the signed high nibble, and 8 more makes 16.
            out->codes[side][block][step][1] = _mm256_add_epi8(
                moved_bits(codes, -4, 15) ^ _mm256_set1_epi8(8), _mm256_set1_epi8(8));
        } else {
            out->codes[0][block][step][side] =
                type == RIG_TYPE_Q4_0 ? _mm256_add_epi8(codes, _mm256_set1_epi8(8)) : codes;
        }
    }
}

INLINE void pack(rig_type type, rig_weights weights, int length, panel *out) {
    for (int side = 0; side < 2; side++) {
        const char *rows[LANES]; // spare ones repeat the last, and their results are never read
        UNROLLED for (int r = 0; r < LANES; r++) rows[r] =
            weights.first + rig_min(side * LANES + r, weights.count - 1) * weights.stride;
        pack_factors(type, rows, length / BLOCK, side, out);
        if (is_k_type(type)) {
            UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++)
                pack_block(type, rows, block, side, out);
        } else {
            for (int block = 0; block < length / BLOCK; block++)
                pack_block(type, rows, block, side, out);
        }
    }
}

INLINE void sum_steps(int n_rows, const quantised_group *const *x, int block, int first_step,
                      int n_steps, const __m256i codes[STEPS][2], __m256i lanes[TILE_ROWS][2]) {
    UNROLLED for (ptrdiff_t step = first_step; step < first_step + n_steps; step++) {
        __m256i left = codes[step][0], right = codes[step][1];
        UNROLLED for (int r = 0; r < n_rows; r++) {
            __m256i four = load_32_everywhere(&x[r]->codes[block][4 * step]);
            lanes[r][0] = _mm256_add_epi16(lanes[r][0], _mm256_maddubs_epi16(left, four));
            lanes[r][1] = _mm256_add_epi16(lanes[r][1], _mm256_maddubs_epi16(right, four));
            // Keeps the compiler from regrouping the sums, which would spill them.
            __asm__("" : "+x"(lanes[r][0]), "+x"(lanes[r][1]));
        }
    }
}

INLINE void multiply_split_block(int n_rows, const quantised_group *const *x, const panel *weights,
                                 int block, int side, float *tile) {
    __m256i lanes[TILE_ROWS][2];
    UNROLLED for (int r = 0; r < n_rows; r++) {
        lanes[r][0] = _mm256_setzero_si256();
        lanes[r][1] = load_32_everywhere(&x[r]->block_bias[block]);
    }
    sum_steps(n_rows, x, block, 0, STEPS, weights->codes[side][block], lanes);
    UNROLLED for (int64_t r = 0; r < n_rows; r++) {
        vi products = (vi)_mm256_madd_epi16(lanes[r][0], _mm256_set1_epi16(1)) +
                      (vi)_mm256_madd_epi16(lanes[r][1], _mm256_set1_epi16(16));
        float *out = tile + r * RIG_TILE_WIDTH + (side ? LANES : 0);
        vf scale = weights->factors[block][side] * x[r]->scale[block];
        vf_store(out, vf_load(out) + vf_from_ints(products) * scale);
    }
}

// `half` is 0 unless the panel is HALVED.
INLINE void multiply_block(panel_kind kind, int n_rows, const quantised_group *const *x,
                           const panel *weights, int block, int half, float *tile) {
    int factor = kind == HALVED ? half_index(block, half) : block;
    __m256i lanes[TILE_ROWS][2];
    UNROLLED for (int r = 0; r < n_rows; r++) lanes[r][0] = lanes[r][1] =
        load_32_everywhere(kind == HALVED ? &x[r]->half_bias[factor] : &x[r]->block_bias[block]);
    sum_steps(n_rows, x, block, half * STEPS / 2, kind == HALVED ? STEPS / 2 : STEPS,
              weights->codes[0][block], lanes);
    UNROLLED for (int64_t r = 0; r < n_rows; r++) {
        vf scale = vf_all(x[r]->scale[block]), sum = vf_all(x[r]->sum[block]);
        UNROLLED for (int64_t side = 0; side < 2; side++) {
            float *out = tile + r * RIG_TILE_WIDTH + side * LANES;
            vf total = vf_load(out);
            if (kind == WITH_OFFSETS)
                total += weights->factors[GROUP_BLOCKS + block][side] * sum;
            vf_store(out, total + widen(lanes[r][side]) * (weights->factors[factor][side] * scale));
        }
    }
}

INLINE void multiply_rows(panel_kind kind, int n_rows, const char *const *x, int64_t offset,
                          const char *panels, int n_panels, int n_blocks, float *tile) {
    const quantised_group *groups[TILE_ROWS];
    int n_parts = kind == SPLIT || kind == HALVED ? 2 : 1;
    UNROLLED for (int r = 0; r < n_rows; r++) groups[r] = (const quantised_group *)(x[r] + offset);
    for (int i = 0; i < n_panels; i++, panels += PANEL_SIZE(kind), tile += RIG_PANEL) {
        for (int block = 0; block < n_blocks; block++) {
            UNROLLED for (int part = 0; part < n_parts; part++) {
                if (kind == SPLIT)
                    multiply_split_block(n_rows, groups, (const panel *)panels, block, part, tile);
                else
                    multiply_block(kind, n_rows, groups, (const panel *)panels, block, part, tile);
                __asm__("" ::: "memory"); // reloading activations is cheaper than spilling them
            }
        }
    }
}

#include "compute/kernels/integer_kernels.h"

DEFINE_MULTIPLY(CENTRED)
DEFINE_MULTIPLY(WITH_OFFSETS)
DEFINE_MULTIPLY(HALVED)
DEFINE_MULTIPLY(SPLIT)

const rig_matmul_kernel *ISA(integer_kernel)(rig_type weights) {
    static const rig_matmul_kernel kernels[RIG_TYPE_COUNT] = {
        KERNEL(Q4_0, CENTRED),      KERNEL(Q5_0, CENTRED),      KERNEL(Q4_1, WITH_OFFSETS),
        KERNEL(Q5_1, WITH_OFFSETS), KERNEL(Q4_K, WITH_OFFSETS), KERNEL(Q5_K, WITH_OFFSETS),
        KERNEL(Q6_K, HALVED),       KERNEL(Q8_0, SPLIT),        KERNEL(IQ4_NL, SPLIT),
    };
    return &kernels[weights];
}
