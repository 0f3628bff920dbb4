// Rewrites GLUs and batch norms as maps. The pieces are plain on purpose, since fold and fuse come
// later.
//
// A node becomes the last of its own pieces, so it keeps its store and what it stands for.
#include "ir/expr.h"
#include "passes/passes.h"

#include <string.h>

// After memory runs out the helpers give back their input, and the graph is thrown away.
typedef struct splitter {
    rig_graph *graph;
    rig_node *node;
    rig_expr expr;
} splitter;

static int arg(splitter *s, rig_tensor *tensor) {
    return rig_expr_arg(&s->expr, tensor);
}

static int call(splitter *s, rig_fn fn, int a, int b) {
    return rig_expr_call(&s->expr, fn, a, b);
}

static int with(splitter *s, rig_fn fn, int a, float number) {
    return rig_expr_with_number(&s->expr, fn, a, number);
}

// Stores a term as a new value with the shape of `like`, and starts a new expression.
static rig_tensor *keep(splitter *s, int term, rig_tensor *like) {
    rig_tensor *value = rig_derive_value(s->graph, s->node->name, rig_same_shape_as, like);
    rig_node *piece = value ? rig_add_node(s->graph, s->node->name, RIG_OP_MAP) : NULL;
    if (piece) {
        piece->result = piece->dst = value;
        rig_expr_attach(s->graph, piece, &s->expr, term);
    }
    s->expr = (rig_expr){0};
    return piece ? piece->dst : like;
}

// x * scale + shift, where both come from the statistics alone and so can be folded.
static int split_batch_norm(splitter *s) {
    enum { X, MEAN, VARIANCE, GAIN, BIAS };
    rig_tensor *const *src = s->node->src;
    int spread = with(s, RIG_FN_ADD, arg(s, src[VARIANCE]), s->node->params.norm.eps);
    spread = call(s, RIG_FN_SQRT, spread, spread);
    rig_tensor *scale = keep(s, call(s, RIG_FN_DIV, arg(s, src[GAIN]), spread), src[GAIN]);
    int mean = arg(s, src[MEAN]), moved = call(s, RIG_FN_MUL, mean, arg(s, scale));
    rig_tensor *shift = keep(s, call(s, RIG_FN_SUB, arg(s, src[BIAS]), moved), src[GAIN]);
    int x = arg(s, src[X]);
    int scaled = arg(s, keep(s, call(s, RIG_FN_MUL, x, arg(s, scale)), src[X]));
    return call(s, RIG_FN_ADD, scaled, arg(s, shift));
}

void rig_pass_decompose(rig_compilation *unit) {
    rig_graph *graph = unit->graph;
    rig_region old = rig_take_nodes(graph);
    for (int i = 0; i < old.n_nodes; i++) {
        rig_node *node = old.nodes[i];
        if (node->op == RIG_OP_GLU || node->op == RIG_OP_BATCH_NORM) {
            splitter s = {.graph = graph, .node = node};
            int last =
                node->op == RIG_OP_GLU ? rig_expr_compound(&s.expr, node) : split_batch_norm(&s);
            rig_expr_attach(graph, node, &s.expr, last);
            node->op = RIG_OP_MAP;
            memset(&node->params, 0, sizeof node->params);
            memset(node->src, 0, sizeof node->src);
        }
        rig_append_node(graph, node);
    }
}
