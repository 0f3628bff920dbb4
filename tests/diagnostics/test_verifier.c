#include "diagnostics/conformance/samples.h"
#include "diagnostics/verify/verifier.h"
#include "support/mock_driver.h"
#include "support/surroundings.h"

#include <unistd.h>

// The last convolution stores into part of a value that is the size of a packed operand. The rest
// is not yet written, and would change meanwhile if the two shared their memory.
static const char network[] = "x = input f32 [6,5,3]\nv = const f16 [1,1,3,6]\n"
                              "w = const f32 [1,1,6,6]\nboth = temp f32 [5,5,8]\n"
                              "upper = view both f32 [5,5,6] offset=200\n"
                              "lower = view both f32 [5,5,2]\n"
                              "a = conv v x\np = pool a kind=max width=2\nb = conv w p\n"
                              "r = relu b\nc = conv w b then add _ r into upper\n"
                              "some = view r f32 [5,5,2]\nd = copy some into lower\n"
                              "y = norm both\noutput y\n";

static void give_samples(rig_program *program) {
    for (int i = 0; i < program->graph->n_values; i++) {
        const rig_value *value = program->graph->values[i];
        float sample[128];
        if (rig_is_computed(value))
            continue;
        assert_true(value->size <= sizeof sample);
        rig_fill_sample(program->graph, value, 1, &(uint64_t){i}, sample);
        expect_ok(rig_program_write(program, value->whole->name, sample, value->size, &last_why));
    }
}

// Returns what the verifier said.
static const char *verified(mock_habits habits, uint64_t *out_n_regions) {
    set_variables("OUTRIGGER_VERIFY=1");
    habits.packs_channels = true;
    rig_program *program = compiled(device_for(mock_driver(habits)), network);
    set_variables("%s", "");
    for (const char *const *name = (const char *[]){"a", "p", "b", "r", "c", NULL}; *name; name++) {
        const rig_tensor *made = node_named(program, *name)->dst;
        assert_int_equal(made->layout, RIG_LAYOUT_NCHW4C);
        assert_int_equal(made->scope != RIG_SCOPE_BUFFER, habits.largest_texture.width > 0);
    }

    give_samples(program);
    rig_verifier *verifier;
    expect_ok(rig_verifier_new(program->session, &verifier, &last_why));
    uint64_t before = counter("regions_verified");
    start_listening();
    expect_ok(rig_program_run(program, &last_why));
    *out_n_regions = counter("regions_verified") - before;
    rig_verifier_free(verifier);
    return stop_listening();
}

TEST(each_packed_kernel_is_verified_as_a_region) {
    for (int width = 0; width < 100; width += 99) { // in buffers, and then in textures
        uint64_t n_regions;
        mock_habits habits = {.largest_texture = {width, 9, 9}};
        assert_string_equal(verified(habits, &n_regions), "");
        assert_int_equal(n_regions, 7);
    }
}

static bool is_packed_pool(const rig_node *node) {
    return node->op == RIG_OP_POOL && rig_has_packed_layout(node);
}

// This goes last, because a process stops verifying at its first fault.
TEST(a_fault_that_only_a_packed_kernel_has_is_found) {
    assert_int_equal(chdir(new_root()), 0);
    uint64_t n_regions;
    const char *said = verified((mock_habits){.skips = is_packed_pool}, &n_regions);
    expect_text(said, "mock diverges");
    expect_text(said, "p (pool; f32 [5,5,6,1])");
    assert_int_equal(n_regions, 1);
}
