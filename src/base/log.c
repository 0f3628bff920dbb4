#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

void rig_log(const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    // Tensor names come from model files, and must not steer the terminal.
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
    fprintf(stderr, "outrigger: %s\n", line);
}
