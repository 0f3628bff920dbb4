#include "support/mock_driver.h"
#include "support/testing.h"

// Two sequences in rows 1 and 2 of a cache of 5, and one idle sequence in row 3.
#define CACHE(size) "cache = state f32 [" #size ",5]\nids = input i32 [3]\n"
#define ONE_GATHER(size, bytes, two_rows, three_rows)                                              \
    CACHE(size)                                                                                    \
    "all = gather cache ids\n"                                                                     \
    "old = view all f32 [" #size ",2]\n"                                                           \
    "idle = view all f32 [" #size ",1] offset=" #two_rows "\n"                                     \
    "idle_cells = view cache f32 [" #size ",1] offset=" #three_rows "\n"                           \
    "cells = view cache f32 [" #size ",2] offset=" #bytes "\n"                                     \
    "moved = copy idle into idle_cells\n"
#define DELTA_CACHE ONE_GATHER(32, 128, 256, 384)
#define CONV_CACHE ONE_GATHER(12, 48, 96, 144)

// As the importer writes it: 48 outputs and then the states, in one value.
#define DELTA                                                                                      \
    "k = input f32 [4,2,3,2]\ng = input f32 [1,2,3,2]\n"                                           \
    "packed = temp f32 [112]\nouts = view packed f32 [4,2,3,2]\n"                                  \
    "states = view packed f32 [32,2] offset=192\nnew = temp f32 [32,2]\n"                          \
    "r, new = recurrence k k k g old g kind=delta into outs\n"                                     \
    "c = copy new into states\n"
#define COPY_BACK "back = copy states into cells\n"
#define USE "y = relu outs\noutput y\n"

#define CONCATENATION                                                                              \
    "tokens = input f32 [4,2,2]\nx = permute tokens [1,0,2]\nw = const f32 [4,4]\n"                \
    "before = view old f32 [3,4,2]\nboth = temp f32 [5,4,2]\n"                                     \
    "left = view both f32 [3,4,2] strides=[4,20,80]\n"                                             \
    "right = view both f32 [2,4,2] strides=[4,20,80] offset=12\n"                                  \
    "kept = view both f32 [3,4,2] strides=[4,20,80] offset=8\n"                                    \
    "a = copy before into left\nb = copy x into right\n"
#define CONVOLUTION "y = ssm_conv both w\noutput y\n"

static int count_of(const rig_program *program, rig_op op) {
    int count = 0;
    for (int i = 0; i < node_count(program); i++)
        count += program->plan->graph->nodes[i]->op == op;
    return count;
}

// A reorder of all three rows, and then the op in place.
static void expect_in_place(const char *text, int source) {
    rig_program *program = checked(text);
    assert_int_equal(count_of(program, RIG_OP_GATHER) + count_of(program, RIG_OP_COPY), 0);
    rig_node *const *nodes = program->plan->graph->nodes;
    assert_int_equal(nodes[0]->op, RIG_OP_REORDER);
    assert_int_equal(nodes[0]->dst->shape[1], 3);
    assert_ptr_equal(nodes[1]->src[source], nodes[1]->extra_dst[0]);
    assert_int_equal(nodes[1]->extra_dst[0]->value->role, RIG_ROLE_STATE);
}

static void expect_held_back(const char *text, const char *why) {
    rig_program *program = checked(text);
    assert_int_equal(count_of(program, RIG_OP_REORDER), 0);
    expect_text(plan_text(program), why);
}

TEST(a_recurrence_updates_its_cache_in_place) {
    expect_in_place(DELTA_CACHE DELTA COPY_BACK USE, RIG_REC_STATE);
}

TEST(so_does_a_convolution) {
    expect_in_place(CONV_CACHE CONCATENATION "back = copy kept into cells\n" CONVOLUTION, 2);
}

#define TWO_GATHERS(idle_ids_at)                                                                   \
    CACHE(32)                                                                                      \
    "own_ids = view ids i32 [2]\nold = gather cache own_ids\n" DELTA                               \
    "idle_ids = view ids i32 [1] offset=" #idle_ids_at "\nidle = gather cache idle_ids\n"          \
    "idle_cells = view cache f32 [32,1] offset=384\nmoved = copy idle into idle_cells\n"           \
    "cells = view cache f32 [64] offset=128\n" COPY_BACK USE

TEST(idle_rows_may_be_gathered_after_the_op) {
    expect_in_place(TWO_GATHERS(8), RIG_REC_STATE);
}

TEST(but_only_by_the_ids_that_follow_its_own) {
    expect_held_back(TWO_GATHERS(4), "state held back: moved moves rows that do not follow");
}

