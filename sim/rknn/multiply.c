// The arithmetic. Every type is widened to floats, which is exact: a product of two halves fits in
// one, and so does each lane's share of an integer sum.
#include "model.h"

#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

enum { LANES = 8, ROWS = 3, COLUMNS = 4, STRIP = 64 };
typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE float from_half(uint32_t half) {
    uint32_t exponent = half & 0x7c00, bits = ((half & 0x7fff) << 13) + (112U << 23), tiny_bits;
    float tiny = (float)(int)(half & 0x3ff) * 0x1p-24F, value;
    memcpy(&tiny_bits, &tiny, sizeof tiny);
    uint32_t is_tiny = -(uint32_t)(exponent == 0), is_special = -(uint32_t)(exponent == 0x7c00);
    bits = (bits & ~is_tiny) | (tiny_bits & is_tiny) | (is_special & 0x7f800000) |
           (half & 0x8000) << 16;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Subnormals are flushed.
INLINE uint16_t to_half(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    int32_t rounded = (int32_t)(((bits & 0x7fffffff) + 0x1000) >> 13) - (112 << 10);
    return (uint16_t)((bits >> 16 & 0x8000) | (rounded < 0x400    ? 0
                                               : rounded < 0x7c00 ? rounded
                                                                  : 0x7c00));
}

INLINE float from_nibble(unsigned bits) {
    return (float)((int)((bits & 15) ^ 8) - 8);
}

// `count` consecutive elements, from number `first`. An even int4 is in the low half of its byte.
INLINE void widen(product type, const unsigned char *restrict bytes, size_t first, size_t count,
                  float *restrict out) {
    if (type == F16) {
        for (size_t i = 0; i < count; i++)
            out[i] = from_half(((const uint16_t *)bytes)[first + i]);
    } else if (type == INT8) {
        for (size_t i = 0; i < count; i++)
            out[i] = (int8_t)bytes[first + i];
    } else if (count == 1) {
        out[0] = from_nibble(bytes[first / 2] >> first % 2 * 4);
    } else {
        for (size_t i = 0; i < count / 2; i++) {
            out[2 * i] = from_nibble(bytes[first / 2 + i]);
            out[2 * i + 1] = from_nibble(bytes[first / 2 + i] >> 4);
        }
    }
}

INLINE void read_a_row(const context *self, const unsigned char *a, size_t row, float *out) {
    size_t m = self->info.m, k = self->info.k;
    size_t run = self->info.ac_layout == RKNN_NATIVE ? (size_t)self->tiles.a : k;
    for (size_t i = 0; i < k / run; i++)
        widen(self->product == F16_INT4 ? F16 : self->product, a, (i * m + row) * run, run,
              out + i * run);
}

INLINE void read_b_column(const context *self, const unsigned char *b, size_t column, float *out) {
    size_t k = self->info.k, n = self->info.n, tile_n = self->tiles.n, tile_k = self->tiles.k;
    product type = self->product == F16_INT4 ? INT4 : self->product;
    if (self->info.b_layout == RKNN_TRANSPOSED) {
        widen(type, b, column * k, k, out);
    } else if (self->info.b_layout == RKNN_NORMAL) {
        for (size_t i = 0; i < k; i++)
            widen(type, b, i * n + column, 1, out + i);
    } else {
        size_t first = column / tile_n * k * tile_n + column % tile_n * tile_k;
        for (size_t i = 0; i < k; i += tile_k)
            widen(type, b, first + i * tile_n, tile_k, out + i);
    }
}

// Returns whether an int16 sum overflowed.
INLINE bool store(product type, const vector *lanes, bool wraps, unsigned char *c, size_t at) {
    vector v = *lanes;
    if (type == F16 || type == F16_INT4) {
        float total = ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
        if (type == F16)
            ((float *)c)[at] = total;
        else
            ((uint16_t *)c)[at] = to_half(total);
        return false;
    }
    int32_t sum = 0;
    for (int i = 0; i < LANES; i++)
        sum += (int32_t)v[i];
    if (type == INT8) {
        ((int32_t *)c)[at] = sum;
        return false;
    }
    int32_t saturated = sum > INT16_MAX ? INT16_MAX : sum < INT16_MIN ? INT16_MIN : sum;
    ((uint16_t *)c)[at] = (uint16_t)(wraps ? sum : saturated);
    return sum != saturated;
}

INLINE void dot_products(const float *rows, int n_rows, const float *columns, size_t k,
                         vector out[ROWS][COLUMNS]) {
    vector sums[ROWS][COLUMNS] = {0};
    for (size_t i = 0; i < k; i += LANES)
        for (int c = 0; c < COLUMNS; c++)
            for (int r = 0; r < n_rows; r++)
                sums[r][c] +=
                    *(const vector *)(rows + r * k + i) * *(const vector *)(columns + c * k + i);
    for (int r = 0; r < n_rows; r++)
        for (int c = 0; c < COLUMNS; c++)
            out[r][c] = sums[r][c];
}

typedef struct operands {
    const context *self;
    const unsigned char *a, *b;
    unsigned char *c;
    bool wraps;
    float *rows, *strip;
} operands;

INLINE int64_t multiply_strip(const operands *o, size_t first, size_t width) {
    const context *self = o->self;
    size_t m = self->info.m, k = self->info.k;
    size_t run = self->info.ac_layout == RKNN_NATIVE ? self->tiles.c : self->info.n;
    int64_t n_overflows = 0;
    for (size_t row = 0, n_rows; row < m; row += n_rows) {
        n_rows = m - row >= ROWS ? ROWS : 1;
        for (size_t i = 0; i < width; i += COLUMNS) {
            vector sums[ROWS][COLUMNS];
            if (n_rows == ROWS)
                dot_products(o->rows + row * k, ROWS, o->strip + i * k, k, sums);
            else
                dot_products(o->rows + row * k, 1, o->strip + i * k, k, sums);
            size_t at = ((first + i) / run * m + row) * run + (first + i) % run;
            for (size_t r = 0; r < n_rows; r++)
                for (size_t c = 0; c < COLUMNS; c++)
                    n_overflows +=
                        store(self->product, &sums[r][c], o->wraps, o->c, at + r * run + c);
        }
    }
    return n_overflows;
}

INLINE int64_t multiply_all(const operands *o) {
    size_t m = o->self->info.m, k = o->self->info.k, n = o->self->info.n;
    for (size_t row = 0; row < m; row++)
        read_a_row(o->self, o->a, row, o->rows + row * k);
    int64_t n_overflows = 0;
    for (size_t first = 0; first < n; first += STRIP) {
        size_t width = n - first < STRIP ? n - first : STRIP;
        for (size_t i = 0; i < width; i++)
            read_b_column(o->self, o->b, first + i, o->strip + i * k);
        n_overflows += multiply_strip(o, first, width);
    }
    return n_overflows;
}

#if defined(__x86_64__)
__attribute__((target("avx2,fma"))) static int64_t multiply_with_avx2(const operands *o) {
    return multiply_all(o);
}
#endif

static int64_t multiply_somehow(const operands *o) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return multiply_with_avx2(o);
#endif
    return multiply_all(o);
}

int64_t multiply(const context *self, const unsigned char *a, const unsigned char *b,
                 unsigned char *c, bool wraps) {
    size_t m = self->info.m, k = self->info.k;
    float *floats = aligned_alloc(64, (m + STRIP) * k * sizeof(float));
    if (!floats)
        return -1;
    int64_t n_overflows =
        multiply_somehow(&(operands){self, a, b, c, wraps, floats, floats + m * k});
    free(floats);
    return n_overflows;
}
