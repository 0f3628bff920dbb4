#include "gpu/limits.h"

#include "os/settings.h"
#include "os/variables.h"
#include "util/util.h"

#include <string.h>
#include <strings.h>

#define KIB(n) ((uint32_t)(n) << 10)
#define MIB(n) ((uint32_t)(n) << 20)

const char *const rig_gpu_feature_names[RIG_GPU_FEATURE_COUNT] = {"F16 unpacking",
                                                                  "16-bit stores",
                                                                  "subgroups",
                                                                  "F16 arithmetic",
                                                                  "integer dot products",
                                                                  "mixed-sign dot products",
                                                                  "cooperative matrices",
                                                                  "declared infinities",
                                                                  "declared F16 subnormals",
                                                                  "textures"};

// Their names in OUTRIGGER_GPU_FEATURES. Textures have a setting of their own.
static const char *const switches[RIG_GPU_FEATURE_COUNT] = {
    "f16-unpacking", "16-bit-stores", "subgroups",  "f16",        "dot",
    "mixed-dot",     "matrices",      "infinities", "subnormals", NULL};

// clang-format off
static const rig_gpu_tuning tunings[RIG_GPU_CLASS_COUNT] = {
    //                    threads            matmul       attention                a second
    //                    group busy   row   rows tokens  threads queries compact  operations bytes
    [RIG_GPU_SMALLEST] = {64,   1024,  64,   1,   8,      32,     2,      true,    4e9,       1e9},
    [RIG_GPU_MOBILE]   = {128,  8192,  64,   2,   8,      64,     8,      false,   2e10,      4e9},
    [RIG_GPU_DESKTOP]  = {256,  65536, 256,  2,   16,     128,    8,      false,   5e11,      4e10},
    [RIG_GPU_SOFTWARE] = {128,  128,   8,    2,   16,     16,     8,      true,    1e10,      1e9},
    [RIG_GPU_PROCESSOR]= {64,   64,    1,    2,   16,     16,     8,      true,    1e11,      1e10},
};
// clang-format on

enum {
    ON_EVERY_BOARD = RIG_GPU_HALF_UNPACKING | RIG_GPU_SHORT_STORES | RIG_GPU_SUBGROUPS |
                     RIG_GPU_HALF_ARITHMETIC | RIG_GPU_INFINITIES,
    DOTS = RIG_GPU_INTEGER_DOT | RIG_GPU_MIXED_DOT,
    FOR_MATRICES = RIG_GPU_SUBGROUPS | RIG_GPU_HALF_ARITHMETIC,
};

// The first clamp is what Vulkan guarantees. The others are what Mesa 26.2's drivers report, but
// for the textures, and the Adreno's allocations, which are those of Qualcomm's own driver.
#define FLOORS .dispatch_groups = 65535, .metadata_size = KIB(16), .n_allocations = 4096
#define BINDINGS(count, size, alignment, of_metadata)                                              \
    .n_bindings = (count), .binding_size = (size), .binding_alignment = (alignment),               \
    .metadata_alignment = (of_metadata)
#define TEXTURES(side, layers, quads)                                                              \
    .texture_side = (side), .texture_layers = (layers), .fetched_quads = (quads)
