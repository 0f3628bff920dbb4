// Two threads load the plugin at once, and then keep making, using and freeing contexts that share
// one device and its weights. It is meant for ThreadSanitizer.
//
//     OUTRIGGER_DEVICE=D two_contexts LIBGGML
#include "diagnostics/explain/report.h"
#include "frontends/ggml/plugin.h"
#include "ggml/contexts/network.h"

enum { N_ROUNDS = 5 };

static answer trusted[N_STEPS];
static model weights;
static pthread_barrier_t both;

static void converse(int n_threads) {
    context own;
    require(open_context(&own, &weights, n_threads), "a context opens");
    for (int step = 0; step < N_STEPS; step++) {
        answer found;
        size_t free, total;
        require(take_step(&own, step, &found) == GGML_SUCCESS, "a graph runs");
        require(agrees(&found, &trusted[step]), "the answer is the host's");
        weights.device->get_memory(weights.device, &free, &total);
    }
    close_context(&own);
}

static void *serve(void *is_first) {
    ggml_device *device = load_plugin();
    require(device, "the plugin loads");
    // New weights each time, so that both contexts want them packed at the same moment.
    for (int round = 0; round < N_ROUNDS; round++) {
        require(!is_first || load_model(&weights, device), "the model loads");
        pthread_barrier_wait(&both);
        converse(2);
        require(rig_report_write("/dev/null", NULL) == RIG_OK, "the report is written");
        converse(is_first ? 1 : 3);
        pthread_barrier_wait(&both);
        if (is_first)
            free_model(&weights);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t second;
    require(argc == 2, "libggml is named");
    find_answers(open_libggml(argv[1]), trusted);
    pthread_barrier_init(&both, NULL, 2);
    require(pthread_create(&second, NULL, serve, NULL) == 0, "a thread starts");
    serve(&second);
    pthread_join(second, NULL);
    const char *name = ((rig_ggml_device *)weights.device)->device->name;
    require(nodes_run_on(name) > 0 && nodes_run_on("host") > 0,
            "the device and the host both work");
    return 0;
}
