// Refuses each of the plugin's requests for memory or a thread in turn, in a process of its own:
// that one alone, and then all from there on. Whatever fails must say why and work when it is tried
// again, with the right answer, on the same device, and without holding more in the end.
//
//     OUTRIGGER_DEVICE=D no_memory LIBGGML
#include "diagnostics/explain/report.h"
#include "frontends/ggml/plugin.h"
#include "ggml/contexts/network.h"
#include "support/scarcity.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct outcome {
    bool has_refused, has_failed;
    int n_held;
    uint64_t n_nodes; // that the device ran once memory was plentiful
} outcome;

static answer trusted[N_STEPS];
static outcome *shared; // with the parent
static int messages;    // a file that takes the child's standard error

static const char *what_was_said(void) {
    static char text[1 << 14];
    ssize_t length = pread(messages, text, sizeof text - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    return text;
}

static void note_failure(void) {
    shared->has_refused = shared->has_failed = true;
    require(end_scarcity(), "nothing fails without a cause, or twice");
    const char *line = strstr(what_was_said(), "outrigger: ");
    require(line && (strstr(line, "memory") || strstr(line, "allocate")), "the cause is named");
}

#define UNTIL_IT_WORKS(attempt)                                                                    \
    while (!(attempt))                                                                             \
    note_failure()

static bool steps_right(context *own, int step) {
    answer found;
    int status = take_step(own, step, &found);
    require(status == GGML_SUCCESS || status == GGML_ALLOC_FAILED, "the status is about memory");
    require(status != GGML_SUCCESS || agrees(&found, &trusted[step]), "the answer is the host's");
    return status == GGML_SUCCESS;
}

static bool writes_report(void) {
    rig_why why;
    bool is_written = rig_report_write("/dev/null", &why) == RIG_OK;
    if (!is_written)
        fprintf(stderr, "outrigger: %s\n", why.text);
    return is_written;
}

static ggml_device *use_everything(void) {
    ggml_device *device;
    model weights;
    context own;
    UNTIL_IT_WORKS(device = load_plugin());
    UNTIL_IT_WORKS(load_model(&weights, device));
    UNTIL_IT_WORKS(open_context(&own, &weights, 2));
    for (int step = 0; step < N_STEPS; step++) {
        if (step == N_STEPS - 1)
            rig_backend_profile(own.backend); // as `outrigger explain` does
        UNTIL_IT_WORKS(steps_right(&own, step));
    }
    UNTIL_IT_WORKS(writes_report());
    close_context(&own);
    free_model(&weights);
    return device;
}

static void be_the_child(int nth, bool lasts) {
    dup2(messages, STDERR_FILENO);
    alarm(900);
    start_scarcity(nth, lasts);
    const char *name = ((rig_ggml_device *)use_everything())->device->name;
    shared->has_refused |= end_scarcity();
    uint64_t n_nodes = nodes_run_on(name);
    use_everything();
    shared->n_nodes = nodes_run_on(name) - n_nodes;
    shared->n_held = resources_held();
    if (nth == 0) {
        use_everything();
        require(resources_held() == shared->n_held,
                "one more model and context leave nothing more");
    }
    require(shared->n_nodes > 0 && nodes_run_on("host") > 0, "the device and the host both work");
    _exit(0);
}

// `usual` is NULL for the run that finds it.
static outcome try_in_child(int nth, bool lasts, const outcome *usual, int *n_faults) {
    *shared = (outcome){0};
    messages = memfd_create("messages", MFD_CLOEXEC);
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        be_the_child(nth, lasts);
    waitpid(child, &status, 0);
    int n_leaked = usual ? shared->n_held - usual->n_held : 0;
    if (status != 0 || n_leaked > 0 || (usual && shared->n_nodes < usual->n_nodes)) {
        fprintf(stderr, "request %d%s: status %#x, %d leaked, %d nodes on the device\n%s\n", nth,
                lasts ? " and on" : "", status, n_leaked, (int)shared->n_nodes, what_was_said());
        shared->has_refused = true;
        ++*n_faults;
    }
    close(messages);
    return *shared;
}

int main(int argc, char **argv) {
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(argc == 2 && shared != MAP_FAILED, "libggml is named");
    find_answers(open_libggml(argv[1]), trusted);
    int n_faults = 0, n_failures = 0, nth = 1;
    try_in_child(0, false, NULL, &n_faults); // fills any cache of kernels
    outcome usual = try_in_child(0, false, NULL, &n_faults);
    for (; n_faults < 12 && usual.n_nodes > 0; nth++) {
        outcome once = try_in_child(nth, false, &usual, &n_faults);
        if (!once.has_refused)
            break;
        n_failures += once.has_failed;
        // After a failure the next attempt has plenty, so only what carried on can go differently.
        if (!once.has_failed)
            n_failures += try_in_child(nth, true, &usual, &n_faults).has_failed;
    }
    printf("{\"requests\": %d, \"failures\": %d}\n", nth - 1, n_failures);
    return n_faults > 0;
}
