#include "diagnostics/conformance/agreement.h"
#include "diagnostics/conformance/samples.h"
#include "support/testing.h"

#include <math.h>

enum { COUNT = 100000 };

static bool agrees_after(float scale, float last_element) {
    static float expected[COUNT], found[COUNT];
    const rig_graph *graph = parsed("x = input f32 [100000]\n");
    rig_fill_sample(graph, graph->values[0], 1, &(uint64_t){1}, expected);
    expected[COUNT - 1] = 0.5F;
    for (int i = 0; i < COUNT; i++)
        found[i] = scale * expected[i];
    found[COUNT - 1] = last_element;
    return rig_agree(graph, graph->values[0], (rig_results){.found = found, .expected = expected},
                     RIG_AS_INT8, &last_why);
}

TEST(rounding_is_allowed_and_a_bias_is_not) {
    assert_true(agrees_after(1.004F, 0.5F));
    assert_false(agrees_after(1.02F, 0.5F));
}

TEST(one_wrong_element_cannot_hide_among_many) {
    assert_false(agrees_after(1, 0));
    expect_text(last_why.text, "first wrong element, [99999,0,0,0], is 0, and should be 0.5");
    assert_false(agrees_after(1, NAN));
}
