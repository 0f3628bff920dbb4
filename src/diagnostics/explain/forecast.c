#include "diagnostics/explain/forecast.h"

#include "diagnostics/explain/estimate.h"
#include "diagnostics/explain/features.h"
#include "passes/passes.h"
#include "runtime/cost_model.h"

#include <string.h>
#include <strings.h>

typedef struct forecaster {
    const rig_graph *graph;
    rig_target target;
    rig_hosts_nodes nodes;
    rig_forecast *out;
    rig_feature features[RIG_MAX_GAPS]; // of the gaps
    bool has_failed;
} forecaster;

// Passes to leave out, so that each node shows by itself what the device lacks; and so that each
// also stands for only one of the host's.
static const char unfused[] = "fuse", unmerged[] = "fuse,raise,state";

// Free it by its graph.
static rig_plan *compile(forecaster *f, const rig_supposed_device *device, const char *left_out) {
    rig_target target = f->target;
    char skipped[256];
    snprintf(skipped, sizeof skipped, "%s,%s", left_out,
             target.options.skipped ? target.options.skipped : "");
    target.options.skipped = skipped;
    target.options.dump = NULL;
    target.supposition = &device->supposition;
    rig_plan *plan = NULL;
    f->has_failed |= rig_compile(f->graph, &target, &plan, NULL) != RIG_OK;
    return plan;
}

// `covers` may be NULL.
static rig_estimate estimate(forecaster *f, const rig_supposed_device *device,
                             rig_seen_cover *covers) {
    rig_estimate result = {0};
    rig_plan *plan = compile(f, device, "");
    if (!plan)
        return result;
    rig_target target = f->target;
    target.supposition = &device->supposition;
    f->has_failed |= !rig_estimate_plan(plan, &target, &result);
    for (int i = 0; covers && i < plan->graph->n_nodes; i++) {
        const rig_node_notes *notes = plan->graph->nodes[i]->notes;
        for (const rig_origin *origin = notes->origins; origin; origin = origin->next)
            if (origin->number < f->nodes.count)
                covers[origin->number].would_be_on_device = notes->place == RIG_ON_DEVICE;
    }
    rig_graph_free(plan->graph);
    return result;
}

static bool is_declined(const rig_node *node) {
    return node->notes->place == RIG_ON_CPU && !node->notes->device_accepts;
}

// How much faster than the CPU the device says that it is, on all that it accepts; or 0.
static double find_speed_up(forecaster *f, const rig_supposed_device *device) {
    double on_cpu = 0, on_device = 0;
    rig_plan *plan = compile(f, device, unfused);
    for (int i = 0; plan && i < plan->graph->n_nodes; i++) {
        const rig_node *node = plan->graph->nodes[i];
        rig_offer offer;
        if (node->notes->device_accepts && rig_device_accepts(device->real, node, &offer, NULL) &&
            offer.seconds > 0) {
            on_cpu += rig_seconds_on_cpu(device->real, node);
            on_device += offer.seconds;
        }
    }
    rig_graph_free(plan ? plan->graph : NULL);
    return on_device > 0 ? fmin(on_cpu / on_device, 1e6) : 0;
}

// Closing one gap may open another, as when a pass then leaves attention as matmuls and a softmax.
static void find_gaps(forecaster *f, const rig_supposed_device *device) {
    rig_forecast *out = f->out;
    int n_known = out->n_gaps;
    rig_plan *plan = compile(f, device, unfused);
    for (int i = 0; plan && i < plan->graph->n_nodes; i++) {
        const rig_node *node = plan->graph->nodes[i];
        if (!is_declined(node))
            continue;
        rig_feature lack = rig_find_lack(device, node);
        int at = 0;
        while (at < out->n_gaps && !rig_is_same_feature(f->features[at], lack))
            at++;
        if (at == RIG_MAX_GAPS || at < n_known)
            continue;
        rig_gap *gap = &out->gaps[at];
        gap->n_nodes++;
        if (at < out->n_gaps)
            continue;
        f->features[out->n_gaps++] = lack;
        rig_name_feature(lack, gap->name, sizeof gap->name);
        snprintf(gap->why, sizeof gap->why, "%s", node->notes->why_placed);
    }
    rig_graph_free(plan ? plan->graph : NULL);
}

