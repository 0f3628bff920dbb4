// ThreadSanitizer cannot see the order that OpenMP's library keeps among the host's threads, which
// also run our kernels. So its two calls that give that order are caught here, and declared.
#if defined(__SANITIZE_THREAD__)
#include "frontends/ggml/symbols.h"

#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

typedef struct team {
    void (*function)(void *data);
    void *data;
    char start, end, barriers[2];
} team;

static _Thread_local team *own_team;
static _Thread_local unsigned n_barriers;

// RIG_NEXT would add calls that the sanitizer takes for synchronisation.
static ggml_slot real(const char *name) {
    return (ggml_word){.pointer = dlsym(RTLD_NEXT, name)}.slot;
}

static void take_part(void *argument) {
    team *members = argument;
    __tsan_acquire(&members->start);
    own_team = members;
    n_barriers = 0;
    members->function(members->data);
    own_team = NULL;
    __tsan_release(&members->end);
}

RIG_EXPORTED void GOMP_parallel(void (*function)(void *), void *data, unsigned count,
                                unsigned flags) {
    team members = {function, .data = data};
    __tsan_release(&members.start);
    ((void (*)(void (*)(void *), void *, unsigned, unsigned))real("GOMP_parallel"))(
        take_part, &members, count, flags);
    __tsan_acquire(&members.end);
}

// Two in turn, or a slow thread would seem to follow what a fast one did after the barrier.
RIG_EXPORTED void GOMP_barrier(void) {
    char *barrier = own_team ? &own_team->barriers[n_barriers++ % 2] : NULL;
    if (barrier)
        __tsan_release(barrier);
    real("GOMP_barrier")();
    if (barrier)
        __tsan_acquire(barrier);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer chooses this name
RIG_EXPORTED const char *__tsan_default_suppressions(void) {
    return "called_from_lib:libgomp.so\n";
}
#endif
