// What the host tells the kernels. Both compilers read this file, so it has fixed-width types only
// and gives every float as its bits.
//
// A launch runs a list of commands. Every hart walks the whole list and takes its share of each.
#ifndef RIG_DRIVERS_ET_COMMAND_H
#define RIG_DRIVERS_ET_COMMAND_H

#include "outrigger/core.h"

enum {
    ET_MAX_SHIRES = 32,
    ET_SHIRE_MINIONS = 32,
    ET_SHIRE_HARTS = 64,
    ET_LINE = 64, // bytes; the caches do not keep two copies of a line alike
    ET_LINE_FLOATS = 16,

    ET_MAX_TERMS = 32,
    ET_TILE = 256, // how many elements go through an expression at a time,
    ET_WIDE_TILE = 1024,
    ET_WIDE_TERMS = 3, // or that many if it has no more terms than this
    ET_SPAN = 2048,    // the most of a row that a hart holds at once

    ET_PANEL = 16,     // outputs that are computed together, and tokens on the tensor unit
    ET_MAX_STRIP = 16, // panels that are computed before their results are stored
};

// A hart's own memory. Nobody else touches it, so it is cached freely.
typedef struct et_workspace {
    float rows[2][ET_SPAN + ET_LINE_FLOATS];
    float narrowed[ET_WIDE_TILE];
    float terms[ET_MAX_TERMS * ET_TILE + ET_LINE_FLOATS];
} et_workspace;

typedef enum et_type {
    ET_F32, // also any 32 bits that are only moved
    ET_I32,
    ET_I64, // row numbers only
    ET_F16,
    ET_BF16,
    ET_BITS16,
    ET_F8,
    ET_BITS8,
    // A quantised type as a file has it, with the blocks along axis 0 or axis 1. That axis has a
    // stride of 0.
    ET_BLOCKS,
    ET_BLOCK_COLUMNS,
    // Weights in the layouts of panels.h.
    ET_PANELS_F32,
    ET_PANELS_F16,
    ET_PANELS_F8,
    ET_PANELS_QUANTISED,
} et_type;

static inline uint32_t et_element_size(et_type type) {
    return type < ET_F16 ? (type == ET_I64 ? 8 : 4) : type < ET_F8 ? 2 : 1;
}

// What becomes of the lines that a command touches.
typedef enum et_caching {
    ET_KEPT,     // nothing later in the launch conflicts with them
    ET_EVICTED,  // something does, so they leave L1 and L2 once they have been used
    ET_BYPASSED, // the command reads lines that it also writes, so it reads past the caches
} et_caching;

typedef struct et_operand {
    uint64_t address; // 0 if there is no such operand
    int64_t stride[RIG_RANK];
    uint32_t shape[RIG_RANK];
    uint8_t type;    // an et_type
    uint8_t caching; // an et_caching
    // If it is quantised: its rig_type, and that a block has 32 << block_shift elements.
    uint8_t format, block_shift;
    uint32_t block_size;
} et_operand;

// Sources and parameters are those of the op with the same name, unless it says otherwise.
typedef enum et_kernel {
    ET_MAP,
    ET_COPY,
    ET_GATHER,
    ET_IOTA,
    ET_UNFOLD, // the table is three rows of ET_PADDED(taps) words: offset, column and row
    ET_NORM,
    ET_REDUCE,
    ET_CUMSUM,
    ET_SOLVE_TRI,
    ET_SINKHORN,
    ET_SOFTMAX, // with ALiBi, the table has each head's slope
    ET_ROPE,    // the table is the rows below, each of ET_PADDED(pairs) words
    // x, w?: a pool, or a convolution a filter at a time. For a mean, the table is each column's
    // share and then each row's.
    ET_SLIDE,
    // The table has, for each tap across and then each tap down, every output's input and then
    // every output's weight. Then it has the input for each channel, and for each image.
    ET_RESIZE,
    ET_SSM_CONV, // each operand has its channels first
    // q, k, v, and more: gate, a, b, and the state as [keys, values, heads, sequences]. The result
    // and the arguments have their tokens first.
    ET_RECURRENCE,
    ET_REORDER,
    ET_SORT,      // groups of floats become sorted runs of pairs of a key and an index
    ET_MERGE,     // groups of such runs become longer ones
    ET_ROUTE,     // x, ids -> the rows of x by expert, as below
    ET_MATVEC,    // one row of F32 activations for each matrix; the table has the weights' levels
    ET_MATMUL,    // any number, each of which starts a line
    ET_MATVEC_ID, // w, x, ids, a row at a time
    ET_EXPERTS,   // w, and what ET_ROUTE gave
} et_kernel;

