#include "ir/scalars.h"
#include "ir/verify.h"
#include "passes/dump.h"
#include "passes/passes.h"
#include "util/util.h"

#include <string.h>

typedef struct stage {
    const char *name;
    rig_pass *run;
    bool is_required;
} stage;

static const stage pipeline[] = {
    {"decompose", rig_pass_decompose, false}, // compound ops become maps
    {"prune", rig_pass_prune, false},         // dead and duplicate values go
    {"raise", rig_pass_raise, false},         // chains of nodes become convolution and attention
    {"fold", rig_pass_fold, false},           // what depends on weights alone is computed once
    {"absorb", rig_pass_absorb, false},       // a convolution's scale moves into its filters
    {"state", rig_pass_state, false},         // recurrent state is updated where it lives
    {"dispatch", rig_pass_dispatch, false},   // the driver's libraries claim nodes
    {"place", rig_pass_place, true},          // who runs each node
    {"fuse", rig_pass_fuse, false},           // expressions and stores move into their producers
    {"layout", rig_pass_layout, false},       // convolutions and what follows pack their channels
    {"scope", rig_pass_scope, false},         // packed images move into textures
    {"join", rig_pass_join, false},           // matmuls that share an input become one kernel
    {"schedule", rig_pass_schedule, true},    // regions, and the copies between them
    {"plan", rig_pass_plan, false},           // private values share memory
};

enum { N_STAGES = RIG_COUNT_OF(pipeline) };

static rig_status no_memory(rig_why *why) {
    return rig_fail(why, RIG_NO_MEMORY, "no memory to compile a graph");
}

void rig_hold_back(rig_compilation *unit, const rig_node *node, const rig_why *why) {
    rig_remark **link = &node->notes->held_back;
    while (*link && (*link)->pass != unit->pass)
        link = &(*link)->next;
    const char *text = rig_arena_text(&unit->graph->arena, why->text);
    if (!*link && text)
        *link = RIG_NEW(&unit->graph->arena, rig_remark, 1);
    if (*link && text)
        **link = (rig_remark){unit->pass, text, (*link)->next};
}

// Marks the passes in a comma list. `what` says whose list it is.
static rig_status mark_skipped(const char *what, const char *list, bool is_skipped[N_STAGES],
                               rig_why *why) {
    const char *names[N_STAGES + 2] = {NULL};
    int count = 0, choice;
    for (int i = 0; i < N_STAGES; i++)
        if (!pipeline[i].is_required)
            names[count++] = pipeline[i].name;
    names[count] = "all";
    for (char word[64]; list && rig_next_item(&list, word, sizeof word);) {
        RIG_TRY(rig_choose(what, word, names, &choice, why));
        for (int i = 0; i < N_STAGES; i++)
            is_skipped[i] |=
                !pipeline[i].is_required && (choice == count || names[choice] == pipeline[i].name);
    }
    return RIG_OK;
}

rig_status rig_check_options(const rig_options *options, rig_why *why) {
    bool is_skipped[N_STAGES] = {false};
    RIG_TRY(mark_skipped("a pass in OUTRIGGER_SKIP", options->skipped, is_skipped, why));
    return options->dump ? rig_prepare_dumps(options->dump, why) : RIG_OK;
}

static bool goes_before(const rig_pass_edit *edit, int index) {
    return edit->run && edit->before && strcmp(edit->before, pipeline[index].name) == 0;
}

static rig_status check_edit(const rig_pass_edit *edit, bool is_skipped[N_STAGES], rig_why *why) {
    if (!edit->run)
        return mark_skipped("a pass that the driver leaves out", edit->name, is_skipped, why);
    for (int i = 0; i < N_STAGES; i++)
        if (goes_before(edit, i))
            return RIG_OK;
    return rig_fail(why, RIG_INVALID,
                    "the driver's %s pass is to go before one that does not exist", edit->name);
}

