#include "cli/bench.h"
#include "formats/formats.h"
#include "util/util.h"

#include <stdarg.h>

// The kernels between matmuls meet what a prompt's last kernel left in the caches: about this much.
enum { CACHED_MEBIBYTES = 8 };
enum { LENGTH = 2048, SMALL_BATCH = 8, PROMPT = 512 };

typedef struct ceiling {
    const char *name, *meaning;
    double rate; // a second
} ceiling;

typedef struct page {
    rig_device *cpu;
    const rig_cpu_isa *isa;
    rig_context *context;
    size_t streamed_size; // for weights and keys, which no cache keeps from one token to the next
    ceiling memory, cache, arithmetic[RIG_ARITHMETIC_COUNT];
    rig_status status; // of the first kernel to fail
    rig_why *why;
} page;

static void print_peak(const ceiling *limit, const char *unit) {
    printf("  %-7s %7.1f %-5s  %s\n", limit->name, 1e-9 * limit->rate, unit, limit->meaning);
}

static rig_status measure_roofline(page *p) {
    printf("  Ceilings with %d threads:\n", p->context->n_threads);
    RIG_TRY(
        rig_measure_reading(p->isa, p->context, rig_size_beyond_caches(), &p->memory.rate, p->why));
    print_peak(&p->memory, "GB/s");
    RIG_TRY(rig_measure_reading(p->isa, p->context, (size_t)CACHED_MEBIBYTES << 20, &p->cache.rate,
                                p->why));
    print_peak(&p->cache, "GB/s");
    for (rig_arithmetic kind = 0; kind < RIG_ARITHMETIC_COUNT; kind++) {
        p->arithmetic[kind].rate = rig_measure_arithmetic(p->isa, p->context, kind);
        print_peak(&p->arithmetic[kind], "GOP/s");
    }
    return RIG_OK;
}

// Times a graph, and prints its speed as a share of the ceiling that allows it the least.
__attribute__((format(printf, 4, 5))) static void
print_share(page *p, rig_arithmetic kind, double n_operations, const char *format, ...) {
    char text[512];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    rig_timing timing;
    if (p->status == RIG_OK)
        p->status = rig_time_graph(p->cpu, p->context->n_threads, text, &timing, p->why);
    if (p->status != RIG_OK)
        return;

    double n_bytes = (double)timing.bytes;
    const ceiling *reading = timing.bytes >= p->streamed_size / 2 ? &p->memory : &p->cache;
    bool is_by_reading = n_bytes / reading->rate > n_operations / p->arithmetic[kind].rate;
    const ceiling *limit = is_by_reading ? reading : &p->arithmetic[kind];
    double rate = (is_by_reading ? n_bytes : n_operations) / timing.measured;
    printf(" %7.1f %-5s %3.0f%% %-6s", 1e-9 * rate, is_by_reading ? "GB/s" : "GOP/s",
           100 * rate / limit->rate, limit->name);
    fflush(stdout);
}

static rig_arithmetic arithmetic_for(const page *p, rig_type type, int n_rows) {
    const rig_matmul_kernel *kernel =
        rig_matmul_kernel_for(p->isa, type, rig_best_layout(p->isa, type), false);
    rig_form form = n_rows > kernel->gemv_rows ? kernel->gemm_form : kernel->gemv_form;
    if (form == RIG_FORM_F32 || form == RIG_FORM_I16)
        return form == RIG_FORM_I16 ? RIG_I16_PRODUCTS : RIG_F32_PRODUCTS;
    return rig_row_size(type, LENGTH) < LENGTH ? RIG_I8_SHORT_SUMS : RIG_I8_PRODUCTS;
}

static void print_product(page *p, rig_type type, long long width, int n_rows) {
    print_share(p, arithmetic_for(p, type, n_rows), 2.0 * LENGTH * (double)width * n_rows,
                "w = const %s [%d,%lld]\nx = input f32 [%d,%d]\ny = matmul w x\noutput y\n",
                rig_formats[type]->name, LENGTH, width, LENGTH, n_rows);
}

static void print_matmuls(page *p) {
    printf("  Matmuls over %d elements, each as a share of the ceiling that binds it:\n"
           "  %-10s %-25s %d %-23s %d rows\n",
           LENGTH, "weights", "1 row", SMALL_BATCH, "rows", PROMPT);
    for (rig_type type = RIG_TYPE_F32; type < RIG_TYPE_COUNT && p->status == RIG_OK; type++) {
        if (!rig_is_any_float(type) && !rig_is_quantised(type))
            continue;
        long long streamed_width = (long long)p->streamed_size / rig_row_size(type, LENGTH);
        printf("  %-7s", rig_formats[type]->name);
        print_product(p, type, streamed_width, 1);
        print_product(p, type, streamed_width, SMALL_BATCH);
        print_product(p, type, LENGTH, PROMPT);
        printf("\n");
    }
}

