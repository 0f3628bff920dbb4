#include "diagnostics/conformance/suite.h"

#include "diagnostics/conformance/agreement.h"
#include "diagnostics/conformance/compare.h"
#include "drivers/drivers.h"
#include "ir/ops.h"
#include "util/checksum.h"

// The first node that the device did not take, or NULL.
static const rig_node *find_declined(const rig_program *program) {
    const rig_graph *graph = program->plan->graph;
    for (int i = 0; i < graph->n_nodes; i++)
        if (graph->nodes[i]->notes->place != RIG_ON_DEVICE)
            return graph->nodes[i];
    return NULL;
}

// The second round shows whether the device notices new weights, and has more threads.
static rig_verdict judge(const rig_suite *suite, uint64_t seed, rig_program *tested,
                         rig_program *trusted, rig_why *why) {
    const rig_node *declined = find_declined(tested);
    if (declined) {
        rig_say(why, "%s", declined->notes->why_placed);
        return RIG_DECLINED;
    }
    tested->session->poison = true;
    rig_program_set_threads(trusted, 1);
    for (int n_threads = 1; n_threads <= 3; n_threads += 2) {
        rig_program_set_threads(tested, n_threads);
        if (rig_compare_programs(tested, trusted, suite->tolerance, suite->magnitude, &seed, why) !=
            RIG_OK)
            return RIG_FAILED;
    }
    if (!tested->session->has_given_back)
        return RIG_PASSED;
    rig_say(why, "the device accepted the work, then gave it back to the CPU");
    return RIG_FAILED;
}

void rig_run_case(rig_suite *suite, const char *text) {
    const rig_conformance *self = (rig_conformance *)suite;
    // Seeded by the text, so that a new op or type does not change other cases' samples.
    uint64_t seed = rig_checksum(text, strlen(text));
    rig_why why = {""};
    rig_outcome outcome = {suite->family, text, RIG_FAILED, why.text, 0};
    rig_graph *graph;
    rig_program *tested = NULL, *trusted = NULL;
    if (rig_graph_parse(text, &graph, &why) == RIG_OK &&
        rig_program_compile_with(self->device, graph,
                                 &(rig_options){.place_all = true, .strict = true}, &tested,
                                 &why) == RIG_OK &&
        rig_program_compile_with(self->reference, graph, &rig_literal_options, &trusted, &why) ==
            RIG_OK) {
        rig_stated_error(self->device, tested->plan->graph, &outcome.stated_error);
        outcome.verdict = judge(suite, seed, tested, trusted, &why);
    }
    rig_program_free(tested);
    rig_program_free(trusted);
    rig_graph_free(graph);
    self->tell(self->data, &outcome);
}

rig_status rig_run_conformance(rig_device *device, rig_outcome_fn *tell, void *data, rig_why *why) {
    rig_conformance self = {
        .suite.run = rig_run_case, .device = device, .tell = tell, .data = data};
    const rig_driver *other = device->driver == &rig_ref_driver ? &rig_cpu_driver : &rig_ref_driver;
    RIG_TRY(rig_device_open_driver(other, 0, &self.reference, why));
    for (rig_op op = 0; op < RIG_OP_COUNT; op++)
        if (rig_ops[op]->cases)
            rig_ops[op]->cases(&self.suite);
    rig_device_close(self.reference);
    return RIG_OK;
}
