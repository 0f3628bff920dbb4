// Which nodes the NPU gets, and how it runs them.
#include "drivers/drivers.h"
#include "os/pages.h"
#include "passes/passes.h"
#include "runtime/bind.h"
#include "runtime/memory.h"
#include "support/npu.h"
#include "util/util.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *precision_of(const char *weight, const char *type, const char *attributes) {
    static rig_choices choices;
    char text[256];
    snprintf(text, sizeof text,
             "%s = const %s [64,32]\nx = input f32 [64,2]\ny = matmul %s x %s\noutput y\n", weight,
             type, weight, attributes);
    rig_program *program = npu_program(text);
    const rig_device *device = program->session->target.devices[RIG_ON_DEVICE];
    const rig_node *node = node_named(program, "y");
    if (node->notes->place == RIG_ON_DEVICE)
        device->driver->describe(device->state, node, &choices);
    else
        rig_say(&choices.precision, "cpu: %s", node->notes->why_placed);
    expect_right_answers(program);
    free_npu_program(program);
    return choices.precision.text;
}

TEST(the_default_pipelines_are_the_accurate_ones) {
    set_variables(" ");
    expect_text(precision_of("w", "q4_0", ""), "W8A8_HADAMARD");
    expect_text(precision_of("w", "f16", ""), "W16A16_STANDARD");
}

TEST(the_hybrid_list_cycles_by_layer) {
    set_variables("RKNPU_HYBRID=w4a4_hadamard,CPU_STANDARD,W8A8_STANDARD,");
    expect_text(precision_of("blk.3.attn_q.weight", "q8_0", ""), "W4A4_HADAMARD");
    expect_text(precision_of("blk.3.ffn_up.weight", "q8_0", ""), "W4A4_HADAMARD");
    expect_text(precision_of("blk.10.ffn_up.weight", "q8_0", ""),
                "cpu: RKNPU_HYBRID gives its layer");
    expect_text(precision_of("v.blk.2.ffn_up.weight", "f16", ""), "W8A8_STANDARD");
    expect_text(precision_of("output.weight", "q8_0", ""), "W4A4_HADAMARD");
}

TEST(mixed_weights_keep_8_bits_where_it_counts_and_use_the_chips_best_product) {
    set_variables("RKNPU_HYBRID=W4_MIXED");
    expect_text(precision_of("output.weight", "q4_0", ""), "W8A8_HADAMARD, because W4_MIXED keeps");
    expect_text(precision_of("blk.3.attn_v.weight", "q4_0", ""), "W8A8_HADAMARD");
    expect_text(precision_of("blk.3.ffn_up.weight", "q4_0", ""), "W4A8_HADAMARD");
    set_variables("RKNPU_HYBRID=W4_MIXED RKNPU_DEVICE=RK3576");
    expect_text(precision_of("blk.3.ffn_up.weight", "q4_0", ""), "W4A16_HADAMARD");
    set_variables("RKNPU_HYBRID=W4_MIXED RKNPU_DEVICE=RK3576 OUTRIGGER_RKNPU_SIM=zeros=f16-int4");
    expect_text(precision_of("blk.3.ffn_up.weight", "q4_0", ""), "W4A8_HADAMARD");
}

TEST(a_precision_that_the_model_declares_overrides_the_list) {
    set_variables("RKNPU_HYBRID=W4A4_HADAMARD");
    expect_text(precision_of("w", "q4_0", "bits=8"), "W8A8_HADAMARD, because the model asks");
    expect_text(precision_of("w", "q4_0", "precise=1"), "W16A16_STANDARD, because the model asks");
    expect_text(precision_of("w", "q4_0", "precise=1 bits=32"), "cpu: the model asks");
}

static void expect_one_kernel(const char *pipeline, int n_as) {
    set_variables("RKNPU_HYBRID=%s", pipeline);
    rig_program *program = npu_program("x = input f32 [256,9]\n"
                                       "gain = const f32 [256]\n"
                                       "gate = const q4_0 [256,96]\n"
                                       "up = const q4_0 [256,96]\n"
                                       "n = norm x eps=1e-5\n"
                                       "h = mul n gain\n"
                                       "g = matmul gate h\n"
                                       "u = matmul up h\n"
                                       "y = silu g, mul %0 u\n"
                                       "output y\n");
    assert_int_equal(kernel_count(program), 1);
    assert_int_equal(program->plan->steps[0].place, RIG_ON_DEVICE);
    expect_right_answers(program);
    uint64_t synced = counter("sim_bytes_synced"), binds = counter("sim_binds");
    expect_ok(rig_program_run(program, &last_why));
    // Each matmul runs on three cores, and only its A is bound again.
    assert_int_equal(counter("sim_bytes_synced") - synced, (6 + n_as) * (32 << 10));
    assert_int_equal(counter("sim_binds") - binds, 6);
    free_npu_program(program);
}

