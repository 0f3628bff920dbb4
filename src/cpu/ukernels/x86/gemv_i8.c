// A few rows of activations: each group of weights is unpacked once for them all.
#include "cpu/ukernels/generic/streams.h"
#include "cpu/ukernels/x86/unpack.h"

// Unpacking is most of the work, so VNNI has code of its own only where it takes wide levels whole.
INLINE bool is_left_to_avx2(rig_type type) {
    return BLOCK_ZERO != 16 && (!has_wide_levels(type) || is_halved(type));
}

// What the lanes' starting values take from each code: nothing, unless the sums would overflow
// without it or it is what the codes need anyway.
INLINE int zero_of_start(rig_type type) {
    if (is_halved(type))
        return unpacked_zero(type);
    bool has_five_bits = has_offsets(type) && largest_level(type) > 15;
    return unpacked_zero(type) == 16 || has_five_bits ? 16 : 0;
}

// For signed codes these are widened already, since no two of them fit 16 bits.
INLINE __m256i products_of(rig_type type, __m256i codes, vi x) {
    if (!has_signed_codes(type))
        return i8_products(codes, (__m256i)x);
    return (__m256i)widen(i8_products(_mm256_abs_epi8(codes), _mm256_sign_epi8((__m256i)x, codes)));
}

INLINE __m256i plus(rig_type type, __m256i a, __m256i b) {
    return has_signed_codes(type) ? _mm256_add_epi32(a, b) : (__m256i)((i8_sums)a + (i8_sums)b);
}

INLINE __m256i add_step(rig_type type, bool is_first, __m256i sums, __m256i codes, vi x) {
    if (is_first)
        return products_of(type, codes, x);
    return has_signed_codes(type) ? plus(type, sums, products_of(type, codes, x))
                                  : add_i8_products(sums, codes, (__m256i)x);
}

// `sums` are of each block, or for a halved type of one half of each.
INLINE vf add_scaled(rig_type type, vf total, const unpacked *w, const i8_group *x, __m256i sums,
                     int half) {
    if (zero_of_start(type))
        sums = plus(type, sums, (__m256i)(is_halved(type) ? x->halves_start[half] : x->start));
    vf products =
        recentred(vf_from_ints(has_signed_codes(type) ? (vi)sums : widen(sums)), x->scale,
                  zero_of_start(type) - (has_offsets(type) ? 0 : unpacked_zero(type)), x->sum);
    if (has_offsets(type))
        total += w->offsets[half] * (!is_halved(type) ? x->sum
                                     : half           ? x->sum - x->first_sum
                                                      : x->first_sum);
    return total + products * w->scales[half];
}

INLINE unpacked unpack_for_gemv(rig_type type, const streams *s, int stream, int64_t number,
                                int n_blocks) {
    const char *group = s->rows[stream] + number * group_bytes(type);
    prefetch_stream(s, group, n_blocks * group_bytes(type) / GROUP_BLOCKS);
    return unpack(type, group, n_blocks);
}

// ---- One row: the weights stay in registers, in the order that they came in ---------------------

