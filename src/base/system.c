#include "base/system.h"

#include "base/text.h"
#include "base/variables.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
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
    const char *root = rig_variable("OUTRIGGER_SYSROOT");
    snprintf(out, size, "%s%s", root ? root : "", path);
}

// This code is either in lib, or in a program one folder away.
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

static void block_signals(sigset_t *out_before) {
    sigset_t all;
    sigfillset(&all);
    // A blocked fault would end the process without the host's own handler.
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGFPE);
    sigdelset(&all, SIGILL);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_BLOCK, &all, out_before);
}

static atomic_uint n_forks;

static void count_fork(void) {
    n_forks++;
}

__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

unsigned rig_generation(void) {
    return atomic_load_explicit(&n_forks, memory_order_relaxed);
}

bool rig_start_thread(pthread_t *out_thread, void *(*function)(void *), void *argument) {
    sigset_t before;
    block_signals(&before);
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
    if (*out_free > *out_total)
        *out_free = *out_total;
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

// Some emulators take the advice without following it, which the first byte shows.
void rig_pages_clear(void *pages, size_t size) {
    volatile char *first = pages;
    *first = 1;
    if (madvise(pages, size, MADV_DONTNEED) != 0 || *first != 0)
        memset(pages, 0, size);
}

static bool is_all_zeros(const char *bytes, size_t size) {
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

void rig_pages_copy_sparsely(char *to, const char *from, size_t size) {
    size_t page = sysconf(_SC_PAGESIZE), done = 0;
    for (size_t start = (page - (uintptr_t)to % page) % page, end; start < size;
         start = end + page) {
        for (end = start; end + page <= size && is_all_zeros(from + end, page);)
            end += page;
        if (end == start)
            continue;
        memcpy(to + done, from + done, start - done);
        rig_pages_clear(to + start, end - start);
        done = end;
    }
    memcpy(to + done, from + done, size - done);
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

// With no `bytes` it only finds out whether it could. Signals wait while the temporary name exists,
// though in a host another thread may take one.
static int replace_file(const char *path, const char *bytes, size_t size) {
    char target[PATH_MAX], temporary[PATH_MAX + 32];
    if (!realpath(path, target))
        snprintf(target, sizeof target, "%s", path);
    snprintf(temporary, sizeof temporary, "%s.%ld.part", target, (long)syscall(SYS_gettid));
    sigset_t before;
    block_signals(&before);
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
