// Each graph lies in one buffer as a host's would, with the bytes of dead tensors given to later
// ones, and is run at several sizes so that plans are bound again. The answer comes from ref, a
// node at a time, with nothing shared.
#include "diagnostics/conformance/agreement.h"
#include "diagnostics/conformance/random_graph.h"
#include "diagnostics/conformance/samples.h"
#include "drivers/et/card.h"
#include "engine/evaluate.h"
#include "passes/dump.h"
#include "runtime/execute.h"
#include "runtime/memory.h"
#include "support/mock_driver.h"
#include "support/testing.h"
#include "util/util.h"

enum { SLOT_SIZE = 2048, MAX_VALUES = 256 };

typedef struct lives {
    int first[MAX_VALUES], last[MAX_VALUES];
} lives;

static lives find_lives(const rig_graph *graph) {
    lives l = {0};
    assert_true(graph->n_values <= MAX_VALUES);
    for (int i = 0; i < graph->n_nodes; i++) {
        rig_reads reads;
        rig_node_reads(graph->nodes[i], &reads);
        reads.tensors[reads.count++] = graph->nodes[i]->dst;
        for (int r = 0; r < reads.count; r++) {
            const rig_value *value = reads.tensors[r]->value;
            if (l.last[value->id] == 0 && rig_is_computed(value))
                l.first[value->id] = i + 1;
            l.last[value->id] = i + 1;
        }
    }
    return l;
}

// As ggml does, an elementwise or rowwise node may store over a source that dies with it.
static bool may_replace(const rig_graph *graph, const lives *l, const rig_value *old,
                        const rig_value *fresh) {
    const rig_node *node = graph->nodes[l->first[fresh->id] - 1];
    if (l->last[old->id] != l->first[fresh->id])
        return l->last[old->id] < l->first[fresh->id];
    bool is_local = node->op == RIG_OP_MAP || node->op == RIG_OP_NORM || node->op == RIG_OP_SOFTMAX;
    rig_reads reads;
    rig_node_reads(node, &reads);
    for (int r = 0; r < reads.count; r++)
        is_local &= reads.tensors[r]->value != old ||
                    (reads.tensors[r] == old->whole && rig_same_shape(old->whole, node->dst) &&
                     old->whole->type == RIG_TYPE_F32);
    return is_local;
}

// Marks the values whose bytes are still their own at the end.
static void lay_out(rig_graph *graph, rig_memory *memory, bool survives[MAX_VALUES]) {
    lives l = find_lives(graph);
    const rig_value *tenants[MAX_VALUES];
    size_t n_slots = 0;
    for (int i = 0; i < graph->n_values; i++) {
        rig_value *value = graph->values[i];
        if (value->role == RIG_ROLE_PRIVATE)
            continue;
        assert_true(value->size <= SLOT_SIZE);
        size_t slot = value->role == RIG_ROLE_OUTPUT ? 0 : n_slots;
        while (slot < n_slots &&
               (tenants[slot]->role == RIG_ROLE_CONSTANT || tenants[slot]->role == RIG_ROLE_STATE ||
                !may_replace(graph, &l, tenants[slot], value)))
            slot++;
        if (slot < n_slots)
            survives[tenants[slot]->id] = false;
        n_slots += slot == n_slots;
        tenants[slot] = value;
        survives[i] = true;
        value->memory = memory;
        value->offset = slot * SLOT_SIZE;
    }
}

static rig_range range_of(const rig_value *value) {
    return (rig_range){value->offset, value->offset + value->size};
}

