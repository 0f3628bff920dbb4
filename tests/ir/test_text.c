#include "support/testing.h"

static const char everything[] = "x = input f32 [64,2,3]\n"
                                 "at = input i32 [3]\n"
                                 "r = rope x at kind=halves dims=32 ratio=0.75\n"
                                 "w = const q4_0 [64,32]\n"
                                 "b = const f16 [32]\n"
                                 "m = matmul w r precise=1 then add _ b, gelu %0 as f16 [64,3]\n"
                                 "cache = state q8_0 [64,8]\n"
                                 "stored = copy m into cache rows at\n"
                                 "v = view x f32 [2,64] strides=[256,4,4,4] offset=512\n"
                                 "y = mul v 0.1, max %0 -inf\n"
                                 "output y\n";

TEST(printing_gives_back_what_was_parsed) {
    char *text = present(rig_graph_print(parsed(everything)));
    assert_string_equal(text, everything);
    free(text);
}

TEST(comments_blank_lines_and_windows_files_are_accepted) {
    const rig_graph *graph = parsed(
        "\xef\xbb\xbf# a comment\r\n\r\n  x=input F32 [ 4 , 2 ] # more\r\ny = neg x\r\noutput y");
    assert_int_equal(graph->n_nodes, 1);
    assert_int_equal(graph->nodes[0]->dst->shape[1], 2);
    assert_int_equal(parsed("# a comment\rx = input f32 [4]\ry = neg x\r")->n_nodes, 1);
}

TEST(a_node_stores_over_what_it_reads_only_where_that_is_safe) {
    static const struct {
        const char *statement;
        bool is_safe;
    } cases[] = {
        {"neg top into top", true},
        {"norm top into top", true},
        {"matmul top top into bottom", true},
        {"matmul top top into top", false},
        {"matmul top top then add _ bottom into bottom", false},
        {"neg top into middle", false},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char text[256];
        snprintf(text, sizeof text,
                 "s = state f32 [4,8]\ntop = view s f32 [4,4]\n"
                 "middle = view s f32 [4,4] offset=32\nbottom = view s f32 [4,4] offset=64\n"
                 "y = %s\n",
                 cases[i].statement);
        rig_graph *graph;
        assert_int_equal(rig_graph_parse(text, &graph, &last_why),
                         cases[i].is_safe ? RIG_OK : RIG_INVALID);
        if (!cases[i].is_safe)
            expect_text(last_why.text, "line 5: y would store over");
        rig_graph_free(graph);
    }
}

TEST(an_error_gives_its_line_and_what_was_needed) {
    static const char *const cases[][2] = {
        {"y = neg z", "z is not defined"},
        {"x = input f32 [4]", "x is already defined"},
        {"y = input f33 [4]", "expected a type"},
        {"y = input q4_0 [33]", "needs a multiple of 32"},
        {"y = input f32 [4", "expected ']'"},
        {"y = input f32 [99999999999999999999]", "out of range"},
        {"y = input f32 [2000000000,2000000000]", "too many elements"},
        {"y = matmul x w", "axis 0 of w is 5 long, needs 8"},
        {"y = add x w", "does not repeat"},
        {"y = view x f32 [8,3]", "has only 64"},
        {"y = norm x kind=batch", "must be rms, layer or l2"},
        {"y = norm x epsilon=1", "no attribute 'epsilon'"},
        {"y = pool x pad0=1048577", "all end at 1048576"},
        {"y = frobnicate x", "expected an op"},
        {"y = neg %3", "out of range"},
        {"y = neg\xc2\xa0x", "not ASCII"},
        {"y = neg x x", "expected the end of the line"},
        {"y = neg w into w", "is a constant"},
        {"output x", "result of an operation"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char text[256];
        snprintf(text, sizeof text, "x = input f32 [8,2]\nw = const f32 [5,3]\n%s\n", cases[i][0]);
        rig_graph *graph;
        assert_int_equal(rig_graph_parse(text, &graph, &last_why), RIG_INVALID);
        assert_null(graph);
        expect_text(last_why.text, cases[i][1]);
        expect_text(last_why.text, "line 3: ");
    }
}

TEST(each_of_a_windows_figures_may_reach_the_limit) {
    const rig_graph *graph = parsed("x = input f32 [8,2]\ny = pool x stride0=1048576 pad0=1\n");
    assert_int_equal(graph->nodes[0]->dst->shape[0], 1);
}

TEST(a_value_cannot_be_read_before_it_is_written) {
    rig_graph *graph;
    assert_int_equal(rig_graph_parse("t = temp f32 [4]\ny = neg t\n", &graph, &last_why),
                     RIG_INVALID);
    expect_text(last_why.text, "line 2: ");
    expect_text(last_why.text, "t is read before it is written");
}
