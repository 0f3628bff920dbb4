#include "os/writing.h"

#include "os/system.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int rig_make_folders(const char *path) {
    char folder[PATH_MAX];
    int error = 0;
    for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/')) != NULL;) {
        if (snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path) >= PATH_MAX)
            return ENAMETOOLONG;
        if (mkdir(folder, 0777) != 0 && errno != EEXIST && !error)
            error = errno;
    }
    return error;
}

// This and the next three return 0 or an error number.
static int write_all(int file, const char *bytes, size_t left) {
    while (left > 0) {
        ssize_t written = write(file, bytes, left);
        if (written < 0 && errno != EINTR)
            return errno;
        if (written > 0) {
            bytes += written;
            left -= written;
        }
    }
    return 0;
}

static int write_directly(const char *path, int flags, const char *bytes, size_t size) {
    int file = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);
    if (file < 0)
        return errno;
    fcntl(file, F_SETFL, O_APPEND); // only opening a pipe must not wait
    int error = write_all(file, bytes, size);
    return close(file) == 0 || error ? error : errno;
}

// The file gets its name only when it is whole, so a process that is killed leaves nothing.
static int write_then_name(const char *path, const char *bytes, size_t size) {
    char folder[PATH_MAX], unnamed[64];
    const char *slash = strrchr(path, '/');
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    int file = open(folder, O_WRONLY | O_CLOEXEC | O_TMPFILE, 0666);
    if (file < 0)
        return errno;
    snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", file);
    int error = write_all(file, bytes, size);
    if (!error && linkat(AT_FDCWD, unnamed, AT_FDCWD, path, AT_SYMLINK_FOLLOW) != 0)
        error = errno;
    close(file);
    return error;
}

// With NULL `bytes`, only checks that the file could be replaced. Signals are blocked while the
// temporary file exists, though another of a host's threads may still take one.
static int replace_file(const char *path, const char *bytes, size_t size) {
    char target[PATH_MAX], temporary[PATH_MAX + 32];
    if (!realpath(path, target))
        snprintf(target, sizeof target, "%s", path);
    snprintf(temporary, sizeof temporary, "%s.%ld.part", target, (long)syscall(SYS_gettid));
    sigset_t before;
    rig_block_signals(&before);
    int error = write_then_name(temporary, bytes, size);
    if (error) // not every file system has unnamed files
        error = write_directly(temporary, O_CREAT | O_TRUNC | O_NOFOLLOW, bytes, size);
    if (!error && bytes && rename(temporary, target) != 0)
        error = errno;
    if (error || !bytes)
        unlink(temporary);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static rig_status status_of_write(const char *path, int error, rig_why *why) {
    return error ? rig_fail(why, RIG_INVALID, "cannot write %s: %s", rig_tail_of(path).text,
                            strerror(error))
                 : RIG_OK;
}

rig_status rig_write_file(const char *path, const void *bytes, size_t size, rig_why *why) {
    struct stat found;
    // Renaming would replace a device or a pipe, such as /dev/null, with a file.
    bool is_special = stat(path, &found) == 0 && !S_ISREG(found.st_mode);
    int error = is_special ? write_directly(path, O_NONBLOCK, bytes, size)
                           : replace_file(path, bytes ? bytes : "", size);
    return status_of_write(path, error, why);
}

rig_status rig_write_text(const char *path, char *text, rig_why *why) {
    rig_status status = text ? rig_write_file(path, text, strlen(text), why)
                             : rig_fail(why, RIG_NO_MEMORY, "no memory to write %s", path);
    free(text);
    return status;
}

rig_status rig_check_writable(const char *path, rig_why *why) {
    struct stat found;
    int error;
    if (stat(path, &found) == 0 && !S_ISREG(found.st_mode))
        error = S_ISDIR(found.st_mode) ? EISDIR : access(path, W_OK) == 0 ? 0 : errno;
    else
        error = replace_file(path, NULL, 0);
    return status_of_write(path, error, why);
}

static void resolve(const char *path, char *out_path) {
    if (realpath(path, out_path))
        return;
    char folder[PATH_MAX];
    const char *name = basename(path);
    snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
    size_t length = realpath(folder, out_path) ? strlen(out_path) : 0;
    snprintf(out_path + length, PATH_MAX - length, "/%s", length ? name : path);
}

bool rig_is_same_file(const char *a, const char *b) {
    char first[PATH_MAX], second[PATH_MAX];
    resolve(a, first);
    resolve(b, second);
    return strcmp(first, second) == 0;
}
