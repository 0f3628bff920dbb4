#include "diagnostics/conformance/suite.h"

#include "diagnostics/conformance/agreement.h"
#include "diagnostics/conformance/capture.h"
#include "diagnostics/conformance/compare.h"
#include "drivers/drivers.h"
#include "ir/ops.h"
#include "os/writing.h"
#include "util/checksum.h"

#include <unistd.h>

rig_status rig_open_reference(const rig_device *device, rig_device **out_reference, rig_why *why) {
    const rig_driver *other = device->driver == &rig_ref_driver ? &rig_cpu_driver : &rig_ref_driver;
    return rig_device_open_driver(other, 0, out_reference, why);
}

static rig_status compile(rig_device *device, const char *text, const rig_options *options,
                          rig_program **out_program, rig_why *why) {
    rig_graph *graph;
    RIG_TRY(rig_graph_parse(text, &graph, why));
    rig_status status = rig_program_compile_with(device, graph, options, out_program, why);
    rig_graph_free(graph);
    return status;
}

static const rig_options on_the_device = {.place_all = true, .strict = true};

static bool is_taken(const rig_program *program, bool is_shared, rig_why *why) {
    const rig_graph *graph = program->plan->graph;
    int n_taken = 0;
    for (int i = graph->n_nodes - 1; i >= 0; i--) {
        const rig_node_notes *notes = graph->nodes[i]->notes;
        n_taken += notes->place == RIG_ON_DEVICE;
        if (notes->place != RIG_ON_DEVICE)
            rig_say(why, "%s", notes->why_placed);
    }
    return n_taken == graph->n_nodes || (is_shared && n_taken > 0);
}

// The second round shows whether the device notices new weights, and has more threads.
static bool agrees(rig_program *tested, rig_device *reference, const char *text,
                   const rig_test_case *given, rig_why *why) {
    // Seeded by the text, so that a new op or type does not change other cases' samples.
    uint64_t seed = rig_checksum(text, strlen(text));
    rig_program *trusted = NULL;
    rig_status status = compile(reference, text, &rig_literal_options, &trusted, why);
    tested->session->poison = true;
    for (int n_threads = 1; n_threads <= 3 && status == RIG_OK; n_threads += 2) {
        rig_program_set_threads(trusted, 1);
        rig_program_set_threads(tested, n_threads);
        status =
            rig_compare_programs(tested, trusted, given->tolerance, given->magnitude, &seed, why);
    }
    rig_program_free(trusted);
    return status == RIG_OK &&
           (!tested->session->has_given_back ||
            rig_decline(why, "the device accepted the work, then gave it back to the CPU"));
}

// As a host's graphs do, the second finds the plan of the first and binds it again.
static bool inherit_plan(rig_program *heir, rig_program *earlier, rig_device *reference,
                         const rig_test_case *given, rig_why *why) {
    if (!agrees(earlier, reference, given->earlier, given, why))
        return false;
    rig_session *own = heir->session;
    heir->session = earlier->session;
    earlier->session = own;
    rig_session_unbind(heir->session);
    return rig_program_bind(heir, why) == RIG_OK;
}

rig_finding rig_judge_case(rig_device *device, rig_device *reference, const rig_test_case *given) {
    rig_finding found = {.verdict = RIG_FAILED};
    rig_program *tested = NULL, *earlier = NULL;
    if (compile(device, given->text, &on_the_device, &tested, &found.why) != RIG_OK ||
        (given->earlier &&
         compile(device, given->earlier, &on_the_device, &earlier, &found.why) != RIG_OK)) {
        rig_program_free(tested);
        return found;
    }
    rig_stated_error(device, tested->plan->graph, &found.stated_error);
    if (!is_taken(tested, given->is_shared, &found.why) ||
        (earlier && !is_taken(earlier, false, &found.why)))
        found.verdict = RIG_DECLINED;
    else if (!reference ||
             ((!earlier || inherit_plan(tested, earlier, reference, given, &found.why)) &&
              agrees(tested, reference, given->text, given, &found.why)))
        found = (rig_finding){RIG_PASSED, .stated_error = found.stated_error};
    rig_program_free(tested);
    rig_program_free(earlier);
    return found;
}

typedef struct recorder {
    rig_watcher watcher; // first, so that its callback can find the whole
    rig_device *device;
    const char *path;
    rig_capture capture;
    bool has_found;
} recorder;

static void record_region(rig_watcher *watcher, rig_moment moment, const rig_step *step,
                          int n_done) {
    (void)n_done;
    recorder *self = (recorder *)watcher;
    if (self->has_found || step->place != RIG_ON_DEVICE)
        return;
    if (moment == RIG_BEFORE_RUN) {
        rig_capture_free(&self->capture);
        if (rig_capture_region(&self->capture, self->device, &step->region, NULL) != RIG_OK ||
            rig_write_file(self->path, self->capture.text, self->capture.size, NULL) != RIG_OK)
            rig_capture_free(&self->capture);
    } else if (moment == RIG_AFTER_RUN && self->capture.text) {
        self->has_found =
            rig_capture_replay(&self->capture, self->device, NULL) == RIG_DEVICE_ERROR;
        if (!self->has_found)
            unlink(self->path);
    }
}

void rig_save_wrong_region(rig_device *device, rig_device *reference, const rig_test_case *given,
                           const char *path) {
    recorder self = {.watcher.see = record_region, .device = device, .path = path};
    rig_options plain = on_the_device;
    plain.skipped = "layout"; // which the text form cannot hold
    rig_program *tested = NULL;
    if (compile(device, given->text, &plain, &tested, NULL) != RIG_OK)
        return;
    tested->session->watchers = &self.watcher;
    agrees(tested, reference, given->text, given, NULL);
    rig_program_free(tested);
    rig_capture_free(&self.capture);
}

void rig_run_case(rig_suite *suite, const char *text) {
    const rig_conformance *self = (rig_conformance *)suite;
    rig_finding found =
        rig_judge_case(self->device, self->reference,
                       &(rig_test_case){suite->family, text, .tolerance = suite->tolerance,
                                        .magnitude = suite->magnitude});
    self->tell(self->data, &(rig_outcome){suite->family, text, found.verdict, found.why.text});
}

rig_status rig_run_conformance(rig_device *device, rig_outcome_fn *tell, void *data, rig_why *why) {
    rig_conformance self = {
        .suite.run = rig_run_case, .device = device, .tell = tell, .data = data};
    RIG_TRY(rig_open_reference(device, &self.reference, why));
    for (rig_op op = 0; op < RIG_OP_COUNT; op++)
        if (rig_ops[op]->cases)
            rig_ops[op]->cases(&self.suite);
    rig_device_close(self.reference);
    return RIG_OK;
}
