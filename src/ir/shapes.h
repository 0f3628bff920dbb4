// Questions about a tensor's shape and strides.
#ifndef RIG_IR_SHAPES_H
#define RIG_IR_SHAPES_H

#include "formats/formats.h"

static inline bool rig_same_shape(const rig_tensor *a, const rig_tensor *b) {
    return a->shape[0] == b->shape[0] && a->shape[1] == b->shape[1] && a->shape[2] == b->shape[2] &&
           a->shape[3] == b->shape[3];
}

// True if a `part`-long axis can repeat, or be grouped, to fill a `whole`-long one.
static inline bool rig_divides(int64_t part, int64_t whole) {
    return part == whole || part == 1 || whole == 0 || (part > 0 && whole % part == 0);
}

static inline int64_t rig_row_count(const rig_tensor *tensor) {
    return tensor->shape[1] * tensor->shape[2] * tensor->shape[3];
}

// True if each row's elements are next to one another.
static inline bool rig_has_packed_rows(const rig_tensor *tensor) {
    return tensor->stride[0] == rig_formats[tensor->type]->block_size ||
           tensor->shape[0] <= rig_formats[tensor->type]->block_length;
}

// True if each row is next to the one before, element for element, as in a transposed matrix.
static inline bool rig_has_packed_columns(const rig_tensor *tensor) {
    return rig_is_float(tensor->type) &&
           (tensor->stride[1] == rig_formats[tensor->type]->block_size || tensor->shape[1] <= 1);
}

// True if the elements lie in row-major order with no gaps.
static inline bool rig_is_packed(const rig_tensor *tensor) {
    int64_t expected = rig_row_size(tensor->type, tensor->shape[0]);
    for (int axis = 1; axis < RIG_RANK; axis++) {
        if (tensor->shape[axis] != 1 && tensor->stride[axis] != expected)
            return false;
        expected *= tensor->shape[axis];
    }
    return rig_has_packed_rows(tensor) && !tensor->layout;
}

// How many steps of its stride an axis after the first takes.
static inline int64_t rig_steps_along(const rig_tensor *tensor, int axis) {
    int64_t length = tensor->shape[axis];
    return axis == rig_blocked_axis(tensor->layout) ? (length + 3) / 4 : length;
}

static inline void rig_pack_strides(rig_tensor *tensor) {
    int64_t n_lanes = tensor->layout ? 4 : 1;
    tensor->stride[0] = n_lanes * rig_formats[tensor->type]->block_size;
    tensor->stride[1] = n_lanes * rig_row_size(tensor->type, tensor->shape[0]);
    for (int axis = 2; axis < RIG_RANK; axis++)
        tensor->stride[axis] = tensor->stride[axis - 1] * rig_steps_along(tensor, axis - 1);
}

typedef struct rig_axis {
    int64_t length, stride;
} rig_axis;

static inline rig_axis rig_axis_of(const rig_tensor *tensor, int axis) {
    return (rig_axis){tensor->shape[axis], tensor->stride[axis]};
}

static inline void rig_set_axes(rig_tensor *tensor, size_t offset, const rig_axis axes[RIG_RANK]) {
    tensor->offset = offset;
    for (int axis = 0; axis < RIG_RANK; axis++) {
        tensor->shape[axis] = axes[axis].length;
        tensor->stride[axis] = axes[axis].stride;
    }
}

// Bytes from the first element to the end of the last.
static inline size_t rig_extent(const rig_tensor *tensor) {
    if (rig_elements(tensor) == 0)
        return 0;
    if (tensor->layout) // which has no gaps
        return tensor->stride[3] * rig_steps_along(tensor, 3);
    return rig_formats[tensor->type]->block_size +
           (rig_blocks(tensor->type, tensor->shape[0]) - 1) * tensor->stride[0] +
           rig_row_offset(tensor, tensor->shape[1] - 1, tensor->shape[2] - 1, tensor->shape[3] - 1);
}

// True if the first matrix of `part` is consecutive rows of the matrix `table`.
static inline bool rig_is_rows_of(const rig_tensor *part, const rig_tensor *table) {
    int64_t pitch = table->stride[1], start = (int64_t)part->offset - (int64_t)table->offset;
    return part->value == table->value && part->type == table->type &&
           part->shape[0] == table->shape[0] && rig_has_packed_rows(part) &&
           rig_has_packed_rows(table) && pitch >= rig_row_size(table->type, table->shape[0]) &&
           pitch > 0 && (part->shape[1] <= 1 || part->stride[1] == pitch) && start >= 0 &&
           start % pitch == 0 && start / pitch + part->shape[1] <= table->shape[1];
}

// A row's place along axes 1, 2 and 3.
typedef struct rig_row {
    int64_t i, j, k;
} rig_row;

static inline rig_row rig_row_numbered(const rig_tensor *tensor, int64_t number) {
    int64_t matrix = number / tensor->shape[1];
    return (rig_row){number % tensor->shape[1], matrix % tensor->shape[2],
                     matrix / tensor->shape[2]};
}

static inline int64_t rig_row_number(const rig_tensor *tensor, rig_row row) {
    return row.i + tensor->shape[1] * (row.j + tensor->shape[2] * row.k);
}

// The sources of a RIG_OP_RECURRENCE.
enum { RIG_REC_Q, RIG_REC_K, RIG_REC_V, RIG_REC_GATE, RIG_REC_STATE, RIG_REC_A, RIG_REC_B };

// True if each head's state is [D,N], with the values side by side.
static inline bool rig_has_transposed_state(const rig_node *recurrence) {
    return recurrence->params.recurrence.kind >= RIG_RECURRENCE_GLA;
}

// The head of q and k that serves `head` of v.
static inline int64_t rig_key_head(const rig_node *recurrence, int64_t head) {
    int64_t n_keyed = recurrence->src[RIG_REC_K]->shape[1];
    return recurrence->params.recurrence.kind == RIG_RECURRENCE_MAMBA
               ? head / (recurrence->src[RIG_REC_V]->shape[1] / n_keyed)
               : head % n_keyed;
}

// True if a matmul's activations must keep more than 8 bits.
static inline bool rig_is_precise(const rig_node *matmul) {
    return matmul->params.matmul.precise || matmul->params.matmul.bits > 8;
}

#endif
