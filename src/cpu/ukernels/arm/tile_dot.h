// The register tile for SDOT: four rows of activations, which stay in registers for a block, by
// sixteen of weights, which stream past. A vector of weights has four from each row of a quad.
#ifndef RIG_CPU_UKERNELS_ARM_TILE_DOT_H
#define RIG_CPU_UKERNELS_ARM_TILE_DOT_H

#include "cpu/ukernels/arm/tile.h"

enum { TILE_QUADS = 4 };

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
#define CONVERT(row, v, origins)     "fsub " #v ".4s, " #v ".4s, " #origins ".4s\n"
#define SCALE(row, v, scales)        "fmul " #v ".4s, " #v ".4s, " #scales ".s[" #row "]\n"
#define ADD_SCALED(row, v, scales)   "fmla %[sum" #row "].4s, " #v ".4s, " #scales ".4s\n"
#define ADD_FIRST_PAIR(x)            EACH_ROW(ADD_FOUR, v28, x, 0) EACH_ROW(ADD_FOUR, v29, x, 1)
#define ADD_SECOND_PAIR(x)           EACH_ROW(ADD_FOUR, v30, x, 2) EACH_ROW(ADD_FOUR, v31, x, 3)

#define BEGIN                                                                                      \
    ".if %c[n_rows] > 2\n"                                                                         \
    "ld4r {v24.4s-v27.4s}, [%[staged]]\n"                                                          \
    ".else\n"                                                                                      \
    "ld2r {v24.4s, v25.4s}, [%[staged]]\n"                                                         \
    ".endif\n"                                                                                     \
    "ldp q28, q29, [%[w]], 32\n"                                                                   \
    "ldp q30, q31, [%[w]], 32\n"
#define ADD_HALF(x)                                                                                \
    ADD_FIRST_PAIR(x)                                                                              \
    "ldp q28, q29, [%[w]], 32\n"                                                                   \
    ADD_SECOND_PAIR(x)                                                                             \
    "ldp q30, q31, [%[w]], 32\n"
#define ADD_LAST_HALF(x)                                                                           \
    ADD_FIRST_PAIR(x)                                                                              \
    "ldp q28, q29, [%[staged], 16]\n"                                                              \
    ADD_SECOND_PAIR(x)                                                                             \
    "ldr q30, [%[w]], 16\n"                                                                        \
    EACH_ROW(CONVERT, v29)                                                                         \
    EACH_ROW(SCALE, v28)                                                                           \
    EACH_ROW(ADD_SCALED, v30)
// clang-format on

#define RUN(text)                                                                                  \
    __asm__ volatile(                                                                              \
        text                                                                                       \
        : [w] "+r"(at), [sum0] "+w"(sum0), [sum1] "+w"(sum1), [sum2] "+w"(sum2), [sum3] "+w"(sum3) \
        : [low0] "w"(x->rows[0].half[0]), [high0] "w"(x->rows[0].half[1]),                         \
          [low1] "w"(x->rows[1 % n_rows].half[0]), [high1] "w"(x->rows[1 % n_rows].half[1]),       \
          [low2] "w"(x->rows[2 % n_rows].half[0]), [high2] "w"(x->rows[2 % n_rows].half[1]),       \
          [low3] "w"(x->rows[3 % n_rows].half[0]), [high3] "w"(x->rows[3 % n_rows].half[1]),       \
          [staged] "r"(staged), [n_rows] "i"(n_rows)                                               \
        : "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31", "memory")

INLINE void add_products(code_range range, int half, int n_rows, const x_block *x,
                         const staged_block *staged, const char **w, vf sums[TILE_ROWS]) {
    const char *at = *w;
    vf sum0 = sums[0], sum1 = sums[1], sum2 = sums[2], sum3 = sums[3];
    if (range != HALVED)
        RUN(BEGIN ADD_HALF(low) ADD_LAST_HALF(high));
    else if (half == 0)
        RUN(BEGIN ADD_LAST_HALF(low));
    else
        RUN(BEGIN ADD_LAST_HALF(high));
    sums[0] = sum0, sums[1] = sum1, sums[2] = sum2, sums[3] = sum3;
    *w = at;
}

#endif
