// Times compiling a Llama-shaped graph for cpu, and binding its plan to new sizes.
#include "check.h"
#include "cli/bench.h"
#include "drivers/drivers.h"
#include "engine/evaluate.h"
#include "os/system.h"
#include "passes/passes.h"
#include "runtime/memory.h"
#include "util/text.h"

#include <stdlib.h>

enum { NODES_IN_A_LAYER = 20, ROUNDS = 51 };

// @ is the layer's number, < that of the layer before, and $ the number of tokens.
static const char layer[] =
    "g@ = const f32 [64]\n wq@ = const q4_0 [64,64]\n wk@ = const q4_0 [64,32]\n"
    "wv@ = const q4_0 [64,32]\n wo@ = const q4_0 [64,64]\n wg@ = const q4_0 [64,128]\n"
    "wu@ = const q4_0 [64,128]\n wd@ = const q4_0 [128,64]\n"
    "kc@ = state f16 [32,256]\n vc@ = state f16 [32,256]\n"
    "n@ = norm x<\n a@ = mul n@ g@\n"
    "q@ = matmul wq@ a@\n qh@ = reshape q@ [32,2,$]\n qr@ = rope qh@ at dims=32\n"
    "k@ = matmul wk@ a@\n kh@ = reshape k@ [32,1,$]\n kr@ = rope kh@ at dims=32\n"
    "v@ = matmul wv@ a@\n kf@ = reshape kr@ [32,$]\n"
    "ks@ = copy kf@ into kc@ rows at\n vs@ = copy v@ into vc@ rows at\n"
    "qp@ = permute qr@ [0,2,1]\n h@ = attention qp@ kc@ vc@ mask\n hf@ = reshape h@ [64,$]\n"
    "o@ = matmul wo@ hf@\n r@ = add o@ x<\n m@ = norm r@\n b@ = mul m@ g@\n"
    "f@ = matmul wg@ b@\n u@ = matmul wu@ b@\n s@ = glu f@ u@\n"
    "d@ = matmul wd@ s@\n e@ = mul d@ 0.5\n x@ = add e@ r@\n";

// As in a host, every tensor that can be seen from outside is in one buffer.
static rig_graph *make_graph(int n_nodes, int n_tokens, rig_memory *memory) {
    rig_text text = {0};
    rig_text_add(&text, "x0 = input f32 [64,%d]\nat = input i32 [%d]\nmask = input f16 [256,%d]\n",
                 n_tokens, n_tokens, n_tokens);
    for (int i = 1; i <= n_nodes / NODES_IN_A_LAYER; i++) {
        for (const char *c = layer; *c; c++) {
            int number = *c == '@' ? i : *c == '<' ? i - 1 : *c == '$' ? n_tokens : -1;
            rig_text_add(&text, number < 0 ? "%c" : "%d", number < 0 ? *c : number);
        }
    }
    rig_text_add(&text, "output x%d\n", n_nodes / NODES_IN_A_LAYER);
    char *whole = rig_text_finish(&text);
    rig_graph *graph;
    check(rig_graph_parse(whole ? whole : "no memory", &graph, &why));
    free(whole);
    size_t offset = 0;
    for (int i = 0; i < graph->n_values; i++) {
        if (graph->values[i]->role == RIG_ROLE_PRIVATE)
            continue;
        graph->values[i]->memory = memory;
        graph->values[i]->offset = offset;
        offset += 1 << 14;
    }
    return graph;
}

static void measure(rig_device *device, rig_memory *memory, int n_nodes) {
    rig_graph *graphs[2] = {make_graph(n_nodes, 5, memory), make_graph(n_nodes, 17, memory)};
    rig_session *session;
    check(rig_session_new(device, NULL, &(rig_options){0}, &session, &why));
    double compiling[ROUNDS], binding[ROUNDS];
    rig_plan *plan;
    for (int round = 0; round < ROUNDS; round++) {
        double start = rig_seconds_now();
        check(rig_compile(graphs[0], &session->target, &plan, &why));
        compiling[round] = rig_seconds_now() - start;
        rig_graph_free(plan->graph);
    }
    for (int round = 0; round < ROUNDS; round++) {
        double start = rig_seconds_now();
        check(rig_plan_for(session, graphs[round % 2], 1 + round, &plan, &why));
        binding[round] = rig_seconds_now() - start;
    }
    printf("| %d | %.2f ms | %.0f us |\n", graphs[0]->n_nodes, 1e3 * rig_median(compiling, ROUNDS),
           1e6 * rig_median(binding, ROUNDS));
    rig_session_free(session);
    rig_graph_free(graphs[0]);
    rig_graph_free(graphs[1]);
}

int main(void) {
    rig_device *device;
    rig_memory *memory;
    check(rig_device_open_alone(&rig_cpu_driver, 0, &device, &why));
    check(rig_memory_new(device, NULL, 1 << 27, &memory, &why));
    printf("| Nodes | Compile | Bind to new sizes |\n|---|---|---|\n");
    for (int n_nodes = 1000; n_nodes <= 10000; n_nodes += n_nodes == 1000 ? 2000 : 7000)
        measure(device, memory, n_nodes);
    printf("\n");
    rig_memory_free(memory);
    rig_device_close(device);
    return 0;
}
