// Writing files whole.
#ifndef RIG_OS_WRITING_H
#define RIG_OS_WRITING_H

#include "outrigger/driver.h"

// Makes the folders on the way to a file. Returns the errno of the first that could not be, or 0.
int rig_make_folders(const char *path);

// A reader of `path` sees the old contents or the new, never a part.
rig_status rig_write_file(const char *path, const void *bytes, size_t size, rig_why *why);
// Checks that `path` could be written, and leaves any old contents alone.
rig_status rig_check_writable(const char *path, rig_why *why);
// Whether writing both would leave one file. Neither need exist yet.
bool rig_is_same_file(const char *a, const char *b);
// Writes and frees a string, which is NULL if memory ran out.
rig_status rig_write_text(const char *path, char *text, rig_why *why);

#endif
