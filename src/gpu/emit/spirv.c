#include "gpu/emit/spirv.h"

#include "gpu/emit/spirv_module.h"
#include "gpu/emit/spirv_numbers.h"

// The ways of looking at a binding, each of which is a variable of its own.
typedef enum view { SHORTS, WORDS, QUADS, VIEW_COUNT } view;

// The ids that an instruction of ours became. Only a branch or a loop has more than its value.
typedef struct ids {
    uint32_t value, merge, header, counter;
} ids;

typedef struct emitter {
    rig_spirv_module module;
    const rig_kernel *kernel;
    ids *of;
    uint32_t glsl, types[RIG_K_TYPE_COUNT];
    uint32_t metadata, views[RIG_MAX_BINDINGS][VIEW_COUNT], shared[RIG_MAX_SHARED_ARRAYS];
    uint32_t inputs[4], n_inputs;
} emitter;

#define PUT(e, ...) rig_spirv_put(&(e)->module, SPV_CODE, SPV(__VA_ARGS__))
#define VALUE(e, ...) rig_spirv_value(&(e)->module, SPV_CODE, SPV(__VA_ARGS__))
#define DECLARE(e, ...) rig_spirv_declare(&(e)->module, SPV(__VA_ARGS__))
// For a type that is to have decorations of its own.
#define DECLARE_ANEW(e, ...) rig_spirv_value(&(e)->module, SPV_DECLARATIONS, SPV(__VA_ARGS__))
#define DECORATE(e, ...) rig_spirv_put(&(e)->module, SPV_DECORATIONS, SPV(__VA_ARGS__))
#define HEAD(e, ...) rig_spirv_put(&(e)->module, SPV_HEADER, SPV(__VA_ARGS__))

// The ops that are one instruction, by the type of their first operand. Halves and matrices count
// as floats.
enum { GLSL = 1 << 15 };
static const struct {
    uint16_t on_words, on_floats, on_bools;
} simple_ops[RIG_K_OP_COUNT] = {
    [RIG_K_ADD] = {OP_I_ADD, OP_F_ADD, 0},
    [RIG_K_SUB] = {OP_I_SUB, OP_F_SUB, 0},
    [RIG_K_MUL] = {OP_I_MUL, OP_F_MUL, 0},
    [RIG_K_DIV] = {OP_U_DIV, OP_F_DIV, 0},
    [RIG_K_MIN] = {GLSL | GLSL_U_MIN, GLSL | GLSL_F_MIN, 0},
    [RIG_K_MAX] = {GLSL | GLSL_U_MAX, GLSL | GLSL_F_MAX, 0},
    [RIG_K_LESS] = {OP_U_LESS_THAN, OP_F_ORD_LESS_THAN, 0},
    [RIG_K_EQUAL] = {OP_I_EQUAL, OP_F_ORD_EQUAL, 0},
    [RIG_K_SELECT] = {0, 0, OP_SELECT},
    [RIG_K_AND] = {OP_BITWISE_AND, 0, OP_LOGICAL_AND},
    [RIG_K_OR] = {OP_BITWISE_OR, 0, OP_LOGICAL_OR},
    [RIG_K_NOT] = {0, 0, OP_LOGICAL_NOT},
    [RIG_K_XOR] = {OP_BITWISE_XOR, 0, 0},
    [RIG_K_SHIFT_LEFT] = {OP_SHIFT_LEFT_LOGICAL, 0, 0},
    [RIG_K_SHIFT_RIGHT] = {OP_SHIFT_RIGHT_LOGICAL, 0, 0},
    [RIG_K_FMA] = {0, GLSL | GLSL_FMA, 0},
    [RIG_K_ROUNDED_ADD] = {0, OP_F_ADD, 0},
    [RIG_K_ROUNDED_SUB] = {0, OP_F_SUB, 0},
    [RIG_K_ROUNDED_MUL] = {0, OP_F_MUL, 0},
    [RIG_K_ABS] = {0, GLSL | GLSL_F_ABS, 0},
    [RIG_K_SQRT] = {0, GLSL | GLSL_SQRT, 0},
    [RIG_K_EXP] = {0, GLSL | GLSL_EXP, 0},
    [RIG_K_LOG] = {0, GLSL | GLSL_LOG, 0},
    [RIG_K_FLOOR] = {0, GLSL | GLSL_FLOOR, 0},
    [RIG_K_TRUNC] = {0, GLSL | GLSL_TRUNC, 0},
    [RIG_K_ROUND_EVEN] = {0, GLSL | GLSL_ROUND_EVEN, 0},
    [RIG_K_BITCAST] = {OP_BITCAST, OP_BITCAST, 0},
    [RIG_K_TO_FLOAT] = {OP_CONVERT_S_TO_F, 0, 0},
    [RIG_K_TO_WORD] = {0, OP_CONVERT_F_TO_S, 0},
    [RIG_K_MAKE_QUAD] = {OP_COMPOSITE_CONSTRUCT, 0, 0},
    [RIG_K_MATRIX_MAD] = {0, OP_MATRIX_MAD, 0},
    [RIG_K_GET] = {OP_LOAD, OP_LOAD, OP_LOAD},
};

