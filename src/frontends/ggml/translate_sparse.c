// The two ops of sparse attention: one scores the keys, and one hides all but the chosen.
#include "frontends/ggml/translate_steps.h"

#include <float.h>
#include <math.h>

// All the heads' scores for a prompt would take gigabytes, and a head at a time would read the keys
// too often for one token. The steps are coarse because each needs a plan of its own.
static int64_t heads_at_once(int64_t n_heads, int64_t n_tokens) {
    enum { MOST_ROWS = 256 };
    int64_t count = 64;
    while (count > 1 && count * n_tokens > MOST_ROWS)
        count /= 4;
    while (n_heads % count != 0)
        count--;
    return count;
}

// q [D,H,T,B], k [D,1,S,B], w [H,T,1,B], mask [S,T,1,b] -> the mask plus the sum over the heads of
// w * relu(q . k).
bool rig_from_indexer(rig_translation *t, int variant) {
    (void)variant;
    if (!t->src[1] || !t->src[2] || !t->src[3] || t->src[0]->shape[1] == 0)
        return false;
    rig_tensor q = *t->src[0], keys = permuted(*t->src[1], 0, 2, 1, 3);
    rig_tensor w = permuted(*t->src[2], 2, 0, 1, 3), mask = *t->src[3];
    int64_t n_heads = q.shape[1], count = heads_at_once(n_heads, q.shape[2]);
    // A matmul reads the keys once for all of axis 1, so the longer axis goes there.
    int heads = count > q.shape[2] ? 1 : 2;
    if (heads == 1) {
        mask = permuted(mask, 0, 2, 1, 3);
    } else {
        q = permuted(q, 0, 2, 1, 3);
        w = permuted(w, 0, 2, 1, 3);
    }

    rig_tensor *so_far = NULL, scores = {0};
    for (int64_t first = 0; first < n_heads; first += count) {
        scores = rig_step_matmul(t, keys, sliced(q, heads, first, count));
        rig_expr expr = {0};
        int score = rig_expr_unary(&expr, RIG_FN_RELU, rig_expr_result(&expr));
        int weight = rig_expr_arg(&expr, rig_step_operand(t, sliced(w, heads, first, count)));
        int sum = rig_expr_call(&expr, RIG_FN_MUL, score, weight);
        if (so_far)
            sum = rig_expr_call(&expr, RIG_FN_ADD, sum, rig_expr_arg(&expr, so_far));
        so_far = rig_step_operand(t, scores);
        if (!so_far ||
            !rig_expr_attach(t->graph, t->graph->nodes[t->graph->n_nodes - 1], &expr, sum))
            return false;
    }
    scores = rig_step_sum_along(t, scores, heads);
    return rig_step_finish(t, rig_step_binary(t, RIG_FN_ADD, scores, mask));
}

// ---- TOP_K_MASK. An ordinal is an index plus one, in F32, or 0 for none. ----------------------

static rig_tensor ordinals_of(rig_translation *t, rig_tensor indices, int64_t end) {
    rig_tensor floats = rig_step_packed(t, indices, RIG_TYPE_F32);
    rig_expr expr = {0};
    int index = rig_expr_arg(&expr, rig_step_operand(t, floats));
    int ordinal =
        rig_expr_unary(&expr, RIG_FN_RELU, rig_expr_with_number(&expr, RIG_FN_ADD, index, 1));
    int room = rig_expr_call(&expr, RIG_FN_SUB, rig_expr_number(&expr, (float)end), index);
    rig_tensor out = rig_step_value(t, RIG_TYPE_F32, indices.shape);
    rig_step_map(t, &expr, rig_expr_call(&expr, RIG_FN_WHERE, ordinal, room), out);
    return out;
}

// None becomes index 0.
static rig_tensor indices_of(rig_translation *t, rig_tensor ordinals) {
    rig_tensor below = rig_step_with_number(t, RIG_FN_SUB, ordinals, 1);
    return rig_step_packed(t, rig_step_unary(t, RIG_FN_RELU, below), RIG_TYPE_I32);
}

// Gathers and scatters choose among rows, so each element becomes one: [n,a,b,c] is [1,n,a*b,c].
static rig_tensor as_rows(rig_translation *t, rig_tensor x) {
    if (x.shape[2] != 1)
        x = reshaped(rig_step_packed(t, x, x.type),
                     SHAPE_OF(x.shape[0], x.shape[1] * x.shape[2], 1, x.shape[3]));
    return permuted(x, 2, 0, 1, 3);
}

static rig_tensor as_ids(rig_tensor indices) {
    const int64_t *shape = indices.shape;
    return reshaped(indices, SHAPE_OF(shape[0], shape[1] * shape[2], shape[3], 1));
}

