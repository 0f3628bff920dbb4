// Indexed matmuls on et-sim, whose cache checker watches every run.
#include "drivers/et/simulator.h"
#include "util/util.h"

// Two layers, so that the second overwrites what the first has read.
static const char *mixture(const char *weights, int n_experts, int n_tokens) {
    static char text[1024];
    snprintf(text, sizeof text,
             "up = %s [96,64,%d]\ndown = %s [64,96,%d]\nbias = const f32 [96]\n"
             "x = input f32 [96,1,%d]\nall = input i32 [5,%d]\n"
             "ids = view all i32 [3,%d] strides=[4,20]\n"
             "a = matmul_id up x ids then silu _\nb = matmul_id down a ids then add _ bias\n"
             "c = matmul_id up b ids\ny = matmul_id down c ids\noutput y\n",
             weights, n_experts, weights, n_experts, n_tokens, n_tokens, n_tokens);
    return text;
}

TEST(any_card_runs_experts_in_one_launch_and_sorts_only_a_batch) {
    static const char *const weights[] = {"const q4_0", "const f32", "const bf16", "input f16"};
    static const int n_tokens[] = {1, 4, 45};
    rig_device *device = simulator("0x15");
    for (size_t w = 0; w < RIG_COUNT_OF(weights); w++) {
        for (size_t t = 0; t < RIG_COUNT_OF(n_tokens); t++) {
            uint64_t launches = counter("et_launches"), products = counter("et_tensor_operations");
            const rig_et_list *list =
                &commands_of(run_whole(device, mixture(weights[w], 6, n_tokens[t]), 1e-9))->list;
            assert_int_equal(counter("et_launches") - launches, 1);
            assert_int_equal(list->entries[list->count - 1].command->kernel,
                             n_tokens[t] > 4 ? ET_EXPERTS : ET_MATVEC_ID);
            if (!getenv("OUTRIGGER_ET_TRANSPORT")) // only et-sim counts them
                assert_int_equal(counter("et_tensor_operations") > products, n_tokens[t] > 4);
        }
    }
}

TEST(experts_that_a_graph_overwrites_are_evicted) {
    for (int n_tokens = 1; n_tokens < 30; n_tokens += 19) {
        char text[512];
        snprintf(text, sizeof text,
                 "w = state f32 [48,40,3]\nx = input f32 [48,1,%d]\nids = input i32 [2,%d]\n"
                 "y = matmul_id w x ids\nv = mul w 2 into w\nz = matmul_id w x ids\n"
                 "output y\noutput z\n",
                 n_tokens, n_tokens);
        run_whole(simulator("3"), text, 1e-9);
    }
}

enum { DEPTH = 256, WIDTH = 80, N_EXPERTS = 8, MOST_ROWS = 640 };

// Every weight of expert e is e + 1, and every activation of row r is r + 1.
static rig_program *counting_experts(int n_rows) {
    static float w[N_EXPERTS][WIDTH * DEPTH], x[MOST_ROWS][DEPTH];
    char text[256];
    snprintf(text, sizeof text,
             "w = const f32 [%d,%d,%d]\nx = input f32 [%d,1,%d]\nids = input i32 [1,%d]\n"
             "y = matmul_id w x ids\noutput y\n",
             DEPTH, WIDTH, N_EXPERTS, DEPTH, n_rows, n_rows);
    rig_program *program = compiled(simulator("0x15"), text);
    for (int e = 0; e < N_EXPERTS; e++)
        for (int i = 0; i < WIDTH * DEPTH; i++)
            w[e][i] = (float)(e + 1);
    for (int row = 0; row < n_rows; row++)
        for (int i = 0; i < DEPTH; i++)
            x[row][i] = (float)(row + 1);
    expect_ok(rig_program_write(program, "w", w, sizeof w, &last_why));
    expect_ok(rig_program_write(program, "x", x, n_rows * sizeof *x, &last_why));
    return program;
}

static void expect_routing(rig_program *program, const int32_t *ids, int n_rows) {
    static float y[MOST_ROWS][WIDTH];
    expect_ok(rig_program_write(program, "ids", ids, n_rows * sizeof *ids, &last_why));
    assert_int_equal(count_in_a_run(program, "et_launches"), 1);
    expect_ok(rig_program_read(program, "y", y, n_rows * sizeof *y, &last_why));
    for (int row = 0; row < n_rows; row++)
        for (int i = 0; i < WIDTH; i++)
            assert_true(y[row][i] == (float)(DEPTH * (row + 1) * (ids[row] + 1)));
}

TEST(new_ids_need_no_new_commands_and_may_name_no_expert) {
    int32_t ids[MOST_ROWS];
    for (int n_rows = 7; n_rows <= MOST_ROWS; n_rows += MOST_ROWS - 7) {
        rig_program *program = counting_experts(n_rows);
        for (int row = 0; row < n_rows; row++)
            ids[row] = row * 5 % (N_EXPERTS + 1) - 1;
        expect_routing(program, ids, n_rows);
        uint64_t before = counter("et_command_bytes");
        for (int32_t id = -1; id < N_EXPERTS; id += 4) {
            for (int row = 0; row < n_rows; row++)
                ids[row] = id;
            expect_routing(program, ids, n_rows);
        }
        assert_int_equal(counter("et_command_bytes"), before);
    }
}

TEST(any_card_names_the_product_with_an_id_out_of_range) {
    for (int n_rows = 3; n_rows < 40; n_rows += 30) {
        rig_program *program = counting_experts(n_rows);
        int32_t ids[40] = {0};
        for (ids[2] = -2; ids[2] <= N_EXPERTS; ids[2] += N_EXPERTS + 2) {
            expect_ok(rig_program_write(program, "ids", ids, n_rows * sizeof *ids, &last_why));
            assert_int_equal(rig_program_run(program, &last_why), RIG_INVALID);
            expect_text(last_why.text, "y was given an index that is out of range");
        }
        ids[2] = 1;
        expect_routing(program, ids, n_rows);
    }
}
