// Prints how many bytes a second THREADS threads can read from memory, for compare.py.
#include "check.h"
#include "cli/bench.h"
#include "runtime/session.h"

#include <stdlib.h>

int main(int argc, char **argv) {
    int n_threads = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 0;
    if (n_threads < 1) {
        fprintf(stderr, "usage: bench-bandwidth THREADS\n");
        return 2;
    }
    rig_device *cpu;
    rig_session *session;
    double rate;
    check(rig_device_open("cpu", &cpu, &why));
    check(rig_session_new(cpu, NULL, &(rig_options){0}, &session, &why));
    rig_session_set_threads(session, n_threads);
    check(
        rig_measure_reading(cpu->state, &session->context, rig_size_beyond_caches(), &rate, &why));
    printf("%.0f\n", rate);
    rig_session_free(session);
    rig_device_close(cpu);
    return 0;
}
