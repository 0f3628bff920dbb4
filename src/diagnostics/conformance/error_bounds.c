#include "diagnostics/conformance/error_bounds.h"

#include "ir/build.h"
#include "ir/ops.h"

#include <float.h>
#include <math.h>
#include <string.h>

// Relative errors: of one F32 operation, and of a libm function or a whole op.
#define ONE_ROUNDING 0x1p-23
#define SOME_ROUNDINGS 0x1p-19

// An array of F32, and a bound on each element's error. `error` is NULL if it is exact.
typedef struct estimate {
    rig_tensor *value, *error;
} estimate;

// After a failure the helpers below return NULL, and accept NULL operands.
typedef struct analysis {
    rig_graph *graph;
    double stated;
    rig_region nodes;
    estimate *results; // of the nodes so far
} analysis;

// ---- Adding nodes -----------------------------------------------------------------------------

static rig_tensor *add_node(analysis *s, rig_node_spec *draft) {
    draft->stored_type = RIG_TYPE_F32;
    return s->graph->status == RIG_OK ? rig_build_node(s->graph, "bound", draft) : NULL;
}

// `b` is ignored if `fn` takes one operand.
static rig_tensor *call(analysis *s, rig_fn fn, rig_tensor *a, rig_tensor *b) {
    rig_node_spec draft = {.op = RIG_OP_MAP};
    int first = rig_expr_arg(&draft.expr, a);
    draft.last_term = rig_expr_call(&draft.expr, fn, first, rig_expr_arg(&draft.expr, b));
    return add_node(s, &draft);
}

static rig_tensor *with(analysis *s, rig_fn fn, rig_tensor *a, double number) {
    rig_node_spec draft = {.op = RIG_OP_MAP};
    draft.last_term =
        rig_expr_with_number(&draft.expr, fn, rig_expr_arg(&draft.expr, a), (float)number);
    return add_node(s, &draft);
}

static rig_tensor *magnitude(analysis *s, rig_tensor *a) {
    return call(s, RIG_FN_ABS, a, a);
}

static rig_tensor *square(analysis *s, rig_tensor *a) {
    return call(s, RIG_FN_MUL, a, a);
}

static rig_tensor *root(analysis *s, rig_tensor *a) {
    return call(s, RIG_FN_SQRT, a, a);
}

// Adds two errors, either of which may be NULL.
static rig_tensor *plus(analysis *s, rig_tensor *a, rig_tensor *b) {
    return a && b ? call(s, RIG_FN_ADD, a, b) : a ? a : b;
}

static rig_tensor *as_floats(analysis *s, rig_tensor *a) {
    return add_node(s, &(rig_node_spec){.op = RIG_OP_COPY, .src = {a}});
}

static rig_tensor *mean_of_rows(analysis *s, rig_tensor *a) {
    return add_node(s, &(rig_node_spec){
                           .op = RIG_OP_REDUCE, .params.reduce.kind = RIG_REDUCE_MEAN, .src = {a}});
}

static bool is_matmul(const rig_node *node) {
    return node->op == RIG_OP_MATMUL || node->op == RIG_OP_MATMUL_ID;
}

// A node's op at its highest precision, without its expression and stores.
static rig_node_spec op_of(const rig_node *node) {
    rig_node_spec draft = {
        .op = node->op, .params = node->params, .result_shape = node->result->shape};
    memcpy(draft.src, node->src, sizeof draft.src);
    if (is_matmul(node))
        draft.params.matmul = (rig_matmul_params){.precise = 1, .bits = 32};
    return draft;
}

// The op, with other operands in the places from `first` on. `b` may be NULL.
static rig_tensor *op_with(analysis *s, const rig_node *node, int first, rig_tensor *a,
                           rig_tensor *b) {
    rig_node_spec draft = op_of(node);
    draft.src[first] = a;
    draft.src[first + 1] = b ? b : draft.src[first + 1];
    return add_node(s, &draft);
}

// ---- The op -----------------------------------------------------------------------------------

