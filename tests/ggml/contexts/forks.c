// Forks after the host's threads have run nodes that we handed back. The child and its own child go
// on with the parent's context and with a new one, and free them.
//
//     forks LIBGGML
#include "ggml/contexts/network.h"
#include "os/system.h"

#include <dirent.h>
#include <sys/wait.h>

static answer trusted[N_STEPS];
static model weights;

static void take_steps(context *own, int first, int end) {
    for (int step = first; step < end; step++) {
        answer found;
        require(take_step(own, step, &found) == GGML_SUCCESS && agrees(&found, &trusted[step]),
                "the answer is the host's");
    }
}

static int count_threads(void) {
    DIR *threads = opendir("/proc/self/task");
    require(threads, "the threads can be listed");
    int count = 0;
    for (const struct dirent *each; (each = readdir(threads)) != NULL;)
        count += each->d_name[0] != '.';
    closedir(threads);
    return count;
}

static void in_child(void (*function)(context *), context *inherited) {
    pid_t child = fork();
    if (child == 0) {
        alarm(120); // turns a hang into a failure
        function(inherited);
        _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    require(status == 0, "the child finishes");
}

static void carry_on(context *inherited) {
    take_steps(inherited, 1, 2);
    require(count_threads() > 1 || rig_processor_count() == 1, "the child starts threads");
    take_steps(inherited, 2, N_STEPS);
    close_context(inherited);
}

static void start_afresh(context *inherited) {
    context own;
    require(open_context(&own, &weights, 2), "a context opens");
    take_steps(&own, 0, 2);
    in_child(carry_on, &own);
    close_context(&own);
    close_context(inherited);
}

int main(int argc, char **argv) {
    require(argc == 2, "libggml is named");
    find_answers(open_libggml(argv[1]), trusted);
    ggml_device *device = load_plugin();
    context own;
    require(device && load_model(&weights, device) && open_context(&own, &weights, 2),
            "a context opens");
    take_steps(&own, 0, 2);
    require(nodes_run_on("host") > 0, "a node is handed back");
    in_child(carry_on, &own);
    in_child(close_context, &own);
    in_child(start_afresh, &own);
    take_steps(&own, 2, N_STEPS);
    return 0;
}