// ET_ROUTE gives words, and then from its `first_row` on the sorted rows. The first words say where
// each expert's rows start, then those of no expert, then their end. The rest say which row of the
// result each is for.
#define ET_STARTS(n_experts) ((n_experts) + 2)

enum {
    ET_ROPE_OFFSETS,     // of each pair's position
    ET_ROPE_FREQUENCIES, // in radians
    ET_ROPE_DIGITS,      // the same in 2^-32 turns, less whole turns
    ET_ROPE_REMAINDERS,  // what those leave out, in radians
    ET_ROPE_ROWS,
};

#define ET_PADDED(count) (((count) + ET_LINE_FLOATS - 1) / ET_LINE_FLOATS * ET_LINE_FLOATS)

typedef enum et_recurrence_kind {
    ET_DELTA,
    ET_MAMBA,
    ET_RWKV7,
    ET_GLA,
    ET_RWKV6
} et_recurrence_kind;

typedef union et_params {
    struct {
        uint32_t kind, eps, share; // each element's share of the mean
    } row;                         // ET_NORM and ET_REDUCE
    struct {
        uint32_t scale, softcap; // with a cap, the scale has been divided by it
    } score;
    struct {
        uint32_t n_steps, eps;
    } sinkhorn;
    struct {
        uint32_t first, n_pairs, is_normal_mode, gain;
    } rope;
    struct {
        int32_t stride[2], pad[2], reach[2]; // from the first tap to the last
    } window;
    struct {
        rig_window window;
        uint32_t group_filters, is_max;
    } slide;
    struct {
        uint32_t n_taps[2];
    } resize;
    struct {
        uint32_t task_tokens;
    } ssm_conv;
    struct {
        uint32_t kind, scale;
        uint32_t group; // neighbouring heads that share their q and k
    } recurrence;
    struct {
        uint32_t count, run, group; // elements in a row of the source, a run, and a group
        uint32_t kept;              // of each group
        uint32_t is_descending;
        uint32_t is_last; // there is one group, and only its indices are stored
    } sort;               // ET_SORT and ET_MERGE
    struct {
        uint32_t team; // how many harts share the sums of one panel
    } matvec;
    struct {
        uint32_t strip_panels, round_strips; // a shire unpacks a round of strips at a time
        uint32_t band_tiles;                 // sixteens of tokens
    } matmul;
    struct {
        uint32_t strip_panels, round_strips;
        uint32_t count, first_row;
    } experts; // and ET_ROUTE
} et_params;

typedef enum et_term_kind { ET_RESULT, ET_ARG, ET_NUMBER, ET_CALL } et_term_kind;

typedef struct et_term {
    uint8_t kind, fn, a, b; // as in a rig_term
    uint32_t number;
} et_term;

typedef struct et_command {
    uint64_t n_tasks;
    uint32_t size; // bytes from here to the next command
    uint8_t kernel;
    uint8_t waits;       // for every hart to finish the commands before it
    uint8_t is_reshaped; // dst has another shape than the result or is blocks, or there are rows
    uint8_t n_args;
    uint32_t shape[RIG_RANK];    // of the result
    uint32_t task_length;        // elements of a row, for the kernels that share rows out
    uint32_t n_terms, tile;      // ET_TILE or ET_WIDE_TILE
    uint32_t terms_at, table_at; // bytes from here; 0 if there is no table
    uint32_t n_more_operands;
    et_params params;
    _Alignas(ET_LINE) et_operand src[3];
    et_operand dst, rows;
    et_operand arg[];
} et_command;

enum { ET_MOST_MORE_OPERANDS = 5 };

// An op with state has these for its table: the new state, and then its sources after the third.
static inline et_operand *et_more_operands(const et_command *command) {
    return (et_operand *)((const char *)command + command->table_at);
}

// Short enough to travel inside the launch command.
typedef struct et_arguments {
    uint64_t commands;
    uint64_t status;         // an et_status
    uint64_t workspaces;     // an et_workspace for each hart
    uint64_t shire_memories; // shire_memory_size bytes for each shire
    uint64_t shire_memory_size;
    uint32_t n_commands, shire_mask, n_shires;
    uint8_t rank[ET_MAX_SHIRES]; // each shire's place among those in the mask
} et_arguments;

typedef enum et_failure {
    ET_BAD_INDEX = 1,
    ET_TENSOR_ERROR,
    ET_BARRIER_TIMEOUT,
} et_failure;

// All zero before a launch, and after one that succeeds.
typedef struct et_status {
    // Left by any hart that fails, since the firmware does not pass its result on: the number of
    // the command times ET_FAILURE_KINDS, plus an et_failure. Only the first word is read.
    uint32_t failure[ET_LINE / sizeof(uint32_t)];
    uint32_t arrivals; // shires at the barrier
} et_status;

enum { ET_FAILURE_KINDS = 4 };

#endif
