// The coherence checker, which every access by a hart goes through.
//
// Each hart has an L1 and each shire an L2, and nothing keeps two copies of a line alike. The model
// assumes the worst: a cache keeps a line until it is told to evict it.
#ifndef ETSOC_CACHES_H
#define ETSOC_CACHES_H

#include "machine.h"

void check_read(hart *h, level cache, uint64_t address);
void check_write(hart *h, level cache, uint64_t address);
// From the hart's L1 and its shire's L2.
void evict_line(hart *h, uint64_t address);

static inline const line *quick_line(const hart *h, uint64_t address) {
    static const line outside;
    uint64_t offset = address - DRAM_START;
    return offset < DRAM_SIZE ? &h->chip->memory.lines[offset / LINE_SIZE] : &outside;
}

static inline char *bytes_at(const hart *h, uint64_t address) {
    return h->chip->memory.bytes + (address - DRAM_START);
}

// These two are for bytes within one line.
static inline const char *readable(hart *h, level cache, uint64_t address) {
    if (cache != L1 || quick_line(h, address)->quick_reader != h->tag)
        check_read(h, cache, address);
    return bytes_at(h, address);
}

static inline char *writable(hart *h, level cache, uint64_t address) {
    if (cache != L1 || quick_line(h, address)->quick_writer != h->tag)
        check_write(h, cache, address);
    return bytes_at(h, address);
}

#endif
