#include "util/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

// The length of the well-formed UTF-8 character at `c`, or 0.
static int character_length(const unsigned char *c) {
    int length = *c < 0x80 ? 1 : *c < 0xc2 || *c > 0xf4 ? 0 : 2 + (*c >= 0xe0) + (*c >= 0xf0);
    unsigned least = *c == 0xe0 ? 0xa0 : *c == 0xf0 ? 0x90 : 0x80;
    unsigned most = *c == 0xed ? 0x9f : *c == 0xf4 ? 0x8f : 0xbf;
    for (int i = 1; i < length; i++, least = 0x80, most = 0xbf)
        if (c[i] < least || c[i] > most)
            return 0;
    return length;
}

void rig_text_add_json(rig_text *text, const char *string) {
    rig_text_add(text, "\"");
    for (const unsigned char *c = (const unsigned char *)string; *c;) {
        const unsigned char *start = c;
        while (*c >= ' ' && !strchr("\"\\<", *c) && character_length(c))
            c += character_length(c);
        rig_text_add(text, "%.*s", (int)(c - start), start);
        if (*c)
            rig_text_add(text, "\\u%04x", *c < 0x80 ? *c : 0xfffd);
        c += *c != 0;
    }
    rig_text_add(text, "\"");
}

void rig_make_printable(char *string) {
    for (unsigned char *c = (unsigned char *)string; *c;) {
        int length = character_length(c);
        bool is_control = *c < ' ' || *c == 0x7f || (*c == 0xc2 && c[1] < 0xa0);
        bool turns_text = length == 3 && *c == 0xe2 &&
                          ((c[1] == 0x80 && c[2] >= 0xa8 && c[2] <= 0xae) ||
                           (c[1] == 0x81 && c[2] >= 0xa6 && c[2] <= 0xa9));
        if (length == 0 || is_control || turns_text)
            *c++ = '?'; // and the rest of it is then not well formed
        else
            c += length;
    }
}

rig_tail rig_tail_of(const char *path) {
    rig_tail tail;
    size_t length = strlen(path);
    const char *start = length < sizeof tail ? path : path + length - (sizeof tail - sizeof "...");
    while (start > path && (*start & 0xc0) == 0x80) // the middle of a character
        start++;
    snprintf(tail.text, sizeof tail.text, "%s%s", start > path ? "..." : "", start);
    return tail;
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
