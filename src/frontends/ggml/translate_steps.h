// The steps from which a translator composes an op that has no match among ours.
//
// Tensors are passed by value, and a view joins the graph only when a node uses it. Nothing here
// checks or fails: the importer verifies what was added, and sees in the arena if memory ran out.
// Each step is a node of its own, since the fuse pass will merge them.
#ifndef RIG_FRONTENDS_GGML_TRANSLATE_STEPS_H
#define RIG_FRONTENDS_GGML_TRANSLATE_STEPS_H

#include "frontends/ggml/translate.h"
#include "util/util.h"

#include <string.h>

// Counts and indices are calculated in F32, which has every integer up to here.
#define RIG_MOST_COUNTED (1 << 24)

#define SHAPE_OF(...) ((const int64_t[RIG_RANK]){__VA_ARGS__})

// ---- Views. A quantised tensor's axis 0 must be left alone. -----------------------------------

enum { RIG_UNLISTED = -1 }; // the id of a view that is not in the graph

static inline rig_tensor with_axis(rig_tensor x, int axis, int64_t length, int64_t stride) {
    x.id = RIG_UNLISTED;
    x.shape[axis] = length;
    x.stride[axis] = stride;
    return x;
}

static inline rig_tensor sliced(rig_tensor x, int axis, int64_t start, int64_t length) {
    x.offset += start * x.stride[axis];
    return with_axis(x, axis, length, x.stride[axis]);
}

static inline rig_tensor strided(rig_tensor x, rig_axis a, rig_axis b, rig_axis c, rig_axis d) {
    x.id = RIG_UNLISTED;
    rig_set_axes(&x, x.offset, (rig_axis[]){a, b, c, d});
    return x;
}

// Its axes are those of x with these numbers.
static inline rig_tensor permuted(rig_tensor x, int a, int b, int c, int d) {
    return strided(x, rig_axis_of(&x, a), rig_axis_of(&x, b), rig_axis_of(&x, c),
                   rig_axis_of(&x, d));
}

static inline rig_tensor transposed(rig_tensor x) {
    return permuted(x, 1, 0, 2, 3);
}

// These two are for a packed tensor.
static inline rig_tensor reshaped(rig_tensor x, const int64_t shape[RIG_RANK]) {
    x.id = RIG_UNLISTED;
    memcpy(x.shape, shape, sizeof x.shape);
    rig_pack_strides(&x);
    return x;
}

static inline rig_tensor flattened(rig_tensor x) {
    return reshaped(x, SHAPE_OF(rig_elements(&x), 1, 1, 1));
}

// ---- Any node ---------------------------------------------------------------------------------

// The graph's own tensor for `x`. NULL if memory has run out.
rig_tensor *rig_step_operand(rig_translation *t, rig_tensor x);

// A new private value.
rig_tensor rig_step_value(rig_translation *t, rig_type type, const int64_t shape[RIG_RANK]);

// `params` and the sources may be NULL. Returns NULL if memory has run out.
rig_node *rig_step_node(rig_translation *t, rig_op op, const rig_params *params,
                        const rig_tensor *a, const rig_tensor *b, rig_tensor dst);

// ---- Steps that store into a tensor -----------------------------------------------------------

void rig_step_map(rig_translation *t, const rig_expr *expr, int last, rig_tensor dst);
void rig_step_fill(rig_translation *t, float number, rig_tensor dst);
void rig_step_copy(rig_translation *t, rig_tensor x, rig_tensor dst);
void rig_step_add_to(rig_translation *t, rig_tensor x, rig_tensor dst);
// The rows of each matrix, from last to first.
void rig_step_reverse(rig_translation *t, rig_tensor x, rig_tensor dst);

// Copies to t->dst. Always true, for a translator to return.
bool rig_step_finish(rig_translation *t, rig_tensor result);

// ---- Steps that give a new value of F32 -------------------------------------------------------

rig_tensor rig_step_unary(rig_translation *t, rig_fn fn, rig_tensor a);
// Either operand may repeat.
rig_tensor rig_step_binary(rig_translation *t, rig_fn fn, rig_tensor a, rig_tensor b);
// fn(a, number), and fn(number, b).
rig_tensor rig_step_with_number(rig_translation *t, rig_fn fn, rig_tensor a, float number);
rig_tensor rig_step_from_number(rig_translation *t, rig_fn fn, float number, rig_tensor b);
// x where `keeps` is above 0, and minus infinity where it is below.
rig_tensor rig_step_mask(rig_translation *t, rig_tensor x, rig_tensor keeps);
rig_tensor rig_step_iota(rig_translation *t, const int64_t shape[RIG_RANK]);
rig_tensor rig_step_reduce(rig_translation *t, rig_reduce_kind kind, rig_tensor x);
// With no operand rounded.
rig_tensor rig_step_matmul(rig_translation *t, rig_tensor w, rig_tensor x);

// ---- Steps that give x itself if that will do -------------------------------------------------

// Packed, and of that type.
rig_tensor rig_step_packed(rig_translation *t, rig_tensor x, rig_type type);
// These two keep the type. The second puts x at `corner`, among zeros.
rig_tensor rig_step_repeated(rig_translation *t, rig_tensor x, const int64_t shape[RIG_RANK]);
rig_tensor rig_step_padded(rig_translation *t, rig_tensor x, const int64_t corner[RIG_RANK],
                           const int64_t shape[RIG_RANK]);
// Sums along an axis after the first, which is left 1 long.
rig_tensor rig_step_sum_along(rig_translation *t, rig_tensor x, int axis);

#endif
