#include "ir/verify.h"

#include "ir/ops.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SHAPE "[%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "]"
#define LENGTHS(shape) (shape)[0], (shape)[1], (shape)[2], (shape)[3]

bool rig_verify_shape(rig_type type, const int64_t shape[RIG_RANK], rig_why *why) {
    if ((unsigned)type >= RIG_TYPE_COUNT)
        return rig_decline(why, "there is no type %d", (int)type);
    double count = 1;
    for (int axis = 0; axis < RIG_RANK; axis++) {
        if (shape[axis] < 0 || shape[axis] > RIG_MAX_LENGTH)
            return rig_decline(why, "axis %d is %" PRId64 " long, needs 0 to %d", axis, shape[axis],
                               RIG_MAX_LENGTH);
        count *= shape[axis] ? (double)shape[axis] : 1;
    }
    if (count * 8 > (double)RIG_MAX_BYTES)
        return rig_decline(why, "shape " SHAPE " has too many elements", LENGTHS(shape));
    if (shape[0] % rig_formats[type]->block_length != 0)
        return rig_decline(why, "rows are %" PRId64 " long, but %s needs a multiple of %d",
                           shape[0], rig_formats[type]->name, rig_formats[type]->block_length);
    return true;
}

bool rig_verify_tensor(const rig_tensor *tensor, rig_why *why) {
    if (!rig_verify_shape(tensor->type, tensor->shape, why))
        return false;
    if (tensor->type == RIG_TYPE_OPAQUE)
        return true;

    int size = rig_formats[tensor->type]->block_size;
    int alignment = rig_is_quantised(tensor->type) ? 2 - size % 2 : size;
    size_t misaligned = tensor->offset;
    for (int axis = 0; axis < RIG_RANK; axis++) {
        int64_t stride = tensor->stride[axis];
        if (stride < 0 || (double)stride * (double)tensor->shape[axis] > (double)RIG_MAX_BYTES)
            return rig_decline(why, "stride %d of %s is out of range", axis, tensor->name);
        misaligned |= (size_t)stride;
    }
    if (misaligned % alignment != 0)
        return rig_decline(why, "the offset and strides of %s need to be multiples of %d",
                           tensor->name, alignment);
    size_t extent = rig_extent(tensor);
    if (extent > 0 &&
        (tensor->offset > tensor->value->size || extent > tensor->value->size - tensor->offset))
        return rig_decline(why, "%s spans %zu bytes from offset %zu, but %s has only %zu",
                           tensor->name, extent, tensor->offset, tensor->value->whole->name,
                           tensor->value->size);
    return true;
}

static bool is_known(const rig_tensor *tensor, rig_why *why) {
    return tensor->type != RIG_TYPE_OPAQUE ||
           rig_decline(why, "only the host knows the type of %s", tensor->name);
}

bool rig_infer_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_op_info *op = rig_ops[node->op];
    for (int i = 0; i < RIG_MAX_SOURCES; i++) {
        if (!node->src[i] && i < op->n_required)
            return rig_decline(why, "%s needs %d sources", op->name, op->n_required);
        if (node->src[i] && i >= op->n_sources)
            return rig_decline(why, "%s takes at most %d sources", op->name, op->n_sources);
        if (node->src[i] && node->op != RIG_OP_OPAQUE && !is_known(node->src[i], why))
            return false;
    }
    if (rig_nth_dst(node, op->n_extra_results + 1))
        return rig_decline(why, "%s has at most %d result%s", op->name, op->n_extra_results + 1,
                           op->n_extra_results ? "s" : "");
    return !op->shape_rule || op->shape_rule(node, shape, why);
}

static bool verify_term(const rig_node *node, int index, rig_why *why) {
    rig_term term = node->terms[index];
    switch (term.kind) {
    case RIG_TERM_RESULT:
        return node->op != RIG_OP_MAP || rig_decline(why, "a map has no result of its own to read");
    case RIG_TERM_ARG:
        return term.a < node->n_args || rig_decline(why, "term %d reads a missing argument", index);
    case RIG_TERM_NUMBER:
        return true;
    default:
        return (term.kind == RIG_TERM_CALL && term.fn < RIG_FN_COUNT && term.a < index &&
                term.b < index) ||
               rig_decline(why, "term %d is not a function of earlier terms", index);
    }
}

