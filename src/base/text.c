#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void rig_text_add(rig_text *text, const char *format, ...) {
    while (!text->failed) {
        size_t room = text->capacity - text->length;
        va_list arguments;
        va_start(arguments, format);
        size_t needed =
            vsnprintf(room ? text->chars + text->length : NULL, room, format, arguments);
        va_end(arguments);
        if (needed < room) {
            text->length += needed;
            return;
        }
        size_t capacity = 2 * (text->length + needed) + 256;
        char *larger = realloc(text->chars, capacity);
        if (larger) {
            text->chars = larger;
            text->capacity = capacity;
        }
        text->failed = !larger;
    }
}

void rig_text_add_json(rig_text *text, const char *string) {
    rig_text_add(text, "\"");
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        if (*c == '"' || *c == '\\')
            rig_text_add(text, "\\%c", *c);
        else if (*c < ' ')
            rig_text_add(text, "\\u%04x", *c);
        else
            rig_text_add(text, "%c", *c);
    }
    rig_text_add(text, "\"");
}

char *rig_text_finish(rig_text *text) {
    rig_text_add(text, "%s", ""); // an empty text has no storage yet
    char *chars = text->chars;
    if (text->failed) {
        free(chars);
        chars = NULL;
    }
    *text = (rig_text){0};
    return chars;
}
