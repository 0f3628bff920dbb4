#include "drivers/ref/ref.h"
#include "ir/formulas.h"
#include "util/util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const rig_row first_row = {0, 0, 0};

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

// Row `i` of the matrix of `grouped` that serves matrix (j, k) of `batch`.
static rig_row grouped_row(const rig_tensor *grouped, int64_t i, const rig_tensor *batch, int64_t j,
                           int64_t k) {
    return (rig_row){i, j / (batch->shape[2] / grouped->shape[2]),
                     k / (batch->shape[3] / grouped->shape[3])};
}

static void multiply(const rig_tensor *w, rig_row matrix, const rig_tensor *x, rig_row x_row,
                     double *out, double *work) {
    double *activations = work, *weights = work + w->shape[0];
    rig_ref_read_row(x, x_row, activations);
    for (matrix.i = 0; matrix.i < w->shape[1]; matrix.i++) {
        rig_ref_read_row(w, matrix, weights);
        out[matrix.i] = dot(weights, activations, w->shape[0]);
    }
}

static bool matmul_id(const rig_node *node, rig_row row, double *out, double *work) {
    const rig_tensor *w = node->src[0], *x = node->src[1];
    int64_t expert = rig_ref_index(node->src[2], row.i, (rig_row){row.j, 0, 0});
    for (int64_t i = 0; i < w->shape[1]; i++)
        out[i] = 0;
    if (expert < 0 || expert >= w->shape[2])
        return expert == -1;
    multiply(w, (rig_row){0, expert, 0}, x, rig_ref_repeated(x, row), out, work);
    return true;
}

// Turns raw scores into probabilities. `query` is their row in a tensor of `n_heads` heads.
static void weigh(const rig_score_params *params, const rig_tensor *mask, const rig_tensor *sinks,
                  rig_row query, int64_t n_heads, double *scores, int64_t count) {
    double slope = rig_head_slope(params, query.j, n_heads);
    double sink = sinks ? rig_ref_element(sinks, query.j, first_row) : -INFINITY;
    double largest = sink;
    for (int64_t i = 0; i < count; i++) {
        double bias = mask ? slope * rig_ref_element(mask, i, rig_ref_repeated(mask, query)) : 0;
        bool is_hidden = bias == -INFINITY || scores[i] == -INFINITY;
        scores[i] *= params->scale;
        if (params->softcap != 0)
            scores[i] = params->softcap * tanh(scores[i] / params->softcap);
        scores[i] = is_hidden ? -INFINITY : scores[i] + bias;
        largest = fmax(largest, scores[i]);
    }
    if (largest == -INFINITY)
        largest = 0;
    double sum = exp(sink - largest);
    for (int64_t i = 0; i < count; i++)
        sum += scores[i] = exp(scores[i] - largest);
    for (int64_t i = 0; i < count && sum != 0; i++)
        scores[i] /= sum;
}

static int64_t key_count(const rig_node *attention) {
    return attention->src[5] ? attention->src[5]->shape[0] : attention->src[1]->shape[1];
}

static int64_t cell_of(const rig_node *attention, int64_t key, int64_t batch) {
    return attention->src[5] ? rig_ref_index(attention->src[5], key, (rig_row){batch, 0, 0}) : key;
}

static bool attention(const rig_node *node, rig_row row, double *out, double *work) {
    const rig_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2];
    rig_row query = {row.j, row.i, row.k};
    double *scores = work, *wanted = scores + key_count(node), *cached = wanted + q->shape[0];
    rig_ref_read_row(q, query, wanted);
    for (int64_t key = 0; key < key_count(node); key++) {
        int64_t cell = cell_of(node, key, query.k);
        if (cell >= k->shape[1])
            return false;
        if (cell >= 0)
            rig_ref_read_row(k, grouped_row(k, cell, q, query.j, query.k), cached);
        scores[key] = cell >= 0 ? dot(wanted, cached, q->shape[0]) : -INFINITY;
    }
    weigh(&node->params.score, node->src[3], node->src[4], query, q->shape[2], scores,
          key_count(node));

    for (int64_t i = 0; i < v->shape[0]; i++)
        out[i] = 0;
    for (int64_t key = 0; key < key_count(node); key++) {
        if (scores[key] == 0)
            continue;
        rig_ref_read_row(v, grouped_row(v, cell_of(node, key, query.k), q, query.j, query.k),
                         cached);
        for (int64_t i = 0; i < v->shape[0]; i++)
            out[i] += scores[key] * cached[i];
    }
    return true;
}

static double total(const double *values, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

static double reduce(rig_reduce_kind kind, const double *values, int64_t count) {
    if (kind != RIG_REDUCE_MAX)
        return total(values, count) / (kind == RIG_REDUCE_MEAN ? (double)count : 1);
    double largest = -INFINITY;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, values[i]);
    return largest;
}

