#include "ir/ops.h"

#include "ir/expr.h"
#include "ir/shape_rules.h"

#include <string.h>

#define INT(name, field)                                                                           \
    { name, offsetof(rig_params, field), RIG_ATTRIBUTE_INT, 0, NULL }
#define FLOAT(name, field, preset)                                                                 \
    { name, offsetof(rig_params, field), RIG_ATTRIBUTE_FLOAT, preset, NULL }
#define CHOICE(name, field, choices)                                                               \
    { name, offsetof(rig_params, field), RIG_ATTRIBUTE_CHOICE, 0, choices }

#define STEP(name, field)                                                                          \
    { name, offsetof(rig_params, window.field), RIG_ATTRIBUTE_INT, 1, NULL }
#define WINDOW                                                                                     \
    STEP("width", size[0]), STEP("height", size[1]), STEP("stride0", stride[0]),                   \
        STEP("stride1", stride[1]), INT("pad0", window.pad[0]), INT("pad1", window.pad[1]),        \
        STEP("dilation0", dilation[0]), STEP("dilation1", dilation[1])

static const char *const norm_kinds[] = {"rms", "layer", "l2", NULL};
static const char *const reduce_kinds[] = {"sum", "mean", "max", NULL};
static const char *const pool_kinds[] = {"max", "mean", "mean_inside", NULL};
static const char *const resize_kinds[] = {"nearest", "linear", "cubic", "antialiased", NULL};
static const char *const glu_kinds[] = {"plain", "limited", "shifted", NULL};
static const char *const rope_kinds[] = {"adjacent",    "halves",     "sections",
                                         "interleaved", "restarting", NULL};

static const rig_attribute matmul[] = {INT("precise", matmul.precise),
                                       INT("bits", matmul.bits),
                                       INT("f16_sums", matmul.f16_sums),
                                       {0}};
static const rig_attribute score[] = {FLOAT("scale", score.scale, 1),
                                      FLOAT("max_bias", score.max_bias, 0),
                                      FLOAT("softcap", score.softcap, 0),
                                      {0}};
static const rig_attribute norm[] = {
    CHOICE("kind", norm.kind, norm_kinds), FLOAT("eps", norm.eps, 0), {0}};
static const rig_attribute reduce[] = {CHOICE("kind", reduce.kind, reduce_kinds), {0}};
static const rig_attribute rope[] = {CHOICE("kind", rope.kind, rope_kinds),
                                     INT("dims", rope.dims),
                                     INT("first", rope.first),
                                     INT("section0", rope.sections[0]),
                                     INT("section1", rope.sections[1]),
                                     INT("section2", rope.sections[2]),
                                     INT("section3", rope.sections[3]),
                                     FLOAT("ratio", rope.ratio, 1),
                                     FLOAT("stretch", rope.stretch, 1),
                                     FLOAT("yarn", rope.yarn, 0),
                                     FLOAT("ramp_start", rope.ramp_start, 0),
                                     FLOAT("ramp_end", rope.ramp_end, 0),
                                     FLOAT("gain", rope.gain, 1),
                                     {0}};
static const rig_attribute argsort[] = {INT("descending", argsort.descending), {0}};
static const rig_attribute window[] = {WINDOW, {0}};
static const rig_attribute pool[] = {CHOICE("kind", pool.kind, pool_kinds), WINDOW, {0}};
static const rig_attribute resize[] = {
    CHOICE("kind", resize.kind, resize_kinds), INT("align_corners", resize.align_corners), {0}};
static const rig_attribute glu[] = {
    CHOICE("kind", glu.kind, glu_kinds),
    {"fn", offsetof(rig_params, glu.fn), RIG_ATTRIBUTE_CHOICE, RIG_FN_SILU, rig_fn_names},
    FLOAT("alpha", glu.alpha, 0),
    FLOAT("limit", glu.limit, 0),
    {0}};
static const rig_attribute batch_norm[] = {FLOAT("eps", norm.eps, 0), {0}};
static const rig_attribute opaque[] = {
    INT("index", opaque.index), INT("writes_sources", opaque.writes_sources), {0}};