// ---- Declarations -----------------------------------------------------------------------------

static uint32_t constant(emitter *e, uint32_t n) {
    return DECLARE(e, OP_CONSTANT, e->types[RIG_K_WORD], n);
}

static uint32_t pointer_to(emitter *e, uint32_t storage, uint32_t type) {
    return DECLARE(e, OP_TYPE_POINTER, storage, type);
}

static uint32_t global(emitter *e, uint32_t storage, uint32_t type) {
    uint32_t pointer = pointer_to(e, storage, type);
    return DECLARE_ANEW(e, OP_VARIABLE, pointer, storage);
}

static uint32_t local(emitter *e, uint32_t type) {
    uint32_t pointer = pointer_to(e, IN_FUNCTION, type);
    return rig_spirv_value(&e->module, SPV_VARIABLES, SPV(OP_VARIABLE, pointer, IN_FUNCTION));
}

static uint32_t block_of(emitter *e, uint32_t member, uint32_t decoration) {
    uint32_t block = DECLARE_ANEW(e, OP_TYPE_STRUCT, member);
    DECORATE(e, OP_DECORATE, block, decoration);
    DECORATE(e, OP_MEMBER_DECORATE, block, 0, AS_OFFSET, 0);
    return block;
}

static uint32_t descriptor(emitter *e, uint32_t storage, uint32_t block, uint32_t binding) {
    uint32_t variable = global(e, storage, block);
    DECORATE(e, OP_DECORATE, variable, AS_DESCRIPTOR_SET, 0);
    DECORATE(e, OP_DECORATE, variable, AS_BINDING, binding);
    return variable;
}

// Every device that has these features has Vulkan 1.1.
static bool is_later_version(const emitter *e) {
    return e->kernel->features & ~RIG_GPU_HALF_UNPACKING;
}

// Matrices come only with Vulkan's memory model, in which a barrier orders just the accesses that
// are marked as shared with other threads.
static bool has_matrices(const emitter *e) {
    return e->kernel->features & RIG_GPU_MATRICES;
}

static uint32_t storage_of_bindings(const emitter *e) {
    return is_later_version(e) ? IN_STORAGE_BUFFER : IN_UNIFORM;
}

static uint32_t viewed_type(emitter *e, view as) {
    return as == SHORTS ? DECLARE(e, OP_TYPE_INT, 16, 0)
                        : e->types[as == QUADS ? RIG_K_QUAD : RIG_K_WORD];
}

