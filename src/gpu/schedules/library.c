// A matmul of floats for the driver's library, which takes one F32 matrix of each operand a launch.
#include "gpu/schedules/schedules.h"
#include "ir/shapes.h"
#include "util/util.h"

#include <inttypes.h>

// From LARGE products on a library may change its method, so the recipe's kind says which side a
// launch is on, and each has its own self-test.
enum { MOST_MATRICES = 1024, LARGE = 128 * 128 * 128 };

const rig_schedule rig_library_schedule = {"library", NULL};

static bool is_f32_matrix(const rig_tensor *tensor) {
    return tensor->type == RIG_TYPE_F32 && !tensor->layout && rig_has_packed_rows(tensor) &&
           (tensor->shape[1] == 1 || tensor->stride[1] >= 4 * tensor->shape[0]);
}

static bool suits_a_library(const rig_node *node, rig_why *why) {
    const char *provider = node->rule->provider;
    if (node->op != RIG_OP_MATMUL || node->n_terms > 0 || node->rows || !is_f32_matrix(node->dst) ||
        !rig_same_shape(node->dst, node->result))
        return rig_decline(why, "%s gives only a plain matmul, as rows of f32", provider);
    for (int i = 0; i < 2; i++)
        if (!rig_is_float(node->src[i]->type))
            return rig_decline(why, "%s is %s, and %s takes floats", node->src[i]->name,
                               rig_formats[node->src[i]->type]->name, provider);
    if (node->src[0]->shape[0] == 0)
        return rig_decline(why, "its rows are empty, which %s refuses", provider);
    int64_t n_matrices = node->result->shape[2] * node->result->shape[3];
    return n_matrices <= MOST_MATRICES ||
           rig_decline(why, "it has %" PRId64 " matrices, and %s is given at most %d", n_matrices,
                       provider, MOST_MATRICES);
}

static rig_status as_matrices(rig_lowering *lowering, const rig_tensor *tensor, rig_operand *out) {
    if (!is_f32_matrix(tensor))
        return rig_launch_widening(lowering, tensor, out);
    *out = rig_operand_of(tensor);
    return RIG_OK;
}

// `all` is the weight, the activations and the result.
static rig_status launch_matrix(rig_lowering *lowering, const rig_operand all[3], int64_t j,
                                int64_t k) {
    static const rig_operand_id ids[] = {RIG_SRC, RIG_SRC + 1, RIG_DST};
    const int64_t *w = all[0].shape, *out = all[2].shape;
    rig_draft draft;
    rig_begin_draft(lowering, &draft, &rig_library_schedule, 1);
    draft.recipe.kind = w[0] * w[1] * out[1] >= LARGE;
    draft.gemm = (rig_gemm){.n_rows = w[1], .n_tokens = out[1], .length = w[0]};
    for (int i = 0; i < 3; i++) {
        rig_operand matrix = all[i];
        const int64_t *shape = all[i].shape, *stride = all[i].stride;
        matrix.address.offset +=
            j / (out[2] / shape[2]) * stride[2] + k / (out[3] / shape[3]) * stride[3];
        matrix.extent = (shape[1] - 1) * stride[1] + 4 * shape[0];
        matrix.is_written = ids[i] == RIG_DST;
        rig_draft_operand(&draft, ids[i], &matrix);
        draft.gemm.stride[i] = (uint32_t)(shape[1] > 1 ? stride[1] / 4 : shape[0]);
    }
    draft.operations = 2 * (double)w[0] * (double)w[1] * (double)out[1];
    return rig_launch_groups(lowering, &draft,
                             (int64_t[]){rig_divide_up(out[1], RIG_GEMM_TOKENS), 1, 1, 1});
}

rig_status rig_lower_for_library(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    if (!suits_a_library(node, lowering->why))
        return RIG_UNSUPPORTED;
    rig_operand all[3] = {[2] = rig_operand_of(node->dst)};
    for (int i = 0; i < 2; i++)
        RIG_TRY(as_matrices(lowering, node->src[i], &all[i]));
    for (int64_t k = 0; k < node->result->shape[3]; k++)
        for (int64_t j = 0; j < node->result->shape[2]; j++)
            RIG_TRY(launch_matrix(lowering, all, j, k));
    return RIG_OK;
}