TEST(a_norm_and_the_expressions_around_matmuls_run_within_them) {
    expect_one_kernel("W16A16_STANDARD", 1);
    expect_one_kernel("W8A8_HADAMARD", 2); // each smooths its own activations
}

TEST(the_cores_run_at_the_same_time) {
    set_variables("OUTRIGGER_RKNPU_SIM=slow");
    rig_program *program =
        npu_program("w = const q8_0 [64,96]\nx = input f32 [64,1]\ny = matmul w x\noutput y\n");
    uint64_t overlaps = counter("sim_overlapping_runs");
    for (int i = 0; i < 20 && counter("sim_overlapping_runs") == overlaps; i++)
        expect_ok(rig_program_run(program, &last_why));
    assert_true(counter("sim_overlapping_runs") > overlaps);
    free_npu_program(program);
}

// By the model's clock, which does not depend on this machine.
TEST(the_cpu_rounds_and_collects_while_the_npu_runs) {
    set_variables(" ");
    rig_program *program = npu_program(
        "w = const q8_0 [2048,1536]\nx = input f32 [2048,1024]\ny = matmul w x\noutput y\n");
    expect_ok(rig_program_run(program, &last_why));
    uint64_t whole = counter("sim_nanoseconds"), cpu = counter("sim_cpu_nanoseconds");
    uint64_t cores = counter("sim_core_nanoseconds");
    expect_ok(rig_program_run(program, &last_why));
    uint64_t in_turn =
        counter("sim_cpu_nanoseconds") - cpu + (counter("sim_core_nanoseconds") - cores) / 3;
    assert_in_range(counter("sim_nanoseconds") - whole, in_turn / 2, in_turn * 7 / 10);
    free_npu_program(program);
}

static rig_place place_of_attention(int n_keys) {
    char text[160];
    snprintf(text, sizeof text,
             "q = input f32 [128,512,12]\nk = state f16 [128,%d,2]\ny = attention q k k "
             "scale=0.1\noutput y\n",
             n_keys);
    rig_target target = rig_target_of(device_named("rknpu-sim"), NULL, &(rig_options){0});
    rig_plan *plan;
    expect_ok(rig_compile(parsed(text), &target, &plan, &last_why));
    rig_place place = plan->steps[0].place;
    rig_graph_free(plan->graph);
    return place;
}

TEST(attention_goes_to_the_npu_only_from_a_thousand_keys) {
    set_variables("XDG_CONFIG_HOME=%s", new_root());
    assert_int_equal(place_of_attention(768), RIG_ON_CPU);
    assert_int_equal(place_of_attention(2048), RIG_ON_DEVICE);
}

static int64_t most_tasks;

static void count_tasks(rig_context *context, int64_t n_tasks, rig_task_fn *task, void *data) {
    (void)context;
    most_tasks = rig_max(most_tasks, n_tasks);
    for (int64_t i = 0; i < n_tasks; i++)
        task(data, i, 0);
}

TEST(a_single_row_wakes_no_worker) {
    set_variables(" ");
    rig_program *program =
        npu_program("w = const q8_0 [64,20000]\nx = input f32 [64,1]\ny = matmul w x\noutput y\n");
    program->session->context.parallel = count_tasks;
    expect_ok(rig_program_run(program, &last_why));
    assert_int_equal(most_tasks, 1);
    free_npu_program(program);
}

static size_t machine_size;

static void pretend_memory(void *device, size_t *out_free, size_t *out_total) {
    (void)device;
    *out_free = *out_total = machine_size;
}

static rig_device *npu_in_machine_of(size_t mebibytes) {
    static rig_driver driver;
    driver = rig_rknpu_sim_driver;
    driver.memory = pretend_memory;
    machine_size = mebibytes << 20;
    return device_for(&driver);
}

