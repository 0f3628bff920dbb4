#include "gpu/kir/kernel.h"

static const uint16_t features_of[RIG_K_OP_COUNT] = {
    [RIG_K_UNPACK_HALF] = RIG_GPU_HALF_UNPACKING,
    [RIG_K_STORE_SHORT] = RIG_GPU_SHORT_STORES,
    [RIG_K_SUBGROUP] = RIG_GPU_SUBGROUPS,
    [RIG_K_SUBGROUP_COUNT] = RIG_GPU_SUBGROUPS,
    [RIG_K_SUBGROUP_SUM] = RIG_GPU_SUBGROUPS,
    [RIG_K_SUBGROUP_MAX] = RIG_GPU_SUBGROUPS,
    [RIG_K_SUBGROUP_ELECT] = RIG_GPU_SUBGROUPS,
    [RIG_K_DOT] = RIG_GPU_INTEGER_DOT,
    [RIG_K_MIXED_DOT] = RIG_GPU_MIXED_DOT,
    [RIG_K_MATRIX_MAD] = RIG_GPU_MATRICES | RIG_GPU_HALF_ARITHMETIC,
    [RIG_K_FETCH] = RIG_GPU_TEXTURES,
    [RIG_K_READ_TEXEL] = RIG_GPU_TEXTURES,
    [RIG_K_WRITE_TEXEL] = RIG_GPU_TEXTURES,
};

const rig_instruction *rig_kernel_at(const rig_kernel *kernel, rig_val value) {
    static const rig_instruction none;
    return value ? &kernel->instructions[value] : &none;
}

static void note_needs(rig_kernel *kernel, const rig_instruction *added) {
    kernel->features |= features_of[added->op];
    if (added->type == RIG_K_HALVES)
        kernel->features |= RIG_GPU_HALF_ARITHMETIC;
    if (added->op == RIG_K_FETCH)
        kernel->fetched_bindings |= 1U << added->literal;
    if ((added->op >= RIG_K_STORE && added->op <= RIG_K_ATOMIC_OR) ||
        added->op == RIG_K_WRITE_TEXEL)
        kernel->written_bindings |= 1U << added->literal;
}

static rig_val append(rig_kernel *kernel, rig_instruction instruction) {
    rig_val value = kernel->n_instructions ? kernel->n_instructions : 1;
    rig_instruction *all =
        kernel->arena.failed
            ? NULL
            : rig_arena_grow(&kernel->arena, kernel->instructions, (int)value, sizeof *all);
    if (!all)
        return 0;
    kernel->instructions = all;
    kernel->n_instructions = value + 1;
    all[value] = instruction;
    note_needs(kernel, &instruction);
    return value;
}

static rig_val find_leaf(rig_kernel *kernel, rig_instruction leaf) {
    for (int i = 0; i < kernel->n_leaves; i++) {
        const rig_instruction *known = rig_kernel_at(kernel, kernel->leaves[i]);
        if (known->op == leaf.op && known->literal == leaf.literal && known->type == leaf.type)
            return kernel->leaves[i];
    }
    rig_val *leaves =
        rig_arena_grow(&kernel->arena, kernel->leaves, kernel->n_leaves, sizeof *leaves);
    if (!leaves)
        return 0;
    kernel->leaves = leaves;
    return leaves[kernel->n_leaves++] = append(kernel, leaf);
}

static bool fold(rig_k_op op, uint32_t a, uint32_t b, uint32_t *out) {
    // clang-format off
    switch (op) {
    case RIG_K_ADD:         *out = a + b;  return true;
    case RIG_K_MUL:         *out = a * b;  return true;
    case RIG_K_AND:         *out = a & b;  return true;
    case RIG_K_SHIFT_LEFT:  *out = a << b; return true;
    case RIG_K_SHIFT_RIGHT: *out = a >> b; return true;
    default:                return false;
    }
    // clang-format on
}

static bool is_word(const rig_instruction *instruction, uint32_t bits) {
    return instruction->op == RIG_K_CONSTANT && instruction->literal == bits;
}

// Schedules are written for the general case, and this removes what their special cases leave.
static rig_val simplify_words(rig_kernel *kernel, const rig_instruction *wanted) {
    const rig_instruction *a = rig_kernel_at(kernel, wanted->in[0]);
    const rig_instruction *b = rig_kernel_at(kernel, wanted->in[1]);
    rig_k_op op = wanted->op;
    rig_instruction folded = {.op = RIG_K_CONSTANT, .type = RIG_K_WORD};
    if (a->op == RIG_K_CONSTANT && b->op == RIG_K_CONSTANT &&
        fold(op, a->literal, b->literal, &folded.literal))
        return find_leaf(kernel, folded);
    if (op == RIG_K_MUL && (is_word(a, 0) || is_word(b, 0)))
        return find_leaf(kernel, folded);
    if ((op == RIG_K_ADD || op == RIG_K_OR) && is_word(a, 0))
        return wanted->in[1];
    bool zero_is_neutral = op == RIG_K_ADD || op == RIG_K_SUB || op == RIG_K_OR ||
                           op == RIG_K_SHIFT_LEFT || op == RIG_K_SHIFT_RIGHT;
    bool one_is_neutral = op == RIG_K_MUL || op == RIG_K_DIV;
    return (zero_is_neutral && is_word(b, 0)) || (one_is_neutral && is_word(b, 1)) ? wanted->in[0]
                                                                                   : 0;
}

rig_val rig_kernel_add(rig_kernel *kernel, rig_instruction instruction) {
    if (rig_is_leaf(instruction.op) && instruction.op != RIG_K_VARIABLE)
        return find_leaf(kernel, instruction);
    rig_val known = instruction.type == RIG_K_WORD ? simplify_words(kernel, &instruction) : 0;
    return known ? known : append(kernel, instruction);
}

uint32_t rig_kernel_share(rig_kernel *kernel, rig_k_type type, uint32_t length) {
    kernel->shared[kernel->n_shared] = (rig_shared_array){type, length};
    return kernel->n_shared++;
}

size_t rig_kernel_shared_size(const rig_kernel *kernel) {
    size_t size = 0;
    for (uint32_t i = 0; i < kernel->n_shared; i++)
        size += (size_t)kernel->shared[i].length * (kernel->shared[i].type == RIG_K_QUAD ? 16 : 4);
    return size;
}

void rig_kernel_free(rig_kernel *kernel) {
    rig_arena_free(&kernel->arena);
}
