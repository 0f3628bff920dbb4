#include "diagnostics/explain/observation.h"

#include "util/text.h"
#include "util/util.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

int rig_layer_in(const char *name) {
    static const char *const leads[] = {"blk.", "-", "_l"};
    for (size_t i = 0; i < RIG_COUNT_OF(leads); i++)
        for (const char *at = name; (at = strstr(at, leads[i])) != NULL; at++)
            if (isdigit((unsigned char)at[strlen(leads[i])]))
                return (int)rig_min(strtol(at + strlen(leads[i]), NULL, 10), INT16_MAX);
    return RIG_NONE;
}

// A node that ggml named itself is in the layer of its weight, or else of the node before.
static void label_nodes(rig_graph_view *g) {
    const rig_seen_tensor *tensors = g->scene.tensors;
    for (int i = 0, latest = RIG_NONE; i < g->scene.graph.n_tensors; i++) {
        const rig_seen_tensor *t = &tensors[i];
        rig_node_view *node = &g->nodes[i];
        if (t->name[0])
            snprintf(node->label, sizeof node->label, "%s", t->name);
        else
            snprintf(node->label, sizeof node->label, "#%d", i);
        rig_make_printable(node->label);
        node->kernel = RIG_NONE;
        node->layer = rig_layer_in(t->name);
        bool is_unnamed = t->name[0] == ' ' || strncmp(t->name, "node_", strlen("node_")) == 0;
        if (is_unnamed && i < g->scene.graph.n_nodes)
            node->layer = t->src[0] != RIG_NONE && tensors[t->src[0]].is_weight
                              ? rig_layer_in(tensors[t->src[0]].name)
                              : latest;
        latest = t->is_view ? latest : node->layer;
    }
}

static rig_graph_view *find_graph(const rig_observation *o, uint64_t key) {
    for (int i = o->n_graphs - 1; i >= 0; i--)
        if (o->graphs[i]->key == key)
            return o->graphs[i];
    return NULL;
}

static void read_graph(rig_observation *o, const rig_chunk *chunk) {
    const rig_seen_graph *seen = (const void *)(chunk + 1);
    rig_graph_view *g = RIG_NEW(&o->arena, rig_graph_view, 1);
    if (!g)
        return;
    *g = (rig_graph_view){
        .key = chunk->graph,
        .number = o->n_graphs + 1,
        .scene = {.graph = *seen,
                  .tensors = rig_arena_copy(&o->arena, seen + 1,
                                            seen->n_tensors * sizeof(rig_seen_tensor))},
        .nodes = RIG_NEW(&o->arena, rig_node_view, seen->n_tensors),
        .splits = RIG_NEW(&o->arena, rig_split_view, seen->n_nodes + 1)};
    if (o->arena.failed || !rig_replay(&g->scene, &o->arena, &g->schedule, &g->n_unknown))
        return;
    label_nodes(g);
    RIG_APPEND(&o->arena, o->graphs, o->n_graphs, g);
}

static void read_kernels(rig_observation *o, rig_graph_view *g, const rig_seen_plan *plan) {
    const rig_seen_kernel *seen = (const void *)(plan + 1);
    const rig_seen_cover *covers = (const void *)(seen + plan->n_kernels);
    rig_split_view *split = &g->splits[g->schedule.decisions[plan->node].split];
    if (split->n_kernels > 0)
        return;
    rig_seen_plan *kept = rig_arena_copy(&o->arena, plan, sizeof *plan);
    if (!kept)
        return;
    rig_make_printable(kept->device.name);
    for (rig_gap *gap = kept->forecast.gaps; gap < kept->forecast.gaps + kept->forecast.n_gaps;
         gap++)
        rig_make_printable(gap->why);
    *split = (rig_split_view){split->seconds, g->n_kernels, plan->n_kernels, kept};
    g->is_modelled |= plan->device.is_simulated;
    for (int i = 0; i < plan->n_kernels; i++) {
        rig_kernel_view kernel = {.seen = seen[i], .node = RIG_NONE};
        rig_make_printable(kernel.seen.why_placed);
        rig_make_printable(kernel.seen.held_back);
        if (!RIG_APPEND(&o->arena, g->kernels, g->n_kernels, kernel))
            return;
    }
    for (const rig_seen_cover *cover = covers; cover < covers + plan->n_covers; cover++) {
        rig_node_view *node = &g->nodes[cover->node];
        node->kernel = split->first_kernel + cover->kernel;
        node->is_accepted = cover->is_accepted;
        node->would_be_on_device = cover->would_be_on_device;
        memcpy(node->why_placed, cover->why_placed, sizeof node->why_placed);
        rig_make_printable(node->why_placed);
        g->kernels[node->kernel].node = cover->node;
        g->kernels[node->kernel].n_nodes++;
    }
}

