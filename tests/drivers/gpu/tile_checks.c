// Autotuning, and the tiles that it chooses among.
#include "drivers/gpu/checks.h"
#include "gpu/runtime/kernels.h"
#include "gpu/runtime/self_test.h"
#include "gpu/schedules/schedules.h"
#include "gpu/schedules/tiles.h"

static rig_program *product_of(rig_device *device, int n_tokens) {
    char text[160];
    snprintf(text, sizeof text,
             "w = const q4_1 [512,40]\nx = input f32 [512,%d]\ny = matmul w x\noutput y\n",
             n_tokens);
    rig_program *program = on_device(device, text);
    expect_matches_reference(program, RIG_AS_INT8);
    return program;
}

static void expect_every_tile_to_pass(rig_gpu *gpu, const rig_node *node) {
    bool is_matmul = node->op == RIG_OP_MATMUL;
    rig_lowering lowering = {.limits = &gpu->limits, .node = node, .is_bound = true};
    rig_matmul_tile tiles[RIG_MOST_TILES];
    int count = (is_matmul ? rig_matmul_tiles : rig_attention_tiles)(&lowering, tiles);
    assert_true(count >= 3);
    for (int n = 0; n < count; n++) {
        rig_recipe recipe = {.schedule = is_matmul ? &rig_matmul_schedule : &rig_attention_schedule,
                             .features = gpu->limits.features,
                             .is_compact = rig_tuning_of(&gpu->limits)->is_compact,
                             .is_frugal = gpu->limits.class == RIG_GPU_SMALLEST,
                             .tile = tiles[n],
                             .operands = {{.type = node->src[0]->type, .is_packed = is_matmul}}};
        if (!is_matmul)
            rig_take_attention_tile(&lowering, tiles[n], &recipe);
        assert_int_equal(tiles[n].arithmetic, tiles[0].arithmetic);
        expect_ok(rig_self_test(gpu, &recipe, node, &last_why));
    }
}

static rig_program *attention_on(rig_device *device) {
    rig_program *program = on_device(device, "q = input f32 [32,10,2]\nk = state f16 [32,40]\n"
                                             "y = attention q k k\noutput y\n");
    expect_matches_reference(program, RIG_AS_F16);
    return program;
}

TEST(tiles_that_autotuning_may_choose_all_pass_their_self_tests) {
    static const int batches[] = {1, 3, 70};
    rig_device *device = tested_gpu();
    for (int i = 0; i < 3; i++)
        expect_every_tile_to_pass(device->state, node_named(product_of(device, batches[i]), "y"));
    expect_every_tile_to_pass(device->state, node_named(attention_on(device), "y"));
}

// With OUTRIGGER_AUTOTUNE on, and an empty cache. Each device is opened anew.
TEST(autotuning_is_done_once_for_a_shape_and_a_class_of_batch) {
    rig_matmul_tile chosen[2];
    for (int i = 0; i < 2; i++) {
        rig_device *device = tested_gpu();
        const rig_node *node = node_named(product_of(device, 2 + i), "y");
        chosen[i] = *(rig_matmul_tile *)present((void *)rig_tuned_tile(device->state, node));
        assert_int_equal(counter("autotunings"), 1);
    }
    assert_memory_equal(&chosen[0], &chosen[1], sizeof *chosen);
    attention_on(tested_gpu());
    assert_int_equal(counter("autotunings"), 2);
}