static rig_memory *new_model(rig_device *device, bool is_mapped) {
    rig_memory *model;
    expect_ok(rig_memory_new(device, NULL, 1, &model, &last_why));
    model->is_mapped_file = is_mapped;
    return model;
}

// Four weights of 1.06 MiB that pack to 1 MiB, or with q4_0 of 0.56.
// Gives who runs each, such as "nncc", and the last one's reason.
static const char *placement_of(rig_memory *model, const char *type, int n_rows) {
    static char verdict[400];
    char text[512];
    snprintf(text, sizeof text,
             "a = const %s [1024,1024]\nb = const %s [1024,1024]\nc = const %s [1024,1024]\n"
             "d = const %s [1024,1024]\nx = input f32 [1024,%d]\n"
             "p = matmul a x\nq = matmul b p\nr = matmul c q\ny = matmul d r\noutput y\n",
             type, type, type, type, n_rows);
    rig_graph *graph = parsed(text);
    for (int i = 0; i < 4; i++)
        graph->values[i]->memory = model;
    rig_target target = rig_target_of(model->device, NULL, &(rig_options){0});
    rig_plan *plan;
    expect_ok(rig_compile(graph, &target, &plan, &last_why));
    for (int i = 0; i < 4; i++)
        verdict[i] = plan->graph->nodes[i]->notes->place == RIG_ON_DEVICE ? 'n' : 'c';
    snprintf(verdict + 4, sizeof verdict - 4, ": %s", plan->graph->nodes[3]->notes->why_placed);
    rig_graph_free(plan->graph);
    return verdict;
}

static const char *placement(const char *type, int n_rows, bool is_mapped, size_t mebibytes) {
    rig_memory *model = new_model(npu_in_machine_of(mebibytes), is_mapped);
    const char *verdict = placement_of(model, type, n_rows);
    rig_memory_free(model);
    return verdict;
}

TEST(prompts_go_to_the_npu_and_single_tokens_stay_when_memory_holds_both_copies) {
    set_variables("XDG_CONFIG_HOME=%s", new_root());
    expect_text(placement("q8_0", 512, true, 64), "nnnn: about");
    expect_text(placement("q8_0", 1, true, 64), "cccc: about");
}

TEST(a_weight_keeps_to_one_side_when_memory_cannot_hold_both_copies) {
    set_variables("XDG_CONFIG_HOME=%s", new_root());
    expect_text(placement("q8_0", 1, true, 7), "nnnn: the 6 MiB of memory that weights may take");
    expect_text(placement("q4_0", 1, true, 4), "nncc: packing its weight needs 1.0 MiB");
    expect_text(placement("q4_0", 512, true, 4), "nncc");
    expect_text(placement("q8_0", 512, false, 7), "nccc");
    expect_text(placement("q8_0", 512, true, 2), "cccc");
}

TEST(weights_beyond_the_npus_capacity_stay_on_the_cpu) {
    set_variables("OUTRIGGER_RKNPU_MEMORY=3 XDG_CONFIG_HOME=%s", new_root());
    expect_text(placement("q8_0", 512, true, 64), "nnnc: its weight needs 1.0 MiB");
}

// Both forms of a model take 6.25 MiB, of the 9.6 that weights may.
TEST(a_second_model_gets_what_the_first_leaves_until_that_is_freed) {
    set_variables("XDG_CONFIG_HOME=%s", new_root());
    rig_device *device = npu_in_machine_of(12);
    rig_memory *first = new_model(device, true), *second = new_model(device, true);
    expect_text(placement_of(first, "q4_0", 512), "nnnn: about");
    for (int i = 0; i < 2; i++) {
        expect_text(placement_of(second, "q4_0", i ? 512 : 1), "nncc: packing its weight needs");
        expect_text(placement_of(first, "q4_0", 512), "nnnn: about");
    }
    rig_memory_free(first);
    expect_text(placement_of(second, "q4_0", 512), "nnnn: about");
    rig_memory_free(second);
    assert_int_equal(device->allotted.resident + device->allotted.packed, 0);
}

TEST(two_models_share_the_npus_capacity) {
    set_variables("OUTRIGGER_RKNPU_MEMORY=5 XDG_CONFIG_HOME=%s", new_root());
    rig_device *device = npu_in_machine_of(64);
    rig_memory *first = new_model(device, true), *second = new_model(device, true);
    expect_text(placement_of(first, "q8_0", 512), "nnnn");
    expect_text(placement_of(second, "q8_0", 512), "nccc: its weight needs 1.0 MiB");
    rig_memory_free(first);
    rig_memory_free(second);
}

