#include "drivers/drivers.h"
#include "engine/evaluate.h"
#include "runtime/execute.h"
#include "runtime/memory.h"
#include "support/mock_driver.h"
#include "support/testing.h"

// As in a host, every graph's tensors lie in one buffer.
typedef struct stage {
    rig_session *session;
    rig_memory *memory;
} stage;

static stage set_up(rig_device *device) {
    stage s;
    expect_ok(rig_session_new(device, NULL, &(rig_options){0}, &s.session, &last_why));
    expect_ok(rig_memory_new(device, NULL, 1 << 16, &s.memory, &last_why));
    return s;
}

static stage set_up_on(const char *name) {
    return set_up(device_named(name));
}

static void tear_down(stage s) {
    rig_session_free(s.session);
    rig_memory_free(s.memory);
}

// Runs y = softmax(x) * factor for rows of two equal numbers, and checks the answer.
static rig_plan *run(stage s, int n_rows, int factor, size_t y_offset, uint64_t uid) {
    char text[128];
    snprintf(text, sizeof text, "x = input f32 [2,%d]\nn = softmax x\ny = mul n %d\noutput y\n",
             n_rows, factor);
    rig_graph *graph;
    expect_ok(rig_graph_parse(text, &graph, &last_why));
    graph->values[0]->memory = graph->values[2]->memory = s.memory;
    graph->values[2]->offset = y_offset;
    memset(s.memory->bytes, 0, s.memory->size);

    rig_plan *plan;
    expect_ok(rig_plan_for(s.session, graph, uid, &plan, &last_why));
    rig_graph_free(graph);
    expect_ok(rig_plan_execute(plan, s.session, &last_why));
    const float *y = (float *)(s.memory->bytes + y_offset);
    for (int i = 0; i < 2 * n_rows; i++)
        assert_true(y[i] == (float)factor / 2);
    return plan;
}

TEST(new_sizes_and_addresses_need_no_compile) {
    stage s = set_up_on("cpu");
    uint64_t before = counter("compiles");
    for (size_t n_rows = 1; n_rows < 200; n_rows++)
        run(s, (int)n_rows, 3, 4096 + 64 * n_rows, 0);
    assert_int_equal(counter("compiles") - before, 1);
    tear_down(s);
}

TEST(a_fused_plan_is_not_reused_where_its_output_overlaps_its_input) {
    stage s = set_up_on("cpu");
    assert_int_equal(run(s, 100, 3, 4096, 0)->graph->n_nodes, 1);
    assert_int_equal(run(s, 100, 3, 64, 0)->graph->n_nodes, 2);
    tear_down(s);
}

TEST(new_scalars_need_no_compile) {
    stage s = set_up_on("cpu");
    uint64_t before = counter("compiles");
    for (int factor = 2; factor < 100; factor++)
        run(s, 4, factor, 4096, 0);
    assert_int_equal(counter("compiles") - before, 1);
    tear_down(s);
}

TEST(a_uid_finds_its_plan_until_the_session_rests) {
    stage s = set_up_on("cpu");
    run(s, 4, 3, 4096, 7); // the first write to the output's bytes is news, and unbinds
    rig_plan *plan = run(s, 4, 3, 4096, 7);
    assert_ptr_equal(rig_session_bound_plan(s.session, 7), plan);
    assert_null(rig_session_bound_plan(s.session, 8));
    rig_session_rest(s.session);
    assert_null(rig_session_bound_plan(s.session, 7));
    assert_ptr_equal(run(s, 4, 3, 4096, 7), plan);
    tear_down(s);
}

// Gives every value that is not private its own 16 KiB, and runs the graph.
static rig_plan *run_text(stage s, const char *format, int size) {
    char text[256];
    snprintf(text, sizeof text, format, size, size);
    rig_graph *graph;
    expect_ok(rig_graph_parse(text, &graph, &last_why));
    for (size_t i = 0, n_placed = 0; i < (size_t)graph->n_values; i++) {
        if (graph->values[i]->role == RIG_ROLE_PRIVATE)
            continue;
        graph->values[i]->memory = s.memory;
        graph->values[i]->offset = n_placed++ << 14;
    }
    rig_plan *plan;
    expect_ok(rig_plan_for(s.session, graph, 0, &plan, &last_why));
    rig_graph_free(graph);
    expect_ok(rig_plan_execute(plan, s.session, &last_why));
    return plan;
}

// A constant's size is part of a plan's signature.
static void run_kind(stage s, int kind) {
    run_text(s, "x = input f32 [1]\nw = const f32 [%d]\ny = add w x\noutput y\n", kind);
}

TEST(the_cache_holds_many_small_plans_and_keeps_what_is_in_use) {
    stage s = set_up_on("cpu");
    uint64_t before = counter("compiles");
    for (int round = 0; round < 2; round++)
        for (int kind = 1; kind <= RIG_MAX_PLANS; kind++)
            run_kind(s, kind);
    assert_int_equal(counter("compiles") - before, RIG_MAX_PLANS);
    for (int kind = 1 + RIG_MAX_PLANS; kind <= 2 * RIG_MAX_PLANS; kind++) {
        run_kind(s, 1);
        run_kind(s, kind);
    }
    assert_int_equal(counter("compiles") - before, 2 * RIG_MAX_PLANS);
    run_kind(s, 2);
    assert_int_equal(counter("compiles") - before, 2 * RIG_MAX_PLANS + 1);
    tear_down(s);
}

