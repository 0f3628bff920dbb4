#include "ir/signature.h"

#include "ir/scalars.h"
#include "util/util.h"

// Where work is best placed depends on whether weights meet one token, a few or many.
static int size_class(const rig_node *node) {
    if (node->op != RIG_OP_MATMUL || !node->src[0]->constant)
        return 0;
    int64_t n_tokens = rig_row_count(node->src[1]);
    return (n_tokens > 1) + (n_tokens >= 32);
}

static uint64_t number(const rig_tensor *tensor) {
    return tensor ? (uint64_t)tensor->id + 1 : 0;
}

static uint64_t hash_node(const rig_node *node) {
    uint64_t hash = rig_mix(node->op, number(node->dst) << 32 | number(node->result));
    hash = rig_mix(hash, number(node->rows) << 32 | (node->notes->origins != NULL));
    for (int i = 0; i < RIG_MAX_SOURCES; i += 2)
        hash = rig_mix(hash, number(node->src[i]) << 32 | number(node->src[i + 1]));
    for (int n = 1; rig_nth_dst(node, n); n++)
        hash = rig_mix(hash, number(rig_nth_dst(node, n)) << 32 | n);
    for (int i = 0; i < node->n_args; i++)
        hash = rig_mix(hash, number(node->arg[i]));
    for (int i = 0; i < node->n_terms; i++) {
        rig_term term = node->terms[i];
        hash = rig_mix(hash, (uint32_t)term.kind << 24 | term.fn << 16 | term.a << 8 | term.b);
    }
    // A parameter of 0 turns off a feature such as ALiBi, which passes and drivers may rely on.
    rig_params params = node->params;
    int32_t *words = params.words;
    for (uint32_t floats = rig_float_params(node->op); floats; floats &= floats - 1)
        words[__builtin_ctz(floats)] = words[__builtin_ctz(floats)] != 0;
    for (size_t i = 0; i < RIG_COUNT_OF(node->params.words); i += 2)
        hash = rig_mix(hash, (uint64_t)(uint32_t)words[i] << 32 | (uint32_t)words[i + 1]);
    return hash;
}

uint64_t rig_graph_signature(const rig_graph *graph) {
    uint64_t hash = rig_mix((uint64_t)graph->n_tensors << 32, graph->n_values);
    for (int i = 0; i < graph->n_values; i++) {
        const rig_value *value = graph->values[i];
        size_t fixed_size = value->role == RIG_ROLE_CONSTANT ? value->size : 0;
        uint8_t kind = value->may_be_input << 7 | value->is_foldable << 6 | value->role;
        hash = rig_mix(hash, fixed_size << 8 | kind);
    }
    for (int i = 0; i < graph->n_tensors; i++)
        hash = rig_mix(hash, (uint64_t)graph->tensors[i]->value->id << 8 | graph->tensors[i]->type);

    int64_t largest_class = 0;
    for (int i = 0; i < graph->n_nodes; i++) {
        hash = rig_mix(hash, hash_node(graph->nodes[i]));
        largest_class = rig_max(largest_class, size_class(graph->nodes[i]));
    }
    return rig_mix(hash, largest_class);
}