static void normalise(const rig_norm_params *params, double *x, int64_t count) {
    double mean = params->kind == RIG_NORM_LAYER ? total(x, count) / (double)count : 0;
    for (int64_t i = 0; i < count; i++)
        x[i] -= mean;
    double squares = dot(x, x, count);
    double size = params->kind == RIG_NORM_L2 ? fmax(sqrt(squares), params->eps)
                                              : sqrt(squares / (double)count + params->eps);
    for (int64_t i = 0; i < count; i++)
        x[i] /= size;
}

static void rotate(const rig_node *node, int64_t token, double *x) {
    const rig_rope_params *params = &node->params.rope;
    for (int pair = 0; pair < params->dims / 2; pair++) {
        rig_rope_pair turn = rig_rope_pair_at(params, pair);
        int64_t position =
            rig_ref_index(node->src[1], token + turn.position * node->src[0]->shape[2], first_row);
        double divisor = node->src[2] ? rig_ref_element(node->src[2], pair, first_row) : 1;
        double angle = (double)position * pow(params->ratio, turn.power) / divisor *
                       rig_rope_stretch_at(params, pair);

        bool is_normal_mode = params->kind == RIG_ROPE_ADJACENT;
        double *a = x + params->first + (is_normal_mode ? 2 * pair : pair);
        double *b = a + (is_normal_mode ? 1 : params->dims / 2);
        double turned_a = *a * cos(angle) - *b * sin(angle);
        *b = params->gain * (*a * sin(angle) + *b * cos(angle));
        *a = params->gain * turned_a;
    }
}

// Items are pairs of a key and its position. NaN sorts last.
static int compare_items(const void *left, const void *right) {
    const double *a = left, *b = right;
    if (isnan(a[0]) != isnan(b[0]))
        return isnan(a[0]) ? 1 : -1;
    return a[0] < b[0] || (!(a[0] > b[0]) && a[1] < b[1]) ? -1 : 1;
}

static void argsort(const rig_node *node, rig_row row, double *out, double *items) {
    const rig_tensor *x = node->src[0];
    for (int64_t i = 0; i < x->shape[0]; i++) {
        items[2 * i] = rig_ref_element(x, i, row) * (node->params.argsort.descending ? -1 : 1);
        items[2 * i + 1] = (double)i;
    }
    qsort(items, x->shape[0], 2 * sizeof(double), compare_items);
    for (int64_t i = 0; i < node->result->shape[0]; i++)
        out[i] = items[2 * i + 1];
}

int64_t rig_ref_work_size(const rig_node *node) {
    if (node->op == RIG_OP_ATTENTION)
        return key_count(node) + 2 * node->src[0]->shape[0] + node->src[2]->shape[0];
    if (node->op == RIG_OP_RESIZE) // room for the taps along both axes
        return node->src[0]->shape[0] + node->src[0]->shape[1] + 8;
    return node->src[0] ? 2 * node->src[0]->shape[0] : 0;
}

bool rig_ref_compute_row(const rig_node *node, rig_row row, double *out, double *work) {
    const rig_tensor *x = node->src[0];
    switch (node->op) {
    case RIG_OP_MAP:
    case RIG_OP_OPAQUE:
    case RIG_OP_COUNT:
        return true;
    case RIG_OP_MATMUL:
        multiply(x, grouped_row(x, 0, node->src[1], row.j, row.k), node->src[1], row, out, work);
        return true;
    case RIG_OP_MATMUL_ID:
        return matmul_id(node, row, out, work);
    case RIG_OP_ATTENTION:
        return attention(node, row, out, work);
    case RIG_OP_REDUCE:
        rig_ref_read_row(x, row, work);
        *out = reduce(node->params.reduce.kind, work, x->shape[0]);
        return true;
    case RIG_OP_ARGSORT:
        argsort(node, row, out, work);
        return true;
    case RIG_OP_CONV:
    case RIG_OP_UNFOLD:
    case RIG_OP_POOL:
    case RIG_OP_RESIZE:
        rig_ref_image_row(node, row, out, work);
        return true;
    case RIG_OP_GLU:
    case RIG_OP_BATCH_NORM:
        rig_ref_compound_row(node, row, out);
        return true;
    case RIG_OP_GATHER:
        row.i = rig_ref_index(node->src[1], row.i, (rig_row){row.j, row.k, 0});
        memset(out, 0, x->shape[0] * sizeof(double));
        if (row.i < 0 || row.i >= x->shape[1])
            return row.i == -1;
        break;
    case RIG_OP_COPY:
    case RIG_OP_NORM:
    case RIG_OP_SOFTMAX:
    case RIG_OP_ROPE:
        break;
    }

    rig_ref_read_row(x, row, out);
    if (node->op == RIG_OP_NORM)
        normalise(&node->params.norm, out, x->shape[0]);
    else if (node->op == RIG_OP_SOFTMAX)
        weigh(&node->params.score, node->src[1], node->src[2], row, x->shape[2], out, x->shape[0]);
    else if (node->op == RIG_OP_ROPE)
        rotate(node, row.j, out);
    return true;
}