static bool is_ours_on(const rig_graph_view *g, int split, int backend) {
    return g->splits[split].plan &&
           (backend == RIG_NONE || g->schedule.splits[split].backend == backend);
}

const rig_seen_plan *rig_main_plan(const rig_graph_view *graph, int backend) {
    const rig_seen_plan *largest = NULL;
    for (int i = 0; i < graph->schedule.n_splits; i++)
        if (is_ours_on(graph, i, backend) &&
            (!largest || graph->splits[i].plan->n_covers > largest->n_covers))
            largest = graph->splits[i].plan;
    return largest;
}

int rig_count_our_backends(const rig_graph_view *graph) {
    int count = 0;
    for (int i = 0; i < graph->scene.graph.n_backends; i++)
        count += rig_main_plan(graph, i) != NULL;
    return count;
}

rig_estimate rig_measured_on(const rig_graph_view *graph, int backend) {
    rig_estimate sum = {0};
    for (int i = 0; i < graph->schedule.n_splits; i++) {
        const rig_split_view *split = &graph->splits[i];
        for (int k = 0; k < split->n_kernels && is_ours_on(graph, i, backend); k++) {
            const rig_kernel_view *kernel = &graph->kernels[split->first_kernel + k];
            sum.n_copies += kernel->n_copies;
            sum.bytes_copied += kernel->bytes_copied;
            sum.n_launches += kernel->seen.is_launch;
            sum.seconds += kernel->seconds + kernel->copy_seconds;
        }
    }
    return sum;
}

static rig_split_view *split_of(const rig_graph_view *graph, const rig_event *event) {
    return &graph->splits[graph->schedule.decisions[event->node].split];
}

rig_kernel_view *rig_kernel_of(const rig_graph_view *graph, const rig_event *event) {
    const rig_split_view *split = split_of(graph, event);
    bool is_known =
        event->n_kernels > 0 && event->first_kernel + event->n_kernels <= split->n_kernels;
    return is_known ? &graph->kernels[split->first_kernel + event->first_kernel] : NULL;
}

static void add_event(rig_graph_view *g, const rig_event *event) {
    rig_kernel_view *kernel = rig_kernel_of(g, event);
    if (event->kind == RIG_EVENT_SPLIT) {
        split_of(g, event)->seconds += event->seconds;
        g->between_splits_seconds -= event->seconds;
    } else if (event->kind == RIG_EVENT_PREPARE) {
        g->prepare_seconds += event->seconds;
    } else if (event->kind == RIG_EVENT_COPY && kernel) {
        kernel->copy_seconds += event->seconds;
        kernel->n_copies += (double)event->n_copies;
        kernel->bytes_copied += (double)event->bytes;
    }
    if (event->kind != RIG_EVENT_KERNELS || !kernel)
        return;
    double operations = 0;
    for (int i = 0; i < event->n_kernels; i++)
        operations += kernel[i].seen.operations;
    for (int i = 0; i < event->n_kernels; i++) {
        kernel[i].seconds += event->seconds * kernel[i].seen.operations / operations;
        kernel[i].is_timed_alone = event->n_kernels == 1;
    }
}

static void read_run(rig_observation *o, rig_graph_view *g, const rig_chunk *chunk) {
    rig_run_view run = {chunk, g, (const void *)(chunk + 1),
                        (int)(chunk->size / sizeof(rig_event))};
    g->n_runs++;
    double seconds = fmax(run.events[0].seconds - run.events[0].own_seconds, 0);
    g->total_seconds += seconds;
    if (run.n_events == 1)
        return;
    g->n_timed_runs++;
    g->seconds += seconds;
    g->between_splits_seconds += seconds;
    for (int i = 0; i < g->n_kernels; i++)
        g->kernels[i].n_copies = g->kernels[i].bytes_copied = 0;
    for (int i = 1; i < run.n_events; i++)
        add_event(g, &run.events[i]);
    RIG_APPEND(&o->arena, o->runs, o->n_runs, run);
}

// Only to share out a time among the nodes of a kernel, or of a split that another backend ran.
static double estimate_work(const rig_scene *scene, const rig_seen_tensor *t) {
    if (!rig_computes(t))
        return 0;
    double n_elements =
        (double)t->shape[0] * (double)t->shape[1] * (double)t->shape[2] * (double)t->shape[3];
    if (strncmp(t->op, "MUL_MAT", strlen("MUL_MAT")) == 0 && t->src[0] != RIG_NONE)
        return n_elements * (double)scene->tensors[t->src[0]].shape[0] / 8;
    if (strcmp(t->op, "FLASH_ATTN_EXT") == 0 && t->src[1] != RIG_NONE)
        return n_elements * (double)scene->tensors[t->src[1]].shape[1] / 4;
    return t->base == RIG_NONE || t->src[0] == RIG_NONE
               ? n_elements
               : (double)scene->tensors[t->src[0]].size / 4;
}

