#include "base/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

double rig_seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int rig_processor_count(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void rig_system_path(const char *path, char *out, size_t size) {
    const char *root = getenv("OUTRIGGER_SYSROOT");
    snprintf(out, size, "%s%s", root ? root : "", path);
}

// This code is either in lib, or in a program one folder away.
void rig_own_library_path(const char *name, char *out, size_t size) {
    static const char anchor;
    char self[PATH_MAX];
    Dl_info found;
    bool is_library = dladdr(&anchor, &found) && strstr(found.dli_fname, ".so") &&
                      realpath(found.dli_fname, self);
    if (!is_library && !realpath("/proc/self/exe", self))
        strcpy(self, "./");
    *strrchr(self, '/') = '\0';
    snprintf(out, size, "%s/%s%s", self, is_library ? "" : "../lib/", name);
}

bool rig_start_thread(pthread_t *out_thread, void *(*function)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    // A blocked fault would end the process without the host's own handler.
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGFPE);
    sigdelset(&all, SIGILL);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20); // musl's default is too small for kernels
    bool has_started = pthread_create(out_thread, &attributes, function, argument) == 0;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

// Finds the first line of a file that starts with `key`, and gives the rest of it.
static bool find_line(const char *path, const char *key, char *rest, size_t size) {
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[PATH_MAX];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    if (found) {
        line[strcspn(line, "\n")] = '\0';
        snprintf(rest, size, "%s", line + strlen(key));
    }
    return found;
}

static size_t read_number(const char *folder, const char *name, const char *key, size_t otherwise) {
    char path[PATH_MAX + 64], rest[PATH_MAX], *end;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (!find_line(path, key, rest, sizeof rest))
        return otherwise;
    size_t number = strtoull(rest, &end, 10);
    return end == rest ? otherwise : number;
}

// Any group from ours up to the root may set a limit.
static void apply_group_limits(size_t *available, size_t *total) {
    static const char root[] = "/sys/fs/cgroup";
    char folder[sizeof root + PATH_MAX] = "/sys/fs/cgroup";
    find_line("/proc/self/cgroup", "0::", folder + strlen(root), PATH_MAX);
    for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = '\0') {
        size_t limit = read_number(folder, "memory.max", "", SIZE_MAX);
        if (limit >= *total)
            continue;
        // File pages count towards the limit too, but give way when memory is wanted.
        size_t used = read_number(folder, "memory.stat", "anon ", 0);
        size_t left = used < limit ? limit - used : 0;
        *total = limit;
        if (left < *available)
            *available = left;
    }
}

void rig_host_memory(size_t *out_free, size_t *out_total) {
    size_t page = sysconf(_SC_PAGESIZE);
    size_t unused = page * sysconf(_SC_AVPHYS_PAGES);
    *out_total = page * sysconf(_SC_PHYS_PAGES);
    *out_free = 1024 * read_number("/proc", "meminfo", "MemAvailable:", unused / 1024);
    apply_group_limits(out_free, out_total);
}