static void run_both(rig_session *session, rig_memory *memory, rig_device *ref, const char *text,
                     uint64_t seed) {
    rig_graph *graph;
    rig_program *trusted;
    expect_ok(rig_graph_parse(text, &graph, &last_why));
    expect_ok(rig_program_compile_with(ref, graph, &rig_literal_options, &trusted, &last_why));
    rig_program_set_threads(trusted, 1);
    bool survives[MAX_VALUES] = {false};
    lay_out(graph, memory, survives);
    for (int i = 0; i < graph->n_values; i++) {
        const rig_value *value = graph->values[i];
        if (rig_is_computed(value))
            continue;
        char *bytes = memory->bytes + value->offset;
        expect_ok(rig_memory_before_write(memory, range_of(value), &last_why));
        rig_fill_sample(graph, value, value->role == RIG_ROLE_CONSTANT ? 0.5F : 1, &seed, bytes);
        expect_ok(rig_program_write(trusted, value->whole->name, bytes, value->size, &last_why));
    }
    rig_plan *plan;
    expect_ok(rig_plan_for(session, graph, 0, &plan, &last_why));
    expect_ok(rig_plan_execute(plan, session, &last_why));
    expect_ok(rig_program_run(trusted, &last_why));

    for (int i = 0; i < graph->n_values; i++) {
        const rig_value *value = graph->values[i];
        float expected[SLOT_SIZE / sizeof(float)];
        if (!survives[i])
            continue;
        expect_ok(rig_memory_before_read(memory, range_of(value), &last_why));
        expect_ok(rig_program_read(trusted, value->whole->name, expected, value->size, &last_why));
        if (!rig_agree(graph, value,
                       (rig_results){.found = memory->bytes + value->offset, .expected = expected},
                       RIG_AS_F32, &last_why))
            fail_msg("%s\n%s\n%s", last_why.text, text,
                     rig_print_compiled(plan->graph, &session->target));
    }
    rig_program_free(trusted);
    rig_graph_free(graph);
}

// Returns how many kernels ran.
static uint64_t run_graphs(rig_device *device, const char *skipped) {
    static const int sizes[] = {3, 7, 1, 13};
    const char *more = getenv("RANDOM_GRAPHS");
    rig_device *ref = device_named("ref");
    uint64_t kernels = 0;
    for (int seed = 1; seed <= (more ? atoi(more) : 120); seed++) {
        rig_session *session;
        rig_memory *memory;
        expect_ok(
            rig_session_new(device, NULL, &(rig_options){.skipped = skipped}, &session, &last_why));
        expect_ok(rig_memory_new(device, NULL, (size_t)SLOT_SIZE * MAX_VALUES, &memory, &last_why));
        rig_session_set_threads(session, 1);
        session->poison = true;
        for (size_t i = 0; i < RIG_COUNT_OF(sizes); i++) {
            char *text = present(rig_random_graph(seed, sizes[i]));
            run_both(session, memory, ref, text, seed + i);
            free(text);
        }
        for (int i = 0; i < session->plans[0]->n_steps; i++)
            kernels += session->plans[0]->steps[i].place == RIG_AT_BIND
                           ? 0
                           : session->plans[0]->steps[i].work.n_kernels;
        rig_session_free(session);
        rig_memory_free(memory);
    }
    return kernels;
}

TEST(cpu_agrees_with_every_pass_on_and_with_each_one_off) {
    static const char *const saving_kernels[] = {"decompose", "prune", "raise", "fold",
                                                 "fuse",      "join",  "all"};
    rig_device *cpu = device_named("cpu");
    uint64_t fewest = run_graphs(cpu, NULL);
    for (size_t i = 0; i < RIG_COUNT_OF(saving_kernels); i++)
        assert_true(run_graphs(cpu, saving_kernels[i]) > fewest); // so the graphs do exercise it
    run_graphs(cpu, "absorb");
    run_graphs(cpu, "plan");
}

TEST(ref_agrees_with_every_pass_on) {
    assert_true(run_graphs(device_named("ref"), NULL) > 0);
}

// Reused bytes are what its barriers and evictions have to get right.
TEST(et_sim_agrees_and_its_checker_finds_nothing) {
    if (rig_et_image_size == 0)
        skip(); // there is no RISC-V compiler
    uint64_t before = counter("et_evictions");
    assert_true(run_graphs(device_named("et-sim"), NULL) > 0);
    assert_true(counter("et_evictions") > before);
}

static bool accept_by_whim(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)offer;
    return rig_mix(node->op, node->dst->id + node->result->shape[1]) % 3 != 0 ||
           rig_decline(why, "a whim");
}

TEST(a_device_that_takes_only_some_nodes_agrees) {
    rig_device *device = device_for(mock_driver((mock_habits){.accept = accept_by_whim}));
    assert_true(run_graphs(device, NULL) > 0);
}
