// Linear attention with a matrix of state for each head: the gated delta rule, Mamba and RWKV.
#include "ir/ops/op.h"

static bool has_token_rows(const rig_tensor *x, int64_t length, const rig_tensor *v, rig_why *why) {
    return has_shape(x, length, v->shape[1], v->shape[2], v->shape[3], why);
}

static bool has_operands_of_its_kind(const rig_node *node, rig_why *why) {
    const rig_tensor *v = node->src[RIG_REC_V], *gate = node->src[RIG_REC_GATE];
    const rig_tensor *a = node->src[RIG_REC_A], *b = node->src[RIG_REC_B];
    rig_recurrence_kind kind = node->params.recurrence.kind;
    int n_wanted = kind == RIG_RECURRENCE_RWKV7 ? 2 : kind != RIG_RECURRENCE_GLA;
    if ((a != NULL) != (n_wanted > 0) || (b != NULL) != (n_wanted > 1))
        return rig_decline(why, "a recurrence of this kind needs %d sources", RIG_REC_A + n_wanted);

    int64_t n_keys = node->src[RIG_REC_K]->shape[0], n_gates = gate->shape[0] == 1 ? 1 : n_keys;
    if (kind == RIG_RECURRENCE_DELTA)
        return has_token_rows(gate, n_gates, v, why) && has_token_rows(a, 1, v, why);
    if (kind == RIG_RECURRENCE_MAMBA)
        return has_shape(gate, n_gates, v->shape[1], 1, 1, why) && has_token_rows(a, 1, v, why);
    return has_token_rows(gate, n_keys, v, why) &&
           (b ? has_token_rows(a, n_keys, v, why) && has_token_rows(b, n_keys, v, why)
              : !a || has_shape(a, n_keys, v->shape[1], 1, 1, why));
}

static bool is_state(const rig_tensor *state, const rig_node *node, rig_why *why) {
    const rig_tensor *v = node->src[RIG_REC_V];
    int64_t per_key = v->shape[0] * v->shape[1], n_keys = node->src[RIG_REC_K]->shape[0];
    return (per_key <= INT32_MAX / n_keys || rig_decline(why, "its state is too large")) &&
           has_f32_rows(state, why) && has_at_least(state, 2, 1, why) &&
           has_shape(state, n_keys * per_key, v->shape[3], state->shape[2], 1, why);
}

static bool recurrence_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *k = node->src[RIG_REC_K], *v = node->src[RIG_REC_V];
    const rig_tensor *new_state = node->extra_dst[0];
    for (int i = 0; i <= RIG_REC_B; i++)
        if (node->src[i] && !has_f32_rows(node->src[i], why))
            return false;
    return is_choice(node->params.recurrence.kind, RIG_RECURRENCE_RWKV6, why) &&
           has_at_least(k, 0, 1, why) && has_at_least(k, 1, 1, why) &&
           fills(k, 1, v->shape[1], why) &&
           has_shape(k, k->shape[0], k->shape[1], v->shape[2], v->shape[3], why) &&
           has_shape(node->src[RIG_REC_Q], k->shape[0], k->shape[1], v->shape[2], v->shape[3],
                     why) &&
           has_operands_of_its_kind(node, why) && is_state(node->src[RIG_REC_STATE], node, why) &&
           (!new_state ||
            (is_state(new_state, node, why) && has_at_least(v, 2, new_state->shape[2], why))) &&
           give_like(shape, v);
}

static rig_sum recurrence_sum(const rig_node *node) {
    return (rig_sum){RIG_SUM_OF_RECURRENCE, node->src[RIG_REC_K]->shape[0]};
}

// One token's operands for one head, each as long as the keys.
typedef struct token {
    double *q, *k, *gate, *a, *b;
} token;

// Those, and one sequence's state.
static int64_t recurrence_work_size(const rig_node *node) {
    return 5 * node->src[RIG_REC_K]->shape[0] + node->src[RIG_REC_STATE]->shape[0];
}

static void read_repeating(const rig_tensor *x, rig_row row, double *out, int64_t length) {
    if (!x)
        return;
    rig_ref_read_row(x, rig_ref_repeated(x, row), out);
    for (int64_t i = x->shape[0]; i < length; i++)
        out[i] = out[0];
}

