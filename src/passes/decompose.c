// Rewrites compound ops in the small op set: GLUs and batch norms always, and norms and softmaxes
// for a device that asks. The pieces are plain on purpose, since fold and fuse come later.
//
// A node becomes the last of its own pieces, so it keeps its store and what it stands for.
#include "ir/expr.h"
#include "passes/passes.h"

#include <float.h>
#include <math.h>
#include <string.h>

// After memory runs out the helpers give back their input, and the graph is thrown away.
typedef struct splitter {
    rig_graph *graph;
    rig_node *node;
    rig_expr expr;
} splitter;

static void one_per_row(rig_tensor *out, const rig_tensor *x, const rig_tensor *unused) {
    rig_same_shape_as(out, x, unused);
    out->shape[0] = 1;
}

static void rows_in_use(rig_tensor *out, const rig_tensor *mask, const rig_tensor *x) {
    rig_set_axes(out, mask->offset,
                 (rig_axis[]){rig_axis_of(mask, 0),
                              {x->shape[1], mask->stride[1]},
                              rig_axis_of(mask, 2),
                              rig_axis_of(mask, 3)});
}

static void one_per_head(rig_tensor *out, const rig_tensor *sinks, const rig_tensor *x) {
    rig_set_axes(out, sinks->offset,
                 (rig_axis[]){{1, 0}, {1, 0}, {x->shape[2], sinks->stride[0]}, {1, 0}});
}

static int arg(splitter *s, rig_tensor *tensor) {
    return rig_expr_arg(&s->expr, tensor);
}

static int call(splitter *s, rig_fn fn, int a, int b) {
    return rig_expr_call(&s->expr, fn, a, b);
}

static int with(splitter *s, rig_fn fn, int a, float number) {
    return rig_expr_with_number(&s->expr, fn, a, number);
}

static int view_arg(splitter *s, rig_geometry_fn *shape, rig_tensor *base) {
    rig_tensor *view = rig_derive_view(s->graph, shape, base, s->node->src[0]);
    return arg(s, view ? view : base);
}

static rig_node *add_piece(splitter *s, rig_op op, rig_geometry_fn *shape, const rig_tensor *like) {
    rig_tensor *value = rig_derive_value(s->graph, s->node->name, shape, like);
    rig_node *piece = value ? rig_add_node(s->graph, s->node->name, op) : NULL;
    if (piece)
        piece->result = piece->dst = value;
    return piece;
}

// Stores a term as a new value with the shape of `like`, and starts a new expression.
static rig_tensor *keep(splitter *s, int term, rig_tensor *like) {
    rig_node *piece = add_piece(s, RIG_OP_MAP, rig_same_shape_as, like);
    if (piece)
        rig_expr_attach(s->graph, piece, &s->expr, term);
    s->expr = (rig_expr){0};
    return piece ? piece->dst : like;
}

