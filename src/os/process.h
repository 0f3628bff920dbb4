// How this process was started.
#ifndef RIG_OS_PROCESS_H
#define RIG_OS_PROCESS_H

#include <stdbool.h>
#include <stddef.h>

// Whether `word` is among its arguments. If so `out_next` has the start of the next, or is empty.
bool rig_was_given(const char *word, char *out_next, size_t size);
bool rig_parent_is(const char *name);

#endif
