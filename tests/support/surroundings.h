// What a device finds around it, and what it says.
#ifndef RIG_TESTS_SURROUNDINGS_H
#define RIG_TESTS_SURROUNDINGS_H

#include "support/testing.h"

// Sets variables from a list such as "A=1 B=2", having unset those of the last call.
__attribute__((format(printf, 1, 2))) void set_variables(const char *format, ...);

// Standard error goes to the test between these two. The text lasts until the next call.
void start_listening(void);
const char *stop_listening(void);
void pass_on_what_was_heard(void); // by a test that failed while listening
int occurrences(const char *text, const char *part);

// A new, empty folder to stand for the root, which is removed at the next call or at exit.
const char *new_root(void);
// Makes a file below it, and the folders on the way. Returns its path, good until the next call.
const char *put_file(const char *name, const char *bytes, size_t size);

#endif
