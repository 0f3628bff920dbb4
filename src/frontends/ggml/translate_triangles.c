// ggml's ops on a matrix's diagonal and the triangles either side of it.
#include "frontends/ggml/translate_steps.h"

bool rig_from_diag(rig_translation *t, int variant) {
    (void)variant;
    rig_tensor dst = *t->dst;
    if (!rig_is_float(dst.type) || dst.shape[0] != dst.shape[1])
        return false;
    rig_step_fill(t, 0, dst);
    rig_tensor diagonal = with_axis(dst, 0, dst.shape[0], dst.stride[0] + dst.stride[1]);
    rig_step_copy(t, *t->src[0], sliced(diagonal, 1, 0, 1));
    return true;
}

// For each element of a matrix like x, `bias` plus how far it is above or below the diagonal.
static rig_tensor distances(rig_translation *t, rig_tensor x, bool is_upwards, float bias) {
    rig_tensor rows = transposed(rig_step_iota(t, SHAPE_OF(x.shape[1], 1, 1, 1)));
    rig_tensor columns = rig_step_iota(t, SHAPE_OF(x.shape[0], x.shape[1], 1, 1));
    rig_tensor distance = is_upwards ? rig_step_binary(t, RIG_FN_SUB, columns, rows)
                                     : rig_step_binary(t, RIG_FN_SUB, rows, columns);
    return rig_step_with_number(t, RIG_FN_ADD, distance, bias);
}

bool rig_from_tri(rig_translation *t, int variant) {
    (void)variant;
    enum { UPPER_AND_DIAGONAL, UPPER, LOWER_AND_DIAGONAL, LOWER };
    uint32_t kind = t->from->params.ints[0];
    rig_tensor x = *t->src[0];
    if (kind > LOWER)
        return false;
    rig_tensor keeps = distances(t, x, kind <= UPPER, kind == UPPER || kind == LOWER ? 0 : 1);
    return rig_step_finish(t, rig_step_binary(t, RIG_FN_WHERE, x, keeps));
}

// Hides what is more than parameter 0 above the diagonal.
bool rig_from_diag_mask(rig_translation *t, int with_infinity) {
    int32_t n_past = t->from->params.ints[0];
    rig_tensor x = *t->src[0];
    if (n_past < 0 || rig_max(x.shape[0], x.shape[1]) >= RIG_MOST_COUNTED / 2)
        return false;
    rig_tensor keeps = distances(t, x, false, (float)n_past + 0.5F);
    return rig_step_finish(t, with_infinity ? rig_step_mask(t, x, keeps)
                                            : rig_step_binary(t, RIG_FN_WHERE, x, keeps));
}
