#include "os/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool rig_was_given(const char *word, char *out_next, size_t size) {
    FILE *file = fopen("/proc/self/cmdline", "re");
    char *each = NULL;
    size_t capacity = 0;
    bool is_found = false;
    while (file && !is_found && getdelim(&each, &capacity, '\0', file) > 0)
        is_found = strcmp(each, word) == 0;
    snprintf(out_next, size, "%s",
             is_found && getdelim(&each, &capacity, '\0', file) > 0 ? each : "");
    free(each);
    if (file)
        fclose(file);
    return is_found;
}

bool rig_parent_is(const char *name) {
    char path[64], found[32] = "";
    snprintf(path, sizeof path, "/proc/%ld/comm", (long)getppid());
    FILE *file = fopen(path, "re");
    bool is_read = file && fgets(found, sizeof found, file);
    if (file)
        fclose(file);
    found[strcspn(found, "\n")] = '\0';
    return is_read && strcmp(found, name) == 0;
}
