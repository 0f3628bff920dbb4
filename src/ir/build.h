// Adding to a graph with checks, for the public API and the text form.
//
// Each function copies `name`. On failure it records the graph's first error and returns NULL.
#ifndef RIG_IR_BUILD_H
#define RIG_IR_BUILD_H

#include "ir/expr.h"

rig_tensor *rig_build_fail(rig_graph *graph, rig_status status, const char *name,
                           const char *cause);

rig_tensor *rig_build_value(rig_graph *graph, const char *name, rig_role role, rig_type type,
                            const int64_t shape[RIG_RANK]);

// `geometry` gives the type, shape, strides, and offset from the start of `base`.
rig_tensor *rig_build_view(rig_graph *graph, const char *name, const rig_tensor *base,
                           const rig_tensor *geometry);
rig_tensor *rig_build_reshape(rig_graph *graph, const char *name, const rig_tensor *base,
                              const int64_t shape[RIG_RANK]);
rig_tensor *rig_build_permute(rig_graph *graph, const char *name, const rig_tensor *base,
                              const int64_t axes[RIG_RANK]);

// A node to be made. Whatever is left zero is inferred.
typedef struct rig_node_spec {
    rig_op op;
    rig_params params;
    rig_tensor *src[RIG_MAX_SOURCES];
    rig_expr expr;
    int last_term;
    const int64_t *result_shape;

    // Either an existing tensor to store into, or the type and shape of a new one.
    rig_tensor *into, *rows;
    rig_type stored_type;
    const int64_t *stored_shape;
    rig_tensor *extra_dst[RIG_MAX_EXTRA_DSTS]; // existing tensors
} rig_node_spec;

// Returns the node's dst.
rig_tensor *rig_build_node(rig_graph *graph, const char *name, const rig_node_spec *draft);

rig_tensor *rig_build_output(rig_graph *graph, const char *name, rig_tensor *result);

#endif
