#include "drivers/rknpu/npu.h"
#include "support/npu.h"
#include "util/util.h"

// A norm fused with two matmuls, weights that change, a convolution and attention.
static const char every_kind_of_work[] = "x = input f32 [64,33]\n"
                                         "gate = const q8_0 [64,96]\n"
                                         "up = const q4_0 [64,96]\n"
                                         "loose = input f16 [64,32]\n"
                                         "filters = const f16 [2,2,3,32]\n"
                                         "image = input f32 [6,6,3]\n"
                                         "k = state f16 [64,64]\n"
                                         "n = norm x eps=1e-5\n"
                                         "g = matmul gate n\n"
                                         "u = matmul up n\n"
                                         "y = add g u\n"
                                         "z = matmul loose x\n"
                                         "c = conv filters image width=2 height=2\n"
                                         "a = attention x k k scale=0.1\n"
                                         "output y\noutput z\noutput c\noutput a\n";

// False if the run made fewer calls than that.
static bool survives(const char *call, int number, const char *onwards) {
    set_variables("OUTRIGGER_RKNPU_SIM=%s@%d%s", call, number, onwards);
    uint64_t faults = counter("sim_faults");
    rig_program *program;
    start_listening();
    rig_status status = try_npu_program(every_kind_of_work, &program, &last_why);
    stop_listening();
    if (status != RIG_OK) {
        assert_int_equal(status, RIG_DEVICE_ERROR);
        assert_true(strstr(last_why.text, "rknn_") || strstr(last_why.text, "where the answer is"));
        return true;
    }
    start_listening();
    expect_right_answers(program);
    expect_right_answers(program);
    assert_true(occurrences(stop_listening(), "the NPU has failed") <= 1);
    free_npu_program(program);
    return counter("sim_faults") > faults;
}

TEST(a_failure_of_any_one_call_ends_in_a_right_answer_or_a_clear_error) {
    static const char *const calls[] = {"create",   "set-core", "bind", "run",
                                        "allocate", "import",   "sync", "zeros"};
    for (size_t i = 0; i < RIG_COUNT_OF(calls); i++) {
        int number = 1;
        while (survives(calls[i], number, ""))
            number++;
        assert_true(number > 10);
        for (; number > 0; number -= 5)
            survives(calls[i], number, "+");
    }
}

static void expect_the_cpu_to_take_over(const char *fault, const char *cause) {
    set_variables("OUTRIGGER_RKNPU_SIM=%s", fault);
    rig_program *program = npu_program(every_kind_of_work);
    assert_true(program->plan->steps[0].place == RIG_ON_DEVICE &&
                program->plan->steps[0].work.n_origins > 0);
    uint64_t on_npu = nodes_run_by("rknpu-sim");
    start_listening();
    for (int i = 0; i < 3; i++)
        expect_right_answers(program);
    const char *said = stop_listening();
    assert_int_equal(occurrences(said, "outrigger:"), 1);
    expect_text(said, cause);
    assert_int_equal(nodes_run_by("rknpu-sim"), on_npu);
    assert_int_equal(node_named(program, "z")->notes->place, RIG_ON_CPU);
    expect_text(plan_text(program), "# cpu: the NPU has failed");
    const rig_npu *npu = program->session->target.devices[RIG_ON_DEVICE]->state;
    assert_int_equal(npu->heap.held, 0);
    free_npu_program(program);
}

// The start-up tests make 18 runs, with three binds each.
TEST(a_failure_in_mid_run_warns_once_and_moves_later_graphs_to_the_cpu) {
    expect_the_cpu_to_take_over("bind@56+", "rknn_matmul_set_io_mem ran out of memory (-4)");
    expect_the_cpu_to_take_over("run@23", "rknn_matmul_run failed (-1)");
    expect_the_cpu_to_take_over("zeros@20+", "gave 0 in an int8 matmul");
}

