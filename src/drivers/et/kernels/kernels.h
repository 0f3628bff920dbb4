// What the kernels share.
//
// The caches are not coherent, so every kernel keeps two rules. A hart stores through its caches
// only lines that are wholly its own, and stores anything else straight to L3. And it evicts what
// it has used of an operand that is marked ET_EVICTED. At a barrier, then, no cache holds a line
// that a later command conflicts with.
#ifndef ET_KERNELS_KERNELS_H
#define ET_KERNELS_KERNELS_H

#include "drivers/et/kernels/chip.h"

#define LOG2_E 1.44269504F
#define PLUS_INFINITY 0x7f800000U
#define MINUS_INFINITY 0xff800000U

typedef struct hart {
    const et_arguments *launch;
    const et_command *command;
    et_workspace *own;
    uint64_t shire_memory; // reached only through L2
    uint32_t shire, rank;  // the shire's number on the chip, and in the launch
    uint32_t local;        // its number in the shire
    uint32_t command_number;
    uint32_t failure; // its first, as in an et_status
} hart;

// An element of the result.
typedef struct place {
    uint64_t column, i, j, k;
} place;

typedef struct range {
    uint64_t first, end;
} range;

INLINE uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

INLINE uint64_t divide_up(uint64_t a, uint64_t b) {
    return (a + b - 1) / b;
}

INLINE range share_of(uint64_t count, uint64_t member, uint64_t n_members) {
    return (range){count * member / n_members, count * (member + 1) / n_members};
}

INLINE place row_numbered(const et_command *command, uint64_t row) {
    uint64_t matrix = row / command->shape[1];
    return (place){0, row % command->shape[1], matrix % command->shape[2],
                   matrix / command->shape[2]};
}

INLINE uint64_t row_address(const et_operand *x, uint64_t i, uint64_t j, uint64_t k) {
    return x->address + i * x->stride[1] + j * x->stride[2] + k * x->stride[3];
}

INLINE uint64_t address_of(const et_operand *x, const place *at) {
    return row_address(x, at->i, at->j, at->k) + at->column * x->stride[0];
}

INLINE uint64_t repeated_row_address(const et_operand *x, const place *at) {
    return row_address(x, at->i % x->shape[1], at->j % x->shape[2], at->k % x->shape[3]);
}

INLINE const uint32_t *table_of(const et_command *command) {
    return (const uint32_t *)((const char *)command + command->table_at);
}

// The hart carries on, because the others wait for it at barriers.
INLINE void note_failure(hart *self, et_failure failure) {
    if (self->failure == 0)
        self->failure = self->command_number * ET_FAILURE_KINDS + failure;
}

INLINE _Noreturn void leave(const hart *self) {
    if (self->failure == 0)
        leave_kernel(0);
    v_set_bits(0, self->failure);
    v_store_via(VIA_L3, 0, self->launch->status + offsetof(et_status, failure));
    fence();
    leave_kernel(-1);
}

// ---- barrier.c --------------------------------------------------------------------------------

// Every hart of the shire, or of the launch, must call these. They touch no vector register.
void shire_barrier(hart *self);
void chip_barrier(hart *self);

// ---- access.c ---------------------------------------------------------------------------------
//
// A buffer is a hart's own, and has room for a whole number of lines. What follows the last element
// is undefined.

void load_floats(const et_operand *x, uint64_t from, uint64_t count, float *buffer);
// In place, from the bits of `type` in each word.
void widen(et_type type, float *buffer, uint64_t count);
// `count` is at most ET_WIDE_TILE.
void store_floats(hart *self, uint64_t to, const float *values, uint64_t count);
int64_t load_index(const et_operand *x, uint64_t from);
// Every lane of a whole number of lines.
void fill(float *buffer, uint64_t count, uint32_t bits);