static uint32_t declare_view(emitter *e, uint32_t binding, view as) {
    static const uint32_t strides[] = {[SHORTS] = 2, [WORDS] = 4, [QUADS] = 16};
    uint32_t element = viewed_type(e, as);
    uint32_t array = DECLARE_ANEW(e, OP_TYPE_RUNTIME_ARRAY, element);
    DECORATE(e, OP_DECORATE, array, AS_ARRAY_STRIDE, strides[as]);
    uint32_t block = block_of(e, array, is_later_version(e) ? AS_BLOCK : AS_BUFFER_BLOCK);
    if (!(e->kernel->written_bindings >> binding & 1))
        DECORATE(e, OP_MEMBER_DECORATE, block, 0, AS_NON_WRITABLE);
    return descriptor(e, storage_of_bindings(e), block, binding + 1);
}

static void declare_types(emitter *e) {
    e->types[RIG_K_NOTHING] = DECLARE(e, OP_TYPE_VOID);
    e->types[RIG_K_BOOL] = DECLARE(e, OP_TYPE_BOOL);
    e->types[RIG_K_WORD] = DECLARE(e, OP_TYPE_INT, 32, 0);
    e->types[RIG_K_FLOAT] = DECLARE(e, OP_TYPE_FLOAT, 32);
    e->types[RIG_K_QUAD] = DECLARE(e, OP_TYPE_VECTOR, e->types[RIG_K_WORD], 4);
    e->types[RIG_K_FLOATS] = DECLARE(e, OP_TYPE_VECTOR, e->types[RIG_K_FLOAT], 4);
    if (e->kernel->features & RIG_GPU_HALF_ARITHMETIC) {
        uint32_t half = DECLARE(e, OP_TYPE_FLOAT, 16);
        e->types[RIG_K_HALVES] = DECLARE(e, OP_TYPE_VECTOR, half, 2);
        for (uint32_t use = 0; use < 3 && has_matrices(e); use++) {
            uint32_t scope = constant(e, SCOPE_SUBGROUP),
                     side = constant(e, e->kernel->matrix_side);
            e->types[RIG_K_MATRIX_A + use] =
                DECLARE(e, OP_TYPE_MATRIX, use < 2 ? half : e->types[RIG_K_FLOAT], scope, side,
                        side, constant(e, use));
        }
    }
}

static void declare_memory(emitter *e) {
    uint32_t length = constant(e, e->kernel->n_metadata_words / 4);
    uint32_t quads = DECLARE_ANEW(e, OP_TYPE_ARRAY, e->types[RIG_K_QUAD], length);
    DECORATE(e, OP_DECORATE, quads, AS_ARRAY_STRIDE, 16);
    e->metadata = descriptor(e, IN_UNIFORM, block_of(e, quads, AS_BLOCK), 0);
    for (uint32_t i = 0; i < e->kernel->n_shared; i++) {
        const rig_shared_array *array = &e->kernel->shared[i];
        length = constant(e, array->length);
        e->shared[i] =
            global(e, IN_WORKGROUP, DECLARE_ANEW(e, OP_TYPE_ARRAY, e->types[array->type], length));
    }
}

