#include "os/paths.h"

#include "os/variables.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void rig_system_path(const char *path, char *out, size_t size) {
    const char *root = rig_variable("OUTRIGGER_SYSROOT");
    snprintf(out, size, "%s%s", root ? root : "", path);
}

// This code runs either from a library in lib/, or from a program in a folder beside lib/.
void rig_own_library_path(const char *name, char *out, size_t size) {
    static const char anchor;
    char self[PATH_MAX];
    Dl_info found;
    bool is_library = dladdr(&anchor, &found) && strstr(basename(found.dli_fname), ".so") &&
                      realpath(found.dli_fname, self);
    if (!is_library && !realpath("/proc/self/exe", self))
        strcpy(self, "./");
    *strrchr(self, '/') = '\0';
    snprintf(out, size, "%s/%s%s", self, is_library ? "" : "../lib/", name);
}

void rig_absolute_path(const char *path, char *out, size_t size) {
    char folder[PATH_MAX];
    bool is_relative = path[0] != '/' && getcwd(folder, sizeof folder);
    snprintf(out, size, "%s%s%s", is_relative ? folder : "", is_relative ? "/" : "", path);
}