static bool verify_expression(const rig_node *node, rig_why *why) {
    for (int i = 0; i < node->n_terms; i++)
        if (!verify_term(node, i, why))
            return false;
    for (int i = 0; i < node->n_args; i++) {
        const rig_tensor *arg = node->arg[i];
        if (!rig_is_float(arg->type))
            return rig_decline(why, "%s is %s, but an expression reads f32, f16 or bf16", arg->name,
                               rig_formats[arg->type]->name);
        for (int axis = 0; axis < RIG_RANK; axis++)
            if (!rig_divides(arg->shape[axis], node->result->shape[axis]))
                return rig_decline(why, "%s is " SHAPE ", which does not repeat to " SHAPE,
                                   arg->name, LENGTHS(arg->shape), LENGTHS(node->result->shape));
    }
    return true;
}

bool rig_stores_whole_blocks(const rig_tensor *result, const rig_tensor *dst) {
    return !rig_is_quantised(dst->type) ||
           result->shape[0] % rig_formats[dst->type]->block_length == 0;
}

static bool verify_stored_type(const rig_node *node, rig_why *why) {
    const rig_tensor *dst = node->dst;
    rig_type natural = rig_natural_type(node);
    bool keeps_bytes = rig_ops[node->op]->class == RIG_CLASS_INJECTIVE && node->n_terms == 0 &&
                       node->src[0]->type == dst->type;
    if (rig_ops[node->op]->gives_indices &&
        !(dst->type == natural && rig_same_shape(dst, node->result)))
        return rig_decline(why, "the result of %s is stored as i32, in its own shape",
                           rig_ops[node->op]->name);
    if (!keeps_bytes && !rig_can_quantize(dst->type))
        return rig_decline(why, "there is no encoder for %s", rig_formats[dst->type]->name);
    if (!rig_stores_whole_blocks(node->result, dst))
        return rig_decline(why, "rows of %" PRId64 " are not whole blocks of %s",
                           node->result->shape[0], rig_formats[dst->type]->name);
    return true;
}

static bool verify_store(const rig_node *node, rig_why *why) {
    const rig_tensor *dst = node->dst, *rows = node->rows;
    if (!is_known(dst, why) || !verify_stored_type(node, why))
        return false;
    if (rows && !(rig_is_integer(rows->type) && rig_divides(rows->shape[1], dst->shape[2]) &&
                  rig_divides(rows->shape[2], dst->shape[3]) && rows->shape[3] == 1))
        return rig_decline(why, "%s needs to be i32 or i64, and to repeat over the matrices of %s",
                           rows->name, dst->name);
    double room = (double)dst->shape[0] * (double)(rows ? rows->shape[0] : dst->shape[1]) *
                  (double)dst->shape[2] * (double)dst->shape[3];
    if (room != (double)rig_elements(node->result))
        return rig_decline(why, "the result has %" PRId64 " elements, but %s takes %.0f",
                           rig_elements(node->result), dst->name, room);
    return true;
}

// Kernels read and write in any order, so a further result shares its value with nothing else in
// the node. Drivers skip a node whose first result is empty.
static bool verify_extra_dsts(const rig_node *node, rig_why *why) {
    for (int n = 1; rig_nth_dst(node, n); n++) {
        const rig_tensor *extra = rig_nth_dst(node, n);
        if (extra->type != RIG_TYPE_F32 || extra->layout)
            return rig_decline(why, "%s is %s, but a further result is plain f32", extra->name,
                               rig_formats[extra->type]->name);
        if (rig_reads_of(node, extra->value) > 0 && !rig_updates_in_place(node, n))
            return rig_decline(why, "%s would store over %s while still reading it", node->name,
                               extra->name);
        if (rig_elements(node->result) == 0 && rig_elements(extra) > 0)
            return rig_decline(why, "%s has elements, but the first result has none", extra->name);
        for (int earlier = 0; earlier < n; earlier++)
            if (rig_nth_dst(node, earlier)->value == extra->value)
                return rig_decline(why, "two results are stored in %s", extra->value->whole->name);
    }
    return true;
}