TEST(snapshots_go_straight_to_their_rows) {
    rig_program *program =
        checked("cache = state f32 [32,9]\nids = input i32 [2]\nold = gather cache ids\n"
                "k = input f32 [4,2,3,2]\ng = input f32 [1,2,3,2]\nnew = temp f32 [32,2,3]\n"
                "cells = view cache f32 [32,2,3] strides=[4,128,384] offset=128\n"
                "y, new = recurrence k k k g old g kind=delta\n"
                "back = copy new into cells\noutput y\n");
    assert_int_equal(node_count(program), 2);
    assert_int_equal(count_of(program, RIG_OP_REORDER), 1);
}

// The samples that checked() draws are one of these.
TEST(every_choice_of_ids_gives_what_the_copies_gave) {
    static const char text[] = DELTA_CACHE DELTA COPY_BACK USE;
    rig_program *in_place = compiled(device_named("cpu"), text);
    setenv("OUTRIGGER_SKIP", "state", 1);
    rig_program *copying = compiled(device_named("cpu"), text);
    unsetenv("OUTRIGGER_SKIP");
    assert_int_equal(count_of(in_place, RIG_OP_REORDER), 1);
    assert_int_equal(count_of(copying, RIG_OP_REORDER), 0);

    float values[160], caches[2][160], results[2][48];
    for (int i = 0; i < 160; i++)
        values[i] = (float)(i * 37 % 101) / 101 - 0.5F;
    for (int choice = 0; choice < 6 * 6 * 6; choice++) {
        int32_t ids[] = {choice % 6 - 1, choice / 6 % 6 - 1, choice / 36 - 1};
        for (int side = 0; side < 2; side++) {
            rig_program *program = side ? in_place : copying;
            expect_ok(rig_program_write(program, "cache", values, sizeof values, &last_why));
            expect_ok(rig_program_write(program, "k", values + 7, 48 * sizeof(float), &last_why));
            expect_ok(rig_program_write(program, "g", values + 3, 12 * sizeof(float), &last_why));
            expect_ok(rig_program_write(program, "ids", ids, sizeof ids, &last_why));
            expect_ok(rig_program_run(program, &last_why));
            expect_ok(rig_program_read(program, "cache", caches[side], sizeof *caches, &last_why));
            expect_ok(rig_program_read(program, "y", results[side], sizeof *results, &last_why));
        }
        assert_memory_equal(caches[0], caches[1], sizeof *caches);
        assert_memory_equal(results[0], results[1], sizeof *results);
    }
}

TEST(a_gathered_state_that_is_wanted_stays) {
    expect_held_back(DELTA_CACHE DELTA COPY_BACK USE "output all\n",
                     "state held back: all can be read from outside the graph");
    expect_held_back(DELTA_CACHE DELTA COPY_BACK USE "z = reduce old\noutput z\n",
                     "state held back: all is also read elsewhere");
}

TEST(so_does_a_new_state) {
    expect_held_back(DELTA_CACHE DELTA COPY_BACK USE "z = reduce states\noutput z\n",
                     "state held back: its new state is also read by z");
}

TEST(rows_do_not_move_before_another_node_has_read_them) {
    expect_held_back(DELTA_CACHE "z = reduce cache\noutput z\n" DELTA COPY_BACK USE,
                     "state held back: all writes over cache");
}

TEST(a_state_that_is_part_of_a_row_is_still_stored_directly) {
    const char *text = CACHE(24) "all = gather cache ids\n"
                                 "old = view all f32 [12,2]\n"
                                 "cells = view cache f32 [12,2] strides=[4,96]\n" CONCATENATION
                                 "back = copy kept into cells\n" CONVOLUTION;
    expect_held_back(text, "state held back: its state is not whole rows of cache");
    assert_int_equal(count_of(checked(text), RIG_OP_COPY), 0);
}

TEST(other_columns_are_not_taken_for_the_new_state) {
    expect_held_back(CONV_CACHE CONCATENATION "back = copy left into cells\n" CONVOLUTION,
                     "state held back: more of both is read than its new state");
}

static bool decline_reorders(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)offer;
    return node->op != RIG_OP_REORDER || rig_decline(why, "no reorder here");
}

TEST(a_device_that_cannot_reorder_keeps_its_gather) {
    rig_device *device = device_for(mock_driver((mock_habits){.accept = decline_reorders}));
    expect_text(plan_text(compiled(device, DELTA_CACHE DELTA COPY_BACK USE)),
                "state held back: no reorder here");
}
