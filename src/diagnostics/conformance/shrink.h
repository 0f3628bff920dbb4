// Reduces a failing graph to a few lines that still fail.
#ifndef RIG_DIAGNOSTICS_CONFORMANCE_SHRINK_H
#define RIG_DIAGNOSTICS_CONFORMANCE_SHRINK_H

#include <stdbool.h>

// Is given only valid graphs.
typedef bool rig_fails_fn(void *data, const char *text);

// Each line of `text` ends with a newline. The result is for free(); NULL if memory ran out.
char *rig_shrink(const char *text, rig_fails_fn *fails, void *data);

#endif
