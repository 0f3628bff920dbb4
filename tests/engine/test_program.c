#include "support/testing.h"

static void write_floats(rig_program *program, const char *name, float a, float b) {
    expect_ok(rig_program_write(program, name, (float[]){a, b}, 2 * sizeof(float), &last_why));
}

static void expect_floats(rig_program *program, const char *name, float a, float b) {
    float found[2];
    expect_ok(rig_program_read(program, name, found, sizeof found, &last_why));
    assert_float_equal(found[0], a, 0);
    assert_float_equal(found[1], b, 0);
}

static const char accumulator[] = "x = input f32 [2]\nw = const f32 [2]\ns = state f32 [2]\n"
                                  "added = mul x w, add %0 s into s\ny = neg s\noutput y\n";

TEST(state_persists_and_constants_can_be_rewritten) {
    for (int i = 0; i < 2; i++) {
        rig_program *program = compiled(device_named(i ? "ref" : "cpu"), accumulator);
        write_floats(program, "x", 1, 2);
        write_floats(program, "w", 10, 100);
        expect_ok(rig_program_run(program, &last_why));
        write_floats(program, "w", 1, 1);
        expect_ok(rig_program_run(program, &last_why));
        expect_floats(program, "s", 11, 202);
        expect_floats(program, "y", -11, -202);
    }
}

TEST(only_what_changed_goes_to_a_device_and_only_what_is_read_comes_back) {
    rig_program *program = compiled(device_named("ref"), accumulator);
    expect_ok(rig_program_run(program, &last_why));
    uint64_t sent = counter("bytes_to_device"), fetched = counter("bytes_from_device");
    write_floats(program, "x", 1, 2);
    expect_ok(rig_program_run(program, &last_why));
    assert_int_equal(counter("bytes_to_device") - sent, 8);
    assert_int_equal(counter("bytes_from_device") - fetched, 0);
    expect_floats(program, "y", 0, 0);
    assert_int_equal(counter("bytes_from_device") - fetched, 8);
}

TEST(a_wrong_name_or_size_is_refused) {
    rig_program *program = compiled(device_named("cpu"), accumulator);
    float data[3] = {0};
    assert_int_equal(rig_program_write(program, "q", data, 8, &last_why), RIG_NOT_FOUND);
    assert_int_equal(rig_program_read(program, "y", data, 12, &last_why), RIG_INVALID);
    expect_text(last_why.text, "y holds 8 bytes, not 12");
}

TEST(an_index_out_of_range_is_an_error) {
    for (int i = 0; i < 2; i++) {
        rig_program *program =
            compiled(device_named(i ? "ref" : "cpu"),
                     "t = const f32 [4,3]\nids = input i32 [1]\ny = gather t ids\noutput y\n");
        expect_ok(rig_program_write(program, "ids", &(int32_t){3}, 4, &last_why));
        assert_int_equal(rig_program_run(program, &last_why), RIG_INVALID);
        expect_text(last_why.text, "out of range");
    }
}

TEST(the_first_mistake_in_building_is_reported_at_compile) {
    rig_graph *g = rig_graph_new();
    rig_tensor *x = rig_input(g, "x", RIG_TYPE_F32, (rig_shape){{8, 2}});
    rig_tensor *w = rig_constant(g, "w", RIG_TYPE_F16, (rig_shape){{9, 4}});
    assert_null(rig_output(g, "y", rig_unary(g, RIG_FN_RELU, rig_matmul(g, w, x))));
    rig_program *program;
    assert_int_equal(rig_program_compile(device_named("cpu"), g, &program, &last_why), RIG_INVALID);
    assert_null(program);
    expect_text(last_why.text, "axis 0 of x is 8 long, needs 9");
    rig_graph_free(g);
}

TEST(each_building_function_adds_the_node_that_it_names) {
    rig_graph *g = rig_graph_new();
    rig_tensor *x = rig_input(g, "x", RIG_TYPE_F32, (rig_shape){{8, 1, 2}});
    rig_tensor *at = rig_input(g, "at", RIG_TYPE_I32, (rig_shape){{2}});
    rig_tensor *cache = rig_state(g, "cache", RIG_TYPE_F16, (rig_shape){{8, 4}});
    rig_tensor *experts = rig_constant(g, "experts", RIG_TYPE_F16, (rig_shape){{8, 8, 8}});
    rig_tensor *turned =
        rig_rope(g, x, at, (rig_rope_params){.dims = 4, .ratio = 1, .stretch = 1, .gain = 1});
    rig_scatter(g, cache, turned, at);
    rig_tensor *q = rig_scale(g, rig_gather(g, cache, at), 0.5F);
    rig_tensor *seen = rig_attention(g, q, cache, cache, NULL, (rig_score_params){.scale = 2});
    rig_tensor *ids = rig_argsort(g, rig_softmax(g, q, NULL, (rig_score_params){.scale = 3}), true);
    rig_tensor *mixed = rig_matmul_id(g, experts, seen, ids);
    rig_output(g, "y",
               rig_convert(g, rig_glu(g, mixed, mixed, (rig_glu_params){.fn = RIG_FN_GELU}),
                           RIG_TYPE_BF16));
    char *text = present(rig_graph_print(g));
    static const char *const lines[] = {"rope0 = rope x at kind=adjacent dims=4\n",
                                        "copy1 = copy rope0 into cache rows at\n",
                                        "gather2 = gather cache at\n",
                                        "map3 = mul gather2 0.5\n",
                                        "attention4 = attention map3 cache cache scale=2\n",
                                        "softmax5 = softmax map3 scale=3\n",
                                        "argsort6 = argsort softmax5 descending=1\n",
                                        "matmul_id7 = matmul_id experts attention4 argsort6\n",
                                        "glu8 = glu matmul_id7 matmul_id7 kind=plain fn=gelu\n",
                                        "y = copy glu8 as bf16 [8,8,2]\n"};
    for (size_t i = 0; i < sizeof lines / sizeof lines[0]; i++)
        expect_text(text, lines[i]);
    free(text);
    rig_graph_free(g);
}

TEST(device_names_are_read_as_people_type_them) {
    assert_string_equal(rig_device_name(device_named(" REF:0 ")), "ref");
    rig_device *device;
    assert_int_equal(rig_device_open("cpu:1", &device, &last_why), RIG_NOT_FOUND);
    assert_int_equal(rig_device_open("cup", &device, &last_why), RIG_NOT_FOUND);
    expect_text(last_why.text, "'cup', but must be auto, cpu");
}
