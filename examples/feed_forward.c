// Builds a transformer's feed-forward block, runs it, and shows what the compiler made of it.
//
//     example-feed-forward [DEVICE]
#include <outrigger/outrigger.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 64, HIDDEN = 256, TOKENS = 4 };

static rig_why why;

static void check(rig_status status) {
    if (status == RIG_OK)
        return;
    fprintf(stderr, "%s\n", why.text);
    exit(1);
}

// A mistake here, such as shapes that do not fit, is reported by rig_program_compile().
static rig_graph *build_block(void) {
    rig_graph *g = rig_graph_new();
    rig_tensor *x = rig_input(g, "x", RIG_TYPE_F32, (rig_shape){{WIDTH, TOKENS}});
    rig_tensor *gate = rig_constant(g, "gate", RIG_TYPE_F32, (rig_shape){{WIDTH, HIDDEN}});
    rig_tensor *up = rig_constant(g, "up", RIG_TYPE_F32, (rig_shape){{WIDTH, HIDDEN}});
    rig_tensor *down = rig_constant(g, "down", RIG_TYPE_F32, (rig_shape){{HIDDEN, WIDTH}});

    rig_tensor *normed = rig_norm(g, x, RIG_NORM_RMS, 1e-5F);
    rig_tensor *opening = rig_unary(g, RIG_FN_SILU, rig_matmul(g, gate, normed));
    rig_tensor *hidden = rig_binary(g, RIG_FN_MUL, opening, rig_matmul(g, up, normed));
    rig_output(g, "y", rig_binary(g, RIG_FN_ADD, rig_matmul(g, down, hidden), x));
    return g;
}

static void write_wave(rig_program *program, const char *name, int count, float frequency) {
    static float values[WIDTH * HIDDEN];
    for (int i = 0; i < count; i++)
        values[i] = 0.1F * sinf(frequency * (float)i);
    check(rig_program_write(program, name, values, count * sizeof(float), &why));
}

int main(int argc, char **argv) {
    rig_device *device;
    rig_program *program;
    check(rig_device_open(argc > 1 ? argv[1] : "auto", &device, &why));
    rig_graph *graph = build_block();
    check(rig_program_compile(device, graph, &program, &why));
    rig_graph_free(graph);

    write_wave(program, "gate", WIDTH * HIDDEN, 0.31F);
    write_wave(program, "up", WIDTH * HIDDEN, 0.32F);
    write_wave(program, "down", WIDTH * HIDDEN, 0.7F);
    write_wave(program, "x", WIDTH * TOKENS, 0.3F);
    check(rig_program_run(program, &why));
    float y[TOKENS][WIDTH];
    check(rig_program_read(program, "y", y, sizeof y, &why));

    char *compiled = rig_program_print(program);
    printf("%s\ny starts %.4f %.4f %.4f\n", compiled ? compiled : "", y[0][0], y[0][1], y[0][2]);
    free(compiled);
    rig_program_free(program);
    rig_device_close(device);
    return 0;
}
