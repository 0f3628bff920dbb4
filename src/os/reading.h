// Reading a whole file that a user has named, which may turn out to be anything.
#ifndef RIG_OS_READING_H
#define RIG_OS_READING_H

#include "outrigger/driver.h"

// All of a file or a pipe, or with "-" of standard input, and then a zero byte; for free(). A
// folder, a device and a file of over `limit` bytes are refused unread. `why` leaves out the path.
rig_status rig_read_file(const char *path, size_t limit, char **out_bytes, size_t *out_size,
                         rig_why *why);

// The same, but gives RIG_UNSUPPORTED as soon as the file turns out not to start with `opening`.
rig_status rig_read_file_starting(const char *opening, const char *path, size_t limit,
                                  char **out_bytes, size_t *out_size, rig_why *why);

// For a text that an editor may have saved. A line ends with LF, CRLF or CR.
const char *rig_after_byte_order_mark(const char *text);
const char *rig_next_line(const char *text);

#endif
