// What the files that define ops share. Nothing outside this folder includes it.
#ifndef RIG_IR_OPS_OP_H
#define RIG_IR_OPS_OP_H

#include "ir/cases.h"
#include "ir/ops.h"
#include "ir/reference.h"
#include "util/util.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// ---- Attributes: each names a field of rig_params ---------------------------------------------

#define INT(name, field, preset)                                                                   \
    { name, offsetof(rig_params, field), RIG_ATTRIBUTE_INT, preset, NULL }
#define FLOAT(name, field, preset)                                                                 \
    { name, offsetof(rig_params, field), RIG_ATTRIBUTE_FLOAT, preset, NULL }
#define CHOICE(name, field, ...)                                                                   \
    {                                                                                              \
        name, offsetof(rig_params, field), RIG_ATTRIBUTE_CHOICE, 0, (const char *const[]) {        \
            __VA_ARGS__, NULL                                                                      \
        }                                                                                          \
    }
#define ATTRIBUTES(...) ((const rig_attribute[]){__VA_ARGS__, {0}})

// ---- For shape rules: each is true, or says what was found and what was needed ----------------

static inline bool give(int64_t shape[RIG_RANK], int64_t a, int64_t b, int64_t c, int64_t d) {
    memcpy(shape, (int64_t[]){a, b, c, d}, RIG_RANK * sizeof(int64_t));
    return true;
}

static inline bool give_like(int64_t shape[RIG_RANK], const rig_tensor *x) {
    memcpy(shape, x->shape, sizeof x->shape);
    return true;
}

static inline bool has_length(const rig_tensor *x, int axis, int64_t length, rig_why *why) {
    return x->shape[axis] == length ||
           rig_decline(why, "axis %d of %s is %" PRId64 " long, needs %" PRId64, axis, x->name,
                       x->shape[axis], length);
}

static inline bool has_shape(const rig_tensor *x, int64_t a, int64_t b, int64_t c, int64_t d,
                             rig_why *why) {
    return has_length(x, 0, a, why) && has_length(x, 1, b, why) && has_length(x, 2, c, why) &&
           has_length(x, 3, d, why);
}

static inline bool has_at_least(const rig_tensor *x, int axis, int64_t length, rig_why *why) {
    return x->shape[axis] >= length ||
           rig_decline(why, "axis %d of %s is %" PRId64 " long, needs at least %" PRId64, axis,
                       x->name, x->shape[axis], length);
}

static inline bool fills(const rig_tensor *x, int axis, int64_t length, rig_why *why) {
    return rig_divides(x->shape[axis], length) ||
           rig_decline(why, "axis %d of %s is %" PRId64 " long, needs a divisor of %" PRId64, axis,
                       x->name, x->shape[axis], length);
}

static inline bool fills_batch(const rig_tensor *x, const rig_tensor *batch, rig_why *why) {
    return fills(x, 2, batch->shape[2], why) && fills(x, 3, batch->shape[3], why);
}

static inline bool has_type(const rig_tensor *x, rig_type type, rig_why *why) {
    return x->type == type || rig_decline(why, "%s is %s, needs %s", x->name,
                                          rig_formats[x->type]->name, rig_formats[type]->name);
}

static inline bool has_floats(const rig_tensor *x, rig_why *why) {
    return rig_is_float(x->type) || rig_decline(why, "%s is %s, needs f32, f16 or bf16", x->name,
                                                rig_formats[x->type]->name);
}

// Floats or quantised blocks, in packed rows.
static inline bool has_real_rows(const rig_tensor *x, rig_why *why) {
    if (rig_is_integer(x->type))
        return has_floats(x, why);
    return rig_has_packed_rows(x) || rig_decline(why, "%s needs packed rows", x->name);
}

static inline bool has_f32_rows(const rig_tensor *x, rig_why *why) {
    return has_type(x, RIG_TYPE_F32, why) && has_real_rows(x, why);
}

static inline bool is_vector(const rig_tensor *x, rig_type type, int64_t length, rig_why *why) {
    return has_type(x, type, why) && has_at_least(x, 0, length, why) &&
           (length == 0 || has_at_least(x, 1, 1, why)) &&
           (length == 0 || has_at_least(x, 2, 1, why)) &&
           (length == 0 || has_at_least(x, 3, 1, why));
}

static inline bool is_choice(int32_t kind, int32_t last, rig_why *why) {
    return (kind >= 0 && kind <= last) ||
           rig_decline(why, "kind is %d, needs 0 to %d", (int)kind, (int)last);
}

// ---- For references and cases -----------------------------------------------------------------

#define FORMS(...) ((const rig_op_form[]){__VA_ARGS__, {0}})

static const rig_row first_row = {0, 0, 0};
static const int row_lengths[] = {1, 7, 64, 1025};

static inline double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static inline double total(const double *values, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

// Row `i` of the matrix of `grouped` that serves matrix (j, k) of `batch`.
static inline rig_row grouped_row(const rig_tensor *grouped, int64_t i, const rig_tensor *batch,
                                  int64_t j, int64_t k) {
    return (rig_row){i, j / (batch->shape[2] / grouped->shape[2]),
                     k / (batch->shape[3] / grouped->shape[3])};
}

#endif
