// Every instruction set on odd shapes, with operands where a careless kernel faults or errs. The
// sanitizers see neither assembly nor the end of a mapped model, and no other tensor is that far
// apart. There is no cmocka here, so that tools/check-aarch64 can build this too.
//
//     test_cpu_edges [CASES_OF_EACH_KIND]
#include "cpu/isa.h"
#include "diagnostics/conformance/samples.h"
#include "diagnostics/conformance/suite.h"
#include "drivers/drivers.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// ---- cpu, with each operand moved -------------------------------------------------------------

enum { DST, ROWS, SOURCES, ARGS = SOURCES + RIG_MAX_SOURCES, WORKSPACE = ARGS + RIG_MAX_ARGS };
enum { N_SLOTS = WORKSPACE + 1, SLOT_SIZE = 4 << 20, FENCE_SIZE = 64 << 10 };
enum { FAR_SLOT_SIZE = 256 << 10, FAR_UNIT = N_SLOTS * FAR_SLOT_SIZE, LONGEST_FAR_AXIS = 512 };

static const int64_t beyond_32_bits = (int64_t)1 << 32;
static char *fences[N_SLOTS], *expanse;
static int n_spread;

static char *reserve(size_t size) {
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        abort();
    madvise(pages, size, MADV_NOHUGEPAGE);
    return pages;
}

static void reserve_slots(void) {
    for (int slot = 0; slot < N_SLOTS; slot++) {
        fences[slot] = reserve(SLOT_SIZE + FENCE_SIZE) + SLOT_SIZE;
        if (mprotect(fences[slot], FENCE_SIZE, PROT_NONE) != 0)
            abort();
    }
    expanse = reserve(beyond_32_bits + (int64_t)LONGEST_FAR_AXIS * FAR_UNIT);
}

static char *against_fence(int slot, size_t size) {
    if (size > SLOT_SIZE)
        abort();
    return fences[slot] - size;
}

// A tensor in its new place, and the slices of it that lie along `axis`.
typedef struct moved {
    rig_tensor tensor;
    int axis;
    int64_t n_slices;
    size_t slice_size;
} moved;

// Either it ends where memory does, or its outermost axis spans more than 4 GiB.
static moved move(const rig_tensor *from, int slot, bool spreads) {
    moved m = {*from, .n_slices = 1, .slice_size = rig_extent(from)};
    m.tensor.host = against_fence(slot, m.slice_size);
    int64_t widest = rig_formats[from->type]->block_size;
    for (int axis = 0; axis < RIG_RANK && spreads; axis++) {
        if (from->shape[axis] > 1 && from->stride[axis] > widest) {
            m.axis = axis;
            widest = from->stride[axis];
        }
    }
    int64_t length = from->shape[m.axis];
    if (widest == rig_formats[from->type]->block_size || widest > FAR_SLOT_SIZE ||
        length > LONGEST_FAR_AXIS || m.slice_size == 0)
        return m;
    m.n_slices = length;
    m.slice_size -= (length - 1) * widest;
    m.tensor.stride[m.axis] = rig_divide_up(beyond_32_bits, (length - 1) * FAR_UNIT) * FAR_UNIT;
    m.tensor.host = expanse + (ptrdiff_t)slot * FAR_SLOT_SIZE;
    n_spread++;
    return m;
}

static void copy_slices(const moved *m, const rig_tensor *to, const rig_tensor *from) {
    for (int64_t i = 0; i < m->n_slices && m->slice_size > 0; i++)
        memcpy(to->host + i * to->stride[m->axis], from->host + i * from->stride[m->axis],
               m->slice_size);
}

static void in_turn(rig_context *context, int64_t n_tasks, rig_task_fn *task, void *data) {
    for (int64_t i = 0; i < n_tasks; i++)
        task(data, i, (int)((n_tasks - 1 - i) % context->n_threads));
}

static void *soiled_workspace(rig_context *context, size_t size) {
    (void)context;
    return memset(against_fence(WORKSPACE, rig_align(size)), 0xff, size);
}

static bool never(rig_context *context) {
    (void)context;
    return false;
}

static rig_status run_moved(void *isa, const rig_node *original, bool spreads, rig_why *why) {
    rig_node node = *original, *only = &node;
    rig_tensor **operands[N_SLOTS] = {[DST] = &node.dst, [ROWS] = &node.rows};
    for (int i = 0; i < RIG_MAX_SOURCES; i++)
        operands[SOURCES + i] = &node.src[i];
    for (int i = 0; i < node.n_args; i++)
        operands[ARGS + i] = &node.arg[i];
    moved places[N_SLOTS] = {0};
    for (int slot = 0; slot < N_SLOTS; slot++) {
        if (!operands[slot] || !*operands[slot])
            continue;
        places[slot] = move(*operands[slot], slot, spreads);
        copy_slices(&places[slot], &places[slot].tensor, *operands[slot]);
        *operands[slot] = &places[slot].tensor;
    }
    rig_context context = {spreads ? 3 : 1, in_turn, soiled_workspace, .should_stop = never};
    RIG_TRY(rig_cpu_driver.run(isa, &(rig_region){1, &only}, NULL, &context, why));
    copy_slices(&places[DST], original->dst, &places[DST].tensor);
    return RIG_OK;
}

