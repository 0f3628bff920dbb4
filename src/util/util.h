// Arithmetic that every layer needs.
#ifndef RIG_UTIL_UTIL_H
#define RIG_UTIL_UTIL_H

#include <stddef.h>
#include <stdint.h>

#define RIG_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// A cache line, and enough for any vector load.
#define RIG_ALIGNMENT 64

#define RIG_PI 3.14159265358979323846

static inline int64_t rig_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t rig_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t rig_divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline size_t rig_align(size_t size) {
    return (size + RIG_ALIGNMENT - 1) & ~(size_t)(RIG_ALIGNMENT - 1);
}

static inline double rig_mebibytes(size_t size) {
    return (double)size / (1 << 20);
}

// Folds one word into a running hash.
static inline uint64_t rig_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 32);
}

#endif
