// Memory that is taken from the system, and given back, by the page.
#ifndef RIG_OS_PAGES_H
#define RIG_OS_PAGES_H

#include <stdbool.h>
#include <stddef.h>

// Zeroed pages, which take up memory only once they are touched. NULL if they cannot be had.
void *rig_pages_alloc(size_t size);
void rig_pages_free(void *pages, size_t size);
// Asks for huge pages, which are quicker to touch for the first time and to stride across.
void rig_prefer_huge_pages(void *pages, size_t size);
// As rig_pages_alloc(), for bytes that will all be used: each whole huge page in them is asked for.
void *rig_huge_pages_alloc(size_t size);

// Zeroes the pages, by giving them back if the system allows.
void rig_pages_clear(void *pages, size_t size);
// As memcpy() into such pages, but any page that would hold only zeros is given back.
void rig_pages_copy_sparsely(char *to, const char *from, size_t size);

// True if the bytes are all in one shared mapping of a file, so that dropping pages loses nothing.
bool rig_is_mapped_file(const void *bytes, size_t size);
// Drops the pages that lie wholly within the bytes. A file's are read in again if they are touched,
// and any others lose their contents. False if the system refuses, as it does for locked pages.
bool rig_drop_mapped_pages(const void *bytes, size_t size);

// Pages that grow on demand and keep no contents when they do. Start from a zeroed one.
typedef struct rig_scratch {
    char *bytes;
    size_t size;
} rig_scratch;

bool rig_scratch_reserve(rig_scratch *scratch, size_t size);
void rig_scratch_free(rig_scratch *scratch);

#endif