static void put_header(emitter *e, uint32_t function, uint32_t promises) {
    static const struct {
        uint32_t features, capabilities[2];
        const char *extension;
    } needs[] = {
        {RIG_GPU_SHORT_STORES, {CAN_16_BIT_STORAGE}, NULL},
        {RIG_GPU_SUBGROUPS, {CAN_GROUP, CAN_GROUP_ARITHMETIC}, NULL},
        {RIG_GPU_HALF_ARITHMETIC, {CAN_FLOAT16}, NULL},
        {RIG_GPU_INTEGER_DOT | RIG_GPU_MIXED_DOT,
         {CAN_DOT, CAN_PACKED_DOT_INPUT},
         "SPV_KHR_integer_dot_product"},
        {RIG_GPU_MATRICES, {CAN_MATRICES}, "SPV_KHR_cooperative_matrix"},
        {RIG_GPU_MATRICES,
         {CAN_VULKAN_MEMORY_MODEL, CAN_DEVICE_SCOPE},
         "SPV_KHR_vulkan_memory_model"},
        {RIG_GPU_INFINITIES, {CAN_KEEP_INFINITIES}, NULL},
        {RIG_GPU_HALF_SUBNORMALS, {CAN_KEEP_SUBNORMALS}, NULL},
        {RIG_GPU_INFINITIES | RIG_GPU_HALF_SUBNORMALS, {0}, "SPV_KHR_float_controls"},
    };
    enum { N_NEEDS = sizeof needs / sizeof *needs };
    const rig_spirv_words nothing = {NULL, 0};
    uint32_t features = e->kernel->features | promises;
    HEAD(e, OP_CAPABILITY, CAN_SHADER);
    for (int i = 0; i < 2 * N_NEEDS; i++)
        if (features & needs[i / 2].features && needs[i / 2].capabilities[i % 2])
            HEAD(e, OP_CAPABILITY, needs[i / 2].capabilities[i % 2]);
    for (int i = 0; i < N_NEEDS; i++)
        if (features & needs[i].features && needs[i].extension)
            rig_spirv_put_named(&e->module, SPV(OP_EXTENSION), needs[i].extension, nothing);
    rig_spirv_put_named(&e->module, SPV(OP_EXT_INST_IMPORT, e->glsl), "GLSL.std.450", nothing);
    HEAD(e, OP_MEMORY_MODEL, MODEL_LOGICAL, has_matrices(e) ? MODEL_VULKAN : MODEL_GLSL450);
    rig_spirv_put_named(&e->module, SPV(OP_ENTRY_POINT, MODEL_COMPUTE, function), "main",
                        (rig_spirv_words){e->inputs, e->n_inputs});
    HEAD(e, OP_EXECUTION_MODE, function, MODE_LOCAL_SIZE, e->kernel->n_threads, 1, 1);
    if (features & RIG_GPU_INFINITIES)
        HEAD(e, OP_EXECUTION_MODE, function, MODE_KEEP_INFINITIES, 32);
    if (features & RIG_GPU_HALF_SUBNORMALS)
        HEAD(e, OP_EXECUTION_MODE, function, MODE_KEEP_SUBNORMALS, 16);
    rig_spirv_put_named(&e->module, SPV(OP_NAME, function), e->kernel->name, nothing);
}

// ---- Leaves -----------------------------------------------------------------------------------

// Of a vector, its first word.
static uint32_t read_built_in(emitter *e, uint32_t built_in, bool is_vector) {
    uint32_t word = e->types[RIG_K_WORD];
    uint32_t type = is_vector ? DECLARE(e, OP_TYPE_VECTOR, word, 3) : word;
    uint32_t input = e->inputs[e->n_inputs++] = global(e, IN_INPUT, type);
    DECORATE(e, OP_DECORATE, input, AS_BUILT_IN, built_in);
    uint32_t value = VALUE(e, OP_LOAD, type, input);
    return is_vector ? VALUE(e, OP_COMPOSITE_EXTRACT, word, value, 0) : value;
}

static uint32_t read_group(emitter *e) {
    uint32_t word = e->types[RIG_K_WORD], zero = constant(e, 0);
    uint32_t pushed = global(e, IN_PUSH_CONSTANT, block_of(e, word, AS_BLOCK));
    uint32_t pointer = pointer_to(e, IN_PUSH_CONSTANT, word);
    uint32_t place = VALUE(e, OP_ACCESS_CHAIN, pointer, pushed, zero);
    uint32_t first = VALUE(e, OP_LOAD, word, place);
    uint32_t group = read_built_in(e, BUILT_IN_WORKGROUP_ID, true);
    return VALUE(e, OP_I_ADD, word, first, group);
}