TEST(plans_share_what_they_fold) {
    static const char *const texts[] = {
        "w = const f32 [4]\nx = input f32 [4]\nr = add w %d\ny = add x r\noutput y\n",
        "w = const f32 [4]\nx = input f32 [4]\nr = add w %d\ny = sub x r\noutput y\n"};
    stage s = set_up_on("cpu");
    float *w = (float *)s.memory->bytes, *y = (float *)(s.memory->bytes + (2 << 14));
    uint64_t before = counter("folds");
    for (int i = 0; i < 4; i++) {
        run_text(s, texts[i % 2], 3);
        assert_true(*y == (i % 2 ? -3 : 3));
    }
    assert_int_equal(counter("folds") - before, 1);

    expect_ok(rig_memory_before_write(s.memory, (rig_range){0, 4}, &last_why));
    *w = 10;
    for (int i = 0; i < 2; i++) {
        run_text(s, texts[i], 3);
        assert_true(*y == (i ? -13 : 13));
    }
    assert_int_equal(counter("folds") - before, 2);

    run_text(s, texts[0], 5);
    assert_true(*y == 15);
    run_text(s, texts[1], 3);
    assert_true(*y == -13);
    assert_int_equal(counter("folds") - before, 3);
    tear_down(s);
}

static int n_blocks_left;

static rig_status alloc_scarce(void *device, size_t size, void **out_block, rig_why *why) {
    if (n_blocks_left == 0)
        return rig_fail(why, RIG_NO_MEMORY, "the card is full");
    n_blocks_left--;
    return rig_ref_driver.alloc(device, size, out_block, why);
}

static void free_scarce(void *device, void *block) {
    n_blocks_left++;
    rig_ref_driver.free(device, block);
}

TEST(idle_plans_are_dropped_before_an_allocation_fails) {
    static rig_driver driver;
    driver = rig_ref_driver;
    driver.alloc = alloc_scarce;
    driver.free = free_scarce;
    n_blocks_left = 3; // the mirror, and the folded values of two plans
    stage s = set_up(device_for(&driver));
    for (int size = 1; size < 10; size++) {
        run_text(s, "w = const f32 [%d]\nx = input f32 [1]\nr = add w %d\ny = add r x\noutput y\n",
                 size);
        expect_ok(rig_memory_before_read(s.memory, (rig_range){0, s.memory->size}, &last_why));
        assert_true(*(float *)(s.memory->bytes + (2 << 14)) == (float)size);
        assert_int_equal(s.session->n_plans, 2 - size % 2);
    }
    tear_down(s);
}

TEST(a_store_that_gains_gaps_when_bound_again_keeps_what_is_in_them) {
    static const char text[] = "s = state f32 [4,3]\nv = view s f32 [2,%d] strides=[4,16]\n"
                               "y = map shape=[2,%d] then 1 into v\n";
    stage s = set_up_on("ref");
    float *values = (float *)s.memory->bytes;
    values[6] = 7;
    const rig_plan *first = run_text(s, text, 1);
    assert_ptr_equal(run_text(s, text, 3), first);
    expect_ok(rig_memory_before_read(s.memory, (rig_range){0, 48}, &last_why));
    assert_true(values[5] == 1 && values[6] == 7 && values[8] == 1);
    tear_down(s);
}

TEST(a_folded_result_does_not_grow_with_the_batch) {
    static const char text[] =
        "x = input f32 [8,%d]\nw = const f32 [8]\nr = map shape=[8,%d] then w\n"
        "y = matmul r x\noutput y\n";
    stage s = set_up_on("cpu");
    assert_non_null(run_text(s, text, 1)->folded);
    assert_null(run_text(s, text, 20)->folded);
    tear_down(s);
}

static void never_run(void *owner, void (*member)(void *data, int thread), void *data) {
    (void)owner, (void)member, (void)data;
    fail_msg("the host's threads were used before they were ready");
}

TEST(binding_does_not_use_the_threads_that_the_last_graph_borrowed) {
    stage s = set_up_on("cpu");
    rig_session_set_threads(s.session, 2);
    rig_plan *last = run_text(s, "x = input f32 [%d]\ny = neg x\noutput y\n", 4);
    rig_plan_begin(last, s.session, &(rig_team){never_run, NULL});
    rig_plan_end(s.session);
    assert_non_null(
        run_text(s,
                 "w = const f32 [4096]\nx = input f32 [1,%d]\nr = softmax w\n"
                 "big = view r f32 [4096,8] strides=[4,0]\nm = reduce big\ny = add x m\noutput y\n",
                 8)
            ->folded);
    tear_down(s);
}

static bool say_stop(void *data) {
    (void)data;
    return true;
}

TEST(a_request_to_stop_and_a_device_fault_come_back_as_statuses) {
    static const char text[] = "x = input f32 [4]\ny = neg x\noutput y\n";
    rig_program *program = compiled(device_named("cpu"), text);
    program->session->should_stop = say_stop;
    assert_int_equal(rig_program_run(program, &last_why), RIG_STOPPED);

    program = compiled(device_for(mock_driver((mock_habits){.fails_to_run = true})), text);
    assert_int_equal(rig_program_run(program, &last_why), RIG_DEVICE_ERROR);
    expect_text(last_why.text, "the card is on fire");
}
