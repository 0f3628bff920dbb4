// `outrigger compile`. It allocates no tensors, so a graph of any size can be looked at.
#include "cli/cli.h"
#include "os/reading.h"
#include "passes/dump.h"
#include "passes/passes.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_SIZE = 64 << 20 };

static rig_status read_graph(const char *path, rig_graph **out_graph, rig_why *why) {
    char *text;
    size_t size;
    RIG_TRY(rig_read_file(path, MAX_FILE_SIZE, &text, &size, why));
    rig_status status;
    if (size == 0)
        status = rig_fail(why, RIG_INVALID, "it is empty");
    else if (strlen(text) < size)
        status = rig_fail(why, RIG_INVALID,
                          "it holds a zero byte, so is not a graph in text form; if it is UTF-16, "
                          "save it as UTF-8");
    else
        status = rig_graph_parse(text, out_graph, why);
    free(text);
    return status;
}

static rig_status print_plan(const rig_graph *graph, rig_device *device, const rig_options *options,
                             rig_why *why) {
    // A dump of a host's graph may hold opaque nodes, which need a place but are never run.
    rig_device host = {.name = "host"};
    rig_target target = rig_target_of(device, &host, options);
    rig_plan *plan;
    RIG_TRY(rig_compile(graph, &target, &plan, why));
    int n_kernels = 0, n_folded = 0;
    for (int i = 0; i < plan->graph->n_nodes; i++) {
        const rig_node *node = plan->graph->nodes[i];
        *(node->notes->place == RIG_AT_BIND ? &n_folded : &n_kernels) += !node->joined;
    }
    char *text = rig_print_compiled(plan->graph, &target);
    rig_graph_free(plan->graph);
    if (!text)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to print the result");
    printf("%s# nodes: %d; kernels: %d each run, %d once\n", text, graph->n_nodes, n_kernels,
           n_folded);
    free(text);
    return RIG_OK;
}

int rig_command_compile(const rig_arguments *arguments) {
    if (!arguments->file) {
        rig_log("compile needs a file that holds a graph, or - for standard input");
        return RIG_EXIT_USAGE;
    }
    rig_chosen chosen;
    rig_why why;
    if (!rig_holds(rig_open_chosen(&chosen, &why), &why))
        return RIG_EXIT_USAGE;
    rig_graph *graph = NULL;
    int status = 0;
    if (chosen.count > 1) {
        rig_log("compile takes one device, and was given %d", chosen.count);
        status = RIG_EXIT_USAGE;
    } else if (read_graph(arguments->file, &graph, &why) != RIG_OK ||
               print_plan(graph, chosen.devices[0], &chosen.settings.options, &why) != RIG_OK) {
        rig_log("%s: %s", rig_tail_of(arguments->file).text, why.text);
        status = RIG_EXIT_FAILED;
    }
    rig_graph_free(graph);
    rig_close_chosen(&chosen);
    return status;
}