static uint32_t read_metadata(emitter *e, uint32_t n) {
    uint32_t word = e->types[RIG_K_WORD], pointer = pointer_to(e, IN_UNIFORM, word);
    uint32_t zero = constant(e, 0), quad = constant(e, n / 4), part = constant(e, n % 4);
    uint32_t place = VALUE(e, OP_ACCESS_CHAIN, pointer, e->metadata, zero, quad, part);
    return VALUE(e, OP_LOAD, word, place);
}

static uint32_t emit_leaf(emitter *e, const rig_instruction *leaf) {
    switch (leaf->op) {
    case RIG_K_CONSTANT:
        if (leaf->type == RIG_K_MATRIX_C)
            return DECLARE(e, OP_CONSTANT_COMPOSITE, e->types[leaf->type],
                           DECLARE(e, OP_CONSTANT, e->types[RIG_K_FLOAT], 0));
        return DECLARE(e, OP_CONSTANT, e->types[leaf->type], leaf->literal);
    case RIG_K_METADATA:
        return read_metadata(e, leaf->literal);
    case RIG_K_GROUP:
        return read_group(e);
    case RIG_K_THREAD:
        return read_built_in(e, BUILT_IN_LOCAL_INVOCATION_ID, true);
    case RIG_K_SUBGROUP:
        return read_built_in(e, BUILT_IN_SUBGROUP_ID, false);
    case RIG_K_SUBGROUP_COUNT:
        return read_built_in(e, BUILT_IN_NUM_SUBGROUPS, false);
    default:
        return local(e, e->types[leaf->type]);
    }
}

// ---- Instructions -----------------------------------------------------------------------------

static uint32_t operand(const emitter *e, const rig_instruction *instruction, int i) {
    return e->of[instruction->in[i]].value;
}

static uint32_t emit_simple(emitter *e, const rig_instruction *instruction) {
    rig_k_type on = rig_kernel_at(e->kernel, instruction->in[0])->type;
    uint32_t opcode = on == RIG_K_WORD   ? simple_ops[instruction->op].on_words
                      : on == RIG_K_BOOL ? simple_ops[instruction->op].on_bools
                                         : simple_ops[instruction->op].on_floats;
    uint32_t words[8] = {opcode & GLSL ? OP_EXT_INST : opcode, e->types[instruction->type], e->glsl,
                         opcode & ~GLSL};
    uint32_t count = opcode & GLSL ? 4 : 2;
    for (int i = 0; i < 4 && instruction->in[i]; i++)
        words[count++] = operand(e, instruction, i);
    uint32_t value = rig_spirv_value(&e->module, SPV_CODE, (rig_spirv_words){words, count});
    if (instruction->op >= RIG_K_ROUNDED_ADD && instruction->op <= RIG_K_ROUNDED_MUL)
        DECORATE(e, OP_DECORATE, value, AS_NO_CONTRACTION);
    return value;
}

static uint32_t place_in_binding(emitter *e, const rig_instruction *access, view as) {
    uint32_t *variable = &e->views[access->literal][as];
    if (!*variable)
        *variable = declare_view(e, access->literal, as);
    uint32_t pointer = pointer_to(e, storage_of_bindings(e), viewed_type(e, as)),
             zero = constant(e, 0);
    return VALUE(e, OP_ACCESS_CHAIN, pointer, *variable, zero, operand(e, access, 0));
}

static uint32_t place_in_shared(emitter *e, const rig_instruction *access) {
    uint32_t type = e->types[e->kernel->shared[access->literal].type];
    uint32_t pointer = pointer_to(e, IN_WORKGROUP, type);
    return VALUE(e, OP_ACCESS_CHAIN, pointer, e->shared[access->literal], operand(e, access, 0));
}

