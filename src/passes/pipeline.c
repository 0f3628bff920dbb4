#include "base/util.h"
#include "ir/verify.h"
#include "passes/passes.h"

typedef struct stage {
    const char *name;
    rig_pass *run;
    bool is_required;
} stage;

static const stage pipeline[] = {
    {"place", rig_pass_place, true},       // who runs each node
    {"fuse", rig_pass_fuse, false},        // expressions and stores move into their producers
    {"join", rig_pass_join, false},        // matmuls that share an input become one kernel
    {"schedule", rig_pass_schedule, true}, // regions, and the copies between them
    {"plan", rig_pass_plan, false},        // private values share memory
};

enum { N_STAGES = RIG_COUNT_OF(pipeline) };

static rig_status find_skipped(const char *list, bool is_skipped[N_STAGES], rig_why *why) {
    const char *names[N_STAGES + 2] = {NULL};
    int count = 0, choice;
    for (int i = 0; i < N_STAGES; i++)
        if (!pipeline[i].is_required)
            names[count++] = pipeline[i].name;
    names[count] = "all";
    for (char word[64]; list && rig_next_item(&list, word, sizeof word);) {
        RIG_TRY(rig_choose("a pass in OUTRIGGER_SKIP", word, names, &choice, why));
        for (int i = 0; i < N_STAGES; i++)
            is_skipped[i] |=
                !pipeline[i].is_required && (choice == count || names[choice] == pipeline[i].name);
    }
    return RIG_OK;
}

static rig_status no_memory(rig_why *why) {
    return rig_fail(why, RIG_NO_MEMORY, "no memory to compile a graph");
}

static rig_status check_runnable(const rig_graph *graph, const rig_target *target, rig_why *why) {
    RIG_TRY(rig_verify_graph(graph, why));
    for (int i = 0; i < graph->n_nodes && !target->devices[RIG_ON_HOST]; i++)
        if (graph->nodes[i]->op == RIG_OP_OPAQUE)
            return rig_fail(why, RIG_UNSUPPORTED, "%s is opaque, and there is no host to run it",
                            graph->nodes[i]->name);
    return RIG_OK;
}

static rig_status run_passes(rig_compilation *unit, rig_why *why) {
    bool is_skipped[N_STAGES] = {false};
    RIG_TRY(find_skipped(unit->target->options.skipped, is_skipped, why));
    for (int i = 0; i < N_STAGES; i++) {
        if (is_skipped[i])
            continue;
        rig_arena_reset(&unit->scratch);
        pipeline[i].run(unit);
        if (unit->scratch.failed || unit->graph->arena.failed)
            return no_memory(why);
        rig_why fault;
        rig_status status = rig_verify_graph(unit->graph, &fault);
        if (status != RIG_OK)
            return rig_fail(why, status, "after the %s pass: %.280s", pipeline[i].name, fault.text);
    }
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
