// The kernel IR: one thread's program as a list of instructions, which an emitter turns into a
// device's own language. It has 32-bit values, structured control flow and no pointers, so that
// even a weak compiler meets nothing unusual.
#ifndef RIG_GPU_KIR_KERNEL_H
#define RIG_GPU_KIR_KERNEL_H

#include "util/arena.h"

#include <stdint.h>

#define RIG_MAX_BINDINGS 20
#define RIG_MAX_SHARED_ARRAYS 8

// What a kernel may use beyond what every device has.
typedef enum rig_gpu_feature {
    RIG_GPU_HALF_UNPACKING = 1 << 0, // that keeps subnormals
    RIG_GPU_SHORT_STORES = 1 << 1,
    RIG_GPU_SUBGROUPS = 1 << 2, // of at least RIG_SMALLEST_SUBGROUP threads
    RIG_GPU_HALF_ARITHMETIC = 1 << 3,
    RIG_GPU_INTEGER_DOT = 1 << 4,
    RIG_GPU_MIXED_DOT = 1 << 5,
    RIG_GPU_MATRICES = 1 << 6, // square and cooperative, of F16 with F32 sums
    // These two are promises that a device makes for every kernel, if it is asked to.
    RIG_GPU_INFINITIES = 1 << 7, // and NaN
    RIG_GPU_HALF_SUBNORMALS = 1 << 8,
    RIG_GPU_TEXTURES = 1 << 9,
} rig_gpu_feature;

#define RIG_GPU_FEATURE_COUNT 10
#define RIG_SMALLEST_SUBGROUP 4

typedef enum rig_k_type {
    RIG_K_NOTHING,
    RIG_K_BOOL,
    RIG_K_WORD, // unsigned, except where an op says otherwise
    RIG_K_FLOAT,
    RIG_K_HALVES, // two F16
    RIG_K_QUAD,   // four words
    RIG_K_FLOATS, // four
    // Matrices, each held by a whole subgroup: two F16 factors, and the F32 sum of such products.
    RIG_K_MATRIX_A,
    RIG_K_MATRIX_B,
    RIG_K_MATRIX_C,
    RIG_K_TYPE_COUNT,
} rig_k_type;

