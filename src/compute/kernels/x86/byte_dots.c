// A few rows of activations: each group of weights is unpacked once, in registers, for them all.
#include "compute/kernels/streams.h"
#include "compute/kernels/x86/unpack.h"

// What the lanes' starting values take from each code: nothing, unless the sums would overflow
// without it or it is what the codes need anyway.
INLINE int zero_of_start(rig_type type) {
    if (is_halved(type))
        return has_offsets(type) ? 0 : HALF_ZERO;
    bool has_five_bits = type == RIG_TYPE_Q5_1 || type == RIG_TYPE_Q5_K;
    return unpacked_zero(type) == BLOCK_ZERO || (has_five_bits && BLOCK_ZERO == 16) ? BLOCK_ZERO
                                                                                    : 0;
}

// For signed codes these are widened already, since no two of them fit 16 bits.
INLINE __m256i products_of(rig_type type, __m256i codes, vi x) {
    if (!has_signed_codes(type))
        return byte_products(codes, (__m256i)x);
    return (__m256i)widen(
        byte_products(_mm256_abs_epi8(codes), _mm256_sign_epi8((__m256i)x, codes)));
}

INLINE __m256i plus(rig_type type, __m256i a, __m256i b) {
    return has_signed_codes(type) ? _mm256_add_epi32(a, b) : (__m256i)((byte_sums)a + (byte_sums)b);
}

// Both of these give the products of each block's two halves, a block to a lane.
INLINE void sum_by_step(rig_type type, const unpacked *w, const byte_group *x, __m256i halves[2]) {
    UNROLLED for (int step = 0; step < STEPS; step++) {
        __m256i *half = &halves[step / (STEPS / 2)];
        if (step % (STEPS / 2) == 0)
            *half = products_of(type, w->codes[step], x->steps[step]);
        else if (has_signed_codes(type))
            *half = plus(type, *half, products_of(type, w->codes[step], x->steps[step]));
        else
            *half = add_byte_products(*half, w->codes[step], (__m256i)x->steps[step]);
    }
}

INLINE void sum_by_block(rig_type type, const unpacked *w, const byte_group *x, int n_blocks,
                         __m256i halves[2]) {
    vf pairs[4] = {{0}};
    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block += 2) {
        if (block >= n_blocks)
            break;
        __m256i a = products_of(type, w->codes[block], x->blocks[block]);
        __m256i b = products_of(type, w->codes[block + 1], x->blocks[block + 1]);
        pairs[block / 2] =
            (vf)plus(type, _mm256_blend_epi32(a, b, 0xcc), _mm256_alignr_epi8(b, a, 8));
    }
    __m256i fours[2];
    UNROLLED for (int i = 0; i < 4; i += 2) fours[i / 2] =
        plus(type, (__m256i)_mm256_shuffle_ps(pairs[i], pairs[i + 1], 0x88),
             (__m256i)_mm256_shuffle_ps(pairs[i], pairs[i + 1], 0xdd));
    if (is_halved(type)) {
        halves[0] = _mm256_inserti128_si256(fours[0], _mm256_castsi256_si128(fours[1]), 1);
        halves[1] = _mm256_permute2x128_si256(fours[0], fours[1], 0x31);
    } else { // they are only added, so which half is which does not matter
        halves[0] = _mm256_blend_epi32(fours[0], fours[1], 0xf0);
        halves[1] = _mm256_permute2x128_si256(fours[0], fours[1], 0x21);
    }
}

INLINE vf floats_from(rig_type type, __m256i sums, vi start) {
    if (zero_of_start(type))
        sums = plus(type, sums, (__m256i)start);
    return vf_from_ints(has_signed_codes(type) ? (vi)sums : widen(sums));
}