bool rig_verify_node(const rig_node *node, rig_why *why) {
    if (node->op == RIG_OP_OPAQUE)
        return (node->n_terms == 0 && !node->rows) ||
               rig_decline(why, "an opaque node takes no expression and does not scatter");
    int64_t shape[RIG_RANK];
    memcpy(shape, node->result->shape, sizeof shape);
    if (!rig_infer_shape(node, shape, why))
        return false;
    if (memcmp(shape, node->result->shape, sizeof shape) != 0)
        return rig_decline(why, "the result is " SHAPE ", but the sources give " SHAPE,
                           LENGTHS(node->result->shape), LENGTHS(shape));
    return verify_expression(node, why) && verify_store(node, why) && verify_extra_dsts(node, why);
}

static bool works_in_place(const rig_node *node, const rig_tensor *read) {
    if (rig_ops[node->op]->in_place == RIG_OVER_ROWS_OF_SOURCE)
        return read == node->src[0] && rig_is_rows_of(node->dst, read);
    bool is_source = false;
    for (int i = 0; i < RIG_MAX_SOURCES; i++)
        is_source |= read == node->src[i];
    bool can =
        rig_ops[node->op]->in_place >= (is_source ? RIG_OVER_ANY_OPERAND : RIG_OVER_ARGUMENTS);
    return can && read->offset == node->dst->offset && rig_extent(read) == rig_extent(node->dst) &&
           rig_elements(read) == rig_elements(node->dst);
}

bool rig_verify_overwrites(const rig_node *node, rig_why *why) {
    if (node->op == RIG_OP_OPAQUE || !rig_overwrites_dst(node))
        return true;
    rig_reads reads;
    rig_node_reads(node, &reads);
    for (int i = 0; i < reads.count; i++) {
        const rig_tensor *read = reads.tensors[i];
        if (read->value == node->dst->value && rig_is_packed(read) &&
            rig_overlap(rig_tensor_range(read), rig_tensor_range(node->dst)) &&
            !works_in_place(node, read))
            return rig_decline(why, "%s would store over %s while still reading it", node->name,
                               read->name);
    }
    return true;
}

static bool verify_order(const rig_node *node, bool *is_written, rig_why *why) {
    rig_reads reads;
    rig_node_reads(node, &reads);
    for (int i = 0; i < reads.count; i++) {
        const rig_value *value = reads.tensors[i]->value;

        bool is_own_dst = node->op == RIG_OP_OPAQUE && value == node->dst->value;
        if (rig_is_computed(value) && !is_written[value->id] && !is_own_dst)
            return rig_decline(why, "%s is read before it is written", value->whole->name);
    }
    if (rig_has_packed_layout(node) && node->notes->place != RIG_ON_DEVICE &&
        !(node->notes->place == RIG_AT_BIND && rig_is_conversion(node)))
        return rig_decline(why, "it uses a layout that only the device knows");
    for (int n = 0; rig_nth_dst(node, n); n++) {
        const rig_tensor *dst = rig_nth_dst(node, n);
        if (dst->value->role == RIG_ROLE_CONSTANT)
            return rig_decline(why, "%s is a constant and cannot be written", dst->name);
        if (dst->value->role == RIG_ROLE_FOLDED && node->notes->place != RIG_AT_BIND)
            return rig_decline(why, "%s is folded, but is written on every run", dst->name);
        is_written[dst->value->id] = true;
    }
    return true;
}

rig_status rig_verify_graph(const rig_graph *graph, rig_why *why) {
    for (int i = 0; i < graph->n_tensors; i++)
        if (!rig_verify_tensor(graph->tensors[i], why))
            return RIG_INVALID;

    bool *is_written = calloc(graph->n_values + 1, sizeof(bool));
    if (!is_written)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to verify a graph");
    rig_status status = RIG_OK;
    for (int i = 0; i < graph->n_nodes && status == RIG_OK; i++) {
        const rig_node *node = graph->nodes[i];
        rig_why fault;
        if (rig_verify_node(node, &fault) && verify_order(node, is_written, &fault))
            continue;
        char line[24] = "";
        if (node->notes->line)
            snprintf(line, sizeof line, "line %d: ", node->notes->line);
        status = rig_fail(why, RIG_INVALID, "%s%.60s: %.230s", line, node->name, fault.text);
    }
    free(is_written);
    return status;
}
