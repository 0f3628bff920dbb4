// Which nodes the NPU takes, through which pipeline, and why.
#include "cpu/bands.h"
#include "drivers/rknpu/ops.h"
#include "drivers/rknpu/weights.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    NARROWEST = 32,
    LONGEST_SIDE = 1 << 24,
    FEWEST_TO_REPACK_FOR = 32, // rows, or queries
    FEWEST_KEYS = 64,
    LARGEST_LOOSE_WEIGHT = 32 << 20,
};

// llama.cpp's names start "blk.N.", and an encoder's "v.blk.N.". Others count as layer 0.
static long layer_of(const rig_tensor *weight) {
    const char *block = strstr(weight->name, "blk.");
    long layer = block ? strtol(block + 4, NULL, 10) : 0;
    return layer < 0 ? 0 : layer;
}

// These few weights cost the most accuracy for the bits that they would save.
static const rig_npu_pipeline *mixed(const rig_tensor *weight, const char **out_reason) {
    bool is_sensitive = !strstr(weight->name, "blk.") || strstr(weight->name, ".attn_k.") ||
                        strstr(weight->name, ".attn_v.");
    *out_reason = is_sensitive
                      ? "W4_MIXED keeps 8 bits for keys, values and weights outside the layers"
                      : "W4_MIXED gives it 4 bits";
    return &rig_npu_pipelines[is_sensitive ? RIG_W8A8_ROTATED : RIG_W4A16_ROTATED];
}

static const rig_npu_pipeline *preferred(const rig_npu *npu, const rig_tensor *weight,
                                         const char **out_reason) {
    const rig_npu_settings *settings = &npu->settings;
    if (!weight->constant) {
        *out_reason = "the weights change, and F16 is the quickest to pack";
        return &rig_npu_pipelines[RIG_W16A16];
    }
    if (settings->n_hybrid > 0) {
        const rig_npu_pipeline *asked = settings->hybrid[layer_of(weight) % settings->n_hybrid];
        *out_reason = "RKNPU_HYBRID asks for it";
        return asked == &rig_npu_pipelines[RIG_W4_MIXED] ? mixed(weight, out_reason) : asked;
    }
    bool is_quantised = rig_is_quantised(weight->type);
    *out_reason =
        is_quantised ? "it is the accurate one for quantised weights" : "the weights are floats";
    return &rig_npu_pipelines[is_quantised ? RIG_W8A8_ROTATED : RIG_W16A16];
}

// The two with 4-bit weights and finer activations stand in for each other.
static const rig_npu_pipeline *as_the_chip_has_it(const rig_npu *npu,
                                                  const rig_npu_pipeline *pipeline) {
    if (!pipeline || npu->has_type[pipeline->type] || rig_npu_types[pipeline->type].b_bits != 4)
        return pipeline;
    return &rig_npu_pipelines[npu->has_type[RIG_NPU_INT4] ? RIG_W4A8_ROTATED : RIG_W4A16_ROTATED];
}

static const rig_npu_pipeline *next_more_accurate(const rig_npu_pipeline *pipeline) {
    return &rig_npu_pipelines[rig_npu_types[pipeline->type].b_bits == 4 ? RIG_W8A8_ROTATED
                                                                        : RIG_W16A16];
}

// NULL if the node is for the CPU. Either way there is a reason.
static const rig_npu_pipeline *choose_pipeline(const rig_npu *npu, const rig_node *node,
                                               const char **out_reason) {
    const rig_npu_pipeline *pipeline =
        as_the_chip_has_it(npu, preferred(npu, node->src[0], out_reason));
    int bits = node->op == RIG_OP_CONV ? 0
               : rig_is_precise(node)  ? (int)rig_max(node->params.matmul.bits, 16)
                                       : node->params.matmul.bits;
    if (!pipeline)
        *out_reason = "RKNPU_HYBRID gives its layer to the CPU";
    while (pipeline &&
           (rig_npu_types[pipeline->type].b_bits < bits || !npu->has_type[pipeline->type])) {
        *out_reason = npu->has_type[pipeline->type]
                          ? "the model asks for more precision in this node"
                          : "the arithmetic that suits it failed its start-up test";
        pipeline = pipeline->type == RIG_NPU_F16 ? NULL : next_more_accurate(pipeline);
    }
    return pipeline;
}

static bool suits_conv(const rig_node *node, rig_why *why) {
    const rig_tensor *w = node->src[0], *x = node->src[1];
    if (!w->constant || w->shape[2] != x->shape[2])
        return rig_decline(why, "the NPU takes convolutions with constant filters and one group");
    return (rig_is_float(w->type) && rig_is_float(x->type) && rig_is_float(node->dst->type)) ||
           rig_decline(why, "the NPU takes convolutions of floats");
}

static bool suits_repacking(const rig_node *node, const rig_npu_split *split, rig_why *why) {
    int64_t n_rows = node->op == RIG_OP_MATMUL ? node->result->shape[1] : rig_rows_per_matrix(node);
    if (n_rows < FEWEST_TO_REPACK_FOR)
        return rig_decline(why,
                           "its weights change, and packing them pays from %d rows, not %" PRId64,
                           FEWEST_TO_REPACK_FOR, n_rows);
    return rig_npu_matrix_size(split) <= LARGEST_LOOSE_WEIGHT ||
           rig_decline(why, "its weights change, and a matrix of them is over %d MiB",
                       LARGEST_LOOSE_WEIGHT >> 20);
}

