"""Likely mistakes in a driver, each with the cases that must catch it and its changes."""

from own_drivers import declining

ROW = "on_card(x->device) + rig_row_offset(x, i, j, k)"
GROUPS = "j / (x->shape[2] / w->shape[2]), k / (x->shape[3] / w->shape[3])"
EPILOGUE = "    return context->epilogue(context, &node, values, why);"
PACKED = """
    for (int axis = 1; axis < RIG_RANK; axis++)
        {0}.stride[axis] = {0}.stride[axis - 1] * {0}.shape[axis - 1];
"""
PREPARE = """
static rig_status prepare(void *device, const rig_region *region, void **out, rig_why *why) {
    rig_node *node = region->nodes[0];
    struct { rig_node node; rig_tensor result; rig_term terms[RIG_MAX_TERMS]; } *kept;
    kept = *out = malloc(sizeof *kept);
    kept->result = *node->result;
    memcpy(kept->terms, node->terms, node->n_terms * sizeof *node->terms);
    return RIG_OK;
}
static rig_status run(void *device"""
KEPT = """
        struct { rig_node node; rig_tensor result; rig_term terms[RIG_MAX_TERMS]; } *kept = program;
        kept->node = *region->nodes[i];
        kept->node.{0} = {1};
        RIG_TRY(run_node(&kept->node, context, why));
"""


def prepared(field, value):
    """Changes that make the driver keep a field of the node as prepare() saw it."""
    return [
        ("static rig_status run(void *device", PREPARE),
        (".run = run,", ".run = run, .prepare = prepare,"),
        (
            "RIG_TRY(run_node(region->nodes[i], context, why));",
            KEPT.replace("{0}", field).replace("{1}", value),
        ),
    ]


def before_epilogue(code):
    return EPILOGUE, code + EPILOGUE


