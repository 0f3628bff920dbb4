#include "fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// clang-format off
#define EACH_TARGET(F)                                                                             \
    F(graph) F(case) F(flags) F(settings) F(shires) F(scenario) F(pattern) F(names) F(costs)       \
    F(cache) F(system) F(image) F(record) F(question) F(safetensors) F(ppm)
// clang-format on
#define DECLARE(name) extern const fuzz_target fuzz_##name;
#define POINT_TO(name) &fuzz_##name,

EACH_TARGET(DECLARE)
const fuzz_target *const fuzz_targets[] = {EACH_TARGET(POINT_TO) NULL};

static char *current, heard[1 << 12];
static size_t current_size;

size_t fuzz_sample(const fuzz_target *target, uint64_t number, char out[FUZZ_ROOM]) {
    if (target->make_sample)
        return target->make_sample(number, out);
    uint64_t count = 1;
    while (target->samples[count])
        count++;
    return snprintf(out, FUZZ_ROOM, "%s", target->samples[number % count]);
}

// The copy has no room to spare, so that the sanitizers see a read beyond it. They write to the
// descriptor of stderr, and so are still heard while the stream is ours.
bool fuzz_take(const fuzz_target *target, const void *input, size_t size) {
    FILE *out = stdout, *err = stderr, *listener = fmemopen(heard, sizeof heard - 1, "w");
    current = calloc(size + 1, 1);
    REQUIRE(listener && current, "no memory");
    memcpy(current, input, current_size = size);
    *heard = '\0';
    stdout = stderr = listener;
    bool is_accepted = size < FUZZ_ROOM && target->take(current, size);
    fuzz_set(NULL, NULL);
    stdout = out;
    stderr = err;
    fclose(listener);
    free(current);
    return is_accepted;
}

void fuzz_fail(const char *promise, const char *detail) {
    dprintf(STDERR_FILENO, "broken: %s\n%s\nThe input has %zu bytes, and starts:\n%s\n", promise,
            detail, current_size, current ? current : "");
    abort();
}

const char *fuzz_heard(void) {
    fflush(stderr);
    return heard;
}

const char *fuzz_file(const void *bytes, size_t size) {
    static char path[32];
    static int file = -1;
    if (file < 0)
        snprintf(path, sizeof path, "/proc/self/fd/%d", file = memfd_create("input", MFD_CLOEXEC));
    REQUIRE(ftruncate(file, 0) == 0 && pwrite(file, bytes, size, 0) == (ssize_t)size, path);
    return path;
}

void fuzz_set(const char *name, const char *value) {
    static char entry[FUZZ_ROOM + 64];
    static const char *last;
    if (last)
        unsetenv(last);
    last = name;
    if (name && snprintf(entry, sizeof entry, "%s=%s", name, value) > 0)
        putenv(entry);
}
