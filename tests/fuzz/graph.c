// Graphs in text form, alone and in the cases that --verify saves.
#include "diagnostics/conformance/capture.h"
#include "diagnostics/conformance/random_graph.h"
#include "diagnostics/conformance/samples.h"
#include "engine/program.h"
#include "fuzz/fuzz.h"
#include "ir/ops.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

static bool is_small(const rig_graph *graph) {
    bool small = true;
    for (int i = 0; i < graph->n_tensors; i++)
        for (int axis = 0; axis < RIG_RANK; axis++)
            small &= rig_elements(graph->tensors[i]) < 1 << 14 &&
                     graph->tensors[i]->shape[axis] < 1 << 14;
    for (int i = 0; i < graph->n_nodes; i++) {
        const rig_node *node = graph->nodes[i];
        const int32_t *size = node->params.window.size;
        small &= node->op != RIG_OP_OPAQUE &&
                 (node->op != RIG_OP_POOL || (int64_t)size[0] * size[1] < 1024);
    }
    return small;
}

static bool is_at_fault(const rig_why *why) {
    return strstr(why->text, "two tensors") || strstr(why->text, "given an index");
}

// Whatever the verifier lets through must be safe to run, which the sanitizers then check.
static void compile_and_run(const rig_graph *graph, const char *name) {
    rig_device *device;
    rig_program *program;
    rig_why why;
    REQUIRE(rig_device_open(name, &device, &why) == RIG_OK, why.text);
    REQUIRE(rig_program_compile(device, graph, &program, &why) == RIG_OK || is_at_fault(&why),
            why.text);
    if (program) {
        rig_program_set_threads(program, 1);
        REQUIRE(rig_program_run(program, &why) == RIG_OK || is_at_fault(&why), why.text);
    }
    rig_program_free(program);
    rig_device_close(device);
}

static bool take_graph(const char *text, size_t size) {
    (void)size;
    rig_graph *graph, *again;
    rig_why why;
    if (rig_graph_parse(text, &graph, &why) != RIG_OK) {
        REQUIRE(strncmp(why.text, "line ", 5) == 0, why.text);
        return false;
    }
    char *printed = rig_graph_print(graph);
    REQUIRE(printed && rig_graph_parse(printed, &again, &why) == RIG_OK, why.text);
    REQUIRE(again->n_nodes == graph->n_nodes, printed);
    for (int i = 0; i < 2 && is_small(graph); i++)
        compile_and_run(graph, i ? "ref" : "cpu");
    rig_graph_free(graph);
    rig_graph_free(again);
    free(printed);
    return true;
}

// These have the ops that the random graphs lack, and are short enough for a case.
static const char *const short_graphs[] = {
    "x = input f32 [8,2]\nw = const f16 [8,3]\ny = matmul w x then gelu _\noutput y\n",
    "t = const q8_0 [32,3]\ni = input i32 [2]\ny = gather t i\noutput y\n",
    "x = input f32 [8,2]\ni = input i64 [2]\nc = state f16 [8,4]\ns = copy x into c rows i\n",
    "w = const q4_0 [32,2,3]\nx = input f32 [32,1,2]\ni = input i32 [2,2]\n"
    "y = matmul_id w x i\noutput y\n",
    "x = input f32 [8,2,2]\np = input i32 [2]\ny = rope x p kind=halves dims=8\noutput y\n",
    "q = input f32 [8,2,2]\nk = input f16 [8,4,1]\nm = input f16 [4,2]\n"
    "y = attention q k k m scale=0.5\noutput y\n",
    "x = input f32 [5,5,2]\nw = const f32 [3,3,2,2]\ny = conv w x width=3 height=3 pad0=1\n"
    "z = pool y kind=mean width=2 height=2 stride0=2\noutput z\n",
    "x = input f32 [4,3,2]\ny = resize x shape=[7,2,2] kind=cubic\n"
    "u = unfold y width=2 height=2 dilation0=2\noutput u\n",
    "x = input f32 [9,2]\ni = argsort x descending=1 shape=[3,2]\ng = glu x x fn=silu\n"
    "r = reduce g kind=max\noutput i\noutput r\n"};

static size_t make_graph(uint64_t number, char *out) {
    char *random = number % 2 ? rig_random_graph(number, 2) : NULL;
    size_t size = snprintf(out, FUZZ_ROOM, "%s",
                           random ? random : short_graphs[number / 2 % RIG_COUNT_OF(short_graphs)]);
    free(random);
    return size;
}

const fuzz_target fuzz_graph = {
    "graph", 10000, take_graph, .make_sample = make_graph,
    .words = FUZZ_LIST("nan", "f16", "q4_0", "i64", "opaque", "[", "]", "_", "%0", "t1", "w0",
                       " as f16", " then neg _", " into t2", " rows ids", " shape=[0]", "pool",
                       "resize", "attention", "argsort", "batch_norm", "view", " strides=[0,0]",
                       " offset=4", " pad1=9", " stride1=0", "temp")};

static bool take_case(const char *input, size_t size) {
    rig_capture capture = {0};
    rig_device *device;
    rig_why why = {""};
    bool is_read = rig_capture_load(&capture, fuzz_file(input, size), &why) == RIG_OK;
    REQUIRE(is_read || *why.text, "");
    if (is_read && is_small(capture.graph)) {
        REQUIRE(rig_device_open("cpu", &device, &why) == RIG_OK, why.text);
        REQUIRE(rig_capture_replay(&capture, device, &why) == RIG_OK || *why.text, "");
        rig_device_close(device);
    }
    rig_capture_free(&capture);
    return is_read;
}

static size_t make_case(uint64_t number, char *out) {
    size_t size = 1 + snprintf(out, FUZZ_ROOM, "# outrigger case, format 1\n%s",
                               short_graphs[number % RIG_COUNT_OF(short_graphs)]);
    rig_graph *graph;
    rig_why why;
    REQUIRE(rig_graph_parse(out, &graph, &why) == RIG_OK, why.text);
    for (int i = 0; i < graph->n_values; i++) {
        const rig_value *value = graph->values[i];
        if (value->role == RIG_ROLE_PRIVATE)
            continue;
        _Alignas(RIG_ALIGNMENT) char bytes[1024];
        rig_fill_sample(graph, value, 1, &number, bytes);
        memcpy(out + size, bytes, value->size);
        size += value->size;
    }
    rig_graph_free(graph);
    return size;
}

const fuzz_target fuzz_case = {"case", 600, take_case, .make_sample = make_case};
