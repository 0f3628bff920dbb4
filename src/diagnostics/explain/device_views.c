// What `explain` tells the author of one of Outrigger's drivers.
#include "diagnostics/explain/causes.h"
#include "diagnostics/explain/reasons.h"
#include "diagnostics/explain/views.h"
#include "diagnostics/explain/what_if.h"
#include "util/util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

rig_estimate rig_saving_of(const rig_forecast *forecast, int gap, bool is_alone) {
    const rig_estimate *before =
        is_alone || gap == 0 ? &forecast->now : &forecast->gaps[gap - 1].in_order;
    const rig_estimate *after =
        is_alone ? &forecast->gaps[gap].alone : &forecast->gaps[gap].in_order;
    return (rig_estimate){before->n_copies - after->n_copies,
                          before->bytes_copied - after->bytes_copied,
                          before->n_launches - after->n_launches, before->seconds - after->seconds};
}

static void add_column(rig_text *text, void (*add)(rig_text *, double), double amount, int width) {
    rig_text cell = {0};
    rig_text_add(&cell, "%s", amount < 0 ? "-" : "");
    add(&cell, fabs(amount));
    char *chars = rig_text_finish(&cell);
    text->failed |= !chars;
    rig_text_add(text, " %*s", width, amount == 0 || !chars ? "0" : chars);
    free(chars);
}

static void add_saving(rig_text *text, rig_estimate saved) {
    rig_text_add(text, " %7.0f", saved.n_copies);
    add_column(text, rig_add_bytes, saved.bytes_copied, 9);
    rig_text_add(text, " %8.0f", saved.n_launches);
    add_column(text, rig_add_seconds, saved.seconds, 9);
}

int rig_add_ranking(rig_text *text, const rig_seen_plan *plan, int most_rows) {
    const rig_forecast *f = &plan->forecast;
    int n_rows = f->is_made ? (int)rig_min(f->n_gaps, most_rows) : 0;
    bool has_effect = false; // it has none on a device that placement passes over
    for (int i = 0; i < f->n_gaps; i++)
        has_effect |= f->gaps[i].in_order.seconds != f->now.seconds;
    if (n_rows == 0 || !has_effect)
        return 0;
    rig_text line = {0};
    rig_text_add(&line, "What %s should do next, if it does that at %.2g times the CPU's speed",
                 plan->device.name, f->speed_up);
    rig_text_add(&line, n_rows < f->n_gaps ? " (%d of %d):" : ":", n_rows, f->n_gaps);
    rig_text_add(text, "\n");
    int n_lines = 3 + n_rows + rig_add_wrapped(text, "", &line);
    static const char heads[] = "  copies     bytes launches      time";
    rig_text_add(text, "%25s%-37s%s\n  %-16s nodes%s%s\n", "", "alone, it saves",
                 "after those above, it saves", "add", heads, heads);
    for (int i = 0; i < n_rows; i++) {
        rig_text_add(text, "  %-16s %5d", f->gaps[i].name, f->gaps[i].n_nodes);
        add_saving(text, rig_saving_of(f, i, true));
        add_saving(text, rig_saving_of(f, i, false));
        rig_text_add(text, "\n");
    }
    return n_lines;
}

// Kernels that were timed together can only be judged together.
static bool is_counted(const rig_kernel_view *kernel, const char *op) {
    return kernel->seen.is_quoted && strcmp(kernel->is_timed_alone ? kernel->seen.op : "", op) == 0;
}

void rig_add_bad_quotes(rig_text *text, const rig_graph_view *graph) {
    const double factor = 10, least_share = 0.02;
    rig_tallies ops = {0};
    for (int i = 0; i < graph->n_kernels && !graph->is_modelled; i++) {
        const rig_kernel_view *k = &graph->kernels[i];
        if (k->seen.is_quoted)
            rig_count_in(&ops, k->is_timed_alone ? k->seen.op : "", k->seen.device, k->seconds);
    }
    rig_put_heaviest_first(&ops);
    int n_bad = 0;
    for (const struct rig_tally *op = ops.items; op < ops.items + ops.count; op++) {
        double quoted = 0, measured = op->weight;
        for (int i = 0; i < graph->n_kernels; i++)
            quoted += is_counted(&graph->kernels[i], op->key)
                          ? graph->kernels[i].seen.modelled_seconds
                          : 0;
        double larger = fmax(quoted, measured);
        if (larger <= factor * fmin(quoted, measured) || larger < least_share * graph->seconds)
            continue;
        rig_text_add(text, "%s%s took ",
                     n_bad++ ? "; " : "Quotes are over ten times off, so placement may be wrong: ",
                     *op->key ? op->key : "regions of several kernels");
        rig_add_seconds(text, measured);
        rig_text_add(text, ", for a quote of ");
        rig_add_seconds(text, quoted);
    }
    rig_text_add(text, "%s", n_bad ? "." : "");
}