// What adding up in F32, in any order, may cost. `sizes` is the sum of the terms' magnitudes. The
// share stops growing with their number, since that sum already outgrows an ordinary result.
static rig_tensor *summing_error(analysis *s, rig_tensor *sizes, int64_t n_terms) {
    return with(s, RIG_FN_MUL, sizes, ONE_ROUNDING * fmin(4 + sqrt((double)n_terms), 64));
}

// What rounding a product's operands may cost, when the other is of type `met`. The worst case is
// a share of `sizes`, which over many terms would hide a wrong kernel. So it is also held to what
// the tolerance allows a result that does not cancel, whose size is the terms' `norm`.
static rig_tensor *operand_error(analysis *s, rig_type met, rig_tensor *sizes, rig_tensor *norm) {
    double share = met == RIG_TYPE_F32 || met == RIG_TYPE_F16 ? 0x1p-10 : 0x1p-7;
    double stated = 4 * sqrt(s->stated);
    rig_tensor *worst = with(s, RIG_FN_MUL, sizes, fmax(share, stated));
    return call(s, RIG_FN_MIN, worst, with(s, RIG_FN_MUL, norm, fmax(0x1p-6, stated)));
}

static rig_tensor *product_error(analysis *s, const rig_node *node, int64_t n_terms) {
    rig_tensor *w = magnitude(s, as_floats(s, node->src[0]));
    rig_tensor *x = magnitude(s, as_floats(s, node->src[1]));
    rig_tensor *sizes = op_with(s, node, 0, w, x);
    rig_tensor *error = summing_error(s, sizes, n_terms);
    if (is_matmul(node) && node->params.matmul.bits >= 32)
        return error;
    w = square(s, w);
    rig_tensor *norm = root(s, op_with(s, node, 0, w, square(s, x)));
    bool is_precise = is_matmul(node) && rig_is_precise(node);
    return plus(s, error,
                operand_error(s, is_precise ? RIG_TYPE_F16 : node->src[0]->type, sizes, norm));
}

// The absolute error of each query's scores, which is the relative error of its probabilities.
static rig_tensor *score_error(analysis *s, const rig_node *node) {
    rig_node_spec keys = op_of(node);
    keys.src[2] = magnitude(s, as_floats(s, node->src[1]));
    keys.result_shape = NULL;
    rig_tensor *seen = add_node(s, &keys);
    rig_tensor *q = rig_build_permute(s->graph, "bound", node->src[0], (int64_t[]){0, 2, 1, 3});
    int64_t length = node->src[0]->shape[0];
    rig_tensor *sizes = mean_of_rows(s, call(s, RIG_FN_MUL, seen, magnitude(s, q)));
    return summing_error(
        s, with(s, RIG_FN_MUL, sizes, fabsf(node->params.score.scale) * (double)length), length);
}

// No op squares the probabilities. So the terms' norm is estimated, for a whole row, by attending
// to values that are multiplied by noise.
static rig_tensor *attention_error(analysis *s, const rig_node *node) {
    enum { K = 1, V };
    rig_tensor *v = magnitude(s, as_floats(s, node->src[V]));
    rig_tensor *sizes = op_with(s, node, V, v, NULL);
    char name[32];
    snprintf(name, sizeof name, "noise.%d", s->graph->n_values);
    rig_tensor *noise =
        rig_build_value(s->graph, name, RIG_ROLE_INPUT, RIG_TYPE_F32, node->src[V]->shape);
    rig_tensor *noisy = op_with(s, node, V, call(s, RIG_FN_MUL, v, noise), NULL);
    rig_tensor *shares = call(s, RIG_FN_DIV, noisy, with(s, RIG_FN_MAX, sizes, FLT_MIN));
    rig_tensor *share = root(s, with(s, RIG_FN_MUL, mean_of_rows(s, square(s, shares)), 3));
    rig_tensor *error =
        operand_error(s, node->src[K]->type, sizes, call(s, RIG_FN_MUL, sizes, share));
    error = plus(s, error, call(s, RIG_FN_MUL, sizes, score_error(s, node)));
    return plus(s, error, summing_error(s, sizes, node->src[K]->shape[1]));
}

