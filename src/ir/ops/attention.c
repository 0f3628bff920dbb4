// Attention and softmax, which turn scores into probabilities in the same way.
#include "ir/formulas.h"
#include "ir/ops/op.h"

// `queries` gives the number of queries, heads and batches along its axes 1 to 3.
static bool fits_scores(const rig_tensor *mask, const rig_tensor *sinks, int64_t n_keys,
                        const rig_tensor *queries, rig_why *why) {
    if (sinks && !is_vector(sinks, RIG_TYPE_F32, queries->shape[2], why))
        return false;
    return !mask ||
           (has_floats(mask, why) && has_real_rows(mask, why) && has_length(mask, 0, n_keys, why) &&
            has_at_least(mask, 1, queries->shape[1], why) && fills_batch(mask, queries, why));
}

static bool attention_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2];
    const rig_tensor *cells = node->src[5];
    if (cells && !(has_type(cells, RIG_TYPE_I32, why) && has_length(cells, 1, q->shape[3], why) &&
                   has_length(cells, 2, 1, why) && has_length(cells, 3, 1, why)))
        return false;
    return has_floats(q, why) && has_real_rows(k, why) &&
           ((!cells && rig_has_packed_columns(v)) || has_real_rows(v, why)) &&
           has_length(k, 0, q->shape[0], why) && has_length(v, 1, k->shape[1], why) &&
           fills_batch(k, q, why) && fills_batch(v, q, why) &&
           fits_scores(node->src[3], node->src[4], cells ? cells->shape[0] : k->shape[1], q, why) &&
           give(shape, v->shape[0], q->shape[2], q->shape[1], q->shape[3]);
}

static bool softmax_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *x = node->src[0];
    return has_floats(x, why) && fits_scores(node->src[1], node->src[2], x->shape[0], x, why) &&
           give_like(shape, x);
}

static rig_sum attention_sum(const rig_node *node) {
    return (rig_sum){RIG_SUM_OF_ATTENTION, node->src[1]->shape[1]};
}