void *rig_pages_alloc(size_t size) {
    void *pages =
        mmap(NULL, size ? size : 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void rig_pages_free(void *pages, size_t size) {
    if (pages)
        munmap(pages, size ? size : 1);
}

void rig_prefer_huge_pages(void *pages, size_t size) {
    madvise(pages, size, MADV_HUGEPAGE);
}

bool rig_is_mapped_file(const void *bytes, size_t size) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    // Advice on part of a mapping splits its line, so neighbouring lines are followed.
    uintptr_t next = (uintptr_t)bytes, end = next + size;
    for (char line[PATH_MAX + 128]; next < end && fgets(line, sizeof line, maps);) {
        char *rest;
        uintptr_t from = strtoull(line, &rest, 16);
        uintptr_t to = *rest == '-' ? strtoull(rest + 1, &rest, 16) : 0;
        if (from <= next && next < to && strncmp(rest, " r--s ", 6) == 0 && strchr(rest, '/'))
            next = to;
    }
    fclose(maps);
    return next >= end;
}

void rig_drop_mapped_pages(const void *bytes, size_t size) {
    size_t page = sysconf(_SC_PAGESIZE), skipped = (page - (uintptr_t)bytes % page) % page;
    if (size >= skipped + page)
        madvise((char *)bytes + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}

bool rig_scratch_reserve(rig_scratch *scratch, size_t size) {
    if (scratch->bytes && size <= scratch->size)
        return true;
    rig_scratch_free(scratch);
    size_t with_room = size + size / 4 + 4096; // sizes creep up as a context fills
    scratch->bytes = rig_pages_alloc(with_room);
    if (!scratch->bytes)
        return false;
    scratch->size = with_room;
    rig_prefer_huge_pages(scratch->bytes, with_room);
    return true;
}

void rig_scratch_free(rig_scratch *scratch) {
    rig_pages_free(scratch->bytes, scratch->size);
    *scratch = (rig_scratch){0};
}

void rig_absolute_path(const char *path, char *out, size_t size) {
    char folder[PATH_MAX];
    bool is_relative = path[0] != '/' && getcwd(folder, sizeof folder);
    snprintf(out, size, "%s%s%s", is_relative ? folder : "", is_relative ? "/" : "", path);
}

static bool write_directly(const char *path, int flags, const char *text, size_t left) {
    int file = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);
    if (file < 0)
        return false;
    fcntl(file, F_SETFL, O_APPEND); // only opening a pipe must not wait

    while (left > 0) {
        ssize_t written = write(file, text, left);
        if (written < 0 && errno != EINTR)
            break;
        if (written > 0) {
            text += written;
            left -= written;
        }
    }
    return close(file) == 0 && left == 0;
}

rig_status rig_write_file(const char *path, const void *bytes, size_t size, rig_why *why) {
    char target[PATH_MAX], temporary[PATH_MAX + 32];
    struct stat found;
    int error = 0;
    if (stat(path, &found) == 0 && !S_ISREG(found.st_mode)) {
        // Renaming would replace a device or a pipe, such as /dev/null, with a file.
        error = write_directly(path, O_NONBLOCK, bytes, size) ? 0 : errno;
    } else {
        if (!realpath(path, target))
            snprintf(target, sizeof target, "%s", path);
        snprintf(temporary, sizeof temporary, "%s.%ld.part", target, (long)getpid());
        if (!write_directly(temporary, O_CREAT | O_TRUNC | O_NOFOLLOW, bytes, size) ||
            rename(temporary, target) != 0) {
            error = errno;
            unlink(temporary);
        }
    }
    if (error)
        return rig_fail(why, RIG_INVALID, "cannot write %s: %s", path, strerror(error));
    return RIG_OK;
}

rig_status rig_write_text(const char *path, char *text, rig_why *why) {
    rig_status status = text ? rig_write_file(path, text, strlen(text), why)
                             : rig_fail(why, RIG_NO_MEMORY, "no memory to write %s", path);
    free(text);
    return status;
}

rig_status rig_read_file(const char *path, size_t limit, char **out_bytes, size_t *out_size,
                         rig_why *why) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    int error = file ? 0 : errno;
    char *bytes = NULL;
    size_t size = 0;
    for (size_t room = 1 << 16; file && !error && size <= limit && (!bytes || !feof(file));
         room *= 2) {
        char *larger = realloc(bytes, room + 1);
        bytes = larger ? larger : bytes;
        size += larger ? fread(bytes + size, 1, room - size, file) : 0;
        error = !larger ? ENOMEM : ferror(file) ? errno : 0;
    }
    if (file)
        fclose(file);
    *out_bytes = NULL;
    if (error || !bytes || size > limit) {
        free(bytes);
        return error ? rig_fail(why, RIG_INVALID, "%s", strerror(error))
                     : rig_fail(why, RIG_INVALID, "it is over the limit of %zu MiB", limit >> 20);
    }
    bytes[size] = '\0';
    *out_bytes = bytes;
    *out_size = size;
    return RIG_OK;
}

rig_status rig_check_writable(const char *path, rig_why *why) {
    struct stat found;
    int error = 0;
    if (stat(path, &found) == 0 && !S_ISREG(found.st_mode)) {
        error = S_ISDIR(found.st_mode) ? EISDIR : access(path, W_OK) == 0 ? 0 : errno;
    } else {
        char trial[PATH_MAX + 32];
        snprintf(trial, sizeof trial, "%s.%ld.part", path, (long)getpid());
        error = write_directly(trial, O_CREAT | O_NOFOLLOW, "", 0) ? 0 : errno;
        unlink(trial);
    }
    return error ? rig_fail(why, RIG_INVALID, "cannot write %s: %s", path, strerror(error))
                 : RIG_OK;
}
