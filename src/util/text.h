// A growing string. A zeroed rig_text is empty and ready.
#ifndef RIG_UTIL_TEXT_H
#define RIG_UTIL_TEXT_H

#include <stdbool.h>
#include <stddef.h>

typedef struct rig_text {
    char *chars;
    size_t length, capacity;
    bool failed;
} rig_text;

__attribute__((format(printf, 2, 3))) void rig_text_add(rig_text *text, const char *format, ...);

// Adds `string` as a JSON string, quotes included, that is also safe inside an HTML script.
void rig_text_add_json(rig_text *text, const char *string);

// Tensor names come from model files, and must not steer a terminal. This replaces control
// characters, changes of direction and broken UTF-8 with question marks.
void rig_make_printable(char *string);

// The end of a path that may be long, so that a message keeps room for its cause.
typedef struct rig_tail {
    char text[200];
} rig_tail;

rig_tail rig_tail_of(const char *path);

// Hands over the string, for free(). NULL if memory ran out at any point.
char *rig_text_finish(rig_text *text);

#endif
