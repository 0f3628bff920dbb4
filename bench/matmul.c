// Times an F32 matmul on opencl, in our kernel and in CLBlast, turn and turn about.
//
//     bench-matmul const|input LENGTH ROWS TOKENS ROUNDS
//
// Each round prints the two speeds in GFLOP/s, CLBlast's first. The operands stay on the device.
#include "check.h"
#include "diagnostics/conformance/samples.h"
#include "engine/program.h"
#include "ir/ops.h"
#include "os/system.h"

#include <stdlib.h>

static rig_program *compile(const rig_graph *graph, bool uses_library) {
    rig_device *device;
    rig_program *program;
    setenv("OUTRIGGER_CLBLAST", uses_library ? "on" : "off", 1);
    check(rig_device_open("opencl", &device, &why));
    check(rig_program_compile(device, graph, &program, &why));
    const rig_node *node = program->plan->graph->nodes[0];
    if (node->notes->place != RIG_ON_DEVICE || (node->rule != NULL) != uses_library)
        check(rig_fail(&why, RIG_UNSUPPORTED, "%s", rig_program_print(program)));
    uint64_t seed = 1;
    for (int i = 0; i < 2; i++) {
        const rig_value *value = graph->values[i];
        char *sample = malloc(value->size);
        check(sample ? RIG_OK : rig_fail(&why, RIG_NO_MEMORY, "no memory for an operand"));
        rig_fill_sample(graph, value, 1, &seed, sample);
        check(rig_program_write(program, value->whole->name, sample, value->size, &why));
        free(sample);
    }
    check(rig_program_run(program, &why));
    return program;
}

static double speed_of(rig_program *program) {
    double start = rig_seconds_now(), seconds;
    int n_runs = 0;
    for (; (seconds = rig_seconds_now() - start) < 0.2; n_runs++)
        check(rig_program_run(program, &why));
    return n_runs * rig_node_operations(program->graph->nodes[0]) / seconds / 1e9;
}

int main(int argc, char **argv) {
    if (argc != 6)
        check(rig_fail(&why, RIG_INVALID, "usage: bench-matmul const|input K N M ROUNDS"));
    char text[256];
    snprintf(text, sizeof text,
             "w = %s f32 [%s,%s]\nx = input f32 [%s,%s]\ny = matmul w x\noutput y\n", argv[1],
             argv[2], argv[3], argv[2], argv[4]);
    rig_graph *graph;
    check(rig_graph_parse(text, &graph, &why));
    rig_program *theirs = compile(graph, true), *ours = compile(graph, false);
    for (long round = strtol(argv[5], NULL, 10); round > 0; round--) {
        double first = speed_of(theirs);
        printf("%g %g\n", first, speed_of(ours));
    }
    return 0;
}
