#include "diagnostics/explain/profiler.h"

#include "diagnostics/explain/estimate.h"
#include "diagnostics/explain/forecast.h"
#include "ir/ops.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>

static void end_event(rig_profiler *self, rig_event event) {
    event.start = self->mark;
    self->mark = rig_seconds_now();
    event.seconds = self->mark - event.start;
    RIG_APPEND(&self->arena, self->profile.events, self->profile.n_events, event);
}

static void see(rig_watcher *watcher, rig_moment moment, const rig_step *step, int n_done) {
    rig_profiler *self = (rig_profiler *)((char *)watcher - offsetof(rig_profiler, watcher));
    if (!self->plan) // folding is part of preparing
        return;
    int first = (int)(step->region.nodes - self->plan->graph->nodes);
    const rig_device *device = self->session->target.devices[RIG_ON_DEVICE];
    if (moment == RIG_BEFORE_COPIES) {
        self->copies_mark = device->n_copies;
        self->bytes_mark = device->bytes_moved;
        self->mark = rig_seconds_now();
        self->n_done = 0;
    } else if (moment == RIG_BEFORE_RUN) {
        uint64_t bytes = device->bytes_moved - self->bytes_mark;
        if (bytes > 0)
            end_event(self, (rig_event){RIG_EVENT_COPY, .first_kernel = first, .n_kernels = 1,
                                        .bytes = bytes,
                                        .n_copies = device->n_copies - self->copies_mark});
    } else if (n_done > self->n_done && n_done <= step->region.n_nodes) {
        end_event(self, (rig_event){RIG_EVENT_KERNELS, .first_kernel = first + self->n_done,
                                    .n_kernels = n_done - self->n_done});
        self->n_done = n_done;
    }
}

static void append(char *text, size_t size, const char *first, const char *second) {
    size_t used = strlen(text);
    snprintf(text + used, size - used, "%s%s%s", used ? "; " : "", first, second);
}

static void describe_choices(rig_device *device, const rig_node *node, rig_choices *choices) {
    if (device->driver->describe) {
        rig_device_enter(device);
        rig_device_describe(device, node, choices);
        rig_device_leave(device);
    }
    if (!choices->kernel.text[0])
        rig_say(&choices->kernel, "the driver does not say");
    if (!choices->precision.text[0])
        rig_say(&choices->precision, "the driver does not say");
    append(choices->layout.text, sizeof choices->layout.text, "its result is in ",
           rig_is_external(node->dst) && !node->dst->constant
               ? "ggml's memory, since it can be read from outside the graph"
               : "Outrigger's memory, since nothing outside the graph reads it");
}

static void describe_cover(const rig_node_notes *notes, const rig_origin *origin, int kernel,
                           rig_seen_cover *cover) {
    bool has_moved = origin->place != notes->place;
    cover->kernel = kernel;
    cover->is_accepted = has_moved ? notes->device_accepts : origin->device_accepts;
    snprintf(cover->why_placed, sizeof cover->why_placed, "%s",
             has_moved ? notes->why_placed : origin->why_placed);
}

static void describe(const rig_profile *profile, const rig_seen_tensor *const *computing,
                     int n_computing, rig_seen_plan *plan, rig_seen_kernel *kernels,
                     rig_seen_cover *covers) {
    const rig_profiler *self = (const rig_profiler *)profile;
    const rig_target *target = &self->session->target;
    for (int i = 0; i < n_computing; i++)
        covers[i].kernel = RIG_NONE;
    for (int i = 0; i < profile->n_kernels; i++) {
        const rig_node *node = self->plan->graph->nodes[i];
        rig_place place = node->notes->place;
        rig_seen_kernel *seen = &kernels[i];
        *seen = (rig_seen_kernel){.operations = 1 + rig_node_operations(node),
                                  .is_joined = node->joined,
                                  .is_on_chosen_device = place == RIG_ON_DEVICE,
                                  .is_folded = place == RIG_AT_BIND,
                                  .is_handed_back = place == RIG_ON_HOST};
        seen->modelled_seconds = rig_modelled_seconds(target, node, &seen->is_quoted);
        snprintf(seen->op, sizeof seen->op, "%s", rig_ops[node->op]->name);
        snprintf(seen->device, sizeof seen->device, "%s", target->devices[place]->name);
        snprintf(seen->why_placed, sizeof seen->why_placed, "%s", node->notes->why_placed);
        describe_choices(target->devices[place], node, &seen->choices);
        for (const rig_remark *remark = node->notes->held_back; remark; remark = remark->next) {
            char lead[48];
            snprintf(lead, sizeof lead, "%s held back: ", remark->pass);
            append(seen->held_back, sizeof seen->held_back, lead, remark->why);
        }
        for (const rig_origin *origin = node->notes->origins; origin; origin = origin->next)
            if (origin->number < n_computing)
                describe_cover(node->notes, origin, i, &covers[origin->number]);
    }
    const rig_device *device = target->devices[RIG_ON_DEVICE];
    for (const rig_step *step = self->plan->steps; step < self->plan->steps + self->plan->n_steps;
         step++) {
        rig_seen_kernel *first = &kernels[step->region.nodes - self->plan->graph->nodes];
        first->is_launch = step->place == RIG_ON_DEVICE;
        first->modelled_seconds +=
            first->is_launch ? rig_sane_seconds(device->info.launch_seconds) : 0;
    }
    plan->device =
        (rig_seen_device){.is_simulated = device->info.simulated,
                          .seconds_per_byte = rig_sane_seconds(device->info.seconds_per_byte)};
    snprintf(plan->device.name, sizeof plan->device.name, "%s", device->name);
    if (self->graph)
        rig_make_forecast(self->graph, target, getenv(RIG_WHAT_IF_VARIABLE),
                          (rig_hosts_nodes){computing, covers, n_computing}, &plan->forecast);
}

void rig_profiler_attach(rig_profiler *profiler, rig_session *session) {
    *profiler = (rig_profiler){
        .profile.describe = describe, .watcher = {see, session->watchers}, .session = session};
    session->watchers = &profiler->watcher;
}

void rig_profiler_start(rig_profiler *profiler) {
    rig_arena_reset(&profiler->arena);
    profiler->profile = (rig_profile){.describe = describe};
    profiler->plan = NULL;
    profiler->mark = rig_seconds_now();
}

void rig_profiler_prepared(rig_profiler *profiler, const rig_plan *plan, const rig_graph *graph) {
    profiler->plan = plan;
    profiler->graph = graph;
    profiler->profile.n_kernels = plan->graph->n_nodes;
    end_event(profiler, (rig_event){.kind = RIG_EVENT_PREPARE});
}