static const rig_gpu_limits clamps[] = {
    {"minimum", RIG_GPU_SMALLEST, FLOORS, .group_threads = 128, .shared_size = KIB(16),
     BINDINGS(4, MIB(128), 256, 256), .allocation_size = MIB(1024), TEXTURES(4096, 256, 1 << 16)},
    {"pi5", RIG_GPU_SMALLEST, ON_EVERY_BOARD | DOTS | RIG_GPU_HALF_SUBNORMALS, FLOORS,
     .shares_memory = true, .group_threads = 256, .shared_size = KIB(32),
     BINDINGS(8, MIB(1024), 32, 32), .allocation_size = MIB(1024), TEXTURES(4096, 256, 1 << 16)},
    {"mali-g610", RIG_GPU_SMALLEST, ON_EVERY_BOARD | RIG_GPU_INTEGER_DOT, FLOORS,
     .shares_memory = true, .group_threads = 1024, .shared_size = KIB(32),
     BINDINGS(RIG_MAX_BINDINGS, MIB(4095), 16, 16), .allocation_size = MIB(4095),
     TEXTURES(16384, 2048, 1 << 16)},
    {"adreno-740", RIG_GPU_MOBILE, ON_EVERY_BOARD | RIG_GPU_MIXED_DOT, FLOORS,
     .shares_memory = true, .group_threads = 2048, .shared_size = KIB(32),
     BINDINGS(RIG_MAX_BINDINGS, MIB(128), 4, 64), .allocation_size = MIB(256),
     TEXTURES(16384, 2048, 1 << 27), .likes_textures = true},
};

const rig_gpu_tuning *rig_tuning_of(const rig_gpu_limits *limits) {
    return &tunings[limits->class];
}

static void lower_to(uint32_t *limit, uint32_t most) {
    *limit = (uint32_t)rig_min(*limit, most);
}

static void raise_to(uint32_t *alignment, uint32_t least) {
    *alignment = (uint32_t)rig_max(*alignment, least);
}

static void apply_clamp(rig_gpu_limits *limits, const rig_gpu_limits *clamp) {
    limits->clamp = clamp->clamp;
    limits->class = clamp->class;
    limits->features &= clamp->features | RIG_GPU_TEXTURES;
    limits->likes_textures = clamp->likes_textures;
    limits->shares_memory &= clamp->shares_memory;
    lower_to(&limits->group_threads, clamp->group_threads);
    lower_to(&limits->shared_size, clamp->shared_size);
    lower_to(&limits->dispatch_groups, clamp->dispatch_groups);
    lower_to(&limits->n_bindings, clamp->n_bindings);
    lower_to(&limits->binding_size, clamp->binding_size);
    lower_to(&limits->metadata_size, clamp->metadata_size);
    lower_to(&limits->n_allocations, clamp->n_allocations);
    lower_to(&limits->texture_side, clamp->texture_side);
    lower_to(&limits->texture_layers, clamp->texture_layers);
    lower_to(&limits->fetched_quads, clamp->fetched_quads);
    raise_to(&limits->binding_alignment, clamp->binding_alignment);
    raise_to(&limits->metadata_alignment, clamp->metadata_alignment);
    if (limits->allocation_size > clamp->allocation_size)
        limits->allocation_size = clamp->allocation_size;
}

rig_status rig_read_wish(const char *name, rig_wish *out_wish, rig_why *why) {
    static const char *const words[] = {"auto", "on", "off",  "1",     "0",
                                        "yes",  "no", "true", "false", NULL};
    int choice;
    RIG_TRY(rig_choose(name, rig_variable(name), words, &choice, why));
    *out_wish = choice == 0 ? RIG_IF_BETTER : choice % 2 ? RIG_ALWAYS : RIG_NEVER;
    return RIG_OK;
}

static rig_status settle_textures(rig_gpu_limits *limits, rig_why *why) {
    rig_wish wish;
    RIG_TRY(rig_read_wish("OUTRIGGER_TEXTURES", &wish, why));
    if (wish == RIG_ALWAYS && !(limits->features & RIG_GPU_TEXTURES))
        return rig_fail(why, RIG_INVALID,
                        "OUTRIGGER_TEXTURES is on, but the driver has none on this device");
    if (wish == RIG_NEVER || (wish == RIG_IF_BETTER && !limits->likes_textures))
        limits->features &= ~RIG_GPU_TEXTURES;
    return RIG_OK;
}

