#include "diagnostics/conformance/cases.h"
#include "diagnostics/conformance/compare.h"
#include "drivers/drivers.h"

// The first node that the device did not take, or NULL.
static const rig_node *find_declined(const rig_program *program) {
    const rig_graph *graph = program->plan->graph;
    for (int i = 0; i < graph->n_nodes; i++)
        if (graph->nodes[i]->notes->place != RIG_ON_DEVICE)
            return graph->nodes[i];
    return NULL;
}

static double largest_stated_error(const rig_device *device, const rig_graph *graph) {
    double largest = 0;
    for (int i = 0; i < graph->n_nodes; i++) {
        rig_offer offer;
        if (rig_device_accepts(device, graph->nodes[i], &offer, NULL) && offer.error > largest)
            largest = offer.error;
    }
    return largest;
}

// The second round shows whether the device notices new weights, and has more threads.
static rig_verdict judge(rig_suite *suite, rig_program *tested, rig_program *trusted,
                         rig_why *why) {
    const rig_node *declined = find_declined(tested);
    if (declined) {
        rig_say(why, "%s", declined->notes->why_placed);
        return RIG_DECLINED;
    }
    tested->session->poison = true;
    rig_program_set_threads(trusted, 1);
    for (int n_threads = 1; n_threads <= 3; n_threads += 2) {
        rig_program_set_threads(tested, n_threads);
        if (rig_compare_programs(tested, trusted, suite->tolerance, suite->magnitude, &suite->seed,
                                 why) != RIG_OK)
            return RIG_FAILED;
    }
    if (!tested->session->has_given_back)
        return RIG_PASSED;
    rig_say(why, "the device accepted the work, then gave it back to the CPU");
    return RIG_FAILED;
}

void rig_case(rig_suite *suite, const char *format, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    rig_why why = {""};
    rig_outcome outcome = {suite->family, text, RIG_FAILED, why.text, 0};
    rig_graph *graph;
    rig_program *tested = NULL, *trusted = NULL;
    if (rig_graph_parse(text, &graph, &why) == RIG_OK &&
        rig_program_compile_with(suite->device, graph,
                                 &(rig_options){.place_all = true, .strict = true}, &tested,
                                 &why) == RIG_OK &&
        rig_program_compile_with(suite->reference, graph, &rig_literal_options, &trusted, &why) ==
            RIG_OK) {
        outcome.stated_error = largest_stated_error(suite->device, tested->plan->graph);
        outcome.verdict = judge(suite, tested, trusted, &why);
    }
    rig_program_free(tested);
    rig_program_free(trusted);
    rig_graph_free(graph);
    suite->tell(suite->data, &outcome);
}

rig_status rig_run_conformance(rig_device *device, rig_outcome_fn *tell, void *data, rig_why *why) {
    rig_suite suite = {.device = device, .tell = tell, .data = data};
    const rig_driver *other = device->driver == &rig_ref_driver ? &rig_cpu_driver : &rig_ref_driver;
    RIG_TRY(rig_device_open_driver(other, 0, &suite.reference, why));
    rig_elementwise_cases(&suite);
    rig_movement_cases(&suite);
    rig_row_cases(&suite);
    rig_matmul_cases(&suite);
    rig_attention_cases(&suite);
    rig_image_cases(&suite);
    rig_model_sized_cases(&suite);
    rig_extreme_cases(&suite);
    rig_device_close(suite.reference);
    return RIG_OK;
}