// Gives the products of each block's two halves, a block to a lane.
INLINE void sum_by_block(rig_type type, const unpacked *w, const i8_group *x, int n_blocks,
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

// The activations take the weights' signs. Two steps of a grid's sizes fit 16 bits.
INLINE __m256i sum_with_signs(const unpacked *w, const i8_group *x, int half) {
    vi sums = {0};
    UNROLLED for (int step = 4 * half; step < 4 * half + 4; step += 2) {
        __m256i first = _mm256_sign_epi8((__m256i)x->steps[step], w->signs[step]);
        __m256i second = _mm256_sign_epi8((__m256i)x->steps[step + 1], w->signs[step + 1]);
        sums +=
            widen(add_i8_products(i8_products(w->sizes[step], first), w->sizes[step + 1], second));
    }
    return (__m256i)sums;
}

INLINE vf add_stream(rig_type type, const streams *s, int stream, int64_t number, int n_blocks,
                     const i8_group *x, vf total) {
    unpacked w = unpack_for_gemv(type, s, stream, number, n_blocks);
    __m256i halves[2] = {{0}};
    if (has_signs(type)) {
        UNROLLED for (int half = 0; half < 2; half++) halves[half] = sum_with_signs(&w, x, half);
    } else if (is_by_step(type)) {
        UNROLLED for (int step = 0; step < STEPS; step++) halves[step / 4] =
            add_step(type, step % 4 == 0, halves[step / 4], w.codes[step], x->steps[step]);
    } else {
        sum_by_block(type, &w, x, n_blocks, halves);
    }
    if (is_halved(type))
        return add_scaled(type, add_scaled(type, total, &w, x, halves[0], 0), &w, x, halves[1], 1);
    return add_scaled(type, total, &w, x, plus(type, halves[0], halves[1]), 0);
}

INLINE void add_group_alone(rig_type type, const streams *s, int64_t number, int n_blocks,
                            const i8_group *x, vf totals[STREAMS]) {
    if (type == RIG_TYPE_TQ2_0) { // its groups take so little that a loop would add a tenth
        UNROLLED for (int i = 0; i < STREAMS; i++) totals[i] =
            add_stream(type, s, i, number, n_blocks, x, totals[i]);
        return;
    }
    for (int i = 0; i < STREAMS; i++)
        totals[i] = add_stream(type, s, i, number, n_blocks, x, totals[i]);
}

// ---- Several rows: two at a time meet a group from each stream ----------------------------------

INLINE void unpack_by_step(rig_type type, const streams *s, int64_t number, int n_blocks,
                           unpacked out[STREAMS]) {
    for (int i = 0; i < STREAMS; i++) {
        unpacked w = unpack_for_gemv(type, s, i, number, n_blocks);
        if (!is_by_step(type))
            vf_transpose((vf *)w.codes);
        UNROLLED for (int step = 0; step < STEPS; step++) out[i].codes[step] = w.codes[step];
        UNROLLED for (int half = 0; half <= is_halved(type); half++) {
            out[i].scales[half] = w.scales[half];
            if (has_offsets(type))
                out[i].offsets[half] = w.offsets[half];
        }
    }
}

INLINE void add_tile(rig_type type, int n_rows, const unpacked w[STREAMS], const char *const *rows,
                     int64_t offset, vf totals[][STREAMS]) {
    const i8_group *x[2] = {(const void *)(rows[0] + offset),
                            (const void *)(rows[n_rows - 1] + offset)};
    int n_steps = is_halved(type) ? STEPS / 2 : STEPS;
    UNROLLED for (int half = 0; half <= is_halved(type); half++) {
        __asm__("" ::: "memory"); // reloading the weights is cheaper than spilling them
        __m256i sums[2][STREAMS] = {{{0}}};
        UNROLLED for (int i = 0; i < n_steps; i++) {
            int step = half * n_steps + i;
            UNROLLED for (int stream = 0; stream < STREAMS; stream++) {
                UNROLLED for (int r = 0; r < n_rows; r++) {
                    sums[r][stream] = add_step(type, i == 0, sums[r][stream], w[stream].codes[step],
                                               x[r]->steps[step]);
                    __asm__ volatile("" : "+x"(sums[r][stream])); // keeps the chains interleaved
                }
            }
        }
        UNROLLED for (int r = 0; r < n_rows; r++) {
            UNROLLED for (int stream = 0; stream < STREAMS; stream++) totals[r][stream] =
                add_scaled(type, totals[r][stream], &w[stream], x[r], sums[r][stream], half);
        }
    }
}

INLINE void add_group(rig_type type, const streams *s, int64_t number, int n_blocks,
                      const char *const *x, int n_rows, int64_t offset, vf totals[][STREAMS]) {
    unpacked w[STREAMS];
    if (is_k_type(type) || n_blocks == GROUP_BLOCKS)
        unpack_by_step(type, s, number, GROUP_BLOCKS, w);
    else
        unpack_by_step(type, s, number, n_blocks, w);
    for (int r = 0; r + 1 < n_rows; r += 2)
        add_tile(type, 2, w, x + r, offset, totals + r);
    if (n_rows % 2)
        add_tile(type, 1, w, x + n_rows - 1, offset, totals + n_rows - 1);
}

INLINE void gemv_rows(rig_type type, bool is_alone, rig_weights weights, const char *const *x,
                      int n_rows, int64_t group_stride, int64_t length, float *out) {
    int64_t n_whole = length / RIG_GROUP;
    int last_blocks = is_k_type(type) ? 0 : (int)(length % RIG_GROUP / BLOCK);
    for (streams s = first_of_streams(weights); s.row < s.n_rows; s.row++) {
        find_rows(&s);
        vf totals[MOST_GEMV_ROWS][STREAMS];
        for (int r = 0; r < n_rows; r++) {
            UNROLLED for (int i = 0; i < STREAMS; i++) totals[r][i] = vf_all(0);
        }
        for (int64_t g = 0; g < n_whole + (last_blocks > 0) && !is_alone; g++)
            add_group(type, &s, g, g < n_whole ? GROUP_BLOCKS : last_blocks, x, n_rows,
                      g * group_stride, totals);
        for (int64_t g = 0; g < n_whole && is_alone; g++)
            add_group_alone(type, &s, g, GROUP_BLOCKS, (const void *)(x[0] + g * group_stride),
                            totals[0]);
        if (last_blocks > 0 && is_alone)
            add_group_alone(type, &s, n_whole, last_blocks,
                            (const void *)(x[0] + n_whole * group_stride), totals[0]);
        for (int64_t r = 0; r < n_rows; r++)
            store_sums(&s, totals[r], out + r * weights.count);
    }
}

#define DEFINE_GEMV(NAME, name)                                                                    \
    static void gemv_##NAME(rig_weights weights, const char *const *x, int n_rows,                 \
                            int64_t group_stride, int64_t length, float *out) {                    \
        if (is_left_to_avx2(RIG_TYPE_##NAME))                                                      \
            BASE(gemv_i8)(weights, x, n_rows, group_stride, length, out);                          \
        else if (n_rows == 1)                                                                      \
            gemv_rows(RIG_TYPE_##NAME, true, weights, (const char *[]){x[0]}, 1, group_stride,     \
                      length, out);                                                                \
        else                                                                                       \
            gemv_rows(RIG_TYPE_##NAME, false, weights, x, n_rows, group_stride, length, out);      \
    }
RIG_EACH_FORMAT(DEFINE_GEMV)

void ISA(gemv_i8)(rig_weights weights, const char *const *x, int n_rows, int64_t group_stride,
                  int64_t length, float *out) {
    static rig_gemv_fn *const gemvs[] = {RIG_EACH_FORMAT(LIST_GEMV)};
    gemvs[weights.type](weights, x, n_rows, group_stride, length, out);
}
