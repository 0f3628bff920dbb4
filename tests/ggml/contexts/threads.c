// Runs a graph, and prints the cores that each thread of the process then keeps to.
//
//     threads LIBGGML ours|handed-back THREADS [MASK STRICT]...
//
// Each mask, in hexadecimal, is that of a pool of the host's. The graph is run with each in
// turn, as llama.cpp has one pool for prompts and another for single tokens.
#include "frontends/ggml/plugin.h"
#include "ggml/contexts/network.h"

#include <dirent.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

static ggml_slot extension(ggml_device *cpu, const char *name) {
    return cpu->registry->get_proc_address(cpu->registry, name);
}

static void give_pool(ggml_device *cpu, ggml_backend *backend, uint64_t mask, bool is_strict) {
    struct {
        bool mask[512];
        int n_threads, priority, poll;
        bool is_strict, is_paused;
    } params = {.n_threads = 1, .is_strict = is_strict, .is_paused = true};
    for (int core = 0; core < 64; core++)
        params.mask[core] = mask >> core & 1;
    void *pool = ((void *(*)(void *))extension(cpu, "ggml_threadpool_new"))(&params);
    ((void (*)(ggml_backend *, void *))extension(cpu, "ggml_backend_cpu_set_threadpool"))(backend,
                                                                                          pool);
}

static void print_threads(void) {
    DIR *threads = opendir("/proc/self/task");
    require(threads, "the threads can be listed");
    for (const struct dirent *each; (each = readdir(threads)) != NULL;) {
        cpu_set_t cores;
        pid_t thread = (pid_t)strtol(each->d_name, NULL, 10);
        if (thread == 0 || sched_getaffinity(thread, sizeof cores, &cores) != 0)
            continue;
        uint64_t mask = 0;
        for (int core = 0; core < 64; core++)
            mask |= (uint64_t)(CPU_ISSET(core, &cores) != 0) << core;
        printf("%llx ", (unsigned long long)mask);
    }
    closedir(threads);
    putchar('\n');
}

// Large enough to be shared among threads. The second node may be one that we do not know.
static void negate_twice(ggml_device *device, ggml_backend *backend, bool hands_back) {
    enum { F32 = 0, COUNT = 1 << 18 };
    static float values[COUNT];
    ggml_tensor *(*negate)(void *, ggml_tensor *) =
        (ggml_tensor * (*)(void *, ggml_tensor *)) rig_host_symbol("ggml_neg");
    void *tensors = rig_host.init((ggml_context_params){64 << 10, NULL, true});
    ggml_tensor *x = rig_host.new_tensor_1d(tensors, F32, COUNT);
    ggml_tensor *y = negate(tensors, x), *z = negate(tensors, y);
    x->flags |= GGML_INPUT;
    z->params.ints[GGML_MAX_PARAMS - 1] = hands_back;
    ggml_graph *graph = rig_host.new_graph_custom(tensors, 8, false);
    ((void (*)(ggml_graph *, ggml_tensor *))rig_host_symbol("ggml_build_forward_expand"))(graph, z);
    ggml_buffer *buffer = ((ggml_buffer * (*)(void *, ggml_buffer_type *)) rig_host_symbol(
        "ggml_backend_alloc_ctx_tensors_from_buft"))(tensors, device->get_buffer_type(device));
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)i;
    rig_host.backend_tensor_set(x, values, 0, sizeof values);
    require(rig_host.backend_graph_compute(backend, graph) == GGML_SUCCESS, "the graph runs");
    for (int i = 0; i < COUNT; i++)
        require(((const float *)z->data)[i] == values[i], "the answer is right");
    rig_host.backend_buffer_free(buffer);
    rig_host.free(tensors);
}

int main(int argc, char **argv) {
    require(argc >= 4 && argc % 2 == 0, "the arguments are as above");
    ggml_device *cpu = open_libggml(argv[1]), *device = load_plugin();
    require(device, "the plugin loads");
    ggml_backend *ours = device->init_backend(device, NULL), *hosts = cpu->init_backend(cpu, NULL);
    rig_backend_set_threads(ours, atoi(argv[3]));
    bool hands_back = strcmp(argv[2], "handed-back") == 0;
    for (int i = 4; i == 4 || i < argc; i += 2) {
        if (i < argc)
            give_pool(cpu, hosts, strtoull(argv[i], NULL, 16), atoi(argv[i + 1]));
        negate_twice(device, ours, hands_back);
        print_threads();
    }
    require(nodes_run_on("cpu") > 0 && (nodes_run_on("host") > 0) == hands_back, "both sides work");
    return 0;
}
