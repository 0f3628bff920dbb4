// Finds out what a command names.
#include "cli/launch.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_program(const char *path, char *out_path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0 &&
           realpath(path, out_path);
}

bool rig_find_program(const char *name, char *out_path) {
    if (strchr(name, '/'))
        return is_program(name, out_path);
    for (const char *list = getenv("PATH"); list;) {
        char path[2 * PATH_MAX];
        int length = (int)strcspn(list, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, list, length ? "/" : "", name);
        if (is_program(path, out_path))
            return true;
        list = list[length] ? list + length + 1 : NULL;
    }
    return false;
}

bool rig_is_model_file(const char *path) {
    struct stat status;
    char magic[4] = "";
    int file =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    bool is_read = file >= 0 && read(file, magic, sizeof magic) == sizeof magic;
    if (file >= 0)
        close(file);
    return is_read && memcmp(magic, "GGUF", sizeof magic) == 0;
}

bool rig_is_recent_ollama(const char *name) {
    char path[PATH_MAX], server[PATH_MAX + 64];
    if (strcmp(basename(name), "ollama") != 0 || !rig_find_program(name, path))
        return false;
    *strrchr(path, '/') = '\0';
    snprintf(server, sizeof server, "%s/../lib/ollama/llama-server", path);
    return access(server, X_OK) == 0;
}
