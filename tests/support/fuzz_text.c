#include "support/fuzz_text.h"

#include "api/program.h"
#include "ir/ops.h"

#include <stdlib.h>
#include <string.h>

int n_fuzzed_graphs;

static void require(bool holds, const char *text, const rig_why *why) {
    if (holds)
        return;
    fprintf(stderr, "%s\n%s\n", why->text, text);
    abort();
}

static bool is_small(const rig_graph *graph) {
    bool small = true;
    for (int i = 0; i < graph->n_tensors; i++)
        for (int axis = 0; axis < RIG_RANK; axis++)
            small &= rig_elements(graph->tensors[i]) < 1 << 14 &&
                     graph->tensors[i]->shape[axis] < 1 << 14;
    for (int i = 0; i < graph->n_nodes; i++) {
        const rig_node *node = graph->nodes[i];
        const int32_t *size = node->params.window.size;
        small &= node->op != RIG_OP_OPAQUE &&
                 (node->op != RIG_OP_POOL || (int64_t)size[0] * size[1] < 1024);
    }
    return small;
}

// Whatever the verifier lets through must be safe to run, which the sanitizers then check.
static void compile_and_run(const rig_graph *graph, const char *name, const char *text) {
    rig_device *device;
    rig_program *program;
    rig_why why;
    require(rig_device_open(name, &device, &why) == RIG_OK, text, &why);
    require(rig_program_compile(device, graph, &program, &why) == RIG_OK ||
                strstr(why.text, "two tensors") || strstr(why.text, "given an index"),
            text, &why);
    if (program) {
        rig_program_set_threads(program, 1);
        require(rig_program_run(program, &why) == RIG_OK || strstr(why.text, "given an index"),
                text, &why);
    }
    rig_program_free(program);
    rig_device_close(device);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    rig_graph *graph = NULL, *again = NULL;
    rig_why why = {""};
    if (text && rig_graph_parse(text, &graph, &why) != RIG_OK)
        require(strncmp(why.text, "line ", 5) == 0, text, &why);
    char *printed = graph ? rig_graph_print(graph) : NULL;
    if (printed) {
        n_fuzzed_graphs++;
        require(rig_graph_parse(printed, &again, &why) == RIG_OK &&
                    again->n_nodes == graph->n_nodes,
                printed, &why);
        for (int i = 0; i < 2 && is_small(graph); i++)
            compile_and_run(graph, i ? "ref" : "cpu", text);
    }
    rig_graph_free(graph);
    rig_graph_free(again);
    free(printed);
    free(text);
    return 0;
}