TEST(saved_constants_change_the_placement_and_a_damaged_file_is_ignored) {
    static const char slow[] = "# outrigger NPU costs, format 1\r\n"
                               "run_nanoseconds 900000000\r\n"
                               "bytes_per_second 1000000000\r\n"
                               "f16_operations_per_second 1000000000\r\n"
                               "int8_operations_per_second 1000000000\r\n"
                               "int4_operations_per_second 1000000000\r\n"
                               "elements_per_second 1000000000\r\n"
                               "cpu_operations_per_second 100000000000\r\n"
                               "cpu_bytes_per_second 10000000000\r\n";
    set_variables("XDG_CONFIG_HOME=%s", new_root());
    put_file("/outrigger/rknpu-sim-RK3588-x3.txt", slow, strlen(slow));
    expect_text(placement("q8_0", 512, true, 64), "cccc");
    put_file("/outrigger/rknpu-sim-RK3588-x3.txt", slow, strlen(slow) - 5);
    start_listening();
    const char *verdict = placement("q8_0", 512, true, 64);
    expect_text(stop_listening(), "is ignored: line 9 needs cpu_bytes_per_second");
    expect_text(verdict, "nnnn");
}

static rig_graph *experts(const char *name, int n_tokens) {
    char text[256];
    snprintf(text, sizeof text,
             "%s = const q4_0 [2048,768,128]\nx = input f32 [2048,1,%d]\nids = input i32 [8,%d]\n"
             "y = matmul_id %s x ids\noutput y\n",
             name, n_tokens, n_tokens, name);
    return parsed(text);
}

TEST(a_plan_is_not_reused_at_a_size_where_the_other_side_is_clearly_faster) {
    set_variables("XDG_CONFIG_HOME=%s", new_root());
    rig_target target = rig_target_of(device_named("rknpu-sim"), NULL, &(rig_options){0});
    for (int is_large = 0; is_large < 2; is_large++) {
        rig_plan *plan;
        expect_ok(rig_compile(experts("w", is_large ? 512 : 1), &target, &plan, &last_why));
        assert_int_equal(plan->steps[0].place, is_large ? RIG_ON_DEVICE : RIG_ON_CPU);
        assert_true(rig_plan_resize(plan, &target, experts("w", is_large ? 400 : 2)));
        assert_false(rig_plan_resize(plan, &target, experts("w", is_large ? 2 : 400)));
        rig_graph_free(plan->graph);
    }
}

TEST(a_plan_that_is_reused_for_another_layer_takes_that_layers_pipeline) {
    set_variables("RKNPU_HYBRID=W4A4_HADAMARD,W16A16_STANDARD");
    rig_device *device = device_named("rknpu-sim");
    rig_target target = rig_target_of(device, NULL, &(rig_options){.place_all = true});
    rig_plan *plan;
    rig_offer first, second;
    expect_ok(rig_compile(experts("blk.0.w", 1), &target, &plan, &last_why));
    assert_true(rig_device_accepts(device, plan->graph->nodes[0], &first, NULL));
    assert_true(rig_plan_resize(plan, &target, experts("blk.11.w", 1)));
    assert_true(rig_device_accepts(device, plan->graph->nodes[0], &second, NULL));
    assert_int_equal(second.packed_size, 4 * first.packed_size);
    rig_graph_free(plan->graph);
}

TEST(only_a_shared_mapping_of_a_file_has_its_pages_dropped) {
    static const char page[8192] = {1};
    new_root();
    int file = open(put_file("/weights", page, sizeof page), O_RDONLY);
    char *shared = mmap(NULL, sizeof page, PROT_READ, MAP_SHARED, file, 0);
    char *private = mmap(NULL, sizeof page, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    assert_true(rig_is_mapped_file(shared, sizeof page));
    assert_false(rig_is_mapped_file(private, sizeof page) || rig_is_mapped_file(page, 1));
    rig_drop_mapped_pages(shared, sizeof page);
    assert_int_equal(shared[0], 1);
    munmap(shared, sizeof page);
    munmap(private, sizeof page);
    close(file);
}