const rig_op_info rig_ops[RIG_OP_COUNT] = {
    [RIG_OP_MAP] = {"map", RIG_CLASS_ELEMENTWISE, 0, 0, rig_shape_as_asked, NULL},
    [RIG_OP_COPY] = {"copy", RIG_CLASS_INJECTIVE, 1, 1, rig_shape_of_copy, NULL},
    [RIG_OP_MATMUL] = {"matmul", RIG_CLASS_ANCHOR, 2, 2, rig_shape_of_matmul, matmul},
    [RIG_OP_MATMUL_ID] = {"matmul_id", RIG_CLASS_ANCHOR, 3, 3, rig_shape_of_matmul_id, matmul},
    [RIG_OP_ATTENTION] = {"attention", RIG_CLASS_ANCHOR, 3, 6, rig_shape_of_attention, score},
    [RIG_OP_NORM] = {"norm", RIG_CLASS_REDUCTION, 1, 1, rig_shape_of_norm, norm},
    [RIG_OP_SOFTMAX] = {"softmax", RIG_CLASS_REDUCTION, 1, 3, rig_shape_of_softmax, score},
    [RIG_OP_REDUCE] = {"reduce", RIG_CLASS_REDUCTION, 1, 1, rig_shape_of_reduce, reduce},
    [RIG_OP_ROPE] = {"rope", RIG_CLASS_ANCHOR, 2, 3, rig_shape_of_rope, rope},
    [RIG_OP_GATHER] = {"gather", RIG_CLASS_INJECTIVE, 2, 2, rig_shape_of_gather, NULL},
    [RIG_OP_ARGSORT] = {"argsort", RIG_CLASS_OPAQUE, 1, 1, rig_shape_of_argsort, argsort},
    [RIG_OP_CONV] = {"conv", RIG_CLASS_ANCHOR, 2, 2, rig_shape_of_conv, window},
    [RIG_OP_UNFOLD] = {"unfold", RIG_CLASS_ANCHOR, 1, 1, rig_shape_of_unfold, window},
    [RIG_OP_POOL] = {"pool", RIG_CLASS_REDUCTION, 1, 1, rig_shape_of_pool, pool},
    [RIG_OP_RESIZE] = {"resize", RIG_CLASS_ANCHOR, 1, 1, rig_shape_of_resize, resize},
    [RIG_OP_GLU] = {"glu", RIG_CLASS_OPAQUE, 2, 2, rig_shape_of_glu, glu},
    [RIG_OP_BATCH_NORM] = {"batch_norm", RIG_CLASS_OPAQUE, 5, 5, rig_shape_of_batch_norm,
                           batch_norm},
    [RIG_OP_OPAQUE] = {"opaque", RIG_CLASS_OPAQUE, 0, RIG_MAX_SOURCES, rig_shape_as_asked, opaque},
};

rig_op rig_op_named(const char *name) {
    int op = 0;
    while (op < RIG_OP_COUNT && strcmp(name, rig_ops[op].name) != 0)
        op++;
    return (rig_op)op;
}

rig_op_class rig_class_of(const rig_node *node) {
    for (int i = 0; i < node->n_args && node->op == RIG_OP_MAP; i++)
        if (!rig_same_shape(node->arg[i], node->result))
            return RIG_CLASS_BROADCAST;
    return rig_ops[node->op].class;
}

rig_type rig_natural_type(const rig_node *node) {
    if (node->op == RIG_OP_ARGSORT)
        return RIG_TYPE_I32;
    bool moves_integers = rig_ops[node->op].class == RIG_CLASS_INJECTIVE && node->n_terms == 0 &&
                          rig_is_integer(node->src[0]->type);
    return moves_integers ? node->src[0]->type : RIG_TYPE_F32;
}

double rig_node_operations(const rig_node *node) {
    double each = 1 + node->n_terms;
    if (node->op == RIG_OP_MATMUL || node->op == RIG_OP_MATMUL_ID)
        each += 2 * (double)node->src[0]->shape[0];
    else if (node->op == RIG_OP_CONV)
        each +=
            2 * (double)(node->src[0]->shape[0] * node->src[0]->shape[1] * node->src[0]->shape[2]);
    else if (node->op == RIG_OP_ATTENTION)
        each += 4 * (double)node->src[1]->shape[1];
    return each * (double)rig_elements(node->result);
}

static double packed_size(const rig_tensor *tensor) {
    return (double)rig_row_size(tensor->type, rig_elements(tensor));
}

double rig_node_traffic(const rig_node *node) {
    double bytes = (double)rig_row_size(node->dst->type, rig_elements(node->result));
    if (node->op == RIG_OP_GATHER)
        return 2 * bytes;
    rig_reads reads;
    rig_node_reads(node, &reads);
    for (int i = 0; i < reads.count; i++)
        bytes += packed_size(reads.tensors[i]);
    // Experts that no row asks for are not read.
    double n_idle = node->op == RIG_OP_MATMUL_ID
                        ? (double)(node->src[0]->shape[2] - rig_row_count(node->result))
                        : 0;
    return n_idle > 0 ? bytes - packed_size(node->src[0]) * n_idle / (double)node->src[0]->shape[2]
                      : bytes;
}
