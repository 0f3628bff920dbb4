// Has the host's abort callback stop each graph at every point where it is asked. The graph must
// say that it stopped, and give the right answer when it is run again.
//
//     OUTRIGGER_DEVICE=D stops LIBGGML
#include "frontends/ggml/plugin.h"
#include "ggml/contexts/network.h"

#include <stdatomic.h>

static atomic_int n_until_stop;

static bool is_time_to_stop(void *unused) {
    (void)unused;
    return --n_until_stop <= 0;
}

// Returns false once the conversation is over before the nth question.
static bool stop_once(ggml_device *device, int nth, const answer trusted[N_STEPS]) {
    model weights;
    context own;
    require(load_model(&weights, device) && open_context(&own, &weights, 2), "a context opens");
    rig_backend_set_abort_callback(own.backend, is_time_to_stop, NULL);
    n_until_stop = nth;
    bool has_stopped = false;
    for (int step = 0; step < N_STEPS && !has_stopped; step++) {
        answer found;
        int status = take_step(&own, step, &found);
        has_stopped = n_until_stop <= 0;
        require(status == (has_stopped ? GGML_ABORTED : GGML_SUCCESS), "it stops when it is told");
        if (has_stopped) {
            rig_backend_set_abort_callback(own.backend, NULL, NULL);
            require(take_step(&own, step, &found) == GGML_SUCCESS, "it runs again");
        }
        require(agrees(&found, &trusted[step]), "the answer is the host's");
    }
    close_context(&own);
    free_model(&weights);
    return has_stopped;
}

int main(int argc, char **argv) {
    static answer trusted[N_STEPS];
    require(argc == 2, "libggml is named");
    find_answers(open_libggml(argv[1]), trusted);
    ggml_device *device = load_plugin();
    require(device, "the plugin loads");
    int nth = 1;
    while (stop_once(device, nth, trusted))
        nth++;
    require(nodes_run_on(((rig_ggml_device *)device)->device->name) > 0, "the device works");
    printf("{\"stops\": %d}\n", nth - 1);
    return 0;
}