// Takes one value's state through a token, and returns its result. Keys are `step` apart.
static double advance(rig_recurrence_kind kind, token t, int64_t n_keys, double v, double *s,
                      int64_t step) {
    double probed = 0, result = 0;
    for (int64_t i = 0; i < n_keys; i++) {
        if (kind == RIG_RECURRENCE_RWKV7)
            probed += s[i * step] * t.a[i];
        if (kind == RIG_RECURRENCE_RWKV6)
            result += (s[i * step] + t.a[i] * v * t.k[i]) * t.q[i];
        s[i * step] *= t.gate[i];
        if (kind == RIG_RECURRENCE_DELTA)
            probed += s[i * step] * t.k[i];
    }
    double written = kind == RIG_RECURRENCE_DELTA   ? t.a[0] * (v - probed)
                     : kind == RIG_RECURRENCE_MAMBA ? t.a[0] * v
                                                    : v;
    for (int64_t i = 0; i < n_keys; i++) {
        s[i * step] += written * t.k[i] + (kind == RIG_RECURRENCE_RWKV7 ? probed * t.b[i] : 0);
        if (kind != RIG_RECURRENCE_RWKV6)
            result += s[i * step] * t.q[i];
    }
    return result;
}

static void advance_head(const rig_node *node, rig_row row, double *state, double *work,
                         double *out) {
    rig_recurrence_params params = node->params.recurrence;
    int64_t n = node->src[RIG_REC_K]->shape[0], n_values = node->result->shape[0];
    token t = {work, work + n, work + 2 * n, work + 3 * n, work + 4 * n};
    rig_row keyed = {rig_key_head(node, row.i), row.j, row.k};
    rig_ref_read_row(node->src[RIG_REC_Q], keyed, t.q);
    rig_ref_read_row(node->src[RIG_REC_K], keyed, t.k);
    read_repeating(node->src[RIG_REC_GATE], row, t.gate, n);
    read_repeating(node->src[RIG_REC_A], row, t.a, n);
    read_repeating(node->src[RIG_REC_B], row, t.b, n);
    for (int64_t i = 0; i < n && params.kind <= RIG_RECURRENCE_MAMBA; i++)
        t.gate[i] = exp(t.gate[i] * (params.kind == RIG_RECURRENCE_MAMBA ? t.a[0] : 1));

    bool is_transposed = rig_has_transposed_state(node);
    for (int64_t j = 0; j < n_values; j++)
        out[j] = params.scale *
                 advance(params.kind, t, n, rig_ref_element(node->src[RIG_REC_V], j, row),
                         state + (is_transposed ? j : j * n), is_transposed ? n_values : 1);
}

static bool recurrence_whole(const rig_node *node, double *const *results, double *work) {
    const rig_tensor *result = node->result;
    int64_t size = node->src[RIG_REC_STATE]->shape[0], n_heads = result->shape[1];
    int64_t n_snapshots = results[1] ? node->extra_dst[0]->shape[2] : 0;
    double *state = work;
    for (int64_t b = 0; b < result->shape[3]; b++) {
        rig_ref_read_row(node->src[RIG_REC_STATE], (rig_row){b, 0, 0}, state);
        for (int64_t t = 0; t < result->shape[2]; t++) {
            for (rig_row row = {0, t, b}; row.i < n_heads; row.i++)
                advance_head(node, row, state + row.i * (size / n_heads), work + size,
                             results[0] + rig_row_number(result, row) * result->shape[0]);
            int64_t age = result->shape[2] - 1 - t;
            if (age < n_snapshots)
                memcpy(results[1] + (age * result->shape[3] + b) * size, state,
                       size * sizeof *state);
        }
    }
    return true;
}

typedef struct sizes {
    int n_keys, n_values, n_keyed, n_heads, n_tokens, n_sequences, n_snapshots;
} sizes;