// Verifies the graph after each pass, so that a fault names the pass that made it.
static rig_status finish_pass(rig_compilation *unit, rig_dumps *dumps, rig_why *why) {
    if (unit->scratch.failed || unit->graph->arena.failed)
        return no_memory(why);
    rig_arena_reset(&unit->scratch);
    rig_why fault;
    rig_status status = rig_verify_graph(unit->graph, &fault);
    if (status != RIG_OK)
        return rig_fail(why, status, "after the %.30s pass: %.260s", unit->pass, fault.text);
    rig_dump(dumps, unit->pass, unit->graph, unit->target);
    return RIG_OK;
}

// A driver's pass may rely on any scalar, so all are fixed for this plan.
static void run_drivers_pass(rig_graph *graph, const rig_device *device,
                             const rig_pass_edit *edit) {
    for (int i = 0; i < graph->n_nodes; i++)
        rig_fix_scalars(graph, graph->nodes[i]);
    edit->run(device->state, &(rig_region){graph->n_nodes, graph->nodes});
}

static rig_status run_passes(rig_compilation *unit, rig_why *why) {
    static const rig_pass_edit no_edits = {0};
    const rig_device *device = unit->target->devices[RIG_ON_DEVICE];
    const rig_pass_edit *edits = device->passes.edits ? device->passes.edits : &no_edits;
    bool is_skipped[N_STAGES] = {false};
    RIG_TRY(mark_skipped("a skipped pass", unit->target->options.skipped, is_skipped, why));
    for (const rig_pass_edit *edit = edits; edit->name; edit++)
        RIG_TRY(check_edit(edit, is_skipped, why));
    RIG_TRY(rig_check_dispatch_table(device->dispatch.table, why));

    rig_tag_scalars(unit->graph);
    rig_dumps dumps = {0};
    rig_dump(&dumps, "input", unit->graph, unit->target);
    for (int i = 0; i < N_STAGES; i++) {
        for (const rig_pass_edit *edit = edits; edit->name; edit++) {
            if (!goes_before(edit, i))
                continue;
            unit->pass = edit->name;
            run_drivers_pass(unit->graph, device, edit);
            RIG_TRY(finish_pass(unit, &dumps, why));
        }
        if (is_skipped[i])
            continue;
        unit->pass = pipeline[i].name;
        pipeline[i].run(unit);
        RIG_TRY(finish_pass(unit, &dumps, why));
    }
    rig_locate_scalars(unit->graph);
    return unit->graph->arena.failed ? no_memory(why) : RIG_OK;
}

static rig_status check_runnable(const rig_graph *graph, const rig_target *target, rig_why *why) {
    RIG_TRY(rig_check_options(&target->options, why));
    RIG_TRY(rig_verify_graph(graph, why));
    for (int i = 0; i < graph->n_nodes && !target->devices[RIG_ON_HOST]; i++)
        if (graph->nodes[i]->op == RIG_OP_OPAQUE)
            return rig_fail(why, RIG_UNSUPPORTED, "%s is opaque, and there is no host to run it",
                            graph->nodes[i]->name);
    return RIG_OK;
}

rig_status rig_compile(const rig_graph *graph, const rig_target *target, rig_plan **out_plan,
                       rig_why *why) {
    *out_plan = NULL;
    RIG_TRY(check_runnable(graph, target, why));
    rig_compilation unit = {.graph = rig_graph_clone(graph), .target = target};
    unit.plan = unit.graph ? RIG_NEW(&unit.graph->arena, rig_plan, 1) : NULL;
    rig_status status = unit.plan ? run_passes(&unit, why) : no_memory(why);
    rig_arena_free(&unit.scratch);
    if (status != RIG_OK) {
        rig_graph_free(unit.graph);
        return status;
    }
    unit.plan->graph = unit.graph;
    *out_plan = unit.plan;
    return RIG_OK;
}

bool rig_runs_whole(rig_device *device, rig_graph *graph) {
    rig_target target = rig_target_of(device, NULL, &(rig_options){0});
    rig_compilation unit = {.graph = graph, .target = &target, .pass = pipeline[0].name};
    rig_pass_decompose(&unit);
    rig_arena_free(&unit.scratch);
    for (int i = 0; i < graph->n_nodes; i++) {
        rig_offer offer;
        if (graph->nodes[i]->op == RIG_OP_OPAQUE ||
            !rig_device_accepts(device, graph->nodes[i], &offer, NULL))
            return false;
    }
    return !graph->arena.failed;
}