static rig_tensor *reduce(splitter *s, rig_reduce_kind kind, rig_tensor *x) {
    rig_node *piece = add_piece(s, RIG_OP_REDUCE, one_per_row, x);
    if (!piece)
        return x;
    piece->params.reduce.kind = kind;
    piece->src[0] = x;
    return piece->dst;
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

// The second mean corrects the first's rounding, so that a constant row becomes exactly zero.
static rig_tensor *centred(splitter *s, rig_tensor *x) {
    rig_tensor *rough = reduce(s, RIG_REDUCE_MEAN, x);
    int first = arg(s, x);
    rig_tensor *rest = keep(s, call(s, RIG_FN_SUB, first, arg(s, rough)), x);
    int correction = arg(s, reduce(s, RIG_REDUCE_MEAN, rest));
    int mean = arg(s, keep(s, call(s, RIG_FN_ADD, arg(s, rough), correction), rough));
    return keep(s, call(s, RIG_FN_SUB, arg(s, x), mean), x);
}

// Each row is divided by its largest magnitude first, so that its squares neither overflow nor
// vanish. That divisor is kept above the epsilon, which would otherwise overflow, and below 2^126.
static int split_norm(splitter *s) {
    rig_norm_params params = s->node->params.norm;
    bool is_l2 = params.kind == RIG_NORM_L2;
    rig_tensor *x = s->node->src[0];
    if (params.kind == RIG_NORM_LAYER)
        x = centred(s, x);
    int size = arg(s, x);
    rig_tensor *peak = reduce(s, RIG_REDUCE_MAX, keep(s, call(s, RIG_FN_ABS, size, size), x));
    float least = fmaxf(is_l2 ? params.eps : sqrtf(params.eps), FLT_MIN);
    peak = keep(s, rig_expr_clamp(&s->expr, arg(s, peak), least, 0x1p126F), peak);
    size = arg(s, x);
    x = keep(s, call(s, RIG_FN_DIV, size, arg(s, peak)), x);

    rig_tensor *squares = keep(s, call(s, RIG_FN_MUL, arg(s, x), arg(s, x)), x);
    rig_tensor *total = reduce(s, is_l2 ? RIG_REDUCE_SUM : RIG_REDUCE_MEAN, squares);
    size = arg(s, total);
    int divisor = arg(s, peak);
    int eps = call(s, RIG_FN_DIV, rig_expr_number(&s->expr, params.eps), divisor);
    if (!is_l2)
        size = call(s, RIG_FN_ADD, size, call(s, RIG_FN_DIV, eps, divisor));
    size = call(s, RIG_FN_SQRT, size, size);
    size = arg(s, keep(s, is_l2 ? call(s, RIG_FN_MAX, size, eps) : size, total));
    return call(s, RIG_FN_DIV, arg(s, x), size);
}

// The two bounds make a row that is all masked come out as zeros.
static int split_softmax(splitter *s) {
    rig_score_params params = s->node->params.score;
    rig_tensor *x = s->node->src[0], *mask = s->node->src[1], *sinks = s->node->src[2];
    int score =
        with(s, RIG_FN_MUL, arg(s, x), params.scale / (params.softcap != 0 ? params.softcap : 1));
    if (params.softcap != 0)
        score = with(s, RIG_FN_MUL, call(s, RIG_FN_TANH, score, score), params.softcap);
    rig_tensor *scores =
        keep(s, mask ? call(s, RIG_FN_ADD, score, view_arg(s, rows_in_use, mask)) : score, x);

    rig_tensor *largest = reduce(s, RIG_REDUCE_MAX, scores);
    int peak = with(s, RIG_FN_MAX, arg(s, largest), -FLT_MAX);
    largest = keep(s, sinks ? call(s, RIG_FN_MAX, peak, view_arg(s, one_per_head, sinks)) : peak,
                   largest);
    peak = arg(s, largest);
    int lowered = call(s, RIG_FN_SUB, arg(s, scores), peak);
    rig_tensor *weights = keep(s, call(s, RIG_FN_EXP, lowered, lowered), x);

    int sum = arg(s, reduce(s, RIG_REDUCE_SUM, weights));
    if (sinks) {
        peak = arg(s, largest);
        lowered = call(s, RIG_FN_SUB, view_arg(s, one_per_head, sinks), peak);
        sum = call(s, RIG_FN_ADD, sum, call(s, RIG_FN_EXP, lowered, lowered));
    }
    sum = arg(s, keep(s, with(s, RIG_FN_MAX, sum, FLT_MIN), largest));
    return call(s, RIG_FN_DIV, arg(s, weights), sum);
}

static int split_glu(splitter *s) {
    return rig_expr_compound(&s->expr, s->node);
}

typedef int split_fn(splitter *s);

static split_fn *choose_split(rig_compilation *unit, const rig_node *node) {
    const rig_device_info *info = &unit->target->devices[RIG_ON_DEVICE]->info;
    if (node->op == RIG_OP_GLU || node->op == RIG_OP_BATCH_NORM)
        return node->op == RIG_OP_GLU ? split_glu : split_batch_norm;
    bool is_softmax = node->op == RIG_OP_SOFTMAX;
    if (is_softmax ? !info->decomposes_softmaxes
                   : node->op != RIG_OP_NORM || !info->decomposes_norms)
        return NULL;
    if (node->n_terms > 0)
        rig_hold_back(unit, node, &(rig_why){"it has an expression of its own"});
    else if (is_softmax && node->src[1] && node->params.score.max_bias > 0)
        rig_hold_back(unit, node, &(rig_why){"no map gives each head's ALiBi slope"});
    else
        return is_softmax ? split_softmax : split_norm;
    return NULL;
}

void rig_pass_decompose(rig_compilation *unit) {
    rig_graph *graph = unit->graph;
    rig_region old = rig_take_nodes(graph);
    for (int i = 0; i < old.n_nodes; i++) {
        rig_node *node = old.nodes[i];
        split_fn *split = choose_split(unit, node);
        if (split) {
            splitter s = {.graph = graph, .node = node};
            int last = split(&s);
            rig_expr_attach(graph, node, &s.expr, last);
            node->op = RIG_OP_MAP;
            memset(&node->params, 0, sizeof node->params);
            memset(node->src, 0, sizeof node->src);
        }
        rig_append_node(graph, node);
    }
}
