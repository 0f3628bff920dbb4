#include "diagnostics/explain/scheduler.h"
#include "support/testing.h"

enum { GPU, CPU, BOTH = 3, N_NODES = 3, WEIGHT = N_NODES };

// Three nodes in a chain. The middle one has a weight on the GPU, which supports the last two.
static rig_scene chain(rig_seen_tensor tensors[N_NODES + 1]) {
    for (int i = 0; i <= N_NODES; i++) {
        tensors[i] = (rig_seen_tensor){.size = 100,
                                       .base = RIG_NONE,
                                       .buffer_type = RIG_NONE,
                                       .pinned = RIG_NONE,
                                       .placed = i ? GPU : CPU,
                                       .supporters = i ? BOTH : 1U << CPU};
        memset(tensors[i].src, 0xff, sizeof tensors[i].src);
        tensors[i].src[0] = i < N_NODES ? i - 1 : RIG_NONE;
    }
    tensors[0].copied_to = 1U << GPU;
    tensors[1].src[1] = WEIGHT;
    tensors[WEIGHT].is_leaf = tensors[WEIGHT].is_weight = true;
    tensors[WEIGHT].buffer_type = GPU;
    return (rig_scene){
        {.n_backends = 2,
         .n_buffer_types = 2,
         .n_nodes = N_NODES,
         .n_tensors = N_NODES + 1,
         .n_splits = 2,
         .backends = {{.buffer_type = GPU}, {.buffer_type = CPU}},
         .buffer_types = {{.readers = 1U << GPU}, {.readers = 1U << CPU, .is_host = true}}},
        .tensors = tensors};
}

TEST(each_node_and_split_has_its_cause) {
    rig_seen_tensor tensors[N_NODES + 1];
    rig_scene scene = chain(tensors);
    rig_arena arena = {0};
    rig_placement schedule;
    int n_unknown;
    assert_true(rig_replay(&scene, &arena, &schedule, &n_unknown));
    assert_int_equal(n_unknown, 0);
    assert_int_equal(schedule.decisions[0].rule, RIG_RULE_UNSUPPORTED);
    assert_int_equal(schedule.decisions[1].rule, RIG_RULE_WEIGHT);
    assert_int_equal(schedule.decisions[2].rule, RIG_RULE_SPREAD);
    assert_int_equal(schedule.decisions[2].because, 1);
    assert_int_equal(schedule.splits[1].cause, RIG_SPLIT_NEW_BACKEND);
    assert_int_equal(schedule.splits[1].bytes_copied, 100);
    rig_arena_free(&arena);
}

TEST(a_placement_that_the_rules_do_not_give_is_kept_with_cause_unknown) {
    rig_seen_tensor tensors[N_NODES + 1];
    rig_scene scene = chain(tensors);
    tensors[2].placed = CPU;
    tensors[1].copied_to = 1U << CPU;
    scene.graph.n_splits = 3;
    rig_arena arena = {0};
    rig_placement schedule;
    int n_unknown;
    assert_true(rig_replay(&scene, &arena, &schedule, &n_unknown));
    assert_int_equal(n_unknown, 1);
    assert_int_equal(schedule.decisions[2].backend, CPU);
    assert_int_equal(schedule.decisions[2].rule, RIG_RULE_UNKNOWN);

    scene.graph.n_splits = 4;
    assert_true(rig_replay(&scene, &arena, &schedule, &n_unknown));
    assert_int_equal(schedule.splits[1].cause, RIG_SPLIT_UNKNOWN);
    rig_arena_free(&arena);
}