static uint32_t emit_access(emitter *e, const rig_instruction *access) {
    rig_k_op op = access->op;
    rig_k_type moved = (op == RIG_K_STORE ? rig_kernel_at(e->kernel, access->in[1]) : access)->type;
    view as = op == RIG_K_STORE_SHORT ? SHORTS : moved == RIG_K_QUAD ? QUADS : WORDS;
    uint32_t place =
        op >= RIG_K_LOAD_SHARED ? place_in_shared(e, access) : place_in_binding(e, access, as);
    uint32_t stored = operand(e, access, 1);
    uint32_t sharing =
        op >= RIG_K_LOAD_SHARED && has_matrices(e) ? ACCESS_NON_PRIVATE : ACCESS_PRIVATE;
    if (op == RIG_K_LOAD || op == RIG_K_LOAD_SHARED)
        return sharing ? VALUE(e, OP_LOAD, e->types[access->type], place, sharing)
                       : VALUE(e, OP_LOAD, e->types[access->type], place);
    if (op == RIG_K_ATOMIC_AND || op == RIG_K_ATOMIC_OR) {
        uint32_t scope = constant(e, SCOPE_DEVICE);
        uint32_t order = constant(e, ORDER_RELAXED);
        return VALUE(e, op == RIG_K_ATOMIC_AND ? OP_ATOMIC_AND : OP_ATOMIC_OR, e->types[RIG_K_WORD],
                     place, scope, order, stored);
    }
    if (as == SHORTS)
        stored = VALUE(e, OP_U_CONVERT, viewed_type(e, SHORTS), stored);
    if (sharing)
        PUT(e, OP_STORE, place, stored, sharing);
    else
        PUT(e, OP_STORE, place, stored);
    return 0;
}

static uint32_t emit_matrix_access(emitter *e, const rig_instruction *access) {
    bool is_shared = access->op != RIG_K_LOAD_MATRIX;
    uint32_t place = is_shared ? place_in_shared(e, access) : place_in_binding(e, access, QUADS);
    uint32_t stride = operand(e, access, 1), order = operand(e, access, 2);
    uint32_t sharing = is_shared ? ACCESS_NON_PRIVATE : ACCESS_PRIVATE;
    if (!is_shared) // unused, but Khronos's validation layer sees no read in a matrix's load
        VALUE(e, OP_LOAD, e->types[RIG_K_QUAD], place);
    if (access->op != RIG_K_STORE_SHARED_MATRIX)
        return VALUE(e, OP_MATRIX_LOAD, e->types[access->type], place, order, stride, sharing);
    PUT(e, OP_MATRIX_STORE, place, operand(e, access, 3), order, stride, sharing);
    return 0;
}

static uint32_t emit_collective(emitter *e, const rig_instruction *instruction) {
    uint32_t type = e->types[instruction->type];
    if (instruction->op == RIG_K_BARRIER) {
        uint32_t scope = constant(e, SCOPE_WORKGROUP);
        uint32_t order =
            ORDER_WORKGROUP_MEMORY | (has_matrices(e) ? ORDER_AVAILABLE_AND_VISIBLE : 0);
        PUT(e, OP_CONTROL_BARRIER, scope, scope, constant(e, order));
        return 0;
    }
    uint32_t scope = constant(e, SCOPE_SUBGROUP);
    if (instruction->op == RIG_K_SUBGROUP_ELECT)
        return VALUE(e, OP_GROUP_ELECT, type, scope);
    return VALUE(e, instruction->op == RIG_K_SUBGROUP_SUM ? OP_GROUP_F_ADD : OP_GROUP_F_MAX, type,
                 scope, GROUP_REDUCE, operand(e, instruction, 0));
}

static uint32_t emit_half_op(emitter *e, const rig_instruction *instruction) {
    uint32_t real = e->types[RIG_K_FLOAT], pair = DECLARE(e, OP_TYPE_VECTOR, real, 2);
    uint32_t a = operand(e, instruction, 0);
    if (instruction->op == RIG_K_PACK_HALVES) {
        uint32_t floats = VALUE(e, OP_COMPOSITE_CONSTRUCT, pair, a, operand(e, instruction, 1));
        return VALUE(e, OP_EXT_INST, e->types[RIG_K_WORD], e->glsl, GLSL_PACK_HALF, floats);
    }
    uint32_t floats = instruction->op == RIG_K_UNPACK_HALF
                          ? VALUE(e, OP_EXT_INST, pair, e->glsl, GLSL_UNPACK_HALF, a)
                          : VALUE(e, OP_F_CONVERT, pair, a);
    return VALUE(e, OP_COMPOSITE_EXTRACT, real, floats, instruction->literal);
}