// Keys are of unit length and gates shrink the state, as in a model, so that it stays finite.
static void one_case(rig_suite *suite, const char *kind, sizes z, bool has_gate_for_each_key) {
    char heads[64], gates[64], operands[512];
    snprintf(heads, sizeof heads, "%d,%d,%d", z.n_heads, z.n_tokens, z.n_sequences);
    bool is_mamba = strcmp(kind, "mamba") == 0, has_rate = is_mamba || strcmp(kind, "delta") == 0;
    snprintf(gates, sizeof gates, "%d,%.*s", has_gate_for_each_key ? z.n_keys : 1,
             (int)(is_mamba ? strcspn(heads, ",") : strlen(heads)), heads);
    const char *more = " a";
    if (has_rate) {
        snprintf(operands, sizeof operands, "gate = neg positive\nx = input f32 [1,%s]\n%s", heads,
                 "a = sigmoid x\n");
    } else if (strcmp(kind, "rwkv7") == 0) {
        more = " a b";
        snprintf(operands, sizeof operands, "gate = sigmoid positive\nx = input f32 [%s]\n%s",
                 gates, "a = norm x kind=l2\nb = mul a -0.5\n");
    } else {
        more = strcmp(kind, "gla") == 0 ? "" : more;
        snprintf(operands, sizeof operands, "gate = sigmoid positive\na = const f32 [%d,%d]\n",
                 z.n_keys, z.n_heads);
    }
    // The state is rows of a larger cache, and q is part of a wider row.
    int size = z.n_keys * z.n_values * z.n_heads, n_cells = z.n_sequences + 1;
    rig_case(suite,
             "wider = input f32 [%d,%d,%d,%d]\n"
             "q = view wider f32 [%d,%d,%d,%d] strides=[4,%d,%d,%d] offset=4\n"
             "keys = input f32 [%d,%d,%d,%d]\n"
             "k = norm keys kind=l2\n"
             "v = input f32 [%d,%s]\n"
             "positive = input f32 [%s]\n"
             "%s"
             "cache = state f32 [%d,%d,%d]\n"
             "s = view cache f32 [%d,%d,%d] strides=[4,%d,%d] offset=%d\n"
             "y, s = recurrence q k v gate s%s kind=%s scale=0.5%s\n"
             "output y\n",
             z.n_keys + 1, z.n_keyed, z.n_tokens, z.n_sequences, z.n_keys, z.n_keyed, z.n_tokens,
             z.n_sequences, 4 * (z.n_keys + 1), 4 * (z.n_keys + 1) * z.n_keyed,
             4 * (z.n_keys + 1) * z.n_keyed * z.n_tokens, z.n_keys, z.n_keyed, z.n_tokens,
             z.n_sequences, z.n_values, heads, gates, operands, size, n_cells, z.n_snapshots, size,
             z.n_sequences, z.n_snapshots, 4 * size, 4 * size * n_cells, 4 * size, more, kind,
             z.n_snapshots > 1 ? " then mul _ v" : "");
}

static void cases(rig_suite *suite) {
    static const char *const kinds[] = {"delta", "mamba", "rwkv7", "gla", "rwkv6"};
    static const sizes each_kind[] = {
        {64, 64, 2, 2, 1, 1, 1}, {16, 16, 2, 4, 5, 3, 3}, {13, 7, 3, 3, 4, 2, 4}};
    rig_begin_family(suite, "recurrence and reorder", RIG_AS_F32);
    for (size_t k = 0; k < RIG_COUNT_OF(kinds); k++)
        for (size_t i = 0; i < RIG_COUNT_OF(each_kind); i++)
            one_case(suite, kinds[k], each_kind[i], k >= 2 || i == 2);
    one_case(suite, "delta", (sizes){128, 128, 1, 2, 3, 1, 1}, false);
    one_case(suite, "delta", (sizes){32, 32, 1, 2, 75, 2, 2}, false);
    one_case(suite, "delta", (sizes){32, 32, 2, 2, 40, 1, 1}, true);
    one_case(suite, "mamba", (sizes){128, 20, 2, 4, 70, 1, 1}, false);
    one_case(suite, "mamba", (sizes){16, 1, 1, 70, 9, 2, 1}, true);
    one_case(suite, "rwkv6", (sizes){8, 72, 1, 1, 70, 1, 1}, true);
    rig_case(suite, "q = input f32 [16,2,3]\n"
                    "positive = input f32 [16,2,3]\n"
                    "old = input f32 [512]\n"
                    "new = state f32 [512,1,2]\n"
                    "y, new = recurrence q q q positive old kind=gla as f16 [32,3]\n"
                    "output y\n");
}

const rig_op_info rig_op_recurrence = {
    .name = "recurrence",
    .class = RIG_CLASS_ANCHOR,
    .n_required = RIG_REC_A,
    .n_sources = RIG_REC_B + 1,
    .attributes =
        ATTRIBUTES(CHOICE("kind", recurrence.kind, "delta", "mamba", "rwkv7", "gla", "rwkv6"),
                   FLOAT("scale", recurrence.scale, 1)),
    .n_extra_results = 1,
    .state_of = {RIG_REC_STATE},
    .shape_rule = recurrence_shape,
    .sum = recurrence_sum,
    .reference_whole = recurrence_whole,
    .work_size = recurrence_work_size,
    .cases = cases,
    .forms = FORMS({"delta", "q = input f32 [32,2,5,3]\n"
                             "k = input f32 [32,2,5,3]\n"
                             "v = input f32 [32,2,5,3]\n"
                             "s = state f32 [2048,3]\n"
                             "gate = input f32 [1,2,5,3]\n"
                             "a = input f32 [1,2,5,3]\n"
                             "y, s = recurrence q k v gate s a scale=0.5"}),
    .magnifies_errors = true,
};
