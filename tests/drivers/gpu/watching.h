// For a library that stands in front of the one at REAL_LOADER. It prints what was asked of the
// device when the process ends, and has the faults that these variables ask for:
//
//     FAULT           reject or miscompile: what happens to a faulty kernel
//     FAULTY_KERNEL   its name
//     FAULTY_WITH     a feature, if only kernels that use it are faulty
//     LOST_AFTER      this many submissions
//     MEMORY_MIB      all that can be allocated
//     FAILING_CALL    this many calls after it changes, one fails for want of memory and unsets it
#ifndef RIG_TESTS_GPU_WATCHING_H
#define RIG_TESTS_GPU_WATCHING_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    long made, begun, submitted, cached, allocated;
    long threads, bindings, capabilities, offsets;
} seen;

static inline bool is_set_to(const char *name, const char *value) {
    const char *found = getenv(name);
    return found && strcmp(found, value) == 0;
}

static inline long number_in(const char *name, long otherwise) {
    const char *found = getenv(name);
    return found ? strtol(found, NULL, 10) : otherwise;
}

static inline void keep_largest(long *largest, long value) {
    *largest = value > *largest ? value : *largest;
}

static inline bool fails_now(void) {
    static long asked, n_calls;
    long wanted = number_in("FAILING_CALL", 0);
    n_calls = wanted == asked ? n_calls + 1 : 1;
    asked = wanted;
    if (wanted != n_calls)
        return false;
    unsetenv("FAILING_CALL");
    return true;
}

static inline bool has_room_for(size_t size) {
    if ((seen.allocated + (long)size) >> 20 >= number_in("MEMORY_MIB", INT32_MAX))
        return false;
    seen.allocated += (long)size;
    return true;
}

static inline bool is_lost_on_submitting(void) {
    return seen.submitted++ >= number_in("LOST_AFTER", INT32_MAX);
}

__attribute__((destructor)) static void print_what_was_seen(void) {
    fprintf(stderr,
            "watched: {\"made\": %ld, \"begun\": %ld, \"submitted\": %ld, \"cached\": %ld, "
            "\"threads\": %ld, \"bindings\": %ld, \"capabilities\": %ld, \"alignment\": %ld}\n",
            seen.made, seen.begun, seen.submitted, seen.cached, seen.threads, seen.bindings,
            seen.capabilities, seen.offsets & -seen.offsets);
}

#endif