static bool accept_product(const rig_npu *npu, const rig_node *node, rig_offer *offer,
                           rig_why *why) {
    const rig_tensor *w = node->src[0];
    bool is_conv = node->op == RIG_OP_CONV;
    int64_t width = w->shape[is_conv ? 3 : 1];
    int64_t length = is_conv ? w->shape[0] * w->shape[1] * w->shape[2] : w->shape[0];
    if (width < NARROWEST)
        return rig_decline(why, "its output is %" PRId64 " wide, and the NPU takes %d or more",
                           width, NARROWEST);
    if (rig_elements(w) == 0 || length > LONGEST_SIDE || width > LONGEST_SIDE)
        return rig_decline(why, "its weights are empty, or over %d along a side", LONGEST_SIDE);
    if (is_conv && !suits_conv(node, why))
        return false;
    const char *reason;
    const rig_npu_pipeline *pipeline = choose_pipeline(npu, node, &reason);
    if (!pipeline)
        return rig_decline(why, "%s", reason);

    rig_npu_split split = rig_npu_split_of(npu, pipeline, node);
    size_t size = rig_npu_heap_share(rig_npu_matrix_count(node) * rig_npu_matrix_size(&split));
    if (split.n_segments > RIG_NPU_MOST_SEGMENTS)
        return rig_decline(
            why, "its sums of %" PRId64 " elements would take %d runs each, and the most is %d",
            length, split.n_segments, RIG_NPU_MOST_SEGMENTS);
    if (!w->constant && !suits_repacking(node, &split, why))
        return false;
    if (w->constant && size > RIG_NPU_LARGEST_WEIGHT)
        return rig_decline(why, "its weights pack to %.0f MiB, and one allocation holds under 2048",
                           rig_mebibytes(size));
    offer->seconds = rig_npu_product_seconds(npu, node, &split);
    offer->error = pipeline->error;
    if (w->constant) {
        offer->layout = 1 + (uint32_t)(pipeline - rig_npu_pipelines) + is_conv * RIG_NPU_PIPELINES;
        offer->packed_size = size;
    }
    return true;
}

const rig_npu_pipeline *rig_npu_pipeline_for_layout(uint32_t layout) {
    return &rig_npu_pipelines[(layout - 1) % RIG_NPU_PIPELINES];
}

static bool accept_attention(const rig_npu *npu, const rig_node *node, rig_offer *offer,
                             rig_why *why) {
    const rig_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2];
    if (q->shape[1] < FEWEST_TO_REPACK_FOR || k->shape[1] < FEWEST_KEYS)
        return rig_decline(why,
                           "attention pays on the NPU from %d tokens and %d keys, not %" PRId64
                           " and %" PRId64,
                           FEWEST_TO_REPACK_FOR, FEWEST_KEYS, q->shape[1], k->shape[1]);
    if (rig_elements(q) == 0 || v->shape[0] < 1 ||
        rig_max(q->shape[0], v->shape[0]) > RIG_NPU_LONGEST_HEAD)
        return rig_decline(why, "the NPU takes heads of 1 to %d elements", RIG_NPU_LONGEST_HEAD);
    if (node->src[5] || k->shape[2] != v->shape[2] || rig_formats[v->type]->block_length > 32)
        return rig_decline(why,
                           "the NPU takes no list of cells, no values in blocks of 256, and as "
                           "many heads of keys as of values");
    if (!npu->has_type[RIG_NPU_F16])
        return rig_decline(why, "the NPU's F16 arithmetic failed its start-up test");
    offer->seconds = rig_npu_attention_seconds(npu, node);
    return true;
}

bool rig_npu_accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    const rig_npu *npu = device;
    if (npu->is_lost)
        return rig_decline(why, "%s", npu->why_lost.text);
    if (node->op == RIG_OP_MATMUL || node->op == RIG_OP_MATMUL_ID || node->op == RIG_OP_CONV)
        return accept_product(npu, node, offer, why);
    if (node->op == RIG_OP_ATTENTION)
        return accept_attention(npu, node, offer, why);
    return rig_decline(why, "the NPU only multiplies matrices");
}

static void describe_product(const rig_npu *npu, const rig_node *node, rig_choices *choices) {
    const char *reason;
    const rig_npu_pipeline *pipeline = choose_pipeline(npu, node, &reason);
    const rig_npu_weight *weight = node->packed;
    if (npu->is_lost || !pipeline || (!weight && node->src[0]->constant)) {
        rig_say(&choices->kernel, "the CPU's after all, because the NPU %s",
                npu->is_lost ? "has failed" : "had no room for the weights");
        return;
    }
    rig_npu_split split = rig_npu_split_of(npu, pipeline, node);
    rig_say(&choices->kernel,
            "%s matmuls: the width in %d slices of %d for %d cores, and each sum in %d parts of %d",
            rig_npu_types[pipeline->type].name, split.n_slices, split.slice_width, npu->n_cores,
            split.n_segments, split.segment_length);
    if (weight)
        rig_say(&choices->layout, "the NPU's own, packed once into IOMMU domain %d",
                weight->memory->domain);
    else
        rig_say(&choices->layout, "the NPU's own, packed for each run");
    rig_say(&choices->precision, "%s, because %s", pipeline->name, reason);
}

void rig_npu_describe(void *device, const rig_node *node, rig_choices *choices) {
    if (node->op == RIG_OP_NORM) {
        rig_say(&choices->kernel, "the CPU's, a row at a time as the next matmul reads it");
    } else if (node->op == RIG_OP_ATTENTION) {
        rig_say(
            &choices->kernel,
            "two matmuls for up to %d queries and %d keys at a time, with the softmax on the CPU",
            RIG_NPU_QUERY_TILE, RIG_NPU_KEY_BLOCK);
        rig_say(&choices->precision, "F16 operands, each row scaled so that none can overflow");
    } else {
        describe_product(device, node, choices);
    }
}
