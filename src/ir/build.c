#include "ir/build.h"

#include "ir/ops.h"
#include "ir/verify.h"
#include "util/util.h"

#include <string.h>

rig_tensor *rig_build_fail(rig_graph *graph, rig_status status, const char *name,
                           const char *cause) {
    if (graph->status == RIG_OK)
        graph->status = rig_fail(&graph->why, status, "%.60s: %.250s", name, cause);
    return NULL;
}

static rig_tensor *unless_out_of_memory(rig_graph *graph, const char *name, rig_tensor *tensor) {
    return graph->arena.failed ? rig_build_fail(graph, RIG_NO_MEMORY, name, "out of memory")
                               : tensor;
}

rig_tensor *rig_build_value(rig_graph *graph, const char *name, rig_role role, rig_type type,
                            const int64_t shape[RIG_RANK]) {
    rig_why why;
    if (!rig_verify_shape(type, shape, &why))
        return rig_build_fail(graph, RIG_INVALID, name, why.text);
    const char *kept = rig_arena_text(&graph->arena, name);
    return unless_out_of_memory(graph, name, rig_add_value(graph, kept, role, type, shape));
}

rig_tensor *rig_build_view(rig_graph *graph, const char *name, const rig_tensor *base,
                           const rig_tensor *geometry) {
    rig_tensor view = *base;
    view.name = name;
    view.type = geometry->type;
    view.offset += geometry->offset;
    memcpy(view.shape, geometry->shape, sizeof view.shape);
    memcpy(view.stride, geometry->stride, sizeof view.stride);
    rig_why why;
    if (!rig_verify_tensor(&view, &why))
        return rig_build_fail(graph, RIG_INVALID, name, why.text);
    const char *kept = rig_arena_text(&graph->arena, name);
    return unless_out_of_memory(graph, name, rig_add_view(graph, kept, &view));
}

rig_tensor *rig_build_reshape(rig_graph *graph, const char *name, const rig_tensor *base,
                              const int64_t shape[RIG_RANK]) {
    rig_why why;
    if (!rig_verify_shape(base->type, shape, &why))
        return rig_build_fail(graph, RIG_INVALID, name, why.text);
    rig_tensor geometry = {.type = base->type};
    memcpy(geometry.shape, shape, sizeof geometry.shape);
    if (!rig_is_packed(base) || rig_elements(base) != rig_elements(&geometry))
        return rig_build_fail(graph, RIG_INVALID, name,
                              "a reshape needs a packed tensor with as many elements");
    rig_pack_strides(&geometry);
    return rig_build_view(graph, name, base, &geometry);
}

rig_tensor *rig_build_permute(rig_graph *graph, const char *name, const rig_tensor *base,
                              const int64_t axes[RIG_RANK]) {
    rig_tensor geometry = {.type = base->type};
    unsigned seen = 0;
    for (int i = 0; i < RIG_RANK; i++) {
        if (axes[i] < 0 || axes[i] >= RIG_RANK || (seen >> axes[i] & 1))
            return rig_build_fail(graph, RIG_INVALID, name,
                                  "the axes need to be 0 to 3, once each");
        seen |= 1U << axes[i];
        geometry.shape[i] = base->shape[axes[i]];
        geometry.stride[i] = base->stride[axes[i]];
    }
    if (rig_is_quantised(base->type) && axes[0] != 0)
        return rig_build_fail(graph, RIG_INVALID, name, "quantised rows have to stay on axis 0");
    return rig_build_view(graph, name, base, &geometry);
}

// The shape to ask for when the draft names none: the longest of each axis among the operands.
static void guess_shape(const rig_node *node, int64_t shape[RIG_RANK]) {
    for (int axis = 0; axis < RIG_RANK; axis++) {
        shape[axis] = node->src[0] ? node->src[0]->shape[axis] : 1;
        for (int i = 0; i < node->n_args && !node->src[0]; i++) {
            int64_t length = node->arg[i]->shape[axis];
            shape[axis] = length && shape[axis] ? rig_max(shape[axis], length) : 0;
        }
    }
}

static bool give_tensors(rig_graph *graph, rig_node *node, const rig_node_spec *draft,
                         const int64_t shape[RIG_RANK]) {
    rig_type type = draft->stored_type ? draft->stored_type : rig_natural_type(node);
    node->rows = draft->rows;
    node->dst = draft->into ? draft->into
                            : rig_build_value(graph, node->name, RIG_ROLE_PRIVATE, type,
                                              draft->stored_shape ? draft->stored_shape : shape);
    if (!node->dst)
        return false;
    if (node->op == RIG_OP_COPY)
        node->result = node->src[0];
    else if (node->op == RIG_OP_OPAQUE ||
             (!node->rows && memcmp(node->dst->shape, shape, sizeof node->dst->shape) == 0))
        node->result = node->dst;
    else
        node->result = rig_build_value(graph, node->name, RIG_ROLE_PRIVATE, RIG_TYPE_F32, shape);
    return node->result != NULL;
}

rig_tensor *rig_build_node(rig_graph *graph, const char *name, const rig_node_spec *draft) {
    if (draft->expr.too_large)
        return rig_build_fail(graph, RIG_INVALID, name,
                              "an expression holds at most 32 terms and 8 tensors");
    rig_node *node = rig_add_node(graph, rig_arena_text(&graph->arena, name), draft->op);
    if (node && rig_add_origin(graph, node, graph->n_nodes - 1) && draft->expr.n_terms > 0)
        rig_expr_attach(graph, node, &draft->expr, draft->last_term);
    if (!node || graph->arena.failed)
        return rig_build_fail(graph, RIG_NO_MEMORY, name, "out of memory");
    node->params = draft->params;
    memcpy(node->src, draft->src, sizeof node->src);
    memcpy(node->extra_dst, draft->extra_dst, sizeof node->extra_dst);

    int64_t shape[RIG_RANK];
    if (draft->result_shape)
        memcpy(shape, draft->result_shape, sizeof shape);
    else
        guess_shape(node, shape);
    rig_why why = {"its result cannot be stored"};
    if (rig_infer_shape(node, shape, &why) && give_tensors(graph, node, draft, shape) &&
        rig_verify_node(node, &why))
        return node->dst;
    graph->n_nodes--;
    return rig_build_fail(graph, RIG_INVALID, name, why.text);
}

rig_tensor *rig_build_output(rig_graph *graph, const char *name, rig_tensor *result) {
    rig_value *value = result->value;
    if (value->role != RIG_ROLE_PRIVATE || value->whole != result)
        return rig_build_fail(graph, RIG_INVALID, name,
                              "an output needs to be the result of an operation, named once");
    const char *kept = rig_arena_text(&graph->arena, name);
    if (kept) {
        value->role = RIG_ROLE_OUTPUT;
        result->name = kept;
    }
    return unless_out_of_memory(graph, name, result);
}