TRANSFORMER = {
    "rows are taken to be adjacent": (
        "norm/strides",
        (ROW, "on_card(x->device) + rig_row_offset(x, 0, j, k) + i * x->shape[0] * x->stride[0]"),
    ),
    "matrices are taken to be adjacent": (
        "norm/strides",
        (ROW, "on_card(x->device) + (i + (j + k * x->shape[2]) * x->shape[1]) * x->stride[1]"),
    ),
    "the last axis is forgotten": ("norm/alone", (ROW, ROW.replace("j, k", "j, 0"))),
    "gaps in a row are not declined": ("norm/strides", ("x->shape[0] > 1 &&", "false &&")),
    "rows are taken to be aligned": ("norm/strides", (ROW, f"(char *)((uintptr_t)({ROW}) & ~15)")),
    "bf16 is read as f16": (
        "norm/types",
        ("dequantize(x->type,", "dequantize(x->type == RIG_TYPE_BF16 ? RIG_TYPE_F16 : x->type,"),
    ),
    "an upload's offset is lost": ("random/", ("memcpy(on_card(to),", "memcpy(to.block,")),
    "an address's offset is lost": ("random/", (".block + address.offset", ".block")),
    "groups repeat instead": ("matmul/broadcasts", (GROUPS, "j % w->shape[2], k % w->shape[3]")),
    "only one axis is grouped": ("matmul/broadcasts", (GROUPS, GROUPS.split(",")[0] + ", k")),
    "a dot product drops its tail": (
        "matmul/sizes",
        ("n < length; n++)\n        sum", "n < length / 4 * 4; n++)\n        sum"),
    ),
    "a product adds to what was there": ("matmul/alone", ("out[n] = dot(", "out[n] += dot(")),
    "a long row overflows its buffer": (
        "matmul/sizes",
        (
            "dot(weights, activations, w->shape[0])",
            "dot(weights, activations, fmin(w->shape[0], 1024))",
        ),
    ),
    "an empty result is divided by": ("norm/sizes", ("if (count == 0)", "if (false)")),
    "threads share their scratch": ("matmul/sizes", ("thread * work->scratch_length", "0")),
    "a norm forgets its epsilon": ("norm/data", (" + node->params.norm.eps", "")),
    "every norm is taken for RMS": ("norm/alone", ("kind != RIG_NORM_RMS", "kind < 0")),
    "a norm's squares overflow": ("norm/fixed", ("double squares", "float squares")),
    "NeoX pairs are taken as adjacent": ("rope/", ("rope->kind == RIG_ROPE_HALVES;", "false;")),
    "a rope turns the whole row": (
        "rope/",
        ("pair < rope->dims / 2;", "pair < node->src[0]->shape[0] / 2;"),
    ),
    "a rope takes a head's position": ("rope/alone", ("src[1], j, 0, 0)", "src[1], i, 0, 0)")),
    "a rope reads what it overwrote": ("rope/alone", ("*b = first * sine", "*b = *a * sine")),
    "frequency factors are ignored": ("rope/alone", (" || node->src[2])", ")")),
    "attention forgets its scale": ("attention/alone", ("node->params.score.scale * ", "")),
    "a mask only hides": ("attention/alone", ("scores[s] += node", "scores[s] = node")),
    "a softmax overflows": ("attention/data", ("expf(scores[s] - largest)", "expf(scores[s])")),
    "sinks and ALiBi are ignored": (
        "attention/alone",
        (" || node->src[4]", ""),
        ("score->max_bias != 0 || score->softcap != 0", "false"),
    ),
    "every query has the first mask": (
        "attention/alone",
        ("read_row(mask, token,", "read_row(mask, 0,"),
    ),
    "an id of -1 is not zeros": (
        "gather/",
        ("memset(out, 0, table->shape[0] * sizeof *out);", ";"),
    ),
    "a gather's tables are not batched": (
        "gather/alone",
        ("(table, id, j, k,", "(table, id, 0, 0,"),
    ),
    "blocks are quantised again": ("copy/", ("(is_quantised && to == from)", "false")),
    "an epilogue is dropped": ("norm/epilogues", before_epilogue("if (values) node.n_terms = 0;")),
    "an epilogue's last step is dropped": (
        "matmul/epilogues",
        before_epilogue("node.n_terms -= node.n_terms > 4 ? 2 : 0;"),
    ),
    "an argument is taken to be f32": (
        "norm/epilogues",
        before_epilogue("args[0].type = RIG_TYPE_F32;"),
    ),
    "a scatter is stored in order": ("rope/stores", before_epilogue("node.rows = NULL;")),
    "cells are taken to be i64": ("copy/stores", before_epilogue("rows.type = RIG_TYPE_I64;")),
    "dst is taken to be packed": (
        "matmul/stores",
        before_epilogue(
            f"if (outrigger->format(dst.type)->block_length == 1) {PACKED.format('dst')}"
        ),
    ),
    "dst is cleared before its operand is read": (
        "norm/in place",
        ("    job work = {", "    *(float *)on_card(node->dst->device) = 0;\n    job work = {"),
    ),
    "sizes are kept from prepare()": ("norm/rebinding", *prepared("result", "&kept->result")),
    "numbers are kept from prepare()": (
        "norm/rebinding",
        *prepared("terms", "kept->terms"),
        ("info->own_memory = true;", "info->own_memory = info->binds_scalars = true;"),
    ),
    "a region's nodes run backwards": (
        "random/",
        ("run_node(region->nodes[i],", "run_node(region->nodes[region->n_nodes - 1 - i],"),
    ),
    # With no form that these drivers take as it stands, the suite must find one.
    "an epilogue is dropped, on q5_k alone": (
        "matmul/epilogues",
        declining("node->op != RIG_OP_MATMUL || node->src[0]->type != RIG_TYPE_Q5_K"),
        before_epilogue("node.n_terms = 0;"),
    ),
    "a scatter is dropped, on whole tiles alone": (
        "matmul/stores",
        declining("node->op != RIG_OP_MATMUL || node->result->shape[1] % 32"),
        before_epilogue("node.rows = NULL;"),
    ),
    "strides are dropped, in tanh alone": (
        "map/strides",
        declining("node->op != RIG_OP_MAP || node->terms[node->n_terms - 1].fn != RIG_FN_TANH"),
        before_epilogue(PACKED.format("args[0]")),
    ),
}

ARITHMETIC = {
    "operands are swapped": ("map/epilogues", ("return a - b;", "return b - a;")),
    "an argument does not repeat": (
        "map/epilogues",
        ("at[axis] % tensor->shape[axis]", "(tensor->shape[axis] > 1 ? at[axis] : 0)"),
    ),
    "a term reads the one before": ("map/epilogues", ("values[term.a], values", "latest, values")),
}

PACKING = {
    "a block's offset is lost": ("matmul/types", (".offset = sub.offset", ".offset = 0")),
    "only constants are multiplied": ("matmul/types", ("if (!node.packed) {", "if (false) {")),
    "weights are packed once for good": (
        "matmul/alone",
        (
            "    const rig_tensor *w = node->src[0];\n    int64_t length",
            "static void *first;"
            "if (first) { *out_packed = first; return RIG_OK; }"
            "const rig_tensor *w = node->src[0];\n    int64_t length",
        ),
        ("char *packed = *out_packed =", "char *packed = first = *out_packed ="),
        (".free_packed = free,", ".free_packed = close_unit,"),
    ),
}

MUTANTS = {
    mistake: (example, *rest)
    for example, group in (
        ("transformer.c", TRANSFORMER),
        ("driver.c", ARITHMETIC),
        ("matmul.c", PACKING),
    )
    for mistake, rest in group.items()
}
