// The register tile for SDOT: four rows of activations, which stay in registers for a block, by
// sixteen of weights, which stream past. A vector of weights has four from each row of a quad.
#ifndef RIG_CPU_UKERNELS_ARM_TILE_DOT_H
#define RIG_CPU_UKERNELS_ARM_TILE_DOT_H

#include "cpu/ukernels/arm/tile.h"

enum { TILE_QUADS = 4, SCALE_VECTORS = 2 };

// The second is exact, since a scale has few digits. So one fused multiply-add both takes the
// origin from a sum of products and scales it.
INLINE vb_pair scale_vectors(vf scales) {
    return (vb_pair){{(vb)scales, (vb)(scales * -ORIGIN)}};
}

INLINE void put_codes(char **cursor, const vb_pair rows[QUAD], int half) {
    if (half == 0)
        PUT_INTERLEAVED(cursor, "4s", rows, 0, v0, v1, v2, v3);
    else
        PUT_INTERLEAVED(cursor, "4s", rows, 1, v4, v5, v6, v7);
}

// The tile needs all 32 registers, and then compilers add moves. So this is assembly, with products
// in v24 to v27 and two pairs of vectors of weights in v28 to v31: one in use, and one on its way.
// clang-format off
#define EACH_ROW(DO, ...)                                                                          \
    DO(0, v24, __VA_ARGS__)                                                                        \
    ".if %c[n_rows] > 1\n" DO(1, v25, __VA_ARGS__) ".endif\n"                                      \
    ".if %c[n_rows] > 2\n" DO(2, v26, __VA_ARGS__) ".endif\n"                                      \
    ".if %c[n_rows] > 3\n" DO(3, v27, __VA_ARGS__) ".endif\n"
#define ADD_FOUR(row, v, w, x, lane) "sdot " #v ".4s, " #w ".16b, %[" #x #row "].4b[" #lane "]\n"
#define ADD_FIRST_PAIR(x)            EACH_ROW(ADD_FOUR, v28, x, 0) EACH_ROW(ADD_FOUR, v29, x, 1)
#define ADD_SECOND_PAIR(x)           EACH_ROW(ADD_FOUR, v30, x, 2) EACH_ROW(ADD_FOUR, v31, x, 3)
#define LOAD(q, vector)              "ldr " #q ", [%[w], %c[at] + 16 * (" #vector ")]\n"
#define IF_ROW(row, text)            ".if %c[n_rows] > " #row "\n" text ".endif\n"
#define SCALE(row, to, v)            IF_ROW(row, "fmla " #to ".4s, " #v ".4s, v28.4s\n")
#define ADD_SCALED(row, v)           IF_ROW(row, "fmla %[sum" #row "].4s, " #v ".4s, v25.s[" #row "]\n")

#define BEGIN                                                                                      \
    LOAD(q28, 0) "ldr q24, [%[origins]]\n" IF_ROW(1, "ldr q25, [%[origins]]\n")                    \
    IF_ROW(2, "ldr q26, [%[origins]]\n") IF_ROW(3, "ldr q27, [%[origins]]\n")                      \
    LOAD(q29, 1) LOAD(q30, 2) LOAD(q31, 3)
#define ADD_HALF(x)                                                                                \
    ADD_FIRST_PAIR(x) LOAD(q28, 4) LOAD(q29, 5) ADD_SECOND_PAIR(x) LOAD(q30, 6) LOAD(q31, 7)
// The scales are vector `n` on. Each row needs a copy of the second to add to.
#define ADD_LAST_HALF(x, n)                                                                        \
    ADD_FIRST_PAIR(x) LOAD(q28, n) LOAD(q29, n + 1)                                                \
    ADD_SECOND_PAIR(x) IF_ROW(1, LOAD(q30, n + 1)) IF_ROW(2, LOAD(q31, n + 1))                     \
    SCALE(0, v29, v24) IF_ROW(3, LOAD(q24, n + 1))                                                 \
    SCALE(1, v30, v25) "ldr q25, [%[staged]]\n"                                                    \
    SCALE(2, v31, v26) SCALE(3, v24, v27)                                                          \
    ADD_SCALED(0, v29) ADD_SCALED(1, v30) ADD_SCALED(2, v31) ADD_SCALED(3, v24)
// clang-format on

#define RUN(text)                                                                                  \
    __asm__ volatile(                                                                              \
        text                                                                                       \
        : [sum0] "+w"(sum0), [sum1] "+w"(sum1), [sum2] "+w"(sum2), [sum3] "+w"(sum3)               \
        : [low0] "w"(x->rows[0].half[0]), [high0] "w"(x->rows[0].half[1]),                         \
          [low1] "w"(x->rows[1 % n_rows].half[0]), [high1] "w"(x->rows[1 % n_rows].half[1]),       \
          [low2] "w"(x->rows[2 % n_rows].half[0]), [high2] "w"(x->rows[2 % n_rows].half[1]),       \
          [low3] "w"(x->rows[3 % n_rows].half[0]), [high3] "w"(x->rows[3 % n_rows].half[1]),       \
          [w] "r"(w), [at] "i"(at), [origins] "r"(&origins), [staged] "r"(staged),                 \
          [n_rows] "i"(n_rows)                                                                     \
        : "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31", "memory")

INLINE void add_products(code_range range, int half, int n_rows, const x_block *x,
                         const staged_block *staged, const char *w, int at, vf sums[TILE_ROWS]) {
    vf sum0 = sums[0], sum1 = sums[1], sum2 = sums[2], sum3 = sums[3];
    if (range != HALVED)
        RUN(BEGIN ADD_HALF(low) ADD_LAST_HALF(high, 8));
    else if (half == 0)
        RUN(BEGIN ADD_LAST_HALF(low, 4));
    else
        RUN(BEGIN ADD_LAST_HALF(high, 4));
    sums[0] = sum0, sums[1] = sum1, sums[2] = sum2, sums[3] = sum3;
}

#endif
