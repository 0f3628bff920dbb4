// A row costs as much as many elements do, so the axes of a map or a copy are put in the order of
// memory, and those that follow one another there are merged.
#include "drivers/cpu/axes.h"

// Tiles are rows along axis 1, so a matrix smaller than this would make them too small.
enum { SMALL_MATRIX = 1024 };

static void swap_axes(rig_simplified *s, int a, int b) {
    for (rig_tensor *each = s->tensors; each < s->tensors + s->n_tensors; each++) {
        rig_axis first = rig_axis_of(each, a);
        each->shape[a] = each->shape[b];
        each->stride[a] = each->stride[b];
        each->shape[b] = first.length;
        each->stride[b] = first.stride;
    }
}

// Axes of length 1 go last.
static bool comes_before(const rig_tensor *dst, int a, int b) {
    return dst->shape[a] > 1 && (dst->shape[b] == 1 || dst->stride[a] < dst->stride[b]);
}

static bool can_merge(const rig_tensor *x, const rig_tensor *dst, int axis) {
    if (x->shape[axis + 1] == 1) // then the merged axis repeats, which long rows had better not
        return x->shape[axis] == 1 || (axis == 0 && dst->shape[0] < RIG_CHUNK / 4);
    int64_t n_steps = axis == 0 ? rig_blocks(x->type, x->shape[0]) : x->shape[axis];
    return x->shape[axis] == dst->shape[axis] && x->stride[axis + 1] == n_steps * x->stride[axis];
}

static bool merge(rig_simplified *s, int axis) {
    if (s->tensors[0].shape[axis + 1] == 1)
        return false;
    for (int i = 0; i < s->n_tensors; i++)
        if (!can_merge(&s->tensors[i], s->tensors, axis))
            return false;
    for (rig_tensor *each = s->tensors; each < s->tensors + s->n_tensors; each++) {
        each->shape[axis] *= each->shape[axis + 1];
        each->shape[axis + 1] = 1;
    }
    for (axis++; axis + 1 < RIG_RANK; axis++)
        swap_axes(s, axis, axis + 1);
    return true;
}

// Moves to axis 1 the one along which a transposed operand lies, or else a long one.
static void choose_rows(rig_simplified *s) {
    const rig_tensor *dst = s->tensors;
    for (const rig_tensor *x = dst + 1; x < dst + s->n_tensors; x++) {
        for (int axis = 1; axis < RIG_RANK && !rig_has_packed_rows(x); axis++) {
            if (x->shape[axis] > 1 && x->stride[axis] == rig_formats[x->type]->block_size) {
                swap_axes(s, 1, axis);
                s->is_transposed = true;
                return;
            }
        }
    }
    for (int axis = 2; axis < RIG_RANK; axis++)
        if (dst->shape[0] * dst->shape[1] < SMALL_MATRIX && dst->shape[axis] > 16 * dst->shape[1])
            swap_axes(s, 1, axis);
}

static bool give_shape(rig_tensor *x, const rig_tensor *like) {
    if (!rig_is_packed(x) || like->shape[0] % rig_formats[x->type]->block_length != 0)
        return false;
    memcpy(x->shape, like->shape, sizeof x->shape);
    rig_pack_strides(x);
    return true;
}

static void copy_node(const rig_node *node, bool with_source, rig_simplified *s) {
    s->node = *node;
    s->n_tensors = 0;
    *(s->node.dst = &s->tensors[s->n_tensors++]) = *node->dst;
    s->node.result = s->node.dst;
    if (with_source)
        *(s->node.src[0] = &s->tensors[s->n_tensors++]) = *node->src[0];
    for (int i = 0; i < node->n_args; i++)
        *(s->node.arg[i] = &s->tensors[s->n_tensors++]) = *node->arg[i];
}

const rig_node *rig_epilogue_along_axis_2(const rig_node *node, rig_simplified *s) {
    if (node->rows || !rig_same_shape(node->dst, node->result))
        return NULL;
    copy_node(node, false, s);
    swap_axes(s, 1, 2);
    return &s->node;
}

const rig_node *rig_simplify_axes(const rig_node *node, rig_simplified *s) {
    s->is_transposed = false;
    if (node->rows || rig_row_count(node->result) == 1)
        return node;
    copy_node(node, node->src[0] != NULL, s);
    rig_tensor *dst = s->node.dst;
    if (!rig_same_shape(dst, node->result) && !give_shape(dst, node->result) &&
        !(node->src[0] && node->n_args == 0 && give_shape(s->node.src[0], dst)))
        return node;

    int first = 0; // the blocks of a quantised tensor must stay along axis 0
    for (int i = 0; i < s->n_tensors; i++)
        first |= rig_is_quantised(s->tensors[i].type);
    for (int sorted = first + 1; sorted < RIG_RANK; sorted++)
        for (int axis = sorted; axis > first && comes_before(dst, axis, axis - 1); axis--)
            swap_axes(s, axis - 1, axis);
    for (int axis = 0; axis + 1 < RIG_RANK;)
        axis += !merge(s, axis);
    choose_rows(s);
    return &s->node;
}
