// The C API from several threads, and in a forked child. CI also runs it under ThreadSanitizer.
#include "diagnostics/conformance/samples.h"
#include "os/system.h"
#include "support/surroundings.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WIDTH = 128, N_ROWS = 40, N_ROUNDS = 6 };

static const char text[] = "g = const f32 [128]\nw = const f16 [128,128]\nx = input f32 [128,40]\n"
                           "b = exp g\nn = norm x eps=1\nm = matmul w n\na = add m b\n"
                           "y = softmax a\noutput y\n";

typedef struct user {
    rig_device *device;
    const rig_graph *graph;
    uint64_t seed;
    float y[N_ROUNDS][N_ROWS][WIDTH];
    rig_status status;
    rig_why why;
} user;

static rig_status run_once(rig_program *program, user *self, int round) {
    uint64_t seed = self->seed + round;
    uint16_t w[WIDTH * WIDTH];
    float x[N_ROWS * WIDTH];
    for (int i = 0; i < WIDTH * WIDTH; i++)
        w[i] = (uint16_t)(0x2000 + rig_random_below(&seed, 0x1000));
    for (int i = 0; i < N_ROWS * WIDTH; i++)
        x[i] = (float)rig_random_below(&seed, 7) - 3;
    RIG_TRY(rig_program_write(program, "w", w, sizeof w, &self->why));
    RIG_TRY(rig_program_write(program, "x", x, sizeof x, &self->why));
    RIG_TRY(rig_program_run(program, &self->why));
    return rig_program_read(program, "y", self->y[round], sizeof self->y[round], &self->why);
}

static void *use(void *argument) {
    user *self = argument;
    for (int round = 0; round < N_ROUNDS && self->status == RIG_OK; round += 2) {
        rig_program *program;
        self->status = rig_program_compile(self->device, self->graph, &program, &self->why);
        for (int i = 0; i < 2 && self->status == RIG_OK; i++)
            self->status = run_once(program, self, round + i);
        rig_program_free(program);
    }
    return NULL;
}

TEST(two_threads_that_share_a_device_get_the_answers_that_each_gets_alone) {
    static const char *const names[] = {"cpu", "ref", "rknpu-sim"};
    static user alone[2], together[2];
    set_variables("OUTRIGGER_PLACE=all");
    for (int d = 0; d < 3; d++) {
        user first = {device_named(names[d]), parsed(text), .seed = 1};
        pthread_t threads[2];
        uint64_t n_launches = counter("launches");
        for (int i = 0; i < 2; i++, first.seed += 100) {
            alone[i] = together[i] = first;
            assert_int_equal(pthread_create(&threads[i], NULL, use, &together[i]), 0);
        }
        for (int i = 0; i < 2; i++)
            pthread_join(threads[i], NULL);
        assert_true(counter("launches") - n_launches >= (uint64_t)2 * N_ROUNDS);
        for (int i = 0; i < 2; i++) {
            use(&alone[i]);
            last_why = together[i].why;
            expect_ok(together[i].status);
            assert_true(alone[i].y[N_ROUNDS - 1][N_ROWS - 1][0] > 0);
            assert_memory_equal(alone[i].y, together[i].y, sizeof alone[i].y);
        }
    }
}

static int thread_count(void) {
    char line[256];
    int count = 0;
    FILE *file = present(fopen("/proc/self/status", "re"));
    while (fgets(line, sizeof line, file))
        if (strncmp(line, "Threads:", strlen("Threads:")) == 0)
            count = (int)strtol(line + strlen("Threads:"), NULL, 10);
    fclose(file);
    return count;
}

static bool carries_on(rig_program *program, user *self) {
    self->seed--;
    return run_once(program, self, 1) == RIG_OK &&
           memcmp((char *)self->y[0], (char *)self->y[1], sizeof self->y[0]) == 0;
}

static bool carries_on_with_threads(rig_program *program, user *self) {
    return carries_on(program, self) && (thread_count() > 1) == (rig_processor_count() > 1);
}

static bool is_told_why_not(rig_program *program, user *self) {
    return run_once(program, self, 1) == RIG_INVALID && strstr(self->why.text, "forked");
}

// Whatever the child did, it frees everything, and the parent carries on.
static void expect_in_child(const char *name, bool (*holds)(rig_program *, user *)) {
    static user self;
    set_variables("OUTRIGGER_PLACE=all");
    self = (user){device_named(name), .seed = 2};
    rig_program *program = compiled(self.device, text);
    expect_ok(run_once(program, &self, 0));
    pid_t child = fork();
    if (child == 0) {
        alarm(300);
        bool is_well = holds(program, &self);
        rig_program_free(program);
        rig_device_close(self.device);
        _exit(!is_well);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    assert_true(carries_on(program, &self));
}

TEST(forked_child_carries_on_with_threads_of_its_own) {
#if defined(__SANITIZE_THREAD__)
    skip(); // which cannot follow a thread started after a fork
#endif
    expect_in_child("cpu", carries_on_with_threads);
    expect_in_child("ref", carries_on);
}

TEST(forked_child_is_refused_a_device_that_stays_with_its_parent) {
    expect_in_child("rknpu-sim", is_told_why_not);
#if !defined(__SANITIZE_THREAD__) // whose build leaves out the simulator
    expect_in_child("et-sim", is_told_why_not);
#endif
}