// Each row of `indices` chooses from a row of x, whose rows repeat.
static rig_tensor take_along_rows(rig_translation *t, rig_tensor x, rig_tensor indices) {
    rig_tensor table = as_rows(t, rig_step_repeated(t, x, sliced(indices, 0, 0, x.shape[0]).shape));
    rig_tensor ids = as_ids(indices), taken = rig_step_value(t, x.type, indices.shape);
    rig_step_node(t, RIG_OP_GATHER, NULL, &table, &ids, as_rows(t, taken));
    return taken;
}

static rig_tensor without_hidden(rig_translation *t, rig_tensor picks, rig_tensor scores) {
    scores = take_along_rows(t, scores, indices_of(t, picks));
    scores = rig_step_with_number(t, RIG_FN_MUL, scores, 0.5F);
    rig_tensor is_seen = rig_step_with_number(t, RIG_FN_ADD, scores, FLT_MAX);
    return rig_step_binary(t, RIG_FN_WHERE, picks, is_seen);
}

// Each pick stands for the cells in one row of `blocks`.
static rig_tensor cells_of_blocks(rig_translation *t, rig_tensor picks, rig_tensor blocks) {
    rig_tensor ids = flattened(indices_of(t, picks));
    rig_tensor cells = rig_step_value(t, blocks.type, sliced(blocks, 1, 0, ids.shape[0]).shape);
    rig_step_node(t, RIG_OP_GATHER, NULL, &blocks, &ids, cells);

    // The order of a row's cells is of no account, and this one has longer runs.
    const int64_t *shape = picks.shape;
    int64_t n_rows = rig_row_count(&picks), length = blocks.shape[0];
    cells = transposed(reshaped(cells, SHAPE_OF(length, shape[0], n_rows, 1)));
    cells = rig_step_binary(t, RIG_FN_WHERE, ordinals_of(t, cells, t->dst->shape[0]),
                            reshaped(picks, SHAPE_OF(shape[0], 1, n_rows, 1)));
    return reshaped(cells, sliced(picks, 0, 0, shape[0] * length).shape);
}

static rig_tensor joined_rows(rig_translation *t, rig_tensor a, rig_tensor b) {
    rig_tensor both = rig_step_value(t, a.type, sliced(a, 0, 0, a.shape[0] + b.shape[0]).shape);
    rig_step_copy(t, a, sliced(both, 0, 0, a.shape[0]));
    rig_step_copy(t, b, sliced(both, 0, a.shape[0], b.shape[0]));
    return both;
}

// A scatter cannot skip, so each none repeats its row's last cell. A row with no cell at all stores
// minus infinity in its first.
static void reveal(rig_translation *t, rig_tensor mask, rig_tensor cells) {
    rig_tensor last = rig_step_reduce(t, RIG_REDUCE_MAX, cells);
    rig_tensor is_none = rig_step_from_number(t, RIG_FN_SUB, 0.5F, cells);
    cells = rig_step_binary(t, RIG_FN_ADD, cells, rig_step_binary(t, RIG_FN_WHERE, last, is_none));
    rig_tensor indices = indices_of(t, cells), values = take_along_rows(t, mask, indices);
    values = as_rows(t, rig_step_mask(t, values, rig_step_with_number(t, RIG_FN_SUB, last, 0.5F)));
    rig_node *scatter = rig_step_node(t, RIG_OP_COPY, NULL, &values, NULL, as_rows(t, *t->dst));
    if (scatter)
        scatter->rows = rig_step_operand(t, as_ids(indices));
}

// The mask's own value in the cells that are picked, and minus infinity elsewhere. Indices that are
// out of range pick nothing, and nor do those whose score is minus infinity or NaN.
bool rig_from_top_k_mask(rig_translation *t, int variant) {
    (void)variant;
    const rig_tensor *top_k = t->src[1], *scores = t->src[2], *blocks = t->src[3];
    const rig_tensor *extra = t->src[4];
    int64_t n_cells = t->dst->shape[0];
    int64_t n_picks = blocks   ? blocks->shape[1]
                      : scores ? rig_min(scores->shape[0], n_cells)
                               : n_cells;
    if (!top_k || !rig_is_packed(t->dst) || rig_max(n_cells, n_picks) >= RIG_MOST_COUNTED)
        return false;
    rig_step_fill(t, -INFINITY, *t->dst);

    rig_tensor cells = ordinals_of(t, sliced(*top_k, 0, 0, n_picks ? top_k->shape[0] : 0), n_picks);
    if (scores)
        cells = without_hidden(t, cells, *scores);
    if (blocks)
        cells = cells_of_blocks(t, cells, *blocks);
    if (extra)
        cells = joined_rows(t, cells, ordinals_of(t, *extra, n_cells));
    if (cells.shape[0] > 0 && n_cells > 0)
        reveal(t, *t->src[0], cells);
    return true;
}
