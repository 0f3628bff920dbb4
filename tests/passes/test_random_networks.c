// Random networks of images through layout, scope and plan, on a device that declines at random.
#include "diagnostics/conformance/agreement.h"
#include "diagnostics/conformance/compare.h"
#include "diagnostics/conformance/samples.h"
#include "support/mock_driver.h"
#include "support/testing.h"
#include "util/text.h"
#include "util/util.h"

enum { N_NETWORKS = 200, N_STEPS = 14 };

// @ is the new value, and each ? is a recent one. All have one shape, so any may feed any.
static const char *const steps[] = {
    "@ = conv w ? width=3 height=3 pad0=1 pad1=1\n",
    "@ = conv w ? width=3 height=3 pad0=1 pad1=1 then add _ ?, tanh %0\n",
    "@ = conv each ?\n",
    "@_w = view ? f32 [1,1,5,5]\n@ = conv @_w ?\n",
    "@_t = permute ? [1,0]\n@ = conv each @_t\n",
    "@_c = conv each ? as f32 [16,5]\n@ = reshape @_c [4,4,5]\n",
    "@ = pool ? kind=mean width=3 height=3 pad0=1 pad1=1\n",
    "@ = add ? ?\n",
    "@ = mul ? bias\n",
    "@ = norm ? eps=1\n",
    "@_s = tanh ? into s\n@ = conv each s\n",
    "@ = add s ?\n",
    "@ = conv each ?\noutput @\n",
};

static char *network(uint64_t seed) {
    rig_text text = {0};
    rig_text_add(&text, "v0 = input f32 [4,4,5]\ns = state f32 [4,4,5]\nw = const f16 [3,3,5,5]\n"
                        "each = const f32 [1,1,1,5]\nbias = const f32 [1,1,5]\n");
    for (int i = 1; i <= N_STEPS; i++) {
        for (const char *c = steps[rig_random_below(&seed, RIG_COUNT_OF(steps))]; *c; c++) {
            int number = *c == '?' ? i - 1 - (int)rig_random_below(&seed, rig_min(i, 3)) : i;
            rig_text_add(&text, *c == '@' || *c == '?' ? "v%d" : "%c",
                         *c == '@' || *c == '?' ? number : *c);
        }
    }
    rig_text_add(&text, "y = add v%d v%d\noutput y\n", N_STEPS, N_STEPS - 1);
    return present(rig_text_finish(&text));
}

static uint64_t mood;

static bool accept_most(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)offer;
    uint64_t kind = (uint64_t)node->op << 16 | node->n_args << 8 | node->dst->layout << 4 |
                    (node->dst->scope != RIG_SCOPE_BUFFER) << 1 | rig_has_packed_layout(node);
    return rig_mix(rig_mix(mood, kind), 1) % 8 != 0 || rig_decline(why, "it is not in the mood");
}

TEST(they_agree_with_ref) {
    static const rig_texture_size limits[] = {{99, 9, 9}, {16, 2, 1}, {4, 4, 2}, {3, 3, 3}};
    rig_device *ref = device_named("ref");
    int n_textures = 0;
    for (mood = 1; mood <= N_NETWORKS; mood++) {
        char *text = network(mood);
        rig_graph *graph;
        rig_device *device;
        rig_program *tested, *trusted;
        mock_habits habits = {
            .accept = accept_most, .packs_channels = true, .largest_texture = limits[mood % 4]};
        expect_ok(rig_device_open_driver(mock_driver(habits), 0, &device, &last_why));
        expect_ok(rig_graph_parse(text, &graph, &last_why));
        expect_ok(rig_program_compile(device, graph, &tested, &last_why));
        expect_ok(rig_program_compile_with(ref, graph, &rig_literal_options, &trusted, &last_why));
        if (rig_compare_programs(tested, trusted, RIG_AS_F16, 0.5F, &(uint64_t){mood}, &last_why) !=
            RIG_OK)
            fail_msg("%s\n%s\n%s", last_why.text, text, plan_text(tested));
        n_textures += tested->plan->slots[RIG_TEXTURE_SPACE].count;
        rig_program_free(tested);
        rig_program_free(trusted);
        rig_graph_free(graph);
        rig_device_close(device);
        free(text);
    }
    assert_true(n_textures > N_NETWORKS);
}
