// The chip has no C library. This and math.h are enough for the formats' headers to be included.
#ifndef ET_KERNELS_LIBC_STRING_H
#define ET_KERNELS_LIBC_STRING_H

#include <stddef.h>

// For short, constant sizes. The compiler would make a call of a copy that is longer than a word.
static inline __attribute__((always_inline)) void memcpy(void *to, const void *from, size_t size) {
    if (size <= sizeof(int)) {
        __builtin_memcpy(to, from, size);
        return;
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = ((const char *)from)[i];
}

#endif
