// The card's DRAM is address space here, and takes the host's memory only once it is allocated.
#include "machine.h"

#include "util/util.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// As the vendor's runtime allocates.
enum { GRANULE = 4096 };

#define LINES_SIZE (DRAM_SIZE / LINE_SIZE * sizeof(line))

static void *reserve(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

bool memory_open(memory *m) {
    m->bytes = reserve(DRAM_SIZE);
    m->lines = reserve(LINES_SIZE);
    return m->bytes && m->lines;
}

void memory_close(memory *m) {
    if (m->bytes)
        munmap(m->bytes, DRAM_SIZE);
    if (m->lines)
        munmap(m->lines, LINES_SIZE);
    free(m->blocks);
}

size_t memory_total(void) {
    return DRAM_START + DRAM_SIZE - HEAP_START;
}

void memory_set_use(memory *m, uint64_t address, uint64_t size, line_use use) {
    line *first = &m->lines[(address - DRAM_START) / LINE_SIZE];
    for (uint64_t i = 0; i < (size + LINE_SIZE - 1) / LINE_SIZE; i++)
        first[i] = (line){.use = use};
}

// At least a line after each block stays unmapped, so that running off its end is seen.
static uint64_t room_for(uint64_t size) {
    return (size + LINE_SIZE + LINE_SIZE + GRANULE - 1) / GRANULE * GRANULE;
}

static bool make_room_for_block(memory *m) {
    if (m->n_blocks < m->capacity)
        return true;
    size_t capacity = 2 * m->capacity + 64;
    block *blocks = realloc(m->blocks, capacity * sizeof *blocks);
    if (!blocks)
        return false;
    m->blocks = blocks;
    m->capacity = capacity;
    return true;
}

rig_status memory_alloc(memory *m, size_t size, uint64_t *out_address, rig_why *why) {
    uint64_t address = HEAP_START;
    size_t at = 0;
    for (; at < m->n_blocks && m->blocks[at].address - address < room_for(size); at++)
        address = m->blocks[at].address + room_for(m->blocks[at].size);
    if (size > DRAM_SIZE || room_for(size) > DRAM_START + DRAM_SIZE - address ||
        !make_room_for_block(m))
        return rig_fail(why, RIG_NO_MEMORY,
                        "cannot allocate %.1f MiB on et-sim (%.1f MiB are free)",
                        rig_mebibytes(size), rig_mebibytes(memory_total() - m->taken));
    memmove(&m->blocks[at + 1], &m->blocks[at], (m->n_blocks++ - at) * sizeof(block));
    m->blocks[at] = (block){address, size};
    m->taken += room_for(size);
    memset(m->bytes + (address - DRAM_START), 0xff, rig_align(size));
    memory_set_use(m, address, size, WRITABLE);
    *out_address = address;
    return RIG_OK;
}

// The last block that starts at or before `address`.
static block *block_at(const memory *m, uint64_t address) {
    size_t low = 0, high = m->n_blocks;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (m->blocks[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? &m->blocks[low - 1] : NULL;
}

void memory_free(memory *m, uint64_t address) {
    block *found = block_at(m, address);
    if (!found || found->address != address)
        return;
    memory_set_use(m, address, found->size, UNMAPPED);
    m->taken -= room_for(found->size);
    memmove(found, found + 1, (m->blocks + --m->n_blocks - found) * sizeof(block));
}

char *memory_of_block(const memory *m, uint64_t address, size_t size) {
    const block *found = block_at(m, address);
    if (!found || size > found->size || address - found->address > found->size - size)
        return NULL;
    return m->bytes + (address - DRAM_START);
}