static uint32_t emit_word_op(emitter *e, const rig_instruction *instruction) {
    uint32_t word = e->types[RIG_K_WORD];
    uint32_t a = operand(e, instruction, 0), b = operand(e, instruction, 1);
    if (instruction->op == RIG_K_PART)
        return VALUE(e, OP_COMPOSITE_EXTRACT, word, a, instruction->literal);
    if (instruction->op == RIG_K_DOT || instruction->op == RIG_K_MIXED_DOT)
        return VALUE(e, instruction->op == RIG_K_DOT ? OP_S_DOT : OP_SU_DOT, word, a, b,
                     PACKED_4X8_BITS);
    if (instruction->op == RIG_K_SIGNED_BYTE)
        return VALUE(e, OP_BIT_FIELD_S_EXTRACT, word, a, b, constant(e, 8));
    uint32_t pair = DECLARE(e, OP_TYPE_STRUCT, word, word);
    uint32_t product = VALUE(e, OP_U_MUL_EXTENDED, pair, a, b);
    return VALUE(e, OP_COMPOSITE_EXTRACT, word, product, 1);
}

static void go_to_new_block(emitter *e, uint32_t label) {
    PUT(e, OP_BRANCH, label);
    PUT(e, OP_LABEL, label);
}

static void enter_if(emitter *e, uint32_t condition, uint32_t otherwise) {
    uint32_t body = rig_spirv_id(&e->module);
    PUT(e, OP_BRANCH_CONDITIONAL, condition, body, otherwise);
    PUT(e, OP_LABEL, body);
}

// The label where a loop steps its counter is the id after its merge.
static uint32_t emit_loop(emitter *e, const rig_instruction *loop, ids *own) {
    uint32_t word = e->types[RIG_K_WORD];
    own->counter = local(e, word);
    own->header = rig_spirv_id(&e->module);
    own->merge = rig_spirv_id(&e->module);
    uint32_t stepping = rig_spirv_id(&e->module);
    PUT(e, OP_STORE, own->counter, operand(e, loop, 0));
    go_to_new_block(e, own->header);
    PUT(e, OP_LOOP_MERGE, own->merge, stepping, e->kernel->is_compact ? DO_NOT_UNROLL : NO_CONTROL);
    go_to_new_block(e, rig_spirv_id(&e->module));
    uint32_t index = VALUE(e, OP_LOAD, word, own->counter);
    enter_if(e, VALUE(e, OP_U_LESS_THAN, e->types[RIG_K_BOOL], index, operand(e, loop, 1)),
             own->merge);
    return index;
}

static void emit_end(emitter *e, rig_val begun) {
    const rig_instruction *start = rig_kernel_at(e->kernel, begun);
    const ids *own = &e->of[begun];
    if (start->op == RIG_K_IF) {
        go_to_new_block(e, own->merge);
        return;
    }
    go_to_new_block(e, own->merge + 1);
    uint32_t next = VALUE(e, OP_I_ADD, e->types[RIG_K_WORD], own->value, operand(e, start, 2));
    PUT(e, OP_STORE, own->counter, next);
    PUT(e, OP_BRANCH, own->header);
    PUT(e, OP_LABEL, own->merge);
}

static void load_metadata_again(emitter *e, const rig_instruction *user) {
    for (int i = 0; i < 4; i++) {
        const rig_instruction *used = rig_kernel_at(e->kernel, user->in[i]);
        if (used->op == RIG_K_METADATA)
            e->of[user->in[i]].value = read_metadata(e, used->literal);
    }
}