static void share_among_nodes(rig_observation *o, rig_graph_view *g) {
    double *split_work = RIG_NEW(&o->arena, double, g->schedule.n_splits + 1);
    double *kernel_work = RIG_NEW(&o->arena, double, g->n_kernels + 1);
    if (!split_work || !kernel_work)
        return;
    for (int i = 0; i < g->scene.graph.n_nodes; i++) {
        double work = estimate_work(&g->scene, &g->scene.tensors[i]);
        split_work[g->schedule.decisions[i].split] += work;
        if (g->nodes[i].kernel != RIG_NONE)
            kernel_work[g->nodes[i].kernel] += work;
    }
    for (int i = 0; i < g->scene.graph.n_nodes; i++) {
        rig_node_view *node = &g->nodes[i];
        int split = g->schedule.decisions[i].split;
        double work = estimate_work(&g->scene, &g->scene.tensors[i]);
        if (node->kernel != RIG_NONE && g->kernels && kernel_work[node->kernel] > 0)
            node->seconds = g->kernels[node->kernel].seconds * work / kernel_work[node->kernel];
        else if (g->splits[split].n_kernels == 0 && split_work[split] > 0)
            node->seconds = g->splits[split].seconds * work / split_work[split];
    }
}

// How long a simulator took says nothing of the hardware, and would dwarf everything else.
static void take_times_from_model(rig_graph_view *g) {
    g->seconds = g->prepare_seconds = g->between_splits_seconds = 0;
    for (rig_split_view *split = g->splits; split < g->splits + g->schedule.n_splits; split++) {
        split->seconds = split->plan ? 0 : split->seconds;
        for (int i = 0; split->plan && g->kernels && i < split->n_kernels; i++) {
            rig_kernel_view *kernel = &g->kernels[split->first_kernel + i];
            kernel->seconds = kernel->seen.modelled_seconds;
            kernel->copy_seconds = kernel->bytes_copied * split->plan->device.seconds_per_byte;
            kernel->is_timed_alone = true;
            split->seconds += kernel->seconds + kernel->copy_seconds;
        }
        g->seconds += split->seconds;
    }
    g->total_seconds = g->seconds * g->n_runs;
}

static void take_means(rig_observation *o, rig_graph_view *g) {
    double share = 1 / (double)rig_max(g->n_timed_runs, 1);
    g->seconds = g->n_timed_runs ? g->seconds * share : g->total_seconds / g->n_runs;
    g->between_splits_seconds *= share;
    g->prepare_seconds *= share;
    for (int i = 0; i < g->schedule.n_splits; i++)
        g->splits[i].seconds *= share;
    for (rig_kernel_view *kernel = g->kernels; kernel && kernel < g->kernels + g->n_kernels;
         kernel++) {
        kernel->seconds *= share;
        kernel->copy_seconds *= share;
    }
    if (g->is_modelled)
        take_times_from_model(g);
    share_among_nodes(o, g);
}

static int costlier_first(const void *a, const void *b) {
    double x = (*(rig_graph_view *const *)a)->total_seconds,
           y = (*(rig_graph_view *const *)b)->total_seconds;
    return (x < y) - (x > y);
}

bool rig_observation_read(rig_observation *observation, const char *record, size_t size) {
    rig_observation *o = observation;
    for (size_t at = 0; size - at >= sizeof(rig_chunk) && !o->arena.failed;) {
        const rig_chunk *chunk = (const void *)(record + at);
        if (chunk->size > size - at - sizeof *chunk)
            break;
        at += sizeof *chunk + chunk->size;
        rig_graph_view *g = find_graph(o, chunk->graph);
        o->is_damaged = !rig_is_sound_chunk(chunk, g ? &g->scene.graph : NULL);
        if (o->is_damaged)
            break;
        if (chunk->kind == RIG_CHUNK_GRAPH && !g)
            read_graph(o, chunk);
        else if (chunk->kind == RIG_CHUNK_KERNELS && g)
            read_kernels(o, g, (const void *)(chunk + 1));
        else if (chunk->kind == RIG_CHUNK_RUN && g)
            read_run(o, g, chunk);
    }
    int n_run = 0;
    for (int i = 0; i < o->n_graphs && !o->arena.failed; i++) {
        if (o->graphs[i]->n_runs == 0)
            continue;
        take_means(o, o->graphs[i]);
        o->graphs[i]->number = n_run + 1;
        o->graphs[n_run++] = o->graphs[i];
    }
    o->n_graphs = n_run;
    if (n_run > 0)
        qsort(o->graphs, n_run, sizeof(rig_graph_view *), costlier_first);
    return !o->arena.failed;
}
