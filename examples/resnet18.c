// Classifies a picture with ResNet-18, and shows its batch norms folded into the convolutions.
//
//     example-resnet18 model.safetensors picture.ppm [DEVICE [RUNS]]
//
// The weights are those of huggingface.co/timm/resnet18.a1_in1k. The picture is a binary PPM, and
// is resized. It prints the compiled graph, all 1,000 logits, and the likeliest ImageNet class.
// With RUNS, it then times that many more runs.
#include "ppm.h"
#include "safetensors.h"

#include <outrigger/outrigger.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SIDE = 224, N_CLASSES = 1000, MAX_WEIGHTS = 128, NAME_SIZE = 64 };

static rig_why why;
static rig_graph *g;
static char weight_names[MAX_WEIGHTS][NAME_SIZE];
static int n_weights;

static _Noreturn void fail(const char *what, const char *detail) {
    fprintf(stderr, "%s%s\n", what, detail);
    exit(1);
}

static void check(rig_status status) {
    if (status != RIG_OK)
        fail(why.text, "");
}

static rig_tensor *weight(const char *layer, const char *part, rig_shape shape) {
    char *name = weight_names[n_weights++];
    snprintf(name, NAME_SIZE, "%s.%s", layer, part);
    return rig_constant(g, name, RIG_TYPE_F32, shape);
}

typedef struct layer {
    const char *block, *conv, *norm;
    int size, stride, n_in, n_out;
} layer;

static rig_tensor *conv_and_norm(rig_tensor *x, layer l) {
    char conv[NAME_SIZE / 2], norm[NAME_SIZE / 2];
    snprintf(conv, sizeof conv, "%s%s", l.block, l.conv);
    snprintf(norm, sizeof norm, "%s%s", l.block, l.norm);
    rig_window window = {.stride = {l.stride, l.stride}, .pad = {l.size / 2, l.size / 2}};
    x = rig_conv(g, weight(conv, "weight", (rig_shape){{l.size, l.size, l.n_in, l.n_out}}), x,
                 window);
    rig_shape each = {{1, 1, l.n_out}};
    rig_tensor *mean = weight(norm, "running_mean", each),
               *variance = weight(norm, "running_var", each);
    rig_tensor *gain = weight(norm, "weight", each), *bias = weight(norm, "bias", each);
    return rig_batch_norm(g, x, mean, variance, gain, bias, 1e-5F);
}

static rig_tensor *relu(rig_tensor *x) {
    return rig_unary(g, RIG_FN_RELU, x);
}

static rig_tensor *residual_block(rig_tensor *x, const char *block, int n_in, int n_out) {
    int stride = n_out / n_in;
    rig_tensor *y = relu(conv_and_norm(x, (layer){block, "conv1", "bn1", 3, stride, n_in, n_out}));
    if (stride > 1)
        x = conv_and_norm(x,
                          (layer){block, "downsample.0", "downsample.1", 1, stride, n_in, n_out});
    y = conv_and_norm(y, (layer){block, "conv2", "bn2", 3, 1, n_out, n_out});
    return relu(rig_binary(g, RIG_FN_ADD, y, x));
}

static void build_network(int width, int height) {
    rig_shape per_colour = {{1, 1, 3}};
    rig_tensor *x = rig_input(g, "picture", RIG_TYPE_F32, (rig_shape){{3, width, height}});
    x = rig_resize(g, rig_permute(g, x, (int[]){1, 2, 0, 3}), (rig_shape){{SIDE, SIDE, 3}},
                   (rig_resize_params){.kind = RIG_RESIZE_ANTIALIASED});
    x = rig_binary(g, RIG_FN_SUB, x, rig_constant(g, "mean", RIG_TYPE_F32, per_colour));
    x = rig_binary(g, RIG_FN_DIV, x, rig_constant(g, "spread", RIG_TYPE_F32, per_colour));

    x = relu(conv_and_norm(x, (layer){"", "conv1", "bn1", 7, 2, 3, 64}));
    x = rig_pool(g, x, RIG_POOL_MAX, (rig_window){.size = {3, 3}, .stride = {2, 2}, .pad = {1, 1}});
    for (int i = 0, channels = 64; i < 8; i++) {
        char block[16];
        snprintf(block, sizeof block, "layer%d.%d.", 1 + i / 2, i % 2);
        x = residual_block(x, block, channels, 64 << i / 2);
        channels = 64 << i / 2;
    }
    x = rig_reduce(g, rig_reshape(g, x, (rig_shape){{49, 512}}), RIG_REDUCE_MEAN);
    x = rig_matmul(g, weight("fc", "weight", (rig_shape){{512, N_CLASSES}}),
                   rig_reshape(g, x, (rig_shape){{512}}));
    rig_output(g, "logits",
               rig_binary(g, RIG_FN_ADD, x, weight("fc", "bias", (rig_shape){{N_CLASSES}})));
}

static void write_weights(rig_program *program, const char *path) {
    safetensors file;
    if (!safetensors_read(path, &file))
        fail("cannot read a safetensors file from ", path);
    for (int i = 0; i < n_weights; i++) {
        size_t size;
        const void *data = safetensors_find(&file, weight_names[i], &size);
        if (!data)
            fail("the file has no F32 tensor called ", weight_names[i]);
        check(rig_program_write(program, weight_names[i], data, size, &why));
    }
    safetensors_free(&file);
    check(rig_program_write(program, "mean", (float[]){0.485F, 0.456F, 0.406F}, 12, &why));
    check(rig_program_write(program, "spread", (float[]){0.229F, 0.224F, 0.225F}, 12, &why));
}

static void time_runs(rig_program *program, long n_runs) {
    if (n_runs < 1)
        fail("RUNS needs to be a number above 0", "");
    struct timespec start, end;
    timespec_get(&start, TIME_UTC);
    for (long i = 0; i < n_runs; i++)
        check(rig_program_run(program, &why));
    timespec_get(&end, TIME_UTC);
    double seconds =
        difftime(end.tv_sec, start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
    printf("seconds a picture: %.5f\n", seconds / (double)n_runs);
}

int main(int argc, char **argv) {
    if (argc < 3)
        fail("usage: example-resnet18 model.safetensors picture.ppm [DEVICE [RUNS]]", "");
    int width, height, best = 0;
    float *pixels = ppm_read(argv[2], &width, &height), logits[N_CLASSES];
    if (!pixels)
        fail("cannot read a whole 8-bit binary PPM of up to 16,384 pixels a side from ", argv[2]);
    rig_device *device;
    rig_program *program;
    check(rig_device_open(argc > 3 ? argv[3] : "auto", &device, &why));
    g = rig_graph_new();
    build_network(width, height);
    check(rig_program_compile(device, g, &program, &why));
    write_weights(program, argv[1]);
    check(rig_program_write(program, "picture", pixels, sizeof(float) * 3 * width * height, &why));
    check(rig_program_run(program, &why));
    check(rig_program_read(program, "logits", logits, sizeof logits, &why));

    char *compiled = rig_program_print(program);
    printf("%s\nlogits:", compiled ? compiled : "");
    for (int i = 0; i < N_CLASSES; i++) {
        printf(" %.5f", logits[i]);
        best = logits[i] > logits[best] ? i : best;
    }
    printf("\nclass: %d\n", best);
    if (argc > 4)
        time_runs(program, strtol(argv[4], NULL, 10));
    free(compiled);
    free(pixels);
    rig_program_free(program);
    rig_graph_free(g);
    rig_device_close(device);
    return 0;
}