static uint32_t emit_instruction(emitter *e, const rig_instruction *instruction, ids *own) {
    rig_k_op op = instruction->op;
    if (e->kernel->is_frugal)
        load_metadata_again(e, op == RIG_K_END ? rig_kernel_at(e->kernel, instruction->in[0])
                                               : instruction);
    if (op >= RIG_K_LOAD && op <= RIG_K_STORE_SHARED)
        return emit_access(e, instruction);
    if (op >= RIG_K_BARRIER && op <= RIG_K_SUBGROUP_ELECT)
        return emit_collective(e, instruction);
    if (op >= RIG_K_LOAD_MATRIX && op <= RIG_K_STORE_SHARED_MATRIX)
        return emit_matrix_access(e, instruction);
    switch (op) {
    case RIG_K_UNPACK_HALF:
    case RIG_K_PACK_HALVES:
        return emit_half_op(e, instruction);
    case RIG_K_PART:
        return (instruction->type == RIG_K_FLOAT ? emit_half_op : emit_word_op)(e, instruction);
    case RIG_K_MUL_HIGH:
    case RIG_K_SIGNED_BYTE:
    case RIG_K_DOT:
    case RIG_K_MIXED_DOT:
        return emit_word_op(e, instruction);
    case RIG_K_SET:
        PUT(e, OP_STORE, operand(e, instruction, 0), operand(e, instruction, 1));
        return 0;
    case RIG_K_IF:
        own->merge = rig_spirv_id(&e->module);
        PUT(e, OP_SELECTION_MERGE, own->merge, NO_CONTROL);
        enter_if(e, operand(e, instruction, 0), own->merge);
        return 0;
    case RIG_K_LOOP:
        return emit_loop(e, instruction, own);
    case RIG_K_END:
        emit_end(e, instruction->in[0]);
        return 0;
    default:
        return emit_simple(e, instruction);
    }
}

static uint32_t emit_function(emitter *e) {
    const rig_kernel *kernel = e->kernel;
    uint32_t nothing = e->types[RIG_K_NOTHING], type = DECLARE(e, OP_TYPE_FUNCTION, nothing);
    uint32_t function =
        rig_spirv_value(&e->module, SPV_VARIABLES, SPV(OP_FUNCTION, nothing, NO_CONTROL, type));
    uint32_t entry = rig_spirv_id(&e->module);
    rig_spirv_put(&e->module, SPV_VARIABLES, SPV(OP_LABEL, entry));
    for (rig_val i = 1; i < kernel->n_instructions; i++)
        if (rig_is_leaf(kernel->instructions[i].op) &&
            !(kernel->is_frugal && kernel->instructions[i].op == RIG_K_METADATA))
            e->of[i].value = emit_leaf(e, &kernel->instructions[i]);
    for (rig_val i = 1; i < kernel->n_instructions; i++)
        if (!rig_is_leaf(kernel->instructions[i].op))
            e->of[i].value = emit_instruction(e, &kernel->instructions[i], &e->of[i]);
    PUT(e, OP_RETURN);
    PUT(e, OP_FUNCTION_END);
    return function;
}

const uint32_t *rig_emit_spirv(rig_kernel *kernel, uint32_t device_features, size_t *out_size) {
    emitter e = {.module.arena = &kernel->arena,
                 .kernel = kernel,
                 .of = RIG_NEW(&kernel->arena, ids, kernel->n_instructions + 1)};
    if (kernel->arena.failed)
        return NULL;
    e.glsl = rig_spirv_id(&e.module);
    declare_types(&e);
    declare_memory(&e);
    put_header(&e, emit_function(&e),
               device_features & (RIG_GPU_INFINITIES | RIG_GPU_HALF_SUBNORMALS));
    return rig_spirv_finish(&e.module, is_later_version(&e) ? SPV_VERSION_1_3 : SPV_VERSION_1_0,
                            out_size);
}
