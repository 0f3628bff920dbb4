#include "util/log.h"

#include "util/text.h"

void rig_log(const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    rig_make_printable(line);
    fprintf(stderr, "outrigger: %s\n", line);
}

void rig_warn(const rig_services *services, const char *format, ...) {
    char sentence[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    services->warn(sentence);
}