// Each case is run twice, and so both ways.
static rig_status run(void *isa, const rig_region *region, void *program, rig_context *context,
                      rig_why *why) {
    (void)program, (void)context;
    static bool spreads;
    spreads = !spreads;
    for (int i = 0; i < region->n_nodes; i++)
        RIG_TRY(run_moved(isa, region->nodes[i], spreads, why));
    return RIG_OK;
}

// ---- Shapes -----------------------------------------------------------------------------------

static const char *const floats[] = {"f32", "f16", "bf16"};
static const char *const storable[] = {"f32", "f16", "bf16", "q8_0", "q4_0", "q5_1"};

static int from_to(int least, int most) {
    static uint64_t seed;
    return least + (int)rig_random_below(&seed, most - least + 1);
}

// From 1 up, with the small ones, where the edges are, as likely as the large.
static int length_up_to(int most) {
    return from_to(1, from_to(0, 1) ? most : (int)rig_min(most, 5));
}

#define ONE_OF(words) (words)[from_to(0, (int)RIG_COUNT_OF(words) - 1)]

// Rounding errors are judged by their mean, which takes some dozens of results.
static int batch_for(int n_results) {
    return (int)rig_divide_up(64, n_results);
}

static void matmul(rig_suite *suite, rig_type type) {
    int block = rig_formats[type]->block_length;
    int length = block * from_to(1, block == 1 ? 300 : 600 / block);
    int width = length_up_to(70), n_rows = length_up_to(width < 20 ? 40 : 9);
    int batch = batch_for(width * n_rows), is_precise = from_to(0, 4) == 0;
    rig_begin_family(suite, "matmul", RIG_AS_INT8);
    rig_case(suite,
             "w = const %s [%d,%d,%d]\nx = input f32 [%d,%d,%d]\n"
             "y = matmul w x precise=%d\noutput y\n",
             rig_formats[type]->name, length, width, batch, length, n_rows, batch, is_precise);
}

static void attention(rig_suite *suite) {
    int type = from_to(0, RIG_COUNT_OF(storable) - 1), unit = type < 3 ? 1 : 32;
    int head = unit * from_to(1, 70 / unit), value = unit * from_to(1, 70 / unit);
    int n_keys = length_up_to(280), n_queries = length_up_to(18);
    int n_heads = from_to(1, 3), batch = batch_for(value * n_queries * n_heads);
    bool is_transposed = type < 3 && from_to(0, 1);
    const char *mask = from_to(0, 1) ? "mask" : "";
    rig_begin_family(suite, "attention", RIG_AS_INT8);
    rig_case(suite,
             "q = input f32 [%d,%d,%d,%d]\nk = state %s [%d,%d]\nstored = state %s [%d,%d]\n"
             "v = permute stored [%s]\nmask = input f16 [%d,%d]\n"
             "y = attention q k v %s scale=0.5\noutput y\n",
             head, n_queries, n_heads, batch, storable[type], head, n_keys, storable[type],
             is_transposed ? n_keys : value, is_transposed ? value : n_keys,
             is_transposed ? "1,0" : "0,1", n_keys, n_queries, mask);
}

static void rows(rig_suite *suite) {
    static const char *const nodes[] = {
        "norm positive eps=1e-5",
        "softmax positive mask",
        "reduce positive kind=mean",
        "reduce positive kind=max",
        "argsort positive",
        "argsort positive descending=1 shape=[1]",
        "gelu positive, mul %0 positive as f16",
        "copy turned as bf16",
        "gather positive ids",
        "copy positive into cache rows at",
    };
    for (size_t i = 0; i < RIG_COUNT_OF(nodes); i++) {
        int length = length_up_to(600), n_rows = length_up_to(20);
        const char *type = ONE_OF(floats);
        rig_begin_family(suite, "rows", RIG_AS_F16);
        rig_case(suite,
                 "positive = input %s [%d,%d]\nturned = permute positive [1,0]\n"
                 "mask = input f16 [%d,%d]\nids = input i32 [3]\nat = input i64 [%d]\n"
                 "cache = state f16 [%d,%d]\ny = %s\n%s",
                 type, length, n_rows, length, n_rows, n_rows, length, n_rows + 1, nodes[i],
                 strstr(nodes[i], "into") ? "" : "output y\n");
    }
}

static void rope(rig_suite *suite) {
    static const char *const kinds[] = {"adjacent", "halves"};
    int dims = 2 * length_up_to(40), first = from_to(0, 2);
    int n_heads = length_up_to(9), n_tokens = from_to(1, 3);
    const char *type = ONE_OF(floats), *kind = ONE_OF(kinds);
    rig_begin_family(suite, "rope", RIG_AS_F32);
    rig_case(suite,
             "x = input %s [%d,%d,%d]\nat = input i32 [%d]\n"
             "y = rope x at kind=%s first=%d dims=%d ratio=0.7\noutput y\n",
             type, first + dims, n_heads, n_tokens, n_tokens, kind, first, dims);
}