// Each item is a switch, which brings back one of `offered`, or is "no-" and a switch.
static rig_status apply_switches(rig_gpu_limits *limits, uint32_t offered, rig_why *why) {
    const char *list = rig_variable("OUTRIGGER_GPU_FEATURES");
    for (char item[32]; list && rig_next_item(&list, item, sizeof item);) {
        bool is_off =
            strncasecmp(item, "no", 2) == 0 && item[2] && strchr("-_ ", item[2]) && item[3];
        int bit;
        RIG_TRY(rig_choose("an item of OUTRIGGER_GPU_FEATURES", is_off ? item + 3 : item, switches,
                           &bit, why));
        if (!is_off && !(offered >> bit & 1))
            return rig_fail(why, RIG_INVALID,
                            "OUTRIGGER_GPU_FEATURES asks for %s, which the device lacks",
                            rig_gpu_feature_names[bit]);
        uint32_t named = 1U << bit, needed = named == RIG_GPU_MATRICES ? FOR_MATRICES & offered : 0;
        limits->features = is_off ? limits->features & ~named : limits->features | named | needed;
    }
    rig_drop_features(limits, 0);
    return RIG_OK;
}

void rig_drop_features(rig_gpu_limits *limits, uint32_t features) {
    limits->features &= ~features;
    if (FOR_MATRICES & ~limits->features)
        limits->features &= ~RIG_GPU_MATRICES;
}

rig_status rig_settle_limits(rig_gpu_limits *limits, rig_why *why) {
    const char *names[RIG_COUNT_OF(clamps) + 2] = {"none"};
    for (size_t i = 0; i < RIG_COUNT_OF(clamps); i++)
        names[i + 1] = clamps[i].clamp;
    int choice;
    RIG_TRY(rig_choose("OUTRIGGER_LIMITS", rig_variable("OUTRIGGER_LIMITS"), names, &choice, why));
    uint32_t offered = limits->features;
    limits->features &= ~limits->faulty_features;
    if (choice > 0)
        apply_clamp(limits, &clamps[choice - 1]);
    else
        limits->features &= ~limits->slow_features;
    RIG_TRY(apply_switches(limits, offered, why));

    // Kernels count bytes in 31 bits, and load 16 at a time.
    lower_to(&limits->n_bindings, RIG_MAX_BINDINGS);
    lower_to(&limits->binding_size, MIB(2047));
    if (limits->binding_size > limits->allocation_size)
        limits->binding_size = (uint32_t)limits->allocation_size;
    limits->binding_size &= ~15U;
    raise_to(&limits->binding_alignment, 16);
    raise_to(&limits->metadata_alignment, 16);
    return settle_textures(limits, why);
}

static const char *owner(const rig_gpu_limits *limits) {
    return limits->clamp ? limits->clamp : "the device";
}

rig_status rig_check_limit(const rig_gpu_limits *limits, const char *what, size_t used,
                           size_t limit, rig_why *why) {
    if (used <= limit)
        return RIG_OK;
    return rig_fail(why, RIG_DEVICE_ERROR, "%zu %s are over the limit of %zu for %s", used, what,
                    limit, owner(limits));
}

rig_status rig_check_kernel(const rig_gpu_limits *limits, const rig_kernel *kernel, rig_why *why) {
    for (int i = 0; i < RIG_GPU_FEATURE_COUNT; i++)
        if ((kernel->features & ~limits->features) >> i & 1)
            return rig_fail(why, RIG_DEVICE_ERROR, "the %s kernel uses %s, which %s lacks",
                            kernel->name, rig_gpu_feature_names[i], owner(limits));
    RIG_TRY(rig_check_limit(limits, "threads in a group", kernel->n_threads, limits->group_threads,
                            why));
    RIG_TRY(rig_check_limit(limits, "bytes of shared memory", rig_kernel_shared_size(kernel),
                            limits->shared_size, why));
    RIG_TRY(rig_check_limit(limits, "bytes of metadata", (size_t)4 * kernel->n_metadata_words,
                            limits->metadata_size, why));
    uint32_t n_buffers = kernel->n_bindings - __builtin_popcount(kernel->texture_bindings);
    return rig_check_limit(limits, "bindings", n_buffers, limits->n_bindings, why);
}
