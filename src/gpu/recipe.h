// All that a kernel's code depends on, and so its key in the cache. Sizes, strides, addresses
// and an expression's numbers are not here but in a launch's metadata, so one kernel serves every
// token count, KV length and scale.
#ifndef RIG_GPU_RECIPE_H
#define RIG_GPU_RECIPE_H

#include "gpu/kir/kernel.h"
#include "outrigger/driver.h"

// An operand is one of the values below, plus an index for a source or an argument. Schedules give
// them names of their own.
typedef int rig_operand_id;
enum {
    RIG_SRC,
    RIG_ARG = RIG_SRC + 7,
    RIG_DST = RIG_ARG + RIG_MAX_ARGS,
    RIG_EXTRA_DST,
    RIG_ROWS,
    RIG_EXTRA,  // a table from the host, or what one of a node's launches hands to the next
    RIG_STATUS, // where a bad index is reported
    // These two are only shapes.
    RIG_RESULT,
    RIG_GRID,
    RIG_OPERAND_COUNT,
};

typedef struct rig_operand_form {
    uint8_t record; // its place in the metadata, from 1; 0 if there is no such operand
    uint8_t binding;
    uint8_t type;          // a rig_type
    uint8_t layout, scope; // a rig_tensor_layout and a rig_scope
    bool is_packed;        // as packing.h lays a weight out
    bool is_aligned;       // its rows are whole quads of packed floats
    bool is_fetched;       // its quads come through the texture cache
    bool wraps;            // an argument that repeats along an axis longer than 1
} rig_operand_form;

typedef enum rig_matmul_arithmetic {
    RIG_IN_F32,
    RIG_IN_F16,
    RIG_IN_INT8,
    RIG_IN_VECTORS, // of four F32, so each sum is kept in four parts; only without shared memory
    RIG_IN_MATRICES,
} rig_matmul_arithmetic;

// A group is `lanes` threads side by side along the weight's rows, `slices` times over. Each slice
// takes its share of the sum. In matrices a group is instead `lanes` by `slices` subgroups, along
// the rows and the tokens, and those counts are the whole group's.
typedef struct rig_matmul_tile {
    uint16_t lanes, slices;
    uint16_t rows, tokens; // for each thread
    uint16_t depth;        // runs of 32 activations held in shared memory; 0 reads them in place
    uint16_t arithmetic;   // a rig_matmul_arithmetic
} rig_matmul_tile;

// True for a GEMM tile, and false for a GEMV.
static inline bool rig_is_tiled(const rig_matmul_tile *tile) {
    return tile->depth > 0 || tile->arithmetic == RIG_IN_VECTORS;
}

static inline int64_t rig_rows_of_group(const rig_matmul_tile *tile) {
    return (int64_t)tile->rows * (tile->arithmetic == RIG_IN_MATRICES ? 1 : tile->lanes);
}

typedef struct rig_schedule {
    const char *name;
    void (*write)(rig_kernel *kernel); // NULL for the driver's library
} rig_schedule;

// Compared as bytes, so it starts zeroed.
typedef struct rig_recipe {
    const rig_schedule *schedule;
    uint32_t features; // that it may use
    uint32_t n_threads;
    uint8_t n_records, n_bindings;
    uint8_t matrix_side, matrix_threads; // as in the limits, if it uses matrices
    bool is_compact;                     // short code matters more than the last of the speed
    bool is_frugal;                      // a thread has only 64 registers
    bool reshapes;                       // the store counts elements off in dst's own shape

    // What each of these means, if anything, is up to the schedule.
    uint8_t op, kind;
    bool is_ragged, is_capped, is_sloped, is_cooperative, has_key_gates;
    bool is_long; // a thread adds up too many terms for one F32 sum
    rig_matmul_tile tile;
    uint32_t head_size;

    rig_operand_form operands[RIG_OPERAND_COUNT];
    uint16_t n_terms, n_term_numbers;
    rig_term terms[RIG_MAX_TERMS]; // a number's `a` is its place among those
} rig_recipe;

// A launch's metadata is some numbers, a record for each operand, and the expression's numbers.
enum {
    RIG_GROUP_COUNT,
    RIG_NODE_NUMBER,
    RIG_DST_ROW_COUNT,
    RIG_OWN_NUMBERS,
    RIG_NUMBER_COUNT = 12
};

typedef struct rig_record {
    uint32_t shape[RIG_RANK];
    uint32_t stride[RIG_RANK]; // bytes; 0 where an input's axis of 1 is to repeat
    // n / shape[i] is (n + the top half of n * reciprocal[i]) >> byte i of `shifts`.
    uint32_t reciprocal[RIG_RANK], shifts;
    uint32_t count;
    uint32_t offset; // bytes into its binding
    uint32_t limit;  // the last word of that binding that is its own
} rig_record;

static inline uint32_t rig_first_term_number(const rig_recipe *recipe) {
    return RIG_NUMBER_COUNT + recipe->n_records * (uint32_t)(sizeof(rig_record) / 4);
}

static inline uint32_t rig_metadata_words(const rig_recipe *recipe) {
    return rig_first_term_number(recipe) + (recipe->n_term_numbers + 3U) / 4 * 4;
}

// Fills an empty kernel, which borrows the recipe.
void rig_write_kernel(const rig_recipe *recipe, rig_kernel *kernel);

#endif
