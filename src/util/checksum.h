// A 64-bit checksum that keeps up with memory, for noticing that bytes have changed.
#ifndef RIG_UTIL_CHECKSUM_H
#define RIG_UTIL_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t rig_checksum_pair(const uint64_t words[2], uint64_t key) {
    unsigned __int128 product = (unsigned __int128)(words[0] ^ key) * (words[1] ^ ~(key << 1));
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

// Each 16 bytes get a key of their own, so their products do not wait for one another.
static inline uint64_t rig_checksum(const void *bytes, size_t size) {
    const uint64_t step = 0x9e3779b97f4a7c15U;
    uint64_t sum = 0, key = step, words[2];
    size_t done = 0;
#pragma GCC unroll 16 // the whole of a ggml tensor
    for (; done + sizeof words <= size; done += sizeof words, key += step) {
        memcpy(words, (const char *)bytes + done, sizeof words);
        sum += rig_checksum_pair(words, key);
    }
    if (done == size)
        return sum;
    memset(words, 0, sizeof words);
    memcpy(words, (const char *)bytes + done, size - done);
    return sum + rig_checksum_pair(words, key);
}

#endif
