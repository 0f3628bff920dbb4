// ggml's ops that put a tensor together from parts, each of which is a copy between views.
#include "frontends/ggml/translate_steps.h"

// ACC and SET. The parameters give the part of the first source that the second goes into.
bool rig_from_update(rig_translation *t, int adds) {
    enum { OFFSET = 3, IS_IN_PLACE };
    const int32_t *params = t->from->params.ints;
    if (!t->src[1] || t->src[1]->type != t->dst->type || rig_is_quantised(t->dst->type) ||
        params[OFFSET] < 0)
        return false;
    rig_tensor update = *t->src[1], part = sliced(*t->dst, 0, 0, update.shape[0]);
    for (int axis = 1; axis < RIG_RANK; axis++)
        part = with_axis(part, axis, update.shape[axis], params[axis - 1]);
    part.offset += params[OFFSET];
    if (!params[IS_IN_PLACE])
        rig_step_copy(t, *t->src[0], *t->dst);
    (adds ? rig_step_add_to : rig_step_copy)(t, update, part);
    return true;
}

bool rig_from_repeat(rig_translation *t, int variant) {
    (void)variant;
    if (rig_is_integer(t->src[0]->type))
        return rig_step_finish(t, rig_step_repeated(t, *t->src[0], t->dst->shape));
    rig_expr expr = {0};
    return rig_emit_map(t, &expr, rig_expr_arg(&expr, t->src[0]));
}

// Each axis that is shifted cuts the tensor in two, and the parts change places. A corner has a bit
// for each axis, which is set for the part that wraps round.
bool rig_from_roll(rig_translation *t, int variant) {
    (void)variant;
    if (rig_is_quantised(t->src[0]->type) || !rig_same_shape(t->src[0], t->dst))
        return false;
    for (int corner = 0; corner < 1 << RIG_RANK; corner++) {
        rig_tensor x = *t->src[0], dst = *t->dst;
        for (int axis = 0; axis < RIG_RANK; axis++) {
            int64_t length = x.shape[axis];
            int64_t shift = length ? (t->from->params.ints[axis] % length + length) % length : 0;
            bool wraps = corner >> axis & 1;
            int64_t count = wraps ? shift : length - shift;
            x = sliced(x, axis, wraps ? length - shift : 0, count);
            dst = sliced(dst, axis, wraps ? 0 : shift, count);
        }
        if (corner == 0 || rig_elements(&x) > 0)
            rig_step_copy(t, x, dst);
    }
    return true;
}

// Each margin mirrors the row about its end element.
bool rig_from_pad_reflect(rig_translation *t, int variant) {
    (void)variant;
    rig_tensor x = *t->src[0], dst = *t->dst;
    int64_t length = x.shape[0], before = t->from->params.ints[0], after = t->from->params.ints[1];
    if (!rig_is_float(x.type) || rig_min(before, after) < 0 ||
        rig_max(before, after) >= rig_min(length, RIG_MOST_COUNTED))
        return false;
    rig_step_copy(t, x, sliced(dst, 0, before, length));
    if (before > 0)
        rig_step_reverse(t, transposed(sliced(x, 0, 1, before)),
                         transposed(sliced(dst, 0, 0, before)));
    if (after > 0)
        rig_step_reverse(t, transposed(sliced(x, 0, length - 1 - after, after)),
                         transposed(sliced(dst, 0, before + length, after)));
    return true;
}

// A packed image [C,W,H] whose sides are multiples of `side`, as windows [C*side,side,across,down].
static rig_tensor windows_of(rig_tensor image, int64_t side) {
    image = reshaped(
        image, SHAPE_OF(image.shape[0] * side, image.shape[1] / side, side, image.shape[2] / side));
    return permuted(image, 0, 2, 1, 3);
}

static void round_up_to_windows(const rig_tensor *image, int64_t side, int64_t shape[RIG_RANK]) {
    memcpy(shape, image->shape, sizeof image->shape);
    for (int axis = 1; axis <= 2; axis++)
        shape[axis] = rig_divide_up(shape[axis], side) * side;
}

bool rig_from_win_part(rig_translation *t, int variant) {
    (void)variant;
    int64_t side = t->from->params.ints[2], shape[RIG_RANK];
    if (side < 1)
        return false;
    round_up_to_windows(t->src[0], side, shape);
    rig_tensor image = rig_step_padded(t, *t->src[0], SHAPE_OF(0), shape);
    return rig_step_finish(t, windows_of(rig_step_packed(t, image, RIG_TYPE_F32), side));
}

bool rig_from_win_unpart(rig_translation *t, int variant) {
    (void)variant;
    int64_t side = t->from->params.ints[0], shape[RIG_RANK];
    if (side < 1)
        return false;
    round_up_to_windows(t->dst, side, shape);
    rig_tensor image = *t->dst, windows = rig_step_packed(t, *t->src[0], RIG_TYPE_F32);
    int64_t depth = shape[0];
    if (depth * shape[1] * shape[2] != rig_elements(&windows) || !rig_is_packed(&image))
        return false;
    windows = reshaped(windows, SHAPE_OF(depth * side, side, shape[1] / side, shape[2] / side));
    // The windows at the far end of each axis may be cut short. A corner has a bit for each of
    // those.
    for (int corner = 0; corner < 4; corner++) {
        rig_tensor from = windows, to = image;
        for (int axis = 0; axis < 2; axis++) {
            int64_t length = image.shape[axis + 1], stride = image.stride[axis + 1];
            bool is_cut = corner >> axis & 1;
            int64_t first = is_cut ? length / side : 0, count = is_cut ? 1 : length / side;
            int64_t size = (is_cut ? length % side : side) * (axis ? 1 : depth);
            from = sliced(sliced(from, axis, 0, size), axis + 2, first, count);
            to = with_axis(to, axis, size, axis ? stride : image.stride[0]);
            to = sliced(with_axis(to, axis + 2, 0, side * stride), axis + 2, first, count);
        }
        if (corner == 0 || rig_elements(&from) > 0)
            rig_step_copy(t, from, to);
    }
    return true;
}
