#include "support/npu.h"

#include "diagnostics/conformance/agreement.h"
#include "diagnostics/conformance/compare.h"

static rig_status open_and_compile(const char *name, const rig_graph *graph,
                                   const rig_options *options, rig_program **out_program,
                                   rig_why *why) {
    rig_device *device;
    *out_program = NULL;
    RIG_TRY(rig_device_open(name, &device, why));
    rig_status status = rig_program_compile_with(device, graph, options, out_program, why);
    if (status != RIG_OK)
        rig_device_close(device);
    return status;
}

rig_status try_npu_program(const char *text, rig_program **out_program, rig_why *why) {
    rig_graph *graph;
    expect_ok(rig_graph_parse(text, &graph, &last_why));
    rig_status status =
        open_and_compile("rknpu-sim", graph, &(rig_options){.place_all = true}, out_program, why);
    rig_graph_free(graph);
    return status;
}

rig_program *npu_program(const char *text) {
    rig_program *program;
    expect_ok(try_npu_program(text, &program, &last_why));
    return present(program);
}

void free_npu_program(rig_program *program) {
    rig_device *device = program->session->target.devices[RIG_ON_DEVICE];
    rig_program_free(program);
    rig_device_close(device);
    assert_int_equal(counter("sim_misuses"), 0);
}

void expect_right_answers(rig_program *program) {
    static uint64_t seed;
    rig_program *trusted;
    expect_ok(open_and_compile("cpu", program->graph, &rig_literal_options, &trusted, &last_why));
    program->session->poison = true;
    rig_status status = rig_compare_programs(program, trusted, RIG_AS_INT8, 1, &seed, &last_why);
    free_npu_program(present(trusted));
    expect_ok(status);
}

uint64_t nodes_run_by(const char *device) {
    return rig_counter_named(RIG_COUNT_NODES, device)->value;
}
