#include "frontends/ggml/observer/observer.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { LONG_RECORD = 32 << 20, MOST_REMEMBERED = 1 << 16 };

static int file = -1;
static atomic_size_t run_bytes;

static void open_record(void) {
    const char *path = getenv(RIG_RECORD_VARIABLE);
    file = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
}

void rig_record(rig_chunk_kind kind, uint64_t graph, const void *head, size_t head_size,
                const void *rest, size_t rest_size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static const char zeros[8];
    pthread_once(&once, open_record);
    size_t padding = -(head_size + rest_size) % sizeof zeros;
    rig_chunk chunk = {kind, head_size + rest_size + padding, graph, getpid(),
                       (int32_t)syscall(SYS_gettid)};
    struct iovec parts[] = {{&chunk, sizeof chunk},
                            {(void *)head, head_size},
                            {(void *)rest, rest_size},
                            {(void *)zeros, padding}};
    if (writev(file, parts, 4) > 0 && kind == RIG_CHUNK_RUN)
        run_bytes += chunk.size;
}

bool rig_record_is_long(void) {
    return run_bytes > LONG_RECORD;
}

// A number that finds no room stays news, which only makes the record longer.
bool rig_is_news(uint64_t number) {
    static _Atomic uint64_t known[MOST_REMEMBERED];
    for (uint64_t i = 0; i < 16; i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&known[(number + i) % MOST_REMEMBERED], &found, number))
            return true;
        if (found == number)
            return false;
    }
    return true;
}
