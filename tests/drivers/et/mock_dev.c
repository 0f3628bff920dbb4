// Preloaded, this lists the folder that MOCK_DEV names in place of /dev, and answers for any card's
// device node as the kernel's driver does when another process has it open.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_mocked(int folder, const char *path, int flags, va_list rest) {
    if (strncmp(path, "/dev/et", strlen("/dev/et")) == 0) {
        errno = EBUSY;
        return -1;
    }
    const char *found = strcmp(path, "/dev") == 0 ? getenv("MOCK_DEV") : path;
    return (int)syscall(SYS_openat, folder, found, flags, flags & O_CREAT ? va_arg(rest, int) : 0);
}

int open(const char *file, int oflag, ...) {
    va_list rest;
    va_start(rest, oflag);
    int descriptor = open_mocked(AT_FDCWD, file, oflag, rest);
    va_end(rest);
    return descriptor;
}

int openat(int fd, const char *file, int oflag, ...) {
    va_list rest;
    va_start(rest, oflag);
    int descriptor = open_mocked(fd, file, oflag, rest);
    va_end(rest);
    return descriptor;
}

DIR *opendir(const char *name) {
    int descriptor = open(name, O_RDONLY | O_DIRECTORY);
    return descriptor < 0 ? NULL : fdopendir(descriptor);
}