// The slopes fall geometrically over the largest power of two of the heads. Any further heads
// take the values half way between those.
float rig_head_slope(const rig_score_params *params, int64_t head, int64_t n_heads) {
    if (params->max_bias <= 0)
        return 1;
    int64_t series = 1;
    while (2 * series <= n_heads)
        series *= 2;
    double steps = head < series ? (double)(head + 1) : (double)(head - series) + 0.5;
    return (float)exp2(-params->max_bias * steps / (double)series);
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

static bool softmax_row(const rig_node *node, rig_row row, double *out, double *work) {
    (void)work;
    const rig_tensor *x = node->src[0];
    rig_ref_read_row(x, row, out);
    weigh(&node->params.score, node->src[1], node->src[2], row, x->shape[2], out, x->shape[0]);
    return true;
}

static int64_t key_count(const rig_node *attention) {
    return attention->src[5] ? attention->src[5]->shape[0] : attention->src[1]->shape[1];
}

static int64_t cell_of(const rig_node *attention, int64_t key, int64_t batch) {
    return attention->src[5] ? rig_ref_index(attention->src[5], key, (rig_row){batch, 0, 0}) : key;
}

static int64_t attention_work_size(const rig_node *node) {
    return key_count(node) + 2 * node->src[0]->shape[0] + node->src[2]->shape[0];
}

static bool attention_row(const rig_node *node, rig_row row, double *out, double *work) {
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

static void softmax_cases(rig_suite *suite) {
    static const char *const variants[] = {"", "mask scale=0.5", "mask max_bias=8", "mask sinks",
                                           "- sinks softcap=5"};
    rig_begin_family(suite, "softmax", RIG_AS_F32);
    for (size_t v = 0; v < RIG_COUNT_OF(variants); v++)
        for (size_t i = 0; i < RIG_COUNT_OF(row_lengths); i++)
            rig_case(suite,
                     "wide = input f32 [%d,3,6,2]\n"
                     "mask = input %s [%d,4,1,2]\n"
                     "sinks = const f32 [6]\n"
                     "y = softmax wide %s\n"
                     "output y\n",
                     row_lengths[i], i % 2 ? "f16" : "f32", row_lengths[i], variants[v]);
    rig_begin_family(suite, "extreme values", RIG_AS_F32);
    rig_case(suite, "a = input f32 [70,3]\ny = softmax a scale=1.1e30\noutput y\n");
}

typedef struct sizes {
    int head, value_head, n_keys, n_tokens, n_heads, n_kv_heads;
} sizes;

// Laid out as llama.cpp does, with each token's heads side by side.
static void attention_case(rig_suite *suite, const char *type, sizes s, const char *rest) {
    rig_case(suite,
             "queries = input f32 [%d,%d,%d]\n"
             "keys = state %s [%d,%d,%d]\n"
             "values = state %s [%d,%d,%d]\n"
             "mask = input f16 [%d,%d]\n"
             "sinks = const f32 [%d]\n"
             "q = permute queries [0,2,1]\n"
             "k = permute keys [0,2,1]\n"
             "v = permute values [0,2,1]\n"
             "y = attention q k v %s\n"
             "output y\n",
             s.head, s.n_heads, s.n_tokens, type, s.head, s.n_kv_heads, s.n_keys, type,
             s.value_head, s.n_kv_heads, s.n_keys, s.n_keys, s.n_tokens + 1, s.n_heads, rest);
}

static void caches(rig_suite *suite) {
    static const char *const types[] = {"f16", "q8_0", "q4_0", "f32", "bf16"};
    static const sizes shapes[] = {
        {64, 64, 600, 1, 6, 2}, {32, 32, 77, 3, 2, 2}, {32, 64, 290, 23, 3, 1}};
    for (size_t t = 0; t < RIG_COUNT_OF(types); t++)
        for (size_t i = 0; i < RIG_COUNT_OF(shapes); i++)
            attention_case(suite, types[t], shapes[i], "mask scale=0.4");
}

static void variants(rig_suite *suite) {
    static const char *const rests[] = {"scale=0.3", "mask max_bias=8", "mask softcap=2",
                                        "mask sinks", "scale=0.3 then mul _ 2"};
    static const sizes shapes[] = {
        {20, 12, 130, 1, 5, 1}, {40, 40, 70, 17, 2, 2}, {16, 16, 1, 1, 1, 1}};
    for (size_t r = 0; r < RIG_COUNT_OF(rests); r++)
        for (size_t i = 0; i < RIG_COUNT_OF(shapes); i++)
            attention_case(suite, "f16", shapes[i], rests[r]);
    for (int tokens = 1; tokens < 20; tokens += 11)
        rig_case(suite,
                 "q = input f32 [16,%d,4,2]\n"
                 "k = state f16 [16,50,2]\n"
                 "v = state f16 [16,50,2]\n"
                 "mask = input f16 [24,%d,4,2]\n"
                 "cells = input i32 [24,2]\n"
                 "y = attention q k v mask - cells\n"
                 "output y\n",
                 tokens, tokens);
}

static void separate_nodes(rig_suite *suite) {
    for (int tokens = 1; tokens < 20; tokens += 11)
        rig_case(suite,
                 "queries = input f32 [32,4,%d]\n"
                 "keys = state f16 [32,2,300]\n"
                 "v = state f16 [300,32,2]\n"
                 "mask = input f32 [300,%d]\n"
                 "q = permute queries [0,2,1]\n"
                 "k = permute keys [0,2,1]\n"
                 "scores = matmul k q\n"
                 "weights = softmax scores mask scale=0.4\n"
                 "heads = matmul v weights\n"
                 "merged = permute heads [0,2,1]\n"
                 "y = copy merged as f32 [128,%d]\n"
                 "output y\n",
                 tokens, tokens, tokens);
}

static void transposed_values(rig_suite *suite) {
    static const char *const types[] = {"f16", "f32", "bf16"};
    for (int i = 0; i < 6; i++)
        rig_case(suite,
                 "q = input f32 [24,%d,2]\n"
                 "k = state f16 [24,530]\n"
                 "columns = state %s [530,72]\n"
                 "mask = input f32 [530,12]\n"
                 "v = permute columns [1,0]\n"
                 "y = attention q k v mask scale=0.4\n"
                 "output y\n",
                 i < 3 ? 1 : 12, types[i % 3]);
}

static void prompts(rig_suite *suite) {
    static const struct {
        const char *type;
        int n_keys;
        const char *rest;
    } cases[] = {{"f16", 64, "scale=0.3"},
                 {"f16", 1100, "mask scale=0.3"},
                 {"q8_0", 90, "mask sinks max_bias=8"},
                 {"f32", 90, "mask softcap=2 then mul _ 2"}};
    rig_begin_family(suite, "attention to a prompt", RIG_AS_INT8);
    for (size_t i = 0; i < RIG_COUNT_OF(cases); i++)
        rig_case(suite,
                 "q = input f32 [32,33,4]\n"
                 "k = state %s [32,%d,2]\n"
                 "v = state %s [32,%d,2]\n"
                 "mask = input f16 [%d,33]\n"
                 "sinks = const f32 [4]\n"
                 "y = attention q k v %s\n"
                 "output y\n",
                 cases[i].type, cases[i].n_keys, cases[i].type, cases[i].n_keys, cases[i].n_keys,
                 cases[i].rest);
    rig_case(suite, "q = input f32 [24,40,2]\n"
                    "k = state f16 [24,70,2]\n"
                    "columns = state f16 [70,36,2]\n"
                    "v = permute columns [1,0,2]\n"
                    "y = attention q k v scale=0.4\n"
                    "output y\n");
}

static void attention_cases(rig_suite *suite) {
    rig_begin_family(suite, "attention", RIG_AS_INT8);
    caches(suite);
    variants(suite);
    transposed_values(suite);
    separate_nodes(suite);
    prompts(suite);
    rig_begin_family(suite, "NaN in a product", RIG_AS_INT8);
    rig_case(suite, "nan_rows = input f32 [32,4]\n"
                    "k = state f16 [32,40]\n"
                    "v = state f16 [32,40]\n"
                    "mask = input f16 [40,4]\n"
                    "y = attention nan_rows k v mask scale=0.4\n"
                    "output y\n");
}

static const rig_attribute attributes[] = {FLOAT("scale", score.scale, 1),
                                           FLOAT("max_bias", score.max_bias, 0),
                                           FLOAT("softcap", score.softcap, 0),
                                           {0}};

const rig_op_info rig_op_attention = {
    .name = "attention",
    .class = RIG_CLASS_ANCHOR,
    .n_required = 3,
    .n_sources = 6,
    .attributes = attributes,
    .mask = 3,
    .indices = {.source = 5, .into = 1, .axis = 1},
    .shape_rule = attention_shape,
    .sum = attention_sum,
    .reference_row = attention_row,
    .work_size = attention_work_size,
    .cases = attention_cases,
    .forms = FORMS({"prefill", "q = input f32 [64,33,4]\n"
                               "k = input f16 [64,96,2]\n"
                               "v = input f16 [64,96,2]\n"
                               "mask = input f16 [96,33]\n"
                               "y = attention q k v mask scale=0.125"},
                   {"decode", "q = input f32 [64,1,4]\n"
                              "k = input f16 [64,96,2]\n"
                              "v = input f16 [64,96,2]\n"
                              "mask = input f16 [96,1]\n"
                              "y = attention q k v mask scale=0.125"},
                   {"sinks", "q = input f32 [32,3,4,2]\n"
                             "k = input f16 [32,40,4,2]\n"
                             "v = input f16 [32,40,4,2]\n"
                             "mask = input f16 [40,3,4,2]\n"
                             "sinks = const f32 [4]\n"
                             "y = attention q k v mask sinks scale=0.2 max_bias=8 softcap=2"}),
};

const rig_op_info rig_op_softmax = {
    .name = "softmax",
    .class = RIG_CLASS_REDUCTION,
    .n_required = 1,
    .n_sources = 3,
    .attributes = attributes,
    .in_place = RIG_OVER_ANY_OPERAND,
    .mask = 1,
    .shape_rule = softmax_shape,
    .reference_row = softmax_row,
    .cases = softmax_cases,
    .forms = FORMS({"plain", "x = input f32 [64,5,4,2]\ny = softmax x scale=0.5"},
                   {"masked", "x = input f32 [64,5,4,2]\n"
                              "mask = input f32 [64,5,4,2]\n"
                              "sinks = const f32 [4]\n"
                              "y = softmax x mask sinks scale=0.5 max_bias=8"}),
};