static void images(rig_suite *suite) {
    static const char *const nodes[] = {"conv positive_w positive", "unfold positive",
                                        "pool positive kind=max", "pool positive kind=mean_inside"};
    static const char *const resizes[] = {"nearest", "linear", "cubic", "antialiased"};
    rig_begin_family(suite, "images", RIG_AS_F16);
    for (size_t i = 0; i < RIG_COUNT_OF(nodes); i++) {
        int size[2], stride[2], pad[2], dilation[2], length[2];
        for (int axis = 0; axis < 2; axis++) {
            size[axis] = from_to(1, 3);
            stride[axis] = from_to(1, 3);
            pad[axis] = from_to(0, 2);
            dilation[axis] = from_to(1, 2);
            length[axis] = dilation[axis] * (size[axis] - 1) + length_up_to(axis ? 4 : 50);
        }
        int n_groups = from_to(1, 2), depth = from_to(1, 3);
        int n_filters = n_groups * from_to(1, 7);
        const char *type = ONE_OF(floats), *filter_type = ONE_OF(floats);
        rig_case(suite,
                 "positive = input %s [%d,%d,%d]\npositive_w = const %s [%d,%d,%d,%d]\n"
                 "y = %s width=%d height=%d stride0=%d stride1=%d pad0=%d pad1=%d "
                 "dilation0=%d dilation1=%d\noutput y\n",
                 type, length[0], length[1], n_groups * depth, filter_type, size[0], size[1], depth,
                 n_filters, nodes[i], size[0], size[1], stride[0], stride[1], pad[0], pad[1],
                 dilation[0], dilation[1]);
    }
    int lengths[4], aligns = from_to(0, 1);
    for (int i = 0; i < 4; i++)
        lengths[i] = length_up_to(20);
    rig_case(suite,
             "positive = input f32 [%d,%d,2]\n"
             "y = resize positive kind=%s align_corners=%d shape=[%d,%d,2]\noutput y\n",
             lengths[0], lengths[1], ONE_OF(resizes), aligns, lengths[2], lengths[3]);
}

static void ssm_conv(rig_suite *suite) {
    int n_taps = length_up_to(9), n_tokens = length_up_to(80);
    int n_channels = length_up_to(300), has_state = from_to(0, 1);
    rig_begin_family(suite, "ssm_conv", RIG_AS_F32);
    rig_case(suite,
             "x = input f32 [%d,%d,2]\npositive = const f32 [%d,%d]\ns = input f32 [%d,%d,2]\n"
             "y = ssm_conv x positive %s\noutput y\n",
             has_state ? n_tokens : n_tokens + n_taps - 1, n_channels, n_taps, n_channels,
             n_taps - 1, n_channels, has_state ? "s" : "");
}

static void count(void *counts, const rig_outcome *outcome) {
    ((int *)counts)[outcome->verdict]++;
    if (outcome->verdict != RIG_PASSED)
        fprintf(stderr, "%s\n%s\n", outcome->why, outcome->graph);
}

static bool passes(rig_conformance check, const rig_cpu_isa *isa, long n_rounds) {
    int counts[RIG_VERDICT_COUNT] = {0};
    check.data = counts;
    check.device->state = (void *)isa;
    n_spread = 0;
    for (long round = 0; round < n_rounds; round++) {
        for (rig_type type = 0; type < RIG_TYPE_COUNT; type++)
            if (rig_is_any_float(type) || rig_is_quantised(type))
                matmul(&check.suite, type);
        for (int i = 0; i < 3; i++)
            attention(&check.suite);
        rows(&check.suite);
        rope(&check.suite);
        images(&check.suite);
        ssm_conv(&check.suite);
    }
    int n_others = counts[RIG_DECLINED] + counts[RIG_FAILED];
    printf("%s: %d odd shapes passed and %d did not; %d operands spanned over 4 GiB\n", isa->name,
           counts[RIG_PASSED], n_others, n_spread);
    return n_others == 0 && n_spread > 0;
}

int main(int argc, char **argv) {
    rig_driver moving = rig_cpu_driver;
    moving.run = run;
    rig_conformance check = {.suite.run = rig_run_case, .tell = count};
    if (rig_device_open_driver(&moving, 0, &check.device, NULL) != RIG_OK ||
        rig_device_open_driver(&rig_ref_driver, 0, &check.reference, NULL) != RIG_OK)
        return 1;
    reserve_slots();
    const rig_cpu_isa *isa;
    bool all_pass = true;
    for (int i = 0; (isa = rig_supported_isa(i)) != NULL; i++)
        all_pass &= passes(check, isa, argc > 1 ? strtol(argv[1], NULL, 10) : 10);
    rig_device_close(check.device);
    rig_device_close(check.reference);
    return !all_pass;
}