static void add_to(rig_estimate *sum, const rig_estimate *part) {
    sum->n_copies += part->n_copies;
    sum->bytes_copied += part->bytes_copied;
    sum->n_launches += part->n_launches;
    sum->seconds += part->seconds;
}

bool rig_sum_forecasts(const rig_graph_view *graph, int backend, rig_estimate *out_now,
                       rig_estimate *out_changed) {
    *out_now = *out_changed = (rig_estimate){0};
    bool is_made = rig_main_plan(graph, backend) != NULL;
    for (int i = 0; i < graph->schedule.n_splits; i++) {
        const rig_seen_plan *plan = graph->splits[i].plan;
        if (!plan || graph->schedule.splits[i].backend != backend)
            continue;
        is_made &= plan->forecast.is_made;
        add_to(out_now, &plan->forecast.now);
        add_to(out_changed, &plan->forecast.changed);
    }
    return is_made;
}

// Returns how many of them were handed back.
static int add_op_counts(rig_text *text, const rig_graph_view *g, int backend,
                         const struct rig_tally *op, const char *changes) {
    int now = 0, then = 0, n_handed_back = 0;
    bool is_named = false;
    for (int i = 0; i < g->scene.graph.n_nodes; i++) {
        const rig_node_view *node = &g->nodes[i];
        if (node->kernel == RIG_NONE || g->schedule.decisions[i].backend != backend ||
            strcmp(g->scene.tensors[i].op, op->key) != 0)
            continue;
        now += g->kernels[node->kernel].seen.is_on_chosen_device;
        then += node->would_be_on_device;
        n_handed_back += g->kernels[node->kernel].seen.is_handed_back;
        is_named = is_named || rig_changes_name(changes, &g->scene.tensors[i]);
    }
    if (now || then || is_named)
        rig_text_add(text, "  %-22s %10d %10d  of %d\n", op->key, now, then, op->count);
    return is_named ? n_handed_back : 0;
}

bool rig_add_device_what_if(rig_text *text, const rig_graph_view *g, int backend,
                            const char *changes) {
    rig_estimate now, then;
    if (!rig_sum_forecasts(g, backend, &now, &then))
        return false;
    rig_text_add(text, "Nodes of graph %d on %s, now and with %s:\n", g->number,
                 rig_main_plan(g, backend)->device.name, changes);
    rig_text_add(text, "  %-22s %10s %10s\n", "", "now", "then");
    rig_tallies ops = rig_tally_ops(g);
    int n_handed_back = 0;
    for (const struct rig_tally *op = ops.items; op < ops.items + ops.count; op++)
        n_handed_back += add_op_counts(text, g, backend, op, changes);
    rig_text_add(text, "  %-22s %10.0f %10.0f\n", "launches", now.n_launches, then.n_launches);
    rig_text_add(text, "  %-22s %10.0f %10.0f\n", "copies", now.n_copies, then.n_copies);
    rig_text_add(text, "  %-22s %10.0f %10.0f\n", "bytes copied", now.bytes_copied,
                 then.bytes_copied);
    rig_text_add(text, "  %-22s", "estimated time");
    add_column(text, rig_add_seconds, now.seconds, 10);
    add_column(text, rig_add_seconds, then.seconds, 10);
    rig_text_add(text, "\n");
    if (now.seconds == then.seconds && now.n_copies == then.n_copies &&
        now.n_launches == then.n_launches)
        rig_text_add(text, "Nothing would change.\n");
    if (n_handed_back)
        rig_text_add(text,
                     "Outrigger hands %d of those back to ggml, and offers them to no driver.\n",
                     n_handed_back);
    return true;
}
