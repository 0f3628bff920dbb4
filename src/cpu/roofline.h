// Loops that do one thing as fast as an instruction set can, to hold real kernels against.
#ifndef RIG_CPU_ROOFLINE_H
#define RIG_CPU_ROOFLINE_H

#include <stddef.h>
#include <stdint.h>

typedef enum rig_arithmetic {
    RIG_F32_PRODUCTS,
    RIG_I16_PRODUCTS,
    RIG_I8_PRODUCTS,
    // Summed in 16 bits where that is faster, which suits weights of fewer than 8 bits.
    RIG_I8_SHORT_SUMS,
    RIG_ARITHMETIC_COUNT
} rig_arithmetic;

enum { RIG_MOST_STREAMS = 8, RIG_READ_UNIT = 64 * RIG_MOST_STREAMS };

typedef struct rig_roofline_loops {
    // Adds up `size` bytes, a multiple of RIG_READ_UNIT, as 32-bit words. It moves through
    // `n_streams` equal parts side by side, a power of two up to RIG_MOST_STREAMS.
    uint32_t (*read)(const char *bytes, size_t size, int n_streams);
    // Sums products of ones for some microseconds, in registers. The sum is how many there were.
    int64_t (*multiply[RIG_ARITHMETIC_COUNT])(void);
} rig_roofline_loops;

#endif