// The mean is rounded before it is taken off, and the norm then magnifies what is left.
static rig_tensor *centring_error(analysis *s, const rig_node *node) {
    rig_tensor *x = node->src[0], *mean = mean_of_rows(s, x);
    rig_tensor *variance = mean_of_rows(s, square(s, call(s, RIG_FN_SUB, x, mean)));
    rig_tensor *size = root(s, with(s, RIG_FN_ADD, variance, node->params.norm.eps));
    return call(s, RIG_FN_DIV, with(s, RIG_FN_MUL, magnitude(s, mean), 2 * ONE_ROUNDING), size);
}

// The op itself, given its sources' magnitudes, adds up those of its terms.
static rig_tensor *linear_error(analysis *s, const rig_node *node, int64_t n_terms) {
    rig_node_spec draft = op_of(node);
    for (int i = 0; i < RIG_MAX_SOURCES; i++)
        if (draft.src[i] && rig_is_float(draft.src[i]->type))
            draft.src[i] = magnitude(s, draft.src[i]);
    return summing_error(s, magnitude(s, add_node(s, &draft)), n_terms);
}

static rig_tensor *error_of_op(analysis *s, const rig_node *node, rig_tensor *result) {
    rig_sum sum = rig_sum_of(node);
    switch (sum.kind) {
    case RIG_SUM_NONE:
        return NULL;
    case RIG_SUM_IN_F32:
        return linear_error(s, node, sum.n_terms);
    case RIG_SUM_OF_PRODUCTS:
        return product_error(s, node, sum.n_terms);
    case RIG_SUM_OF_ATTENTION:
        return attention_error(s, node);
    case RIG_SUM_OF_RECURRENCE:
    case RIG_SUM_UNSTATED:
        break;
    }
    rig_tensor *error = with(s, RIG_FN_MUL, magnitude(s, result), SOME_ROUNDINGS);
    bool is_centred = node->op == RIG_OP_NORM && node->params.norm.kind == RIG_NORM_LAYER;
    return is_centred ? plus(s, error, centring_error(s, node)) : error;
}

// ---- The expression ---------------------------------------------------------------------------

static double own_error_of(rig_fn fn) {
    if (fn <= RIG_FN_DIV)
        return ONE_ROUNDING;
    bool is_exact = fn <= RIG_FN_STEP || fn == RIG_FN_RELU || fn >= RIG_FN_FLOOR;
    return is_exact ? 0 : SOME_ROUNDINGS;
}

// How far `value`, which is `fn` of the operands, moves when one of them moves by its error.
static rig_tensor *carried_error(analysis *s, rig_fn fn, const estimate operands[2], int moved,
                                 rig_tensor *value) {
    const estimate *from = &operands[moved];
    rig_tensor *changes[2];
    for (int side = 0; side < 2; side++) {
        rig_tensor *in[2] = {operands[0].value, operands[1].value};
        in[moved] = call(s, side ? RIG_FN_ADD : RIG_FN_SUB, from->value, from->error);
        if (fn == RIG_FN_SQRT || fn == RIG_FN_LOG)
            in[moved] = with(s, RIG_FN_MAX, in[moved], FLT_MIN);
        changes[side] = magnitude(s, call(s, RIG_FN_SUB, call(s, fn, in[0], in[1]), value));
    }
    rig_tensor *error = call(s, RIG_FN_MAX, changes[0], changes[1]);
    if (fn != RIG_FN_DIV || moved == 0)
        return error;
    // A divisor that may be zero allows any quotient.
    rig_tensor *overlap = call(s, RIG_FN_SUB, from->error, magnitude(s, from->value));
    return plus(s, error, with(s, RIG_FN_MUL, call(s, RIG_FN_STEP, overlap, overlap), 1e30));
}

