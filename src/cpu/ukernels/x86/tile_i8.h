// The register tile for quantised weights: a lane is a row of weights, and four activations at a
// time are broadcast to them.
#ifndef RIG_CPU_UKERNELS_X86_TILE_I8_H
#define RIG_CPU_UKERNELS_X86_TILE_I8_H

#include "cpu/ukernels/x86/weights.h"

enum { TILE_ROWS = 4 };

typedef const i8_group *tile_groups[TILE_ROWS];

INLINE wide_f32 lane_of(const vf *each_block, int64_t block) {
    return (wide_f32)wide_everywhere((const float *)each_block + block);
}

// Minus zero_of() times the sum of the activations. `half` is 0 unless the type is halved.
INLINE wide_bits start_of(source from, const i8_group *x, int64_t block, int half) {
    const vi *starts = is_halved(from.type) ? &x->halves_start[half] : &x->start;
    int shift = __builtin_ctz(full_zero(kind_of(from.type)) / zero_of(from));
    wide_bits start = wide_everywhere((const int32_t *)starts + block);
    return sizeof((wide_sums){0}[0]) == 2 ? (wide_bits)((wide_i16)start >> shift)
                                          : (wide_bits)((wide_i32)start >> shift);
}

INLINE void sum_block(source from, int n_rows, const tile_groups x, sides w, int64_t block,
                      int half, wide_bits sums[TILE_ROWS][SIDES]) {
    UNROLLED for (int r = 0; r < n_rows; r++) if (zero_of(from)) sums[r][0] = sums[r][1] =
        start_of(from, x[r], block, half);
    int n_steps = is_halved(from.type) ? STEPS / 2 : STEPS;
    UNROLLED for (int i = 0; i < n_steps; i++) {
        int step = half * n_steps + i;
        wide_bits codes[SIDES] = {codes_of(from, w, 0, block, step),
                                  codes_of(from, w, 1, block, step)};
        UNROLLED for (int r = 0; r < n_rows; r++) {
            wide_bits four = wide_everywhere((const int32_t *)&x[r]->blocks[block] + step);
            UNROLLED for (int side = 0; side < SIDES; side++) sums[r][side] =
                i == 0 && !zero_of(from) ? wide_products(codes[side], four)
                                         : wide_add_products(sums[r][side], codes[side], four);
        }
    }
}

// What a block's offsets multiply.
INLINE wide_f32 sum_of(source from, const i8_group *x, int64_t block, int half) {
    wide_f32 sum = lane_of(&x->sum, block), first_sum = lane_of(&x->first_sum, block);
    return !is_halved(from.type) ? sum : half ? sum - first_sum : first_sum;
}

INLINE void add_scaled_block(source from, int n_rows, const tile_groups x, sides w, int64_t block,
                             int half, float *tile) {
    wide_bits sums[TILE_ROWS][SIDES];
    sum_block(from, n_rows, x, w, block, half, sums);
    wide_f32 scales[SIDES], offsets[SIDES];
    UNROLLED for (int side = 0; side < SIDES; side++) {
        scales[side] = scale_of(from, w, side, block, half);
        offsets[side] = has_offsets(from.type) ? offset_of(from, w, side, block, half) : scales[0];
    }
    UNROLLED for (int64_t r = 0; r < n_rows; r++) {
        wide_f32 scale = lane_of(&x[r]->scale, block), sum = sum_of(from, x[r], block, half);
        UNROLLED for (int64_t side = 0; side < SIDES; side++) {
            float *out = tile + r * RIG_TILE_WIDTH + side * WIDE_LANES;
            wide_f32 total = (wide_f32)wide_load(out);
            if (has_offsets(from.type))
                total += offsets[side] * sum;
            wide_f32 products = wide_floats(wide_widen(sums[r][side]));
#if !defined(RIG_WITH_VNNI)
            if (has_offsets(from.type) && zero_of(from)) {
                wide_store(out,
                           total + recentred(products, scale, zero_of(from), sum) * scales[side]);
                continue;
            }
#endif
            wide_store(out, total + products * (scales[side] * scale));
        }
    }
    __asm__("" ::: "memory"); // reloading activations is cheaper than spilling them
}

