// tests/ggml/no_memory.c does the same for the plugin, and for the GPUs.
#include "support/scarcity.h"
#include "support/surroundings.h"

#include <math.h>

enum { N_ROWS = 8 };

typedef struct objects {
    rig_device *device;
    rig_graph *graph;
    rig_program *program;
} objects;

static rig_status build(rig_graph **out_graph) {
    static const char text[] =
        "w0 = const f32 [64]\nx = input f32 [64,8]\nw = const q8_0 [64,64]\ns = state f32 [64,8]\n"
        "b = exp w0\nn = norm x eps=1\nm = matmul w n\nkept = add m b into s\n";
    RIG_TRY(rig_graph_parse(text, out_graph, &last_why));
    rig_graph *graph = *out_graph;
    rig_tensor *z = rig_input(graph, "z", RIG_TYPE_F32, (rig_shape){{4096, N_ROWS}});
    rig_output(graph, "y", rig_reduce(graph, rig_unary(graph, RIG_FN_EXP, z), RIG_REDUCE_SUM));
    return RIG_OK;
}

static rig_status compile(objects *o) {
    rig_status status = build(&o->graph);
    if (status == RIG_OK)
        status = rig_program_compile(o->device, o->graph, &o->program, &last_why);
    rig_graph_free(o->graph);
    return status;
}

// Keeps whatever an earlier attempt made.
static rig_status attempt(objects *o, const char *device_name) {
    static const float zeros[64];
    float y[N_ROWS], s[N_ROWS][64];
    if (!o->device)
        RIG_TRY(rig_device_open(device_name, &o->device, &last_why));
    if (!o->program)
        RIG_TRY(compile(o));
    rig_program_set_threads(o->program, 2);
    RIG_TRY(rig_program_write(o->program, "w0", zeros, sizeof zeros, &last_why));
    RIG_TRY(rig_program_run(o->program, &last_why));
    RIG_TRY(rig_program_read(o->program, "y", y, sizeof y, &last_why));
    RIG_TRY(rig_program_read(o->program, "s", s, sizeof s, &last_why));
    assert_true(fabsf(y[N_ROWS - 1] - 4096) < 1 && fabsf(s[N_ROWS - 1][63] - 1) < 1e-3F);

    char *texts[] = {rig_program_print(o->program), rig_graph_print(o->program->graph)};
    bool has_both = texts[0] && texts[1];
    free(texts[0]);
    free(texts[1]);
    return has_both ? RIG_OK : rig_fail(&last_why, RIG_NO_MEMORY, "no memory to print");
}

// Returns false once there are fewer than `nth`.
static bool survives(const char *device_name, int nth, bool lasts) {
    objects o = {0};
    int n_held = resources_held();
    last_why.text[0] = '\0';
    start_scarcity(nth, lasts);
    rig_status status = attempt(&o, device_name);
    bool has_refused = end_scarcity();
    bool names_memory = strstr(last_why.text, "memory") || strstr(last_why.text, "allocate");
    if (status != RIG_OK && (status != RIG_NO_MEMORY || !names_memory))
        fail_msg("request %d on %s gave status %d: %s", nth, device_name, status, last_why.text);

    uint64_t n_launches = counter("launches");
    expect_ok(attempt(&o, device_name));
    assert_true(counter("launches") > n_launches);
    rig_program_free(o.program);
    rig_device_close(o.device);
    if (resources_held() != n_held)
        fail_msg("request %d on %s leaked %d", nth, device_name, resources_held() - n_held);
    return has_refused;
}

static void refuse_each_in_turn(const char *device_name) {
    set_variables("OUTRIGGER_PLACE=all OUTRIGGER_ET_SHIRES=1");
    int nth = 1;
    while (survives(device_name, nth, false) && survives(device_name, nth, true))
        nth++;
    assert_true(nth > 20);
}

TEST(on_cpu_a_refusal_gives_a_reason_and_no_leak_and_the_next_attempt_works) {
    refuse_each_in_turn("cpu");
}

TEST(on_ref_too) {
    refuse_each_in_turn("ref");
}

TEST(on_the_model_of_the_npu_too) {
    refuse_each_in_turn("rknpu-sim");
}
