// What --verify makes of results whose terms cancel.
#include "diagnostics/conformance/capture.h"
#include "diagnostics/conformance/samples.h"
#include "drivers/drivers.h"
#include "drivers/ref/ref.h"
#include "support/testing.h"
#include "util/util.h"

// In each case the exact result is about zero. `rounding` is an error that a right kernel may have,
// and `fault` one that it may not.
static const struct {
    const char *text;
    float rounding, fault;
} cases[] = {
    {"odd = state f32 [16,4]\ny = state f32 [1,4]\nz = reduce odd kind=sum into y\n", 1e-6F, 2e-5F},
    {"odd = state f32 [4096]\ny = state f32 [1]\nz = reduce odd kind=mean then mul _ 4096 into y\n",
     1e-3F, 4e-2F},
    {"odd = state f32 [64,1,3]\ny = state f32 [1,1,3]\nz = pool odd kind=mean width=64 into y\n",
     1e-7F, 2e-6F},
    {"even = const f32 [256,8]\nodd = state f32 [256,3]\ny = state f32 [8,3]\n"
     "z = matmul even odd bits=32 into y\n",
     2e-5F, 4e-4F},
    {"even = const f16 [256,8]\nodd = state f32 [256,3]\ny = state f32 [8,3]\n"
     "z = matmul even odd into y\n",
     5e-3F, 0.1F},
    {"even = const q8_0 [64,8,2]\nodd = state f32 [64,1,3]\nids = state i32 [2,3]\n"
     "y = state f32 [8,2,3]\nz = matmul_id even odd ids into y\n",
     0, 0.1F},
    {"even = const f16 [16,1,4,5]\nodd = state f32 [16,1,4]\ny = state f32 [1,1,5]\n"
     "z = conv even odd width=16 into y\n",
     2e-3F, 4e-2F},
    {"q = state f32 [8,2]\nk = state f16 [8,64]\nodd = state f16 [64,32]\nv = permute odd [1,0]\n"
     "y = state f32 [32,1,2]\nz = attention q k v scale=1e-9 into y\n",
     5e-5F, 1e-3F},
    {"flat = state f32 [64,2]\ny = state f32 [64,2]\nz = norm flat kind=layer eps=1e-6 into y\n",
     1e-4F, 1e-3F},
    // The expression is what cancels.
    {"positive = state f32 [40]\ny = state f32 [40]\n"
     "z = exp positive, log %0, sub %1 positive into y\n",
     2e-7F, 2e-5F},
    {"flat = state f16 [64,1]\nflat_x = state f32 [64,1]\ny = state f32 [1]\n"
     "z = matmul flat flat_x then sub _ 64 into y\n",
     1e-2F, 0.2F},
    // One matmul of a kernel multiplies another's result, which cancels.
    {"even = const f32 [64,8]\nodd = state f32 [64]\ng = state f32 [8]\ny = state f32 [8]\n"
     "gate = matmul even odd bits=32 into g\nz = sigmoid g, sub %0 0.5, mul %1 100 into y\n",
     2e-4F, 4e-3F},
    {"odd = state f32 [16,2]\nat = state i32 [2]\ny = state f32 [1,5]\n"
     "z = reduce odd kind=sum then mul _ 2, add %0 _ into y rows at\n",
     0, 1e-4F},
};

static float added_error;

// As ref, and then every element of the value `y` is out by `added_error`.
static rig_status run_inexactly(void *device, const rig_region *region, void *program,
                                rig_context *context, rig_why *why) {
    RIG_TRY(rig_ref_driver.run(device, region, program, context, why));
    const rig_tensor *y = region->nodes[region->n_nodes - 1]->dst;
    float *elements = (float *)rig_ref_row(y, (rig_row){0});
    for (int64_t i = 0; i < rig_elements(y); i++)
        elements[i] += added_error;
    return RIG_OK;
}

// The rows of `even` read the same backwards, and those of `odd` change sign.
static void fill(const rig_graph *graph, const rig_value *value, char *bytes) {
    const rig_tensor *tensor = value->whole;
    float sign = strcmp(tensor->name, "odd") == 0 ? -1 : 1;
    float magnitude = strcmp(tensor->name, "y") == 0 ? 0 : 1;
    rig_fill_sample(graph, value, magnitude, &(uint64_t){value->id}, bytes);
    if (sign > 0 && strcmp(tensor->name, "even") != 0)
        return;
    int64_t length = tensor->shape[0];
    for (char *at = bytes; at < bytes + value->size; at += tensor->stride[1]) {
        float row[4096];
        rig_dequantize(tensor->type, at, row, length);
        for (int64_t i = 0; i < length / 2; i++)
            row[length - 1 - i] = sign * row[i];
        rig_quantize(tensor->type, row, at, length);
    }
}

static rig_status replay(const char *text, rig_device *device) {
    enum { ROOM = 1 << 16 };
    rig_capture capture = {.text = present(calloc(1, ROOM)), .size = strlen(text) + 1};
    memcpy(capture.text, text, capture.size);
    expect_ok(rig_graph_parse(text, &capture.graph, &last_why));
    for (int i = 0; i < capture.graph->n_values; i++) {
        const rig_value *value = capture.graph->values[i];
        if (value->role == RIG_ROLE_PRIVATE)
            continue;
        assert_true(capture.size + value->size <= ROOM);
        char *bytes = present(malloc(value->size));
        fill(capture.graph, value, bytes);
        memcpy(capture.text + capture.size, bytes, value->size);
        capture.size += value->size;
        free(bytes);
    }
    rig_status status = rig_capture_replay(&capture, device, &last_why);
    rig_capture_free(&capture);
    return status;
}

static rig_device *inexact_device(void) {
    static rig_driver driver;
    driver = rig_ref_driver;
    driver.name = "inexact";
    driver.run = run_inexactly;
    return device_for(&driver);
}

TEST(rounding_passes_however_the_terms_cancel) {
    rig_device *devices[] = {device_named("cpu"), inexact_device()};
    for (size_t i = 0; i < RIG_COUNT_OF(cases); i++) {
        for (int side = 0; side < 3; side++) {
            added_error = side == 1 ? cases[i].rounding : -cases[i].rounding;
            if (replay(cases[i].text, devices[side > 0]) != RIG_OK)
                fail_msg("%s\n%s", last_why.text, cases[i].text);
        }
    }
}

TEST(an_error_that_is_small_beside_the_terms_still_fails) {
    rig_device *device = inexact_device();
    for (size_t i = 0; i < RIG_COUNT_OF(cases); i++) {
        for (int side = 0; side < 2; side++) {
            added_error = side ? cases[i].fault : -cases[i].fault;
            if (replay(cases[i].text, device) != RIG_DEVICE_ERROR)
                fail_msg("an error of %g passed:\n%s", added_error, cases[i].text);
            expect_text(last_why.text, "first wrong element");
        }
    }
}

// Its terms' magnitudes add up to 40 times a typical result, which is 21.
TEST(a_long_product_that_does_not_cancel_keeps_its_tolerance) {
    static const char text[] = "w = const f16 [4096,3]\nx = state f16 [4096,4]\n"
                               "y = state f32 [3,4]\nz = matmul w x into y\n";
    rig_device *device = inexact_device();
    added_error = 0.1F;
    expect_ok(replay(text, device));
    added_error = 0.45F;
    assert_int_equal(replay(text, device), RIG_DEVICE_ERROR);
}