#if !defined(RIG_WITH_VNNI)
INLINE void add_factored_block(source from, int n_rows, const tile_groups x, sides w, int64_t block,
                               vf in_units[][SIDES]) {
    vi first_half[TILE_ROWS][SIDES];
    UNROLLED for (int half = 0; half <= is_halved(from.type); half++) {
        __m256i sums[TILE_ROWS][SIDES];
        sum_block(from, n_rows, x, w, block, half, sums);
        __m256i factors[SIDES] = {factors_of(from, w, 0, block, half),
                                  factors_of(from, w, 1, block, half)};
        UNROLLED for (int r = 0; r < n_rows; r++) {
            vf scale = lane_of(&x[r]->scale, block);
            UNROLLED for (int side = 0; side < SIDES; side++) {
                vi products = (vi)_mm256_madd_epi16(sums[r][side], factors[side]);
                if (half < is_halved(from.type))
                    first_half[r][side] = products;
                else
                    in_units[r][side] +=
                        vf_from_ints(half ? first_half[r][side] + products : products) * scale;
            }
        }
        if (n_rows > 2)
            __asm__("" : : "r"(first_half) : "memory");
    }
}

INLINE void add_units_and_offsets(source from, int n_rows, const tile_groups x, sides w,
                                  const vf in_units[][SIDES], float *tile) {
    vf totals[TILE_ROWS][SIDES];
    UNROLLED for (int64_t side = 0; side < SIDES; side++) {
        vf unit = unit_of(from, w, (int)side, 0, 0);
        UNROLLED for (int64_t r = 0; r < n_rows; r++) totals[r][side] =
            vf_load(tile + r * RIG_TILE_WIDTH + side * LANES) + in_units[r][side] * unit;
    }
    UNROLLED for (int block = 0; block < has_offsets(from.type) * GROUP_BLOCKS; block++) {
        UNROLLED for (int half = 0; half <= is_halved(from.type); half++) {
            vf offsets[SIDES] = {offset_of(from, w, 0, block, half),
                                 offset_of(from, w, 1, block, half)};
            UNROLLED for (int r = 0; r < n_rows; r++) {
                UNROLLED for (int side = 0; side < SIDES; side++) totals[r][side] +=
                    offsets[side] * sum_of(from, x[r], block, half);
            }
        }
    }
    UNROLLED for (int64_t r = 0; r < n_rows; r++) {
        UNROLLED for (int64_t side = 0; side < SIDES; side++)
            vf_store(tile + r * RIG_TILE_WIDTH + side * LANES, totals[r][side]);
    }
}
#endif

// What will be read soon, which is asked for in pieces of `size` bytes, one with each block. The
// pieces go round 1 << stream_bits streams, since memory gives more to several places at once.
typedef struct lookahead {
    const char *first;
    int64_t pitch; // from one stream to the next
    int stream_bits, size;
    int64_t n_done;
} lookahead;

INLINE void prefetch_share(lookahead next, int64_t block) {
    int64_t piece = next.n_done + block, stream = piece & ((1 << next.stream_bits) - 1);
    const char *first = next.first + stream * next.pitch + (piece >> next.stream_bits) * next.size;
    UNROLLED for (int at = 0; at < next.size; at += RIG_LINE) __builtin_prefetch(first + at);
}

// Adds the products of one group to the first SIDES * WIDE_LANES columns of a tile.
INLINE void add_group(source from, int n_rows, const tile_groups x, sides w, int n_blocks,
                      lookahead next, float *tile) {
#if !defined(RIG_WITH_VNNI)
    if (kind_of(from.type).has_factors) {
        vf room[TILE_ROWS][SIDES], (*in_units)[SIDES] = room;
        if (n_rows > 2 && (is_halved(from.type) || from.is_repacked)) // no registers are spare
            __asm__("" : "+r"(in_units));
        UNROLLED for (int r = 0; r < n_rows; r++) in_units[r][0] = in_units[r][1] = vf_all(0);
        _Pragma("GCC unroll 1") for (int64_t block = 0; block < GROUP_BLOCKS; block++) {
            prefetch_share(next, block);
            add_factored_block(from, n_rows, x, w, block, in_units);
        }
        add_units_and_offsets(from, n_rows, x, w, in_units, tile);
        return;
    }
#endif
    _Pragma("GCC unroll 1") for (int64_t block = 0; block < n_blocks; block++) {
        prefetch_share(next, block);
        UNROLLED for (int half = 0; half <= is_halved(from.type); half++)
            add_scaled_block(from, n_rows, x, w, block, half, tile);
    }
}

#endif
