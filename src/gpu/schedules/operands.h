// How a kernel finds and reads its operands. Addresses are bytes into an operand's binding.
#ifndef RIG_GPU_SCHEDULES_OPERANDS_H
#define RIG_GPU_SCHEDULES_OPERANDS_H

#include "gpu/kir/build.h"
#include "gpu/recipe.h"

typedef struct rig_point {
    val at[RIG_RANK];
} rig_point;

static inline const rig_operand_form *form_of(const rig_kernel *k, rig_operand_id id) {
    return &k->recipe->operands[id];
}

static inline bool has_operand(const rig_kernel *k, rig_operand_id id) {
    return form_of(k, id)->record != 0;
}

static inline bool may_use(const rig_kernel *k, rig_gpu_feature feature) {
    return k->recipe->features & feature;
}

static inline val number(rig_kernel *k, uint32_t n) {
    return instruction(k, RIG_K_METADATA, RIG_K_WORD, 0, 0, n);
}

static inline val float_number(rig_kernel *k, uint32_t n) {
    return as_float(k, number(k, n));
}

// `offset` is that of a field of rig_record.
static inline val recorded(rig_kernel *k, rig_operand_id id, size_t offset) {
    size_t before = (form_of(k, id)->record - 1U) * sizeof(rig_record);
    return number(k, RIG_NUMBER_COUNT + (uint32_t)(before + offset) / 4);
}

static inline val length_of(rig_kernel *k, rig_operand_id id, size_t axis) {
    return recorded(k, id, offsetof(rig_record, shape) + 4 * axis);
}

static inline val stride_of(rig_kernel *k, rig_operand_id id, size_t axis) {
    return recorded(k, id, offsetof(rig_record, stride) + 4 * axis);
}

static inline val start_of(rig_kernel *k, rig_operand_id id) {
    return recorded(k, id, offsetof(rig_record, offset));
}

static inline val load(rig_kernel *k, rig_operand_id id, rig_k_type type, val element) {
    rig_k_op op = type == RIG_K_QUAD && form_of(k, id)->is_fetched ? RIG_K_FETCH : RIG_K_LOAD;
    return instruction(k, op, type, element, 0, form_of(k, id)->binding);
}

static inline val load_word(rig_kernel *k, rig_operand_id id, val address) {
    return load(k, id, RIG_K_WORD, shr_n(k, address, 2));
}

// Word number `n` of a table.
static inline val look_up(rig_kernel *k, val n) {
    return load_word(k, RIG_EXTRA, mad_n(k, n, 4, start_of(k, RIG_EXTRA)));
}

// Returns n modulo the length of an axis, and sets *out_quotient unless that is NULL.
val rig_wrap(rig_kernel *k, rig_operand_id id, int axis, val n, val *out_quotient);
// Element number `flat` of an operand, in row-major order.
rig_point rig_point_numbered(rig_kernel *k, rig_operand_id id, val flat);

// This group's point of the grid, after rig_launch_groups().
rig_point rig_group_point(rig_kernel *k);
// After rig_launch_threads(): gives whether this thread has a point, and which.
val rig_thread_point(rig_kernel *k, rig_point *out_point);

// The address of the row that holds `point`. Axes that are no value count as 0.
val rig_row_at(rig_kernel *k, rig_operand_id id, rig_point point);
// The address of the element, or block, that holds `column`.
val rig_column_at(rig_kernel *k, rig_operand_id id, val row, val column);

// Half number `n` of a word of F16s.
val rig_half_of(rig_kernel *k, val bits, uint32_t n);
// Element `n` of packed floats of `type`, which fill `words`.
val rig_float_in(rig_kernel *k, rig_type type, const val *words, uint32_t n);
// The low 16 bits are those at `address`.
val rig_read_short(rig_kernel *k, rig_operand_id id, val address);
// An I64 that does not fit becomes an index that is never in range.
val rig_read_index(rig_kernel *k, rig_operand_id id, rig_point point);

// One element of any type, as a float.
val rig_read(rig_kernel *k, rig_operand_id id, val row, val column);
// `count` elements from `column`, which are both multiples of 4. If the row may end sooner then
// `is_ragged` must be set, and those beyond it are zeros.
void rig_read_many(rig_kernel *k, rig_operand_id id, val row, val column, uint32_t count,
                   bool is_ragged, val *out);

#endif