TEST(an_npu_that_fails_while_weights_are_packed_is_not_asked_for_each_of_them) {
    set_variables("OUTRIGGER_RKNPU_SIM=allocate@5+,create@11+");
    uint64_t faults = counter("sim_faults");
    start_listening();
    rig_program *program = npu_program(every_kind_of_work);
    expect_right_answers(program);
    expect_text(stop_listening(), "the NPU has failed");
    assert_int_equal(counter("sim_faults") - faults, 2);
    free_npu_program(program);
}

TEST(a_norm_that_works_in_place_is_not_done_twice_after_a_failure) {
    set_variables("OUTRIGGER_RKNPU_SIM=run@19");
    rig_program *program = npu_program("x = state f32 [64,40]\n"
                                       "gain = const f32 [64]\n"
                                       "w = const q8_0 [64,32]\n"
                                       "n = norm x then mul _ gain into x\n"
                                       "y = matmul w x\n"
                                       "output y\n");
    assert_true(node_named(program, "y")->joined);
    start_listening();
    expect_right_answers(program);
    expect_text(stop_listening(), "the NPU has failed");
    free_npu_program(program);
}

static const char one_matmul[] =
    "w = const q8_0 [64,96]\nx = input f32 [64,4]\ny = matmul w x\noutput y\n";

static rig_program *opened_with_warning(const char *faults, const char *warning) {
    set_variables("OUTRIGGER_RKNPU_SIM=%s", faults);
    start_listening();
    rig_program *program = npu_program(one_matmul);
    expect_text(stop_listening(), warning);
    expect_right_answers(program);
    assert_false(program->session->has_given_back);
    return program;
}

TEST(dead_cores_are_dropped) {
    uint64_t on_dead_core = counter("sim_runs_on_core_1"), runs = counter("sim_runs_on_core_0");
    rig_program *program = opened_with_warning("dead-core=1,dead-core=2", "core 2 is not used");
    expect_text(program->session->target.devices[RIG_ON_DEVICE]->info.description, "with 1 core");
    assert_int_equal(counter("sim_runs_on_core_1"), on_dead_core);
    assert_int_equal(counter("sim_runs_on_core_0"), runs + 7);
    free_npu_program(program);
    free_npu_program(opened_with_warning("dead-core=0", "core 0 is not used"));

    set_variables("OUTRIGGER_RKNPU_SIM=dead-core=1 RKNPU_CORES=1");
    assert_int_equal(try_npu_program(one_matmul, &program, &last_why), RIG_DEVICE_ERROR);
    expect_text(last_why.text, "no core of the NPU gives a right answer: rknn_matmul_run failed");
}

TEST(a_type_that_gives_zeros_is_replaced_by_a_more_accurate_one_or_the_cpu) {
    uint64_t packed = counter("npu_bytes_packed");
    rig_program *program = opened_with_warning("zeros=int8", "int8 arithmetic is not used");
    assert_int_equal(counter("npu_bytes_packed") - packed, 2 * (2 * 64 * 96));
    free_npu_program(program);

    program = opened_with_warning("zeros=int8,zeros=f16", "F16 arithmetic is not used");
    expect_text(plan_text(program), "# cpu: the arithmetic that suits it failed its start-up test");
    free_npu_program(program);
}

TEST(a_refused_core_mask_leaves_the_choice_to_the_library) {
    set_variables("OUTRIGGER_RKNPU_SIM=set-core@1+");
    uint64_t on_npu = nodes_run_by("rknpu-sim");
    rig_program *program = npu_program(one_matmul);
    expect_right_answers(program);
    assert_true(nodes_run_by("rknpu-sim") > on_npu);
    free_npu_program(program);
}

TEST(stale_operands_are_found_at_start_up) {
    static const char *const flaws[] = {"stale-a", "stale-b", "rebind"};
    for (size_t i = 0; i < RIG_COUNT_OF(flaws); i++) {
        rig_program *program;
        set_variables("OUTRIGGER_RKNPU_SIM=wrong=%s", flaws[i]);
        assert_int_equal(try_npu_program(one_matmul, &program, &last_why), RIG_DEVICE_ERROR);
        expect_text(last_why.text, "no core of the NPU gives a right answer");
    }
}

