// What we ask of the operating system.
#ifndef RIG_BASE_SYSTEM_H
#define RIG_BASE_SYSTEM_H

#include "outrigger/driver.h"

#include <pthread.h>

double rig_seconds_now(void);

// How many processors this process may run on.
int rig_processor_count(void);

// `path` below OUTRIGGER_SYSROOT, which a test or a container may set to stand for the root.
void rig_system_path(const char *path, char *out, size_t size);

// The path of a library that is installed with Outrigger's, whether or not it exists.
void rig_own_library_path(const char *name, char *out, size_t size);

// One more in a forked child than in its parent, whose threads the child does not have.
unsigned rig_generation(void);

// Starts a thread that takes no signals, since those are for the host's own threads.
bool rig_start_thread(pthread_t *out_thread, void *(*function)(void *), void *argument);

// Host memory, within the limit of the process's control group if it has one.
void rig_host_memory(size_t *out_free, size_t *out_total);

// Zeroed pages, which take up memory only once they are touched. NULL if they cannot be had.
void *rig_pages_alloc(size_t size);
void rig_pages_free(void *pages, size_t size);
// Makes such pages quicker to touch for the first time and to stride across, if the system can.
void rig_prefer_huge_pages(void *pages, size_t size);

// Zeroes them all, by giving them back if the system allows.
void rig_pages_clear(void *pages, size_t size);
// As memcpy() to some part of them, but any page that would hold only zeros is given back.
void rig_pages_copy_sparsely(char *to, const char *from, size_t size);

// True if the bytes are all in one shared mapping of a file, so that dropping pages loses nothing.
bool rig_is_mapped_file(const void *bytes, size_t size);
// Drops the pages that lie wholly within the bytes. A file's are read in again if they are touched,
// and any others lose their contents.
void rig_drop_mapped_pages(const void *bytes, size_t size);

// Pages that grow on demand and keep no contents when they do. Start from a zeroed one.
typedef struct rig_scratch {
    char *bytes;
    size_t size;
} rig_scratch;

bool rig_scratch_reserve(rig_scratch *scratch, size_t size);
void rig_scratch_free(rig_scratch *scratch);

// `path` need not exist.
void rig_absolute_path(const char *path, char *out, size_t size);
// Makes those on the way to a file. Returns the errno of the first that could not be, or 0.
int rig_make_folders(const char *path);

// A reader of `path` sees the old contents or the new, never a part.
rig_status rig_write_file(const char *path, const void *bytes, size_t size, rig_why *why);
// Checks that it could be, and leaves any old contents alone.
rig_status rig_check_writable(const char *path, rig_why *why);
// Writes and frees a string, which is NULL if memory ran out.
rig_status rig_write_text(const char *path, char *text, rig_why *why);

#endif
