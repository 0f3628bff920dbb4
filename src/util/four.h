// Vectors of four words, which every processor has, for code that is compiled only once.
#ifndef RIG_UTIL_FOUR_H
#define RIG_UTIL_FOUR_H

#include <stdint.h>

typedef float rig_f32x4 __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t rig_i32x4 __attribute__((vector_size(16), aligned(4), may_alias));

// Lanes 0 to 3 are a's, and 4 to 7 are b's.
#if defined(__clang__)
#define RIG_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define RIG_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (rig_i32x4){__VA_ARGS__})
#endif

// Moves bits only, so it serves for integers too.
static inline __attribute__((always_inline)) void rig_transpose_four(rig_f32x4 rows[4]) {
    rig_f32x4 ab_low = RIG_SHUFFLE(rows[0], rows[1], 0, 4, 1, 5);
    rig_f32x4 ab_high = RIG_SHUFFLE(rows[0], rows[1], 2, 6, 3, 7);
    rig_f32x4 cd_low = RIG_SHUFFLE(rows[2], rows[3], 0, 4, 1, 5);
    rig_f32x4 cd_high = RIG_SHUFFLE(rows[2], rows[3], 2, 6, 3, 7);
    rows[0] = RIG_SHUFFLE(ab_low, cd_low, 0, 1, 4, 5);
    rows[1] = RIG_SHUFFLE(ab_low, cd_low, 2, 3, 6, 7);
    rows[2] = RIG_SHUFFLE(ab_high, cd_high, 0, 1, 4, 5);
    rows[3] = RIG_SHUFFLE(ab_high, cd_high, 2, 3, 6, 7);
}

#endif