// One row or a few columns are wrong, which a single spot check would seldom meet.
TEST(a_flaw_in_one_shape_is_found_before_its_rows_are_used) {
    static const struct {
        const char *flaw;
        int width, n_rows;
    } cases[] = {{"short", 96, 2}, {"tall", 96, 128 + 65}, {"wide", 3 * 2080, 4}};
    for (size_t i = 0; i < RIG_COUNT_OF(cases); i++) {
        char text[128];
        snprintf(text, sizeof text,
                 "w = const q8_0 [64,%d]\nx = input f32 [64,%d]\ny = matmul w x\noutput y\n",
                 cases[i].width, cases[i].n_rows);
        set_variables("OUTRIGGER_RKNPU_SIM=wrong=%s", cases[i].flaw);
        rig_program *program = npu_program(text);
        start_listening();
        expect_right_answers(program);
        expect_text(stop_listening(), "where the answer is");
        free_npu_program(program);
    }
}

TEST(a_sum_in_place_is_not_added_twice_after_a_failure) {
    set_variables("OUTRIGGER_RKNPU_SIM=run@22");
    rig_program *program = npu_program("x = input f32 [64,600]\n"
                                       "total = state f32 [96,600]\n"
                                       "w = const q8_0 [64,96]\n"
                                       "p = matmul w x\n"
                                       "y = add p total into total\n");
    start_listening();
    expect_right_answers(program);
    expect_text(stop_listening(), "the NPU has failed");
    free_npu_program(program);
}

TEST(a_domain_with_little_room_takes_shorter_tiles) {
    set_variables("OUTRIGGER_RKNPU_SIM=domain-mib=16 RKNPU_DOMAINS=0");
    rig_program *program = npu_program(
        "w = const q8_0 [32,12288]\nx = input f32 [32,512]\ny = matmul w x\noutput y\n");
    start_listening();
    expect_right_answers(program);
    assert_string_equal(stop_listening(), "");
    assert_false(program->session->has_given_back);
    const rig_npu *npu = program->session->target.devices[RIG_ON_DEVICE]->state;
    assert_true(npu->halvings[0] > 0);
    free_npu_program(program);
}

TEST(weights_give_up_their_contexts_for_working_buffers) {
    set_variables("OUTRIGGER_RKNPU_SIM=domain-mib=16 RKNPU_DOMAINS=0");
    rig_program *program = npu_program(
        "w = const q8_0 [192,12288]\nx = input f32 [192,384]\ny = matmul w x\noutput y\n");
    expect_right_answers(program);
    assert_false(program->session->has_given_back);
    const rig_npu *npu = program->session->target.devices[RIG_ON_DEVICE]->state;
    assert_true(npu->has_refused_a_context && npu->n_own_contexts == 0);
    free_npu_program(program);
}

TEST(work_that_finds_no_room_at_all_goes_to_the_cpu_alone) {
    set_variables("OUTRIGGER_RKNPU_SIM=domain-mib=12 RKNPU_DOMAINS=0");
    rig_program *program = npu_program(
        "loose = input f16 [2048,4096]\nx = input f32 [2048,32]\nw = const q8_0 [2048,32]\n"
        "z = matmul loose x\ny = matmul w x\noutput z\noutput y\n");
    start_listening();
    expect_right_answers(program);
    uint64_t runs = counter("npu_runs");
    expect_right_answers(program);
    assert_int_equal(occurrences(stop_listening(), "loose stays on the CPU"), 1);
    assert_true(counter("npu_runs") > runs);
    free_npu_program(program);
}

TEST(an_expert_that_does_not_exist_is_an_error) {
    set_variables(" ");
    rig_program *program = npu_program("w = const q8_0 [32,32,2]\n"
                                       "x = input f32 [32,1,1]\n"
                                       "ids = input i32 [1,1]\n"
                                       "y = matmul_id w x ids\n"
                                       "output y\n");
    expect_ok(rig_program_write(program, "ids", &(int32_t){2}, 4, &last_why));
    assert_int_equal(rig_program_run(program, &last_why), RIG_INVALID);
    expect_text(last_why.text, "out of range");
    free_npu_program(program);
}
