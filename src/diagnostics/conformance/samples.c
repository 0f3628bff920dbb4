#include "diagnostics/conformance/samples.h"

#include "ir/ops.h"
#include "util/half.h"
#include "util/util.h"

static uint64_t next_bits(uint64_t *seed) {
    *seed += 0x9e3779b97f4a7c15U;
    return rig_mix(rig_mix(0, *seed), *seed >> 29);
}

int64_t rig_random_below(uint64_t *seed, int64_t n) {
    return n > 0 ? (int64_t)(next_bits(seed) >> 1) % n : 0;
}

float rig_random_float(uint64_t *seed) {
    return (float)(next_bits(seed) >> 40) * 0x1p-23F - 1;
}

typedef struct usage {
    int64_t least, end; // of indices
    bool is_distinct, is_mask;
} usage;

static bool is_in(const rig_tensor *tensor, const rig_value *value) {
    return tensor && tensor->value == value;
}

static usage find_usage(const rig_graph *graph, const rig_value *value) {
    for (int i = 0; i < graph->n_nodes; i++) {
        const rig_node *node = graph->nodes[i];
        const rig_op_info *op = rig_ops[node->op];
        if (is_in(node->rows, value))
            return (usage){.end = node->dst->shape[1], .is_distinct = true};
        if (op->indices.source && is_in(node->src[op->indices.source], value))
            return (usage){.least = -1,
                           .end = node->src[op->indices.into]->shape[op->indices.axis]};
        if (op->mask && is_in(node->src[op->mask], value))
            return (usage){.is_mask = true};
    }
    return (usage){.end = 4096};
}

static void fill_indices(const rig_tensor *tensor, usage use, uint64_t *seed, void *bytes) {
    // Steps of a prime larger than any length visit every index once.
    int64_t start = rig_random_below(seed, use.end), step = 2147483659;
    for (int64_t i = 0; i < rig_elements(tensor); i++) {
        int64_t index = use.is_distinct
                            ? (start + i % tensor->shape[0] * step + i / tensor->shape[0]) % use.end
                            : use.least + rig_random_below(seed, use.end - use.least);
        if (tensor->type == RIG_TYPE_I64)
            ((int64_t *)bytes)[i] = index;
        else
            ((int32_t *)bytes)[i] = (int32_t)index;
    }
}

// The first half of each row is clear, so that kernels meet clear, mixed and hidden blocks.
static float mask_element(const rig_tensor *mask, int64_t flat, uint64_t *seed) {
    int64_t n_keys = mask->shape[0], key = flat % n_keys, query = flat / n_keys % mask->shape[1];
    if (key < n_keys / 2)
        return 0;
    if (key > n_keys * 5 / 8 + query || rig_random_below(seed, 8) == 0)
        return -INFINITY;
    return rig_random_float(seed);
}

// Any bytes are a valid block, once its scales are finite.
static void fill_block(rig_type type, float magnitude, uint64_t *seed, char *block) {
    const rig_format *format = rig_formats[type];
    // How many times its block's scale a weight can be. An offset shifts the range down by half.
    float largest_factor = format->factor_bits ? (float)(1 << (format->factor_bits - 1)) : 1;
    float reach = (float)format->largest_level * largest_factor;
    for (int i = 0; i < rig_formats[type]->block_size; i++)
        block[i] = (char)next_bits(seed);
    float scale = magnitude * (0.75F + 0.25F * rig_random_float(seed));
    rig_set_block_scales(type, block, scale / reach, scale / (2 * largest_factor));
}

// The products of two such rows all have one sign, so a sum that is too narrow overflows.
static void fill_flat(const rig_tensor *tensor, float magnitude, char *block) {
    static const uint8_t bytes[] = {0x00, 0xff, 0x80, 0x77};
    const rig_format *type = rig_formats[tensor->type];
    for (int64_t done = 0; done < rig_elements(tensor);
         done += type->block_length, block += type->block_size) {
        int64_t row = done / tensor->shape[0];
        float value = row % 2 ? -magnitude : magnitude;
        if (rig_is_quantised(tensor->type)) {
            memset(block, bytes[row % 4], type->block_size);
            rig_set_block_scales(tensor->type, block, magnitude / 64, magnitude / 64);
        } else {
            rig_quantize(tensor->type, &value, block, 1);
        }
    }
}

static bool starts_with(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

typedef enum data_kind { OUTLIERS, ZEROS, SHIFTED, NEGATIVE, NOT_FINITE, NAN_ROWS, EVEN } data_kind;

static data_kind kind_of(const char *name) {
    static const char *const prefixes[] = {"outliers", "zeros",      "shifted",
                                           "negative", "not_finite", "nan_rows"};
    data_kind kind = OUTLIERS;
    while (kind < EVEN && !starts_with(name, prefixes[kind]))
        kind++;
    return kind;
}

// Element number `flat` of a tensor with rows of `length`.
static float element_of(data_kind kind, int64_t length, int64_t flat, float ordinary) {
    static const float extremes[] = {-INFINITY, INFINITY, NAN};
    switch (kind) {
    case OUTLIERS:
        return flat % length % 97 == 5 ? 100 * ordinary : ordinary;
    case ZEROS:
        return flat / length % 3 == 1 || (flat % length < 32 && length > 32) ? 0 : ordinary;
    case SHIFTED:
        return ordinary + 200;
    case NEGATIVE:
        return -fabsf(ordinary);
    case NOT_FINITE:
        return flat % 5 == 0 ? extremes[flat / 5 % 3] : ordinary;
    default:
        return flat % (3 * length) == length / 3 ? NAN : ordinary;
    }
}

void rig_fill_sample(const rig_graph *graph, const rig_value *value, float magnitude,
                     uint64_t *seed, void *bytes) {
    const rig_tensor *tensor = value->whole;
    const rig_format *type = rig_formats[tensor->type];
    usage use = find_usage(graph, value);
    if (rig_is_integer(tensor->type)) {
        fill_indices(tensor, use, seed, bytes);
        return;
    }
    if (starts_with(tensor->name, "flat")) {
        fill_flat(tensor, magnitude, bytes);
        return;
    }
    float centre = starts_with(tensor->name, "positive") ? 1.125F : 0;
    magnitude *= starts_with(tensor->name, "wide") ? 30 : 1;
    magnitude *= starts_with(tensor->name, "large") ? 1000 : 1;
    magnitude *= starts_with(tensor->name, "tiny") ? 1e-3F : 1;
    data_kind kind = kind_of(tensor->name);
    char *block = bytes;
    for (int64_t done = 0; done < rig_elements(tensor);
         done += type->block_length, block += type->block_size) {
        if (!rig_can_quantize(tensor->type)) {
            fill_block(tensor->type, magnitude, seed, block);
            continue;
        }
        float values[RIG_MAX_BLOCK_LENGTH];
        for (int i = 0; i < type->block_length; i++)
            values[i] = use.is_mask ? mask_element(tensor, done + i, seed)
                                    : magnitude * (centre + rig_random_float(seed));
        for (int i = 0; i < type->block_length && kind != EVEN; i++)
            values[i] = element_of(kind, tensor->shape[0], done + i, values[i]);
        rig_quantize(tensor->type, values, block, type->block_length);
    }
}