static void start_line(const page *p, const char *name) {
    if (p->status == RIG_OK)
        printf("\n  %-59s", name);
}

// The cache is laid out as llama.cpp's is, with each token's heads together.
static void print_attention(page *p, int head, int n_queries) {
    enum { HEADS = 32, KV_HEADS = 8 };
    long long token_size = 2 * rig_row_size(RIG_TYPE_F16, (int64_t)head * KV_HEADS);
    long long n_keys = n_queries == 1 ? (long long)p->streamed_size / token_size : 1024;
    print_share(p, n_queries > 1 && p->isa->i16 ? RIG_I16_PRODUCTS : RIG_F32_PRODUCTS,
                4.0 * head * HEADS * n_queries * (double)n_keys,
                "q = input f32 [%d,%d,%d]\n"
                "keys = state f16 [%d,%d,%lld]\nk = permute keys [0,2,1]\n"
                "values = state f16 [%d,%d,%lld]\nv = permute values [0,2,1]\n"
                "y = attention q k v scale=0.1\noutput y\n",
                head, n_queries, HEADS, head, KV_HEADS, n_keys, head, KV_HEADS, n_keys);
}

static void print_attentions(page *p, const char *name, int n_queries) {
    if (p->status == RIG_OK)
        printf("\n  %s, heads 64/128", name);
    print_attention(p, 64, n_queries);
    print_attention(p, 128, n_queries);
}

static void print_convolution(page *p, int window, int stride, int side, int n_in, int n_out) {
    int pad = (window - stride) / 2, n_places = (side / stride) * (side / stride);
    char name[64];
    snprintf(name, sizeof name, "convolution, %dx%d on %dx%d, from %d channels to %d", window,
             window, side, side, n_in, n_out);
    start_line(p, name);
    print_share(p, arithmetic_for(p, RIG_TYPE_F16, n_places),
                2.0 * window * window * n_in * n_out * n_places,
                "w = const f16 [%d,%d,%d,%d]\nx = input f32 [%d,%d,%d]\n"
                "y = conv w x width=%d height=%d stride0=%d stride1=%d pad0=%d pad1=%d\noutput y\n",
                window, window, n_in, n_out, side, side, n_in, window, window, stride, stride, pad,
                pad);
}

static void print_row_kernels(page *p) {
    static const struct {
        const char *name, *node;
        bool reads_two;
    } kernels[] = {{"RMS norm", "norm x kind=rms eps=1e-5", false},
                   {"layer norm", "norm x kind=layer eps=1e-5", false},
                   {"softmax", "softmax x", false},
                   {"add", "add x z", true},
                   {"SiLU and a gate", "silu x, mul %0 z", true},
                   {"GELU", "gelu x", false}};
    for (size_t i = 0; i < RIG_COUNT_OF(kernels); i++) {
        int n_tensors = kernels[i].reads_two ? 3 : 2;
        int n_rows = (CACHED_MEBIBYTES << 20) / (n_tensors * LENGTH * (int)sizeof(float));
        char second[48] = "";
        if (kernels[i].reads_two)
            snprintf(second, sizeof second, "z = input f32 [%d,%d]\n", LENGTH, n_rows);
        start_line(p, kernels[i].name);
        print_share(p, RIG_F32_PRODUCTS, 0, "x = input f32 [%d,%d]\n%sy = %s\noutput y\n", LENGTH,
                    n_rows, second, kernels[i].node);
    }
}

rig_status rig_bench_cpu(rig_device *cpu, rig_context *context, rig_why *why) {
    page p = {
        .cpu = cpu,
        .isa = cpu->state,
        .context = context,
        .streamed_size = rig_size_beyond_caches() / 2,
        .memory = {"memory", "reading more than the caches hold", 0},
        .cache = {"cache", "reading the same 8 MiB again and again", 0},
        .arithmetic = {[RIG_F32_PRODUCTS] = {"f32", "multiplying and adding floats", 0},
                       [RIG_I16_PRODUCTS] = {"i16", "products of 16-bit integers", 0},
                       [RIG_I8_PRODUCTS] = {"i8", "products of 8-bit integers", 0},
                       [RIG_I8_SHORT_SUMS] = {"i8/16", "the same with 16-bit sums, if faster", 0}},
        .why = why,
    };
    RIG_TRY(measure_roofline(&p));
    print_matmuls(&p);
    RIG_TRY(p.status);
    printf("  Other kernels, counting the bytes that they read and write:");
    print_attentions(&p, "attention, decoding", 1);
    print_attentions(&p, "attention, a prompt", PROMPT);
    print_convolution(&p, 3, 1, 56, 128, 128);
    print_convolution(&p, 16, 16, 512, 3, 768);
    print_row_kernels(&p);
    printf("\n");
    return p.status;
}
