// Four floats, in the compiler's notation: a NEON register on a board.
#ifndef RIG_DRIVERS_RKNPU_VECTORS_H
#define RIG_DRIVERS_RKNPU_VECTORS_H

#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

typedef float quad __attribute__((vector_size(16)));
typedef int32_t int_quad __attribute__((vector_size(16)));
// For pointers into arrays of floats only. GCC 14 for AArch64 crashes if one is passed by value.
typedef float stored_quad __attribute__((vector_size(16), aligned(4), may_alias));

#if defined(__aarch64__)
#include <arm_neon.h>
#endif

INLINE float sum_of(quad a) {
    return (a[0] + a[1]) + (a[2] + a[3]);
}

INLINE quad clamped(quad a, float limit) {
    quad high = limit - (quad){0}, low = -high;
#if defined(__aarch64__)
    return vmaxq_f32(vminq_f32(a, high), low);
#else
    int_quad above = a > high, below = a < low;
    return (quad)((above & (int_quad)high) | (below & (int_quad)low) |
                  (~(above | below) & (int_quad)a));
#endif
}

#endif