static estimate estimate_call(analysis *s, rig_fn fn, const estimate operands[2]) {
    estimate e = {call(s, fn, operands[0].value, operands[1].value), NULL};
    if (own_error_of(fn) > 0)
        e.error = with(s, RIG_FN_MUL, magnitude(s, e.value), own_error_of(fn));
    for (int i = 0; i <= rig_fn_is_binary(fn); i++)
        if (operands[i].error)
            e.error = plus(s, e.error, carried_error(s, fn, operands, i, e.value));
    return e;
}

// The error of an argument that an earlier node of the kernel stored; NULL for any other.
static rig_tensor *error_of_argument(const analysis *s, int position, const rig_tensor *arg) {
    while (position-- > 0) {
        const rig_node *node = s->nodes.nodes[position];
        if (node->dst->value == arg->value && node->dst->offset == arg->offset && !node->rows &&
            rig_same_shape(node->result, arg) && rig_is_packed(node->dst) && rig_is_packed(arg))
            return s->results[position].error;
    }
    return NULL;
}

static estimate estimate_leaf(analysis *s, int position, rig_term term) {
    const rig_node *node = s->nodes.nodes[position];
    rig_node_spec draft = {.op = RIG_OP_MAP, .result_shape = node->result->shape};
    bool is_number = term.kind == RIG_TERM_NUMBER;
    draft.last_term = is_number ? rig_expr_number(&draft.expr, term.number)
                                : rig_expr_arg(&draft.expr, node->arg[term.a]);
    return (estimate){add_node(s, &draft),
                      is_number ? NULL : error_of_argument(s, position, node->arg[term.a])};
}

static estimate estimate_node(analysis *s, int position) {
    const rig_node *node = s->nodes.nodes[position];
    estimate result = {0}, terms[RIG_MAX_TERMS] = {{0}};
    if (rig_ops[node->op]->gives_indices || node->op == RIG_OP_OPAQUE)
        return result;
    if (node->op != RIG_OP_MAP) {
        rig_node_spec draft = op_of(node);
        result.value = add_node(s, &draft);
        result.error = error_of_op(s, node, result.value);
    }
    for (int i = 0; i < node->n_terms; i++) {
        rig_term term = node->terms[i];
        if (term.kind == RIG_TERM_CALL)
            terms[i] = estimate_call(s, term.fn, (estimate[]){terms[term.a], terms[term.b]});
        else
            terms[i] = term.kind == RIG_TERM_RESULT ? result : estimate_leaf(s, position, term);
    }
    return node->n_terms > 0 ? terms[node->n_terms - 1] : result;
}

static void store_bound(analysis *s, const rig_node *node, estimate e, rig_bound bound) {
    rig_node_spec draft = {.op = RIG_OP_MAP, .into = node->dst, .rows = node->rows};
    int value = rig_expr_arg(&draft.expr, e.value), error = rig_expr_arg(&draft.expr, e.error);
    draft.last_term = rig_expr_call(&draft.expr, bound == RIG_UPPER_BOUND ? RIG_FN_ADD : RIG_FN_SUB,
                                    value, error);
    add_node(s, &draft);
}

// The nodes still run, for later ones to read, and the bounds are stored over their results last.
void rig_store_error_bounds(rig_graph *graph, rig_bound bound, double stated) {
    analysis s = {.graph = graph, .stated = stated, .nodes = rig_take_nodes(graph)};
    s.results = RIG_NEW(&graph->arena, estimate, s.nodes.n_nodes + 1);
    for (int i = 0; i < s.nodes.n_nodes && s.results; i++) {
        rig_node *node = s.nodes.nodes[i];
        s.results[i] = estimate_node(&s, i);
        node->params = op_of(node).params;
        rig_append_node(graph, node);
    }
    for (int i = 0; i < s.nodes.n_nodes && s.results; i++)
        if (s.results[i].error)
            store_bound(&s, s.nodes.nodes[i], s.results[i], bound);
}
