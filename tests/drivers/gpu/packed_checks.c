// The schedules for packed layouts. All but the one in buffers need textures turned on.
#include "drivers/gpu/checks.h"
#include "util/util.h"

// No count of channels is a multiple of four, and there are two images.
static const char network[] =
    "x = input f16 [9,7,3,2]\n"
    "w = const f16 [3,3,3,18]\n"
    "bias = const f32 [1,1,18]\n"
    "each = const f32 [3,2,1,18]\n"
    "last = input f32 [1,1,18,5]\n"
    "a = conv w x width=3 height=3 pad0=1 pad1=1 then add _ bias, exp %0\n"
    "p = pool a kind=mean_inside width=2 height=2 pad0=1 stride0=2\n"
    "d = conv each p width=3 height=2 pad0=2 pad1=1 dilation0=2 dilation1=2\n"
    "s = add d p\n"
    "output s\n"
    "y = conv last s as f16\n"
    "output y\n";

static void expect_network_in(rig_texture_size largest, const char *where) {
    rig_device *device = tested_gpu();
    device->textures.packs_channels = true;
    device->textures.largest_texture = largest;
    rig_program *program = on_device(device, network);
    expect_text(plan_text(program), where);
    expect_matches_reference(program, RIG_AS_F16);
}

TEST(packed_images_in_rows_of_a_texture) {
    expect_network_in((rig_texture_size){1000, 2, 1}, "NCHW4c in a texture-weight");
}

TEST(packed_images_in_layers_of_a_texture) {
    expect_network_in((rig_texture_size){63, 5, 2}, "NCHW4c in a texture-nhwc");
}

TEST(packed_images_as_pictures_in_a_texture) {
    expect_network_in((rig_texture_size){9, 7, 10}, "NCHW4c in a texture\n");
}

TEST(packed_images_in_buffers) {
    expect_network_in((rig_texture_size){1, 1, 1}, "NCHW4c in a buffer");
}

TEST(packed_maps_mix_layouts) {
    rig_program *program = on_device(tested_gpu(), "x = input f32 [5,4,6]\n"
                                                   "w = const f32 [1,1,6,6]\n"
                                                   "a = conv w x\n"
                                                   "output a\n"
                                                   "m = mul a x, max %0 a\n"
                                                   "y = pool m kind=max width=2\n"
                                                   "output y\n");
    assert_int_equal(node_named(program, "m")->dst->layout, RIG_LAYOUT_NCHW4C);
    expect_matches_reference(program, RIG_AS_F32);
}

TEST(packed_weights_are_fetched_if_a_texture_can_cover_them) {
    static const char text[] =
        "w = const q5_k [256,64]\nx = input f32 [256]\ny = matmul w x\noutput y\n";
    static const char *const reasons[] = {"read through a texture", "more texels than a texture"};
    for (size_t i = 0; i < RIG_COUNT_OF(reasons); i++) {
        rig_device *device = tested_gpu();
        limits_of(device)->fetched_quads = i ? 500 : 1000;
        // Dot products would round the activations to 8 bits.
        limits_of(device)->features &= ~(RIG_GPU_INTEGER_DOT | RIG_GPU_MIXED_DOT);
        rig_program *program = on_device(device, text);
        uint64_t n_before = counter("textures"); // new weights are about to be written
        expect_matches_reference(program, RIG_AS_F16);
        assert_int_equal(counter("textures") - n_before, !i);
        rig_choices choices = {0};
        rig_gpu_describe(device->state, node_named(program, "y"), &choices);
        expect_text(choices.layout.text, reasons[i]);
    }
}
