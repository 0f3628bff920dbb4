// Known-answer tests of what kernels are built from, which run when a device is opened.
#include "gpu/runtime/kernels.h"
#include "gpu/schedules/collective.h"
#include "util/counters.h"
#include "util/util.h"

// The first binding has a word of input for each thread, and then a word of output.
enum { THREADS = 64 };

// A thread's input word. As two F16s it is a subnormal and a small whole number; as four bytes,
// some are negative.
static uint32_t input_of(uint32_t thread) {
    return (uint32_t)rig_to_f16((float)thread - 20) << 16 | (15 * thread + 3);
}

static int byte_of(uint32_t bits, int n) {
    return (int)((bits >> 8 * n & 255) ^ 128) - 128;
}

// Some drivers' subgroup sums are wrong only once the threads have taken different paths.
static val group_total(rig_kernel *k, val input) {
    uint32_t array = rig_share_for_combining(k, 1);
    val own = variable(k, real(k, 0));
    EACH(k, step, bit_and_n(k, input, 7)) {
        IF(k, is_not(k, equal_n(k, step, 2))) {
            add_to(k, own, to_float(k, signed_byte_n(k, input, 0)));
        }
    }
    val sum = get(k, own), largest = sum;
    rig_combine_across(k, array, RIG_SUMS, &sum, 1);
    rig_combine_across(k, array, RIG_MAXIMA, &largest, 1);
    return add(k, to_word(k, mad_n(k, sum, 256, largest)), mul_high(k, input, input));
}

static uint32_t expected_total(uint32_t thread) {
    int sum = 0, largest = 0;
    for (uint32_t i = 0; i < THREADS; i++) {
        int n_steps = (int)(input_of(i) & 7),
            own = (n_steps - (n_steps > 2)) * byte_of(input_of(i), 0);
        sum += own;
        largest = (int)rig_max(largest, own);
    }
    uint64_t input = input_of(thread);
    return (uint32_t)(sum * 256 + largest) + (uint32_t)(input * input >> 32);
}

static val unpack(rig_kernel *k, val input) {
    return to_word(k, mad_n(k, rig_half_of(k, input, 0), 0x1p24, rig_half_of(k, input, 1)));
}

static uint32_t expected_unpacking(uint32_t thread) {
    return 16 * thread - 17;
}

// Neighbours each write half of one another's word.
static val store_shorts(rig_kernel *k, val input) {
    val thread = leaf(k, RIG_K_THREAD), first = word(k, 2 * THREADS);
    val upper = mad_n(k, bit_xor_n(k, thread, 1), 2, add_n(k, first, 1));
    instruction(k, RIG_K_STORE_SHORT, RIG_K_NOTHING, mad_n(k, thread, 2, first), input, 0);
    instruction(k, RIG_K_STORE_SHORT, RIG_K_NOTHING, upper, shr_n(k, input, 16), 0);
    return 0;
}

static uint32_t expected_shorts(uint32_t thread) {
    return (input_of(thread) & 0xffff) | (input_of(thread ^ 1) & 0xffff0000);
}

static val multiply_halves(rig_kernel *k, val input) {
    val x = as_halves(k, input), factors = as_halves(k, pack_halves(k, real(k, 1), real(k, 3)));
    val result = mad(k, x, factors, x);
    return to_word(k, mad_n(k, part(k, result, 0), 0x1p24, part(k, result, 1)));
}

static uint32_t expected_halves(uint32_t thread) {
    return 2 * (15 * thread + 3) + 4 * (thread - 20);
}

static val dot(rig_kernel *k, val input) {
    return dot_bytes_n(k, input, 0x7f80fd05);
}

static uint32_t expected_dot(uint32_t thread) {
    uint32_t sum = 0;
    for (int i = 0; i < 4; i++)
        sum += byte_of(input_of(thread), i) * byte_of(0x7f80fd05, i);
    return sum;
}

static val mixed_dot(rig_kernel *k, val input) {
    return dot_mixed_bytes_n(k, input, 0x7f80fd05);
}

static uint32_t expected_mixed_dot(uint32_t thread) {
    uint32_t sum = 0;
    for (int i = 0; i < 4; i++)
        sum += byte_of(input_of(thread), i) * (0x7f80fd05 >> 8 * i & 255);
    return sum;
}