// Gives elements where they lie if they can be used so, and otherwise in `buffer`.
INLINE const float *borrow(const et_operand *x, uint64_t from, uint64_t count, float *buffer) {
    if (x->type == ET_F32 && x->stride[0] == sizeof(float) && x->caching != ET_BYPASSED &&
        count % ET_LINE_FLOATS == 0)
        return (const float *)from;
    load_floats(x, from, count, buffer);
    return buffer;
}

INLINE void give_back(const et_operand *x, const float *borrowed, uint64_t count,
                      const float *buffer) {
    if (x->caching == ET_EVICTED && borrowed != buffer)
        evict((uint64_t)borrowed, count * sizeof(float));
}

// ---- bytes.c, dequantize.c and quantize.c -----------------------------------------------------

// What load_floats() and store_floats() do with elements of one byte.
void load_bytes(const et_operand *x, uint64_t from, uint64_t count, float *buffer);
void store_bytes(hart *self, uint64_t to, const float *values, uint64_t count);

// Part of a row of ET_BLOCKS, in whole groups of 32. The load is from the command's first source,
// and may overwrite the second row buffer.
void load_blocks(hart *self, uint64_t row, uint64_t column, uint64_t count, float *buffer);
void store_blocks(const et_operand *dst, const place *to, const float *values, uint64_t count);

// Goes between scalar and vector accesses to one buffer, since the compiler takes a vector's for an
// access to its first byte.
INLINE void keep_order(void) {
    __asm__ volatile("" ::: "memory");
}

// ---- functions.c ------------------------------------------------------------------------------

// Lines of floats. With a step of 0, one line serves for all.
typedef struct lines {
    const float *at;
    uint64_t step;
} lines;

INLINE lines lines_at(const float *first) {
    return (lines){first, ET_LINE_FLOATS};
}

// A function of one operand ignores its step.
void apply(rig_fn fn, float *out, uint64_t count, const lines *a, const lines *b);

INLINE void apply_unary(rig_fn fn, float *out, uint64_t count, const float *a) {
    lines operand = lines_at(a);
    apply(fn, out, count, &operand, &operand);
}

// ---- finish.c ---------------------------------------------------------------------------------

// Where best to compute part of a row of the op's result: in dst itself, or failing that `buffer`.
float *room_for_result(const et_command *command, const place *at, uint64_t count, float *buffer);
// Takes up to a tile of a row of the op's result through the command's expression, and stores it.
void finish_tile(hart *self, const place *at, const float *result, uint64_t count);

// The same for any part of a row.
INLINE void finish(hart *self, const place *at, const float *result, uint64_t count) {
    place part = *at;
    for (uint64_t length; count > 0; count -= length, part.column += length, result += length) {
        length = smaller(count, self->command->tile);
        finish_tile(self, &part, result, length);
    }
}

// ---- The kernels ------------------------------------------------------------------------------

// Each is given this hart's tasks.
void run_elementwise(hart *self, range tasks);
void run_norm(hart *self, range rows);
void run_reduce(hart *self, range rows);
void run_cumsum(hart *self, range rows);
void run_solve_tri(hart *self, range tasks);
void run_sinkhorn(hart *self, range matrices);
void run_softmax(hart *self, range rows);
void run_rope(hart *self, range rows);
void run_image(hart *self, range tasks);
void run_ssm_conv(hart *self, range tasks);
void run_recurrence(hart *self, range values);
void run_reorder(hart *self, range bands);
void run_sort(hart *self, range tasks);
void run_merge(hart *self, range tasks);
void run_route(hart *self, range tasks);

// Each is given the shire's tasks, and all its harts must call it.
void run_matvec(hart *self, range tasks);
void run_matmul(hart *self, range tasks);
void run_matvec_id(hart *self, range tasks);
void run_experts(hart *self); // which counts its own

// One task of an iota.
void iota(uint64_t column, uint64_t count, float *buffer);
// One task of an unfold, as floats.
void unfold(const et_command *command, const place *at, uint64_t count, float *buffer);

#endif