// Operands are a, b, c and d, and n is the instruction's literal.
typedef enum rig_k_op {
    RIG_K_NONE,

    // Leaves have the same value throughout a thread, and may be used anywhere.
    RIG_K_CONSTANT, // with the bits of n, which for a matrix are 0
    RIG_K_METADATA, // word n of the launch's metadata
    RIG_K_GROUP,    // counted from the launch's first, however the launch is cut into dispatches
    RIG_K_THREAD,   // within its group
    RIG_K_SUBGROUP,
    RIG_K_SUBGROUP_COUNT,
    RIG_K_VARIABLE, // for GET and SET

    // On words or floats. ADD, MUL and FMA also take halves, and those, DIV and MAX four floats.
    RIG_K_ADD,
    RIG_K_SUB,
    RIG_K_MUL,
    RIG_K_DIV,
    RIG_K_MIN,
    RIG_K_MAX,
    RIG_K_LESS,
    RIG_K_EQUAL,
    RIG_K_SELECT, // a ? b : c

    // On words. AND and OR also take bools, and NOT takes only them.
    RIG_K_AND,
    RIG_K_OR,
    RIG_K_NOT,
    RIG_K_XOR,
    RIG_K_SHIFT_LEFT,
    RIG_K_SHIFT_RIGHT,
    RIG_K_MUL_HIGH,    // the top half of a * b
    RIG_K_SIGNED_BYTE, // bits b to b + 7 of a, with their sign extended
    RIG_K_DOT,         // of the four signed bytes of a and b
    RIG_K_MIXED_DOT,   // the same, but b's are unsigned

    // On floats.
    RIG_K_FMA,         // a * b + c, fused or not
    RIG_K_ROUNDED_ADD, // these three are never fused or reassociated
    RIG_K_ROUNDED_SUB,
    RIG_K_ROUNDED_MUL,
    RIG_K_ABS,
    RIG_K_SQRT,
    RIG_K_EXP,
    RIG_K_LOG,
    RIG_K_FLOOR,
    RIG_K_TRUNC,
    RIG_K_ROUND_EVEN,

    RIG_K_BITCAST,     // between a word and a float or halves, or a quad and four floats
    RIG_K_TO_FLOAT,    // from a signed word
    RIG_K_TO_WORD,     // signed, by truncation
    RIG_K_UNPACK_HALF, // half n of word a, as a float
    RIG_K_PACK_HALVES, // floats a and b as a word, rounded either way
    RIG_K_MAKE_QUAD,
    RIG_K_PART, // word n of quad a, or half n of halves as a float

    RIG_K_GET,
    RIG_K_SET, // variable a becomes b

    // Element a of binding n, counting in what is loaded or stored: words, quads or 16 bits.
    RIG_K_LOAD,
    RIG_K_STORE,
    RIG_K_STORE_SHORT,
    RIG_K_ATOMIC_AND,
    RIG_K_ATOMIC_OR,
    // Element a of shared array n.
    RIG_K_LOAD_SHARED,
    RIG_K_STORE_SHARED,

    RIG_K_FETCH,       // quad a of binding n, through the texture cache
    RIG_K_READ_TEXEL,  // the floats at column a, row b and layer c of texture n; zeros if a is -1
    RIG_K_WRITE_TEXEL, // those become d

    // Every thread of the group must reach these.
    RIG_K_BARRIER, // orders shared memory
    RIG_K_SUBGROUP_SUM,
    RIG_K_SUBGROUP_MAX,
    RIG_K_SUBGROUP_ELECT, // true in one thread of each subgroup

    // Every thread of the subgroup must reach these, with the same operands. A matrix starts at
    // quad a. Its rows are b quads apart, or its columns are if the constant c is 1.
    RIG_K_LOAD_MATRIX,         // from binding n
    RIG_K_LOAD_SHARED_MATRIX,  // from shared array n
    RIG_K_STORE_SHARED_MATRIX, // d
    RIG_K_MATRIX_MAD,          // a * b + c

    // A value made between one of these and its END is not used after that END.
    RIG_K_IF,
    RIG_K_LOOP, // gives a, a + c, ... while below b
    RIG_K_END,  // of a
    RIG_K_OP_COUNT,
} rig_k_op;

// The number of the instruction that gives a value. 0 is no value.
typedef uint32_t rig_val;

typedef struct rig_instruction {
    uint8_t op;   // a rig_k_op
    uint8_t type; // a rig_k_type
    rig_val in[4];
    uint32_t literal;
} rig_instruction;

typedef struct rig_shared_array {
    rig_k_type type; // word or quad
    uint32_t length;
} rig_shared_array;

// A zeroed one is empty and ready. Once memory has run out, which sets arena.failed, building goes
// on harmlessly and every new value is 0.
typedef struct rig_kernel {
    const char *name;
    const struct rig_recipe *recipe; // what a schedule is building; emitters have no use for it
    uint32_t n_threads;              // in a group
    uint32_t n_metadata_words;       // a multiple of 4
    uint32_t n_bindings, written_bindings;       // the second has a bit for each
    uint32_t texture_bindings, fetched_bindings; // likewise
    uint32_t features;
    uint32_t matrix_side;
    bool is_compact; // its loops are not to be unrolled
    bool is_frugal;  // its metadata is to be loaded where it is used, and not kept in registers
    uint32_t n_shared;
    rig_shared_array shared[RIG_MAX_SHARED_ARRAYS];

    rig_instruction *instructions;
    uint32_t n_instructions;
    rig_val *leaves;
    int n_leaves;
    rig_arena arena;
} rig_kernel;

// Appends an instruction, unless an earlier value is known to equal it.
rig_val rig_kernel_add(rig_kernel *kernel, rig_instruction instruction);
const rig_instruction *rig_kernel_at(const rig_kernel *kernel, rig_val value);

// Returns the new array's number.
uint32_t rig_kernel_share(rig_kernel *kernel, rig_k_type type, uint32_t length);
size_t rig_kernel_shared_size(const rig_kernel *kernel);

void rig_kernel_free(rig_kernel *kernel);

static inline bool rig_is_leaf(rig_k_op op) {
    return op >= RIG_K_CONSTANT && op <= RIG_K_VARIABLE;
}

#endif