// Row r of one factor starts with thread 2r's input, and column c of the other with 2^15 and c. The
// last subgroup multiplies them, and each thread takes an element of the product's corner.
static val multiply_matrices(rig_kernel *k, val input) {
    enum { SECOND = THREADS / 2, STRIDE = 4 };
    uint32_t factors = rig_kernel_share(k, RIG_K_QUAD, THREADS);
    uint32_t product = rig_kernel_share(k, RIG_K_QUAD, 16 * STRIDE);
    val thread = leaf(k, RIG_K_THREAD), zero = word(k, 0);
    val column = pack_halves(k, real(k, 0x1p15F), to_float(k, field(k, thread, word(k, 1), 15)));
    val pair = or_zero(k, equal_n(k, bit_and_n(k, thread, 1), 0),
                       choose(k, less_n(k, thread, SECOND), input, column));
    store_shared(k, factors, thread, make_quad(k, (val[]){pair, zero, zero, zero}));
    barrier(k);
    uint32_t last = THREADS / k->recipe->matrix_threads - 1;
    IF(k, equal_n(k, leaf(k, RIG_K_SUBGROUP), last)) {
        val a = load_shared_matrix(k, RIG_K_MATRIX_A, factors, zero, 2, RIG_BY_ROWS);
        val b = load_shared_matrix(k, RIG_K_MATRIX_B, factors, word(k, SECOND), 2, RIG_BY_COLUMNS);
        store_shared_matrix(k, product, zero, STRIDE, matrix_mad(k, a, b, zero_matrix(k)));
    }
    barrier(k);
    val at = mad_n(k, shr_n(k, thread, 3), STRIDE, bit_and_n(k, thread, 1));
    return to_word(k, mul_n(k, float_part(k, load_shared(k, product, at), 3), 512));
}

static uint32_t expected_product(uint32_t thread) {
    uint32_t source = thread / 8 * 2, column = thread % 2 * 4 + 3;
    return (input_of(source) & 0xffff) + 512 * (source - 20) * column;
}

enum { LONG_LOOP = 1 << 17 };

// The end depends on the input, so that no compiler works the count out.
static val count_steps(rig_kernel *k, val input) {
    val count = variable(k, word(k, 0));
    EACH(k, step, add_n(k, bit_and_n(k, input, 1), LONG_LOOP)) {
        add_to(k, count, least_n(k, step, 1));
    }
    return get(k, count);
}

static uint32_t expected_steps(uint32_t thread) {
    return LONG_LOOP - 1 + (input_of(thread) & 1);
}

// The texture is 4 by 4 in 4 layers, and each thread has a texel of it.
static val texel_op(rig_kernel *k, rig_k_op op, val texel, val column, val floats) {
    rig_instruction access = {op,
                              floats ? RIG_K_NOTHING : RIG_K_FLOATS,
                              {column, field(k, texel, word(k, 2), 3), shr_n(k, texel, 4), floats},
                              1};
    return rig_kernel_add(k, access);
}

static val fill_texture(rig_kernel *k, val input) {
    (void)input;
    val thread = leaf(k, RIG_K_THREAD), floats[4];
    val quad = instruction(k, RIG_K_FETCH, RIG_K_QUAD, shr_n(k, thread, 2), 0, 0);
    for (uint32_t i = 0; i < 4; i++)
        floats[i] = to_float(k, bit_and_n(k, part(k, quad, i), 0xffff));
    texel_op(k, RIG_K_WRITE_TEXEL, thread, bit_and_n(k, thread, 3), make_floats(k, floats));
    return 0;
}

// Each thread reads the texel to the left of another thread's, which for some is beyond the edge.
static val read_texture(rig_kernel *k, val input) {
    (void)input;
    val texel = bit_xor_n(k, leaf(k, RIG_K_THREAD), THREADS - 1);
    val quad =
        as_quad(k, texel_op(k, RIG_K_READ_TEXEL, texel, sub_n(k, bit_and_n(k, texel, 3), 1), 0));
    return to_word(k, mad_n(k, float_part(k, quad, 0), 1000, float_part(k, quad, 3)));
}

static uint32_t expected_texel(uint32_t thread) {
    uint32_t texel = thread ^ (THREADS - 1);
    return texel % 4 ? 1000 * (input_of(texel & ~3U) & 0xffff) + (input_of(texel | 3) & 0xffff) : 0;
}

static uint32_t expected_nothing(uint32_t thread) {
    (void)thread;
    return 0;
}

typedef struct probe {
    uint32_t feature;
    val (*write)(rig_kernel *k, val input); // gives the output, unless it has stored it
    uint32_t (*expected)(uint32_t thread);
} probe;

static const probe probes[] = {
    {0, group_total, expected_total},
    {RIG_GPU_HALF_UNPACKING, unpack, expected_unpacking},
    {RIG_GPU_SHORT_STORES, store_shorts, expected_shorts},
    {RIG_GPU_SUBGROUPS, group_total, expected_total},
    {RIG_GPU_HALF_ARITHMETIC, multiply_halves, expected_halves},
    {RIG_GPU_INTEGER_DOT, dot, expected_dot},
    {RIG_GPU_MIXED_DOT, mixed_dot, expected_mixed_dot},
    {RIG_GPU_MATRICES, multiply_matrices, expected_product},
    {RIG_GPU_TEXTURES, fill_texture, expected_nothing},
    {RIG_GPU_TEXTURES, read_texture, expected_texel},
};

static uint32_t bindings_for(const probe *p) {
    return p->feature == RIG_GPU_TEXTURES ? 2 : 1;
}

