#include "os/pages.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *rig_pages_alloc(size_t size) {
    void *pages =
        mmap(NULL, size ? size : 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void rig_pages_free(void *pages, size_t size) {
    if (pages)
        munmap(pages, size ? size : 1);
}

void rig_prefer_huge_pages(void *pages, size_t size) {
    madvise(pages, size, MADV_HUGEPAGE);
}

void *rig_huge_pages_alloc(size_t size) {
    enum { HUGE_PAGE = 2 << 20 };
    if (size < HUGE_PAGE)
        return rig_pages_alloc(size);
    size_t page = sysconf(_SC_PAGESIZE), kept = (size + page - 1) / page * page;
    char *pages = rig_pages_alloc(kept + HUGE_PAGE);
    if (!pages)
        return NULL;
    size_t skipped = -(uintptr_t)pages % HUGE_PAGE;
    if (skipped > 0)
        munmap(pages, skipped);
    munmap(pages + skipped + kept, HUGE_PAGE - skipped);
    rig_prefer_huge_pages(pages + skipped, size / HUGE_PAGE * HUGE_PAGE);
    return pages + skipped;
}

// Some emulators accept MADV_DONTNEED and ignore it, so the first byte is used to check.
void rig_pages_clear(void *pages, size_t size) {
    volatile char *first = pages;
    *first = 1;
    if (madvise(pages, size, MADV_DONTNEED) != 0 || *first != 0)
        memset(pages, 0, size);
}

static bool is_all_zeros(const char *bytes, size_t size) {
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

void rig_pages_copy_sparsely(char *to, const char *from, size_t size) {
    size_t page = sysconf(_SC_PAGESIZE), done = 0;
    for (size_t start = (page - (uintptr_t)to % page) % page, end; start < size;
         start = end + page) {
        for (end = start; end + page <= size && is_all_zeros(from + end, page);)
            end += page;
        if (end == start)
            continue;
        memcpy(to + done, from + done, start - done);
        rig_pages_clear(to + start, end - start);
        done = end;
    }
    memcpy(to + done, from + done, size - done);
}

bool rig_is_mapped_file(const void *bytes, size_t size) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    // madvise() on part of a mapping splits it into several lines, so adjacent ones count.
    uintptr_t next = (uintptr_t)bytes, end = next + size;
    for (char line[PATH_MAX + 128]; next < end && fgets(line, sizeof line, maps);) {
        char *rest;
        uintptr_t from = strtoull(line, &rest, 16);
        uintptr_t to = *rest == '-' ? strtoull(rest + 1, &rest, 16) : 0;
        if (from <= next && next < to && strncmp(rest, " r--s ", 6) == 0 && strchr(rest, '/'))
            next = to;
    }
    fclose(maps);
    return next >= end;
}

bool rig_drop_mapped_pages(const void *bytes, size_t size) {
    size_t page = sysconf(_SC_PAGESIZE), skipped = (page - (uintptr_t)bytes % page) % page;
    return size < skipped + page ||
           madvise((char *)bytes + skipped, (size - skipped) / page * page, MADV_DONTNEED) == 0;
}

bool rig_scratch_reserve(rig_scratch *scratch, size_t size) {
    if (scratch->bytes && size <= scratch->size)
        return true;
    rig_scratch_free(scratch);
    size_t with_room = size + size / 4 + 4096; // sizes creep up as a context fills
    scratch->bytes = rig_pages_alloc(with_room);
    if (!scratch->bytes)
        return false;
    scratch->size = with_room;
    rig_prefer_huge_pages(scratch->bytes, with_room);
    return true;
}

void rig_scratch_free(rig_scratch *scratch) {
    rig_pages_free(scratch->bytes, scratch->size);
    *scratch = (rig_scratch){0};
}
