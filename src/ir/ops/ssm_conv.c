// The short causal convolution over each channel that recurrent layers begin with.
#include "ir/ops/op.h"

enum { X, W, STATE };

static bool ssm_conv_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *x = node->src[X], *w = node->src[W], *state = node->src[STATE];
    int64_t n_kept = w->shape[0] - 1, n_channels = x->shape[1], n_sequences = x->shape[2];
    const rig_tensor *new_state = node->extra_dst[0];
    return has_floats(x, why) && has_length(x, 3, 1, why) && has_floats(w, why) &&
           has_at_least(w, 0, 1, why) && has_shape(w, w->shape[0], n_channels, 1, 1, why) &&
           (state ? has_floats(state, why) &&
                        has_shape(state, n_kept, n_channels, n_sequences, 1, why)
                  : has_at_least(x, 0, n_kept, why)) &&
           (!new_state || has_shape(new_state, n_kept, n_channels, n_sequences, 1, why)) &&
           give(shape, n_channels, x->shape[0] - (state ? 0 : n_kept), n_sequences, 1);
}

static rig_sum ssm_conv_sum(const rig_node *node) {
    return (rig_sum){RIG_SUM_IN_F32, node->src[W]->shape[0]};
}

// One channel's weights and inputs.
static int64_t ssm_conv_work_size(const rig_node *node) {
    return 2 * node->src[W]->shape[0] + node->src[X]->shape[0];
}

static bool ssm_conv_whole(const rig_node *node, double *const *results, double *work) {
    const rig_tensor *x = node->src[X], *state = node->src[STATE];
    int64_t n_taps = node->src[W]->shape[0], n_channels = x->shape[1];
    int64_t n_tokens = node->result->shape[1];
    double *weights = work, *inputs = work + n_taps;
    for (int64_t number = 0; number < rig_row_count(x); number++) {
        rig_row row = rig_row_numbered(x, number);
        rig_ref_read_row(node->src[W], (rig_row){row.i, 0, 0}, weights);
        if (state)
            rig_ref_read_row(state, row, inputs);
        rig_ref_read_row(x, row, inputs + (state ? n_taps - 1 : 0));
        for (int64_t t = 0; t < n_tokens; t++)
            results[0][(row.j * n_tokens + t) * n_channels + row.i] =
                dot(weights, inputs + t, n_taps);
        for (int64_t i = 0; results[1] && i < n_taps - 1; i++)
            results[1][number * (n_taps - 1) + i] = inputs[n_tokens + i];
    }
    return true;
}

static void cases(rig_suite *suite) {
    static const struct {
        int n_taps, n_tokens, n_channels, n_sequences;
    } sizes[] = {{4, 1, 300, 1}, {3, 2, 37, 3}, {4, 75, 270, 2}, {9, 5, 16, 1}, {1, 9, 5, 1}};
    rig_begin_family(suite, "ssm_conv", RIG_AS_F32);
    for (size_t i = 0; i < RIG_COUNT_OF(sizes); i++) {
        int k = sizes[i].n_taps, t = sizes[i].n_tokens, c = sizes[i].n_channels;
        int b = sizes[i].n_sequences;
        rig_case(suite,
                 "x = input f32 [%d,%d,%d]\n"
                 "w = const f32 [%d,%d]\n"
                 "y = ssm_conv x w\n"
                 "output y\n",
                 k - 1 + t, c, b, k, c);
        rig_case(suite,
                 "tokens = input f32 [%d,%d,%d]\n"
                 "w = const f16 [%d,%d]\n"
                 "s = state f32 [%d,%d,%d]\n"
                 "x = permute tokens [1,0,2]\n"
                 "y, s = ssm_conv x w s then silu _\n"
                 "output y\n",
                 c, t, b, k, c, k - 1, c, b);
    }
    rig_case(suite, "x = input f16 [7,40]\n"
                    "w = const f32 [4,40]\n"
                    "s = state f32 [40,3]\n"
                    "last = permute s [1,0]\n"
                    "y, last = ssm_conv x w as f32 [160]\n"
                    "output y\n");
}

const rig_op_info rig_op_ssm_conv = {
    .name = "ssm_conv",
    .class = RIG_CLASS_ANCHOR,
    .n_required = 2,
    .n_sources = 3,
    .n_extra_results = 1,
    .state_of = {STATE},
    .shape_rule = ssm_conv_shape,
    .sum = ssm_conv_sum,
    .reference_whole = ssm_conv_whole,
    .work_size = ssm_conv_work_size,
    .cases = cases,
    .forms = FORMS({"stateful", "x = input f32 [5,64,2]\n"
                                "w = const f32 [4,64]\n"
                                "s = state f32 [3,64,2]\n"
                                "y, s = ssm_conv x w s"}),
};