static rig_status compile(rig_gpu *gpu, const probe *p, void **out_pipeline, rig_why *why) {
    rig_recipe recipe = {
        .features = p->feature, .n_threads = THREADS, .matrix_threads = gpu->limits.matrix_threads};
    rig_kernel kernel = {.name = "test",
                         .recipe = &recipe,
                         .n_threads = THREADS,
                         .matrix_side = gpu->limits.matrix_side,
                         .n_metadata_words = 4,
                         .n_bindings = bindings_for(p),
                         .texture_bindings = p->feature == RIG_GPU_TEXTURES ? 2 : 0},
               *k = &kernel;
    val thread = leaf(k, RIG_K_THREAD);
    val output = p->write(k, instruction(k, RIG_K_LOAD, RIG_K_WORD, thread, 0, 0));
    if (output)
        instruction(k, RIG_K_STORE, RIG_K_NOTHING, add_n(k, thread, THREADS), output, 0);
    rig_status status = rig_compile_checked(gpu, k, out_pipeline, why);
    rig_kernel_free(k);
    return status;
}

static rig_status run(rig_gpu *gpu, const rig_dispatch *dispatch, uint32_t *words, rig_why *why) {
    rig_address address = {dispatch->bindings[0].block, 0};
    RIG_TRY(gpu->api->upload(gpu, address, words, dispatch->bindings[0].size, why));
    RIG_TRY(rig_gpu_dispatch(gpu, dispatch, why));
    return gpu->api->download(gpu, words, address, dispatch->bindings[0].size, why);
}

// RIG_UNSUPPORTED if the device fails it.
static rig_status try_probe(rig_gpu *gpu, const probe *p, rig_dispatch *dispatch, rig_why *why) {
    uint32_t words[2 * THREADS] = {0};
    for (uint32_t thread = 0; thread < THREADS; thread++)
        words[thread] = input_of(thread);
    dispatch->n_bindings = bindings_for(p);
    rig_gpu_block **texture = &dispatch->bindings[1].block;
    if (dispatch->n_bindings > 1 && !*texture)
        RIG_TRY(rig_gpu_new_texture(gpu, &(rig_texture_size){4, 4, 4}, texture, why));
    RIG_TRY(compile(gpu, p, &dispatch->pipeline, why));
    rig_status status = run(gpu, dispatch, words, why);
    gpu->api->free_pipeline(gpu, dispatch->pipeline);
    RIG_TRY(status);
    for (uint32_t thread = 0; thread < THREADS; thread++)
        if (words[THREADS + thread] != p->expected(thread))
            return rig_fail(why, RIG_UNSUPPORTED, "the test kernel gave %#x in place of %#x",
                            words[THREADS + thread], p->expected(thread));
    return RIG_OK;
}

// Vulkan lets a device flush F16's subnormals, unless it has been asked to keep them.
static bool is_allowed_to_fail(const rig_gpu *gpu, const probe *p) {
    return p->feature & (RIG_GPU_HALF_UNPACKING | RIG_GPU_HALF_ARITHMETIC) &&
           gpu->limits.may_flush_halves;
}

static rig_status try_probes(rig_gpu *gpu, rig_dispatch *dispatch, rig_why *why) {
    for (const probe *p = probes; p < probes + RIG_COUNT_OF(probes); p++) {
        rig_why fault;
        rig_status status =
            p->feature & ~gpu->limits.features ? RIG_OK : try_probe(gpu, p, dispatch, &fault);
        if (status == RIG_OK)
            continue;
        if (!p->feature) // if the device was lost, the next call finds that out
            return rig_fail(why, status == RIG_UNSUPPORTED ? RIG_DEVICE_ERROR : status,
                            "%s failed its self-test: %.250s", gpu->name, fault.text);
        rig_drop_features(&gpu->limits, p->feature);
        if (status != RIG_UNSUPPORTED || !is_allowed_to_fail(gpu, p))
            rig_warn(gpu->services, "%s: not using %s, since %.250s", gpu->name,
                     rig_gpu_feature_names[__builtin_ctz(p->feature)], fault.text);
    }
    static const probe long_loop = {0, count_steps, expected_steps};
    if (gpu->limits.loop_steps && try_probe(gpu, &long_loop, dispatch, NULL) == RIG_OK)
        gpu->limits.loop_steps = 0;
    return RIG_OK;
}

rig_status rig_probe_device(rig_gpu *gpu, rig_why *why) {
    rig_dispatch dispatch = {
        .n_groups = 1, .metadata.size = 16, .bindings = {{.size = sizeof(uint32_t[2 * THREADS])}}};
    rig_binding *data = &dispatch.bindings[0], *metadata = &dispatch.metadata;
    rig_status status = rig_gpu_new_block(gpu, data->size, RIG_FOR_DATA, &data->block, why);
    if (status == RIG_OK)
        status = rig_gpu_new_block(gpu, metadata->size, RIG_FOR_METADATA, &metadata->block, why);
    rig_mute_counters(true);
    if (status == RIG_OK)
        status = try_probes(gpu, &dispatch, why);
    rig_mute_counters(false);
    rig_gpu_free(gpu, data->block);
    rig_gpu_free(gpu, metadata->block);
    rig_gpu_free(gpu, dispatch.bindings[1].block);
    return status;
}
