// A stable merge sort in which no element waits for another. Each counts those of its group that go
// before it, and is stored at that rank. A task is a vector of elements.
//
// The first command groups the floats of a row, and compares each with every other. Later ones
// group the sorted runs that the last one left, and find the counts by binary search.
#include "drivers/et/kernels/folds.h"

enum { KEYS, INDICES, RANKS, BOUNDS, ONE, T, U, FOUND, PROBES, LIMIT, C0, C1, C2, C3, C4 };

enum { ITEM = 2 * sizeof(uint32_t) }; // a key and an index

typedef struct task {
    place row;
    range stretch; // the group of floats, or the run, that holds its elements
    uint64_t first;
} task;

INLINE task task_numbered(const et_command *command, uint64_t number, uint64_t stretch) {
    uint64_t count = command->params.sort.count, n_vectors = divide_up(stretch, LANES);
    uint64_t per_row = divide_up(count, stretch) * n_vectors;
    uint64_t start = number % per_row / n_vectors * stretch;
    return (task){row_numbered(command, number / per_row),
                  {start, smaller(start + stretch, count)},
                  start + number % n_vectors * LANES};
}

INLINE void in_lanes_of(const task *t) {
    in_lanes((1 << smaller(t->stretch.end - t->first, LANES)) - 1);
}

INLINE void number_lanes_from(vreg d, uint64_t first) {
    v_lane_numbers(d);
    v_set_bits(T, first);
    v_add_int(d, d, T);
}

// Other harts store to the same lines, so these go straight to L3.
static void store_at_ranks(const et_command *command, const task *t) {
    uint64_t kept = command->params.sort.kept, group = t->first / command->params.sort.group;
    uint64_t size = command->params.sort.is_last ? sizeof(uint32_t) : ITEM;
    uint64_t to = address_of(&command->dst, &t->row) + group * kept * size;
    v_set_bits(T, kept);
    v_below_unsigned(T, RANKS, T);
    v_set_bits(U, size);
    v_mul_int(RANKS, RANKS, U);
    in_lanes_of(t);
    where_nonzero(T);
    v_scatter(VIA_L3, 4, INDICES, RANKS, to + size - sizeof(uint32_t));
    if (size == ITEM)
        v_scatter(VIA_L3, 4, KEYS, RANKS, to);
    everywhere();
}

// ---- From floats to runs ----------------------------------------------------------------------

// Makes unsigned integers that sort as the floats do, since the chip compares subnormals as zeros.
// NaN goes last, and leaves room for a key plus one.
static void make_keys(float *values, uint64_t count, bool is_descending) {
    v_set_bits(ONE, 1);
    v_set_bits(C0, INT32_MAX);
    v_set_bits(C1, is_descending ? 0x80000000 : 0);
    v_set_bits(C2, 0x80000000);
    v_set_bits(C3, PLUS_INFINITY);
    v_set_bits(C4, UINT32_MAX - 1);
    FOR_EACH_OFFSET(at, count) {
        v_load(T, values + at);
        v_and(U, T, C0);
        v_xor(T, T, C1);
        v_shift_right_signed(T, T, 31);
        v_or(T, T, ONE);
        v_mul_int(T, T, U);
        v_add_int(T, T, C2);
        v_below_unsigned(U, C3, U);
        where_nonzero(U);
        v_move(T, C4);
        everywhere();
        v_store(T, values + at);
    }
}

// Takes one from RANKS for each key that is below BOUNDS.
INLINE void count_down(const float *key, const float *end) {
    _Pragma("GCC unroll 8") for (; key < end; key++) {
        v_broadcast(T, key);
        v_below_unsigned(T, T, BOUNDS);
        v_add_int(RANKS, RANKS, T);
    }
}

// A tie goes to the earlier element.
static void rank_among(const float *keys, uint64_t count, uint64_t first) {
    uint64_t end = smaller(first + LANES, count);
    v_zero(RANKS);
    v_set_bits(ONE, 1);
    v_load(KEYS, keys + first);
    v_add_int(BOUNDS, KEYS, ONE);
    count_down(keys, keys + first);
    for (uint64_t i = first; i < end; i++) {
        in_lanes(1 << (i - first));
        v_move(BOUNDS, KEYS);
        everywhere();
        count_down(keys + i, keys + i + 1);
    }
    count_down(keys + end, keys + count);
    v_set_bits(T, UINT32_MAX);
    v_mul_int(RANKS, RANKS, T);
}

void run_sort(hart *self, range tasks) {
    const et_command *command = self->command;
    const et_operand *x = &command->src[0];
    float *keys = self->own->rows[0];
    for (uint64_t number = tasks.first; number < tasks.end; number++) {
        task t = task_numbered(command, number, command->params.sort.group);
        uint64_t count = t.stretch.end - t.stretch.first;
        if (t.first >= t.stretch.end)
            continue;
        if (number == tasks.first || t.first == t.stretch.first) {
            load_floats(x, address_of(x, &t.row) + t.stretch.first * x->stride[0], count, keys);
            make_keys(keys, count, command->params.sort.is_descending);
        }
        rank_among(keys, count, t.first - t.stretch.first);
        number_lanes_from(INDICES, t.first);
        store_at_ranks(command, &t);
    }
}

// ---- From runs to longer runs -----------------------------------------------------------------

// Adds to RANKS the number of a run's keys that are below BOUNDS.
static void search(uint64_t run, uint64_t length) {
    uint64_t step = 1;
    while (2 * step <= length)
        step *= 2;
    v_zero(FOUND);
    v_set_bits(LIMIT, length + 1);
    for (; step > 0; step /= 2) {
        v_set_bits(T, step);
        v_add_int(PROBES, FOUND, T);
        v_below_unsigned(T, PROBES, LIMIT);
        where_nonzero(T);
        v_shift_left(U, PROBES, 3);
        v_gather(VIA_L3, 4, T, U, run - ITEM);
        v_below_unsigned(T, T, BOUNDS);
        where_nonzero(T);
        v_move(FOUND, PROBES);
        everywhere();
    }
    v_add_int(RANKS, RANKS, FOUND);
}

void run_merge(hart *self, range tasks) {
    const et_command *command = self->command;
    uint64_t length = command->params.sort.run, group = command->params.sort.group;
    for (uint64_t number = tasks.first; number < tasks.end; number++) {
        task t = task_numbered(command, number, length);
        if (t.first >= t.stretch.end)
            continue;
        uint64_t items = address_of(&command->src[0], &t.row), start = t.first / group * group;
        uint64_t end = smaller(start + group, command->params.sort.count);
        number_lanes_from(U, t.first);
        v_shift_left(U, U, 3);
        in_lanes_of(&t);
        v_gather(VIA_L3, 4, KEYS, U, items);
        v_gather(VIA_L3, 4, INDICES, U, items + sizeof(uint32_t));
        everywhere();
        number_lanes_from(RANKS, t.first - t.stretch.first);
        for (uint64_t other = start; other < end; other += length) {
            v_set_bits(T, other < t.stretch.first);
            v_add_int(BOUNDS, KEYS, T);
            if (other != t.stretch.first)
                search(items + other * ITEM, smaller(length, end - other));
        }
        store_at_ranks(command, &t);
    }
}