INLINE vf add_scaled(rig_type type, vf total, const unpacked *w, const byte_group *x,
                     const __m256i halves[2]) {
    if (has_offsets(type))
        total += w->offsets[is_halved(type)] * x->sum;
    if (!is_halved(type)) {
        vf products = floats_from(type, plus(type, halves[0], halves[1]), x->start) * x->scale;
        if (!has_offsets(type) && zero_of_start(type) != unpacked_zero(type))
            products -= (float)unpacked_zero(type) * x->sum;
        return total + products * w->scales[0];
    }
    if (has_offsets(type))
        total += (w->offsets[0] - w->offsets[1]) * x->first_sum;
    vf products = floats_from(type, halves[0], x->halves_start[0]) * w->scales[0] +
                  floats_from(type, halves[1], x->halves_start[1]) * w->scales[1];
    return total + products * x->scale;
}

// Turning the weights to the order of steps pays from the second row on.
INLINE void dot_group(rig_type type, bool is_alone, const char *group, int n_blocks,
                      const char *const *x, int n_rows, int64_t offset, vf sums[][STREAMS],
                      int stream) {
    unpacked w = unpack(type, group, n_blocks);
    if (has_offsets(type) && zero_of_start(type))
        w.offsets[0] += (float)zero_of_start(type) * w.scales[0];
    if (!is_by_step(type) && !is_alone)
        vf_transpose((vf *)w.codes);
    for (int r = 0; r < (is_alone ? 1 : n_rows); r++) {
        const byte_group *own = (const void *)(x[r] + offset);
        __m256i halves[2];
        if (is_by_step(type) || !is_alone)
            sum_by_step(type, &w, own, halves);
        else
            sum_by_block(type, &w, own, n_blocks, halves);
        sums[r][stream] = add_scaled(type, sums[r][stream], &w, own, halves);
    }
}

INLINE void dot_rows(rig_type type, bool is_alone, rig_weights weights, const char *const *x,
                     int n_rows, int64_t group_stride, int64_t length, float *out) {
    int64_t n_groups = length / RIG_GROUP;
    int last_blocks = is_k_type(type) ? 0 : (int)(length % RIG_GROUP / BLOCK);
    for (streams s = first_of_streams(weights); s.row < s.n_rows; s.row++) {
        find_rows(&s);
        vf sums[MOST_DOT_ROWS][STREAMS];
        for (int r = 0; r < n_rows; r++) {
            UNROLLED for (int i = 0; i < STREAMS; i++) sums[r][i] = vf_all(0);
        }
        for (int64_t g = 0; g < n_groups; g++) {
            for (int i = 0; i < STREAMS; i++) {
                const char *group = s.rows[i] + g * group_bytes(type);
                prefetch_stream(&s, group, group_bytes(type));
                dot_group(type, is_alone, group, GROUP_BLOCKS, x, n_rows, g * group_stride, sums,
                          i);
            }
        }
        for (int i = 0; i < STREAMS && last_blocks > 0; i++) {
            const char *group = s.rows[i] + n_groups * group_bytes(type);
            prefetch_stream(&s, group, last_blocks * group_bytes(type) / GROUP_BLOCKS);
            dot_group(type, is_alone, group, last_blocks, x, n_rows, n_groups * group_stride, sums,
                      i);
        }
        for (int64_t r = 0; r < n_rows; r++)
            store_sums(&s, sums[r], out + r * weights.count);
    }
}

#define DEFINE_DOT(NAME)                                                                           \
    void ISA(dot_##NAME)(rig_weights weights, const char *const *x, int n_rows,                    \
                         int64_t group_stride, int64_t length, float *out) {                       \
        if (n_rows == 1)                                                                           \
            dot_rows(RIG_TYPE_##NAME, true, weights, (const char *[]){x[0]}, 1, group_stride,      \
                     length, out);                                                                 \
        else                                                                                       \
            dot_rows(RIG_TYPE_##NAME, false, weights, x, n_rows, group_stride, length, out);       \
    }
EACH_QUANTISED_TYPE(DEFINE_DOT)
