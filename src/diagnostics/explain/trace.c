// A timeline in the Trace Event format, which Perfetto opens.
#include "diagnostics/explain/reasons.h"
#include "diagnostics/explain/views.h"

#include <inttypes.h>

static void name_event(const rig_graph_view *g, const rig_event *event, char *name, size_t size) {
    const rig_kernel_view *kernel = rig_kernel_of(g, event);
    int split = g->schedule.decisions[event->node].split;
    if (event->kind == RIG_EVENT_RUN)
        snprintf(name, size, "graph %d", g->number);
    else if (event->kind == RIG_EVENT_SPLIT)
        snprintf(name, size, "split %d on %s", split + 1,
                 rig_backend_name(g, g->schedule.splits[split].backend));
    else if (event->kind != RIG_EVENT_KERNELS || !kernel)
        snprintf(name, size, "%s",
                 event->kind == RIG_EVENT_PREPARE ? "prepare"
                 : event->kind == RIG_EVENT_COPY  ? "copy"
                                                  : "kernels");
    else if ((kernel += event->n_kernels - 1)->node == RIG_NONE)
        snprintf(name, size, "%s on %s", kernel->seen.op, kernel->seen.device);
    else
        snprintf(name, size, "%s (%s on %s)", g->nodes[kernel->node].label, kernel->seen.op,
                 kernel->seen.device);
}

void rig_write_trace(rig_text *text, const rig_question *question) {
    static const char *const categories[] = {"graph", "split", "prepare", "copy", "kernel"};
    const rig_observation *o = question->observation;
    rig_text_add(text, "{\"displayTimeUnit\": \"ms\", \"traceEvents\": [");
    for (int r = 0; r < o->n_runs; r++) {
        const rig_run_view *run = &o->runs[r];
        for (const rig_event *event = run->events; event < run->events + run->n_events; event++) {
            // Whole nanoseconds, so that an event never seems to outlast the one that holds it.
            int64_t start = (int64_t)(1e9 * event->start),
                    end = (int64_t)(1e9 * (event->start + event->seconds) + 0.5);
            char name[160];
            name_event(run->graph, event, name, sizeof name);
            rig_text_add(text,
                         "%s\n{\"ph\": \"X\", \"cat\": \"%s\", \"pid\": %d, \"tid\": %d, \"ts\": "
                         "%.3f, \"dur\": %.3f, \"args\": {\"bytes\": %" PRIu64 "}, \"name\": ",
                         r || event > run->events ? "," : "", categories[event->kind],
                         run->chunk->process, run->chunk->thread, (double)start / 1e3,
                         (double)(end > start + 2 ? end - start - 2 : 0) / 1e3, event->bytes);
            rig_text_add_json(text, name);
            rig_text_add(text, "}");
        }
    }
    rig_text_add(text, "]}\n");
}
