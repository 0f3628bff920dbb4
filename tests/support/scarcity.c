#include "support/scarcity.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

static atomic_int n_asked, first_refused, n_held;
static atomic_bool is_lasting;

void start_scarcity(int nth, bool lasts) {
    n_asked = 0;
    is_lasting = lasts;
    first_refused = nth;
}

bool end_scarcity(void) {
    int nth = atomic_exchange(&first_refused, 0);
    return nth > 0 && n_asked >= nth;
}

int resources_held(void) {
    return n_held;
}

static bool grant(bool is_new) {
    int number = ++n_asked, nth = first_refused;
    if (nth > 0 && (is_lasting ? number >= nth : number == nth)) {
        errno = ENOMEM;
        return false;
    }
    n_held += is_new;
    return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size), *__real_aligned_alloc(size_t alignment, size_t size);
void __real_free(void *block);
void *__real_mmap(void *at, size_t size, int protection, int flags, int file, off_t offset);
int __real_munmap(void *at, size_t size);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*function)(void *), void *argument);
int __real_pthread_join(pthread_t thread, void **result);

void *__wrap_malloc(size_t size) {
    return grant(true) ? __real_malloc(size) : NULL;
}

void *__wrap_calloc(size_t count, size_t size) {
    return grant(true) ? __real_calloc(count, size) : NULL;
}

void *__wrap_realloc(void *old, size_t size) {
    return grant(!old) ? __real_realloc(old, size) : NULL;
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    return grant(true) ? __real_aligned_alloc(alignment, size) : NULL;
}

void __wrap_free(void *block) {
    n_held -= block != NULL;
    __real_free(block);
}

void *__wrap_mmap(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    return grant(true) ? __real_mmap(at, size, protection, flags, file, offset) : MAP_FAILED;
}

int __wrap_munmap(void *at, size_t size) {
    n_held--;
    return __real_munmap(at, size);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*function)(void *), void *argument) {
    return grant(true) ? __real_pthread_create(thread, attributes, function, argument) : EAGAIN;
}

int __wrap_pthread_join(pthread_t thread, void **result) {
    n_held--;
    return __real_pthread_join(thread, result);
}
// NOLINTEND(bugprone-reserved-identifier)
