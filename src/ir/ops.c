#include "ir/ops.h"

#include <stdarg.h>
#include <string.h>

#define OP(enumerator, name) extern const rig_op_info rig_op_##name;
#include "ops.inc"
#undef OP

const rig_op_info *const rig_ops[RIG_OP_COUNT] = {
#define OP(enumerator, name) [enumerator] = &rig_op_##name,
#include "ops.inc"
};

rig_op rig_op_named(const char *name) {
    int op = 0;
    while (op < RIG_OP_COUNT && strcmp(name, rig_ops[op]->name) != 0)
        op++;
    return (rig_op)op;
}

rig_op_class rig_class_of(const rig_node *node) {
    for (int i = 0; i < node->n_args && node->op == RIG_OP_MAP; i++)
        if (!rig_same_shape(node->arg[i], node->result))
            return RIG_CLASS_BROADCAST;
    return rig_ops[node->op]->class;
}

rig_sum rig_sum_of(const rig_node *node) {
    const rig_op_info *op = rig_ops[node->op];
    if (op->sum)
        return op->sum(node);
    return (rig_sum){op->class == RIG_CLASS_INJECTIVE ? RIG_SUM_NONE : RIG_SUM_UNSTATED, 0};
}

bool rig_updates_in_place(const rig_node *node, int n) {
    int source = n > 0 ? rig_ops[node->op]->state_of[n - 1] : 0;
    const rig_tensor *state = rig_nth_dst(node, n);
    return source > 0 && state && node->src[source] == state &&
           rig_reads_of(node, state->value) == 1;
}

rig_type rig_natural_type(const rig_node *node) {
    if (rig_ops[node->op]->gives_indices)
        return RIG_TYPE_I32;
    bool moves_integers = rig_ops[node->op]->class == RIG_CLASS_INJECTIVE && node->n_terms == 0 &&
                          rig_is_integer(node->src[0]->type);
    return moves_integers ? node->src[0]->type : RIG_TYPE_F32;
}

double rig_node_operations(const rig_node *node) {
    rig_sum sum = rig_sum_of(node);
    double per_term = sum.kind == RIG_SUM_OF_PRODUCTS     ? 2
                      : sum.kind == RIG_SUM_OF_ATTENTION  ? 4
                      : sum.kind == RIG_SUM_OF_RECURRENCE ? 6
                                                          : 0;
    double each = 1 + node->n_terms + per_term * (double)sum.n_terms;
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
    for (int n = 1; rig_nth_dst(node, n); n++)
        bytes += packed_size(rig_nth_dst(node, n));
    // Experts that no row asks for are not read.
    double n_idle = node->op == RIG_OP_MATMUL_ID
                        ? (double)(node->src[0]->shape[2] - rig_row_count(node->result))
                        : 0;
    return n_idle > 0 ? bytes - packed_size(node->src[0]) * n_idle / (double)node->src[0]->shape[2]
                      : bytes;
}

void rig_case(rig_suite *suite, const char *format, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    suite->run(suite, text);
}