static rig_estimate estimate_with(forecaster *f, rig_supposed_device device, rig_feature feature) {
    rig_change_feature(&device, feature, true);
    return estimate(f, &device, NULL);
}

// Greedily, since there are too many orders to try.
static void rank_gaps(forecaster *f, const rig_supposed_device *as_it_is) {
    rig_gap *gaps = f->out->gaps;
    rig_supposed_device grown = *as_it_is;
    for (int done = 0; !f->has_failed; done++) {
        find_gaps(f, &grown);
        if (done == f->out->n_gaps)
            return;
        int best = done;
        for (int i = done; i < f->out->n_gaps; i++) {
            gaps[i].in_order = estimate_with(f, grown, f->features[i]);
            best = gaps[i].in_order.seconds < gaps[best].in_order.seconds ? i : best;
        }
        rig_gap gap = gaps[best];
        rig_feature feature = f->features[best];
        gap.alone = estimate_with(f, *as_it_is, feature);
        gaps[best] = gaps[done];
        f->features[best] = f->features[done];
        gaps[done] = gap;
        f->features[done] = feature;
        rig_change_feature(&grown, feature, true);
    }
}

static bool stands_for(const forecaster *f, const rig_node *node, const char *op) {
    for (const rig_origin *origin = node->notes->origins; origin; origin = origin->next) {
        const rig_seen_tensor *t =
            origin->number < f->nodes.count ? f->nodes.tensors[origin->number] : NULL;
        if (t && (strcasecmp(t->op, op) == 0 || strcasecmp(t->op_family, op) == 0))
            return true;
    }
    return false;
}

// One of the host's ops means whatever its nodes are made of. Returns whether anything changed.
static bool change_hosts_op(forecaster *f, rig_supposed_device *device, const char *op,
                            bool gains) {
    bool has_changed = false;
    rig_supposed_device before = *device;
    rig_plan *plan = compile(f, &before, unmerged);
    for (int i = 0; plan && i < plan->graph->n_nodes; i++) {
        const rig_node *node = plan->graph->nodes[i];
        if ((gains ? is_declined(node) : node->notes->device_accepts) && stands_for(f, node, op))
            has_changed |= rig_change_feature(
                device, gains ? rig_find_lack(&before, node) : rig_main_feature(node), gains);
    }
    rig_graph_free(plan ? plan->graph : NULL);
    return has_changed;
}

static void apply(forecaster *f, rig_supposed_device *device, const char *change) {
    rig_feature feature;
    bool gains = change[0] == '+';
    if (rig_parse_feature(change + 1, &feature))
        rig_change_feature(device, feature, gains);
    // A node may lack a second thing, which shows once it has the first.
    while (change_hosts_op(f, device, change + 1, gains) && gains)
        continue;
}

void rig_make_forecast(const rig_graph *graph, const rig_target *target, const char *changes,
                       rig_hosts_nodes nodes, rig_forecast *out_forecast) {
    forecaster f = {graph, *target, nodes, .out = out_forecast};
    rig_supposed_device device = rig_suppose(target->devices[RIG_ON_DEVICE]);
    device.speed_up = find_speed_up(&f, &device);
    out_forecast->speed_up = device.speed_up > 0 ? device.speed_up : 1;
    out_forecast->now = estimate(&f, &device, NULL);
    rank_gaps(&f, &device);
    for (char change[64]; changes && rig_next_item(&changes, change, sizeof change);)
        apply(&f, &device, change);
    out_forecast->changed = estimate(&f, &device, nodes.covers);
    out_forecast->is_made = !f.has_failed;
}
