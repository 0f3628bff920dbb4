#include "gpu/emit/opencl_c.h"

#include "util/text.h"

#include <inttypes.h>
#include <string.h>

typedef struct emitter {
    rig_text text;
    const rig_kernel *kernel;
    int depth;
} emitter;

static const char *const type_names[RIG_K_TYPE_COUNT] = {
    [RIG_K_BOOL] = "bool",    [RIG_K_WORD] = "uint",  [RIG_K_FLOAT] = "float",
    [RIG_K_HALVES] = "half2", [RIG_K_QUAD] = "uint4", [RIG_K_FLOATS] = "float4"};

// $a to $d are an instruction's operands, $n its literal, $t its type and $v its own value.
// Leaves are written where they are used, so that none is kept alive across a barrier.
static const char *const spellings[RIG_K_OP_COUNT] = {
    [RIG_K_CONSTANT] = "$nu",
    [RIG_K_METADATA] = "metadata[$n]",
    [RIG_K_GROUP] = "(first_group + (uint)get_group_id(0))",
    [RIG_K_THREAD] = "(uint)get_local_id(0)",
    [RIG_K_SUBGROUP] = "get_sub_group_id()",
    [RIG_K_SUBGROUP_COUNT] = "get_num_sub_groups()",
    [RIG_K_VARIABLE] = "$v",
    [RIG_K_ADD] = "$a + $b",
    [RIG_K_SUB] = "$a - $b",
    [RIG_K_MUL] = "$a * $b",
    [RIG_K_DIV] = "$a / $b",
    [RIG_K_MIN] = "$a < $b ? $a : $b",
    [RIG_K_MAX] = "$a < $b ? $b : $a",
    [RIG_K_LESS] = "$a < $b",
    [RIG_K_EQUAL] = "$a == $b",
    [RIG_K_SELECT] = "$a ? $b : $c",
    [RIG_K_AND] = "$a & $b",
    [RIG_K_OR] = "$a | $b",
    [RIG_K_NOT] = "!$a",
    [RIG_K_XOR] = "$a ^ $b",
    [RIG_K_SHIFT_LEFT] = "$a << $b",
    [RIG_K_SHIFT_RIGHT] = "$a >> $b",
    [RIG_K_MUL_HIGH] = "mul_hi($a, $b)",
    [RIG_K_SIGNED_BYTE] = "(uint)((int)($a << (24u - $b)) >> 24)",
    [RIG_K_DOT] = "dot_bytes($a, $b)",
    [RIG_K_MIXED_DOT] = "dot_mixed_bytes($a, $b)",
    [RIG_K_FMA] = "$a * $b + $c", // fma() is very slow where the hardware lacks it
    [RIG_K_ROUNDED_ADD] = "$a + $b",
    [RIG_K_ROUNDED_SUB] = "$a - $b",
    [RIG_K_ROUNDED_MUL] = "$a * $b",
    [RIG_K_ABS] = "fabs($a)",
    [RIG_K_SQRT] = "sqrt($a)",
    [RIG_K_EXP] = "exp($a)",
    [RIG_K_LOG] = "log($a)",
    [RIG_K_FLOOR] = "floor($a)",
    [RIG_K_TRUNC] = "trunc($a)",
    [RIG_K_ROUND_EVEN] = "rint($a)",
    [RIG_K_BITCAST] = "as_$t($a)",
    [RIG_K_TO_FLOAT] = "(float)(int)$a",
    [RIG_K_TO_WORD] = "(uint)(int)$a",
    [RIG_K_UNPACK_HALF] = "unpack_half($a >> 16 * $n)",
    [RIG_K_PACK_HALVES] = "as_uint(convert_half2((float2)($a, $b)))",
    [RIG_K_MAKE_QUAD] = "(uint4)($a, $b, $c, $d)",
    [RIG_K_PART] = "$a.s$n",
    [RIG_K_GET] = "$a",
    [RIG_K_SET] = "$a = $b",
    [RIG_K_LOAD] = "((__global const $t *)b$n)[$a]",
    [RIG_K_STORE] = "((__global uint *)b$n)[$a] = $b",
    [RIG_K_STORE_SHORT] = "((__global ushort *)b$n)[$a] = (ushort)$b",
    [RIG_K_ATOMIC_AND] = "atomic_and((__global uint *)b$n + $a, $b)",
    [RIG_K_ATOMIC_OR] = "atomic_or((__global uint *)b$n + $a, $b)",
    [RIG_K_LOAD_SHARED] = "shared$n[$a]",
    [RIG_K_STORE_SHARED] = "shared$n[$a] = $b",
    [RIG_K_FETCH] = "read_imageui(image$n, (int)(start$n + $a))",
    [RIG_K_READ_TEXEL] = "read_imagef(b$n, bordered, (int4)($a, $b, $c, 0))",
    [RIG_K_WRITE_TEXEL] = "write_imagef(b$n, (int4)($a, $b, $c, 0), $d)",
    [RIG_K_BARRIER] = "barrier(CLK_LOCAL_MEM_FENCE)",
    [RIG_K_SUBGROUP_SUM] = "sub_group_reduce_add($a)",
    [RIG_K_SUBGROUP_MAX] = "sub_group_reduce_max($a)",
    [RIG_K_SUBGROUP_ELECT] = "get_sub_group_local_id() == 0",
    [RIG_K_IF] = "if ($a) {",
    [RIG_K_LOOP] = "for (uint $v = $a; $v < $b; $v += $c) {",
    [RIG_K_END] = "}",
};

static const char *spelling_of(const emitter *e, const rig_instruction *instruction) {
    rig_k_op op = instruction->op;
    if (op == RIG_K_CONSTANT && instruction->type == RIG_K_FLOAT)
        return "as_float($nu)";
    if ((op == RIG_K_MIN || op == RIG_K_MAX) && instruction->type != RIG_K_WORD)
        return op == RIG_K_MIN ? "fmin($a, $b)" : "fmax($a, $b)";
    if (op == RIG_K_STORE && rig_kernel_at(e->kernel, instruction->in[1])->type == RIG_K_QUAD)
        return "b$n[$a] = $b";
    return spellings[op];
}

// Calls itself only for a leaf, which has no operands.
static void spell(emitter *e, rig_val value) { // NOLINT(misc-no-recursion)
    const rig_instruction *instruction = rig_kernel_at(e->kernel, value);
    const char *rest = spelling_of(e, instruction);
    for (const char *mark; (mark = strchr(rest, '$')) != NULL; rest = mark + 2) {
        rig_text_add(&e->text, "%.*s", (int)(mark - rest), rest);
        rig_val named = mark[1] <= 'd' ? instruction->in[mark[1] - 'a'] : value;
        if (mark[1] == 'n')
            rig_text_add(&e->text, instruction->literal < 4096 ? "%" PRIu32 : "%#" PRIx32,
                         instruction->literal);
        else if (mark[1] == 't')
            rig_text_add(&e->text, "%s", type_names[instruction->type]);
        else if (named != value && rig_is_leaf(rig_kernel_at(e->kernel, named)->op))
            spell(e, named);
        else
            rig_text_add(&e->text, "v%" PRIu32, named);
    }
    rig_text_add(&e->text, "%s", rest);
}

static void emit_statement(emitter *e, rig_val value) {
    const rig_instruction *instruction = rig_kernel_at(e->kernel, value);
    bool is_control = instruction->op >= RIG_K_IF;
    e->depth -= instruction->op == RIG_K_END;
    if (instruction->op == RIG_K_LOOP && e->kernel->is_compact)
        rig_text_add(&e->text, "#pragma unroll 1\n");
    rig_text_add(&e->text, "%*s", 2 * e->depth, "");
    if (instruction->type != RIG_K_NOTHING && !is_control)
        rig_text_add(&e->text, "%s v%" PRIu32 " = ", type_names[instruction->type], value);
    spell(e, value);
    rig_text_add(&e->text, is_control ? "\n" : ";\n");
    e->depth += is_control && instruction->op != RIG_K_END;
}

static bool uses(const rig_kernel *kernel, rig_k_op op) {
    for (rig_val i = 1; i < kernel->n_instructions; i++)
        if (kernel->instructions[i].op == op)
            return true;
    return false;
}

static void emit_preamble(emitter *e) {
    static const struct {
        rig_k_op op;
        const char *text;
    } needs[] = {
        {RIG_K_ROUNDED_MUL, "#pragma OPENCL FP_CONTRACT OFF\n"},
        {RIG_K_UNPACK_HALF, "float unpack_half(uint word) {\n"
                            "  ushort bits = (ushort)word;\n"
                            "  return vload_half(0, (const __private half *)&bits);\n"
                            "}\n"},
        {RIG_K_DOT, "#ifdef cl_arm_integer_dot_product_int8\n"
                    "#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable\n"
                    "#endif\n"
                    "uint dot_bytes(uint a, uint b) {\n"
                    "#if defined(cl_arm_integer_dot_product_int8)\n"
                    "  return arm_dot(as_char4(a), as_char4(b));\n"
                    "#elif defined(__opencl_c_integer_dot_product_input_4x8bit_packed)\n"
                    "  return dot_4x8packed_ss_int(a, b);\n"
                    "#else\n"
                    "  char4 x = as_char4(a), y = as_char4(b);\n"
                    "  return x.s0 * y.s0 + x.s1 * y.s1 + x.s2 * y.s2 + x.s3 * y.s3;\n"
                    "#endif\n"
                    "}\n"},
        {RIG_K_MIXED_DOT, "uint dot_mixed_bytes(uint a, uint b) {\n"
                          "#ifdef __opencl_c_integer_dot_product_input_4x8bit_packed\n"
                          "  return dot_4x8packed_su_int(a, b);\n"
                          "#else\n"
                          "  int4 z = convert_int4(as_char4(a)) * convert_int4(as_uchar4(b));\n"
                          "  return z.s0 + z.s1 + z.s2 + z.s3;\n"
                          "#endif\n"
                          "}\n"},
        // An Adreno's half-sized wave leaves each thread twice the registers.
        {RIG_K_SUBGROUP, "#ifdef cl_khr_subgroups\n"
                         "#pragma OPENCL EXTENSION cl_khr_subgroups : enable\n"
                         "#endif\n"
                         "#ifdef cl_qcom_reqd_sub_group_size\n"
                         "#pragma OPENCL EXTENSION cl_qcom_reqd_sub_group_size : enable\n"
                         "#define WAVE __attribute__((qcom_reqd_sub_group_size(\"half\")))\n"
                         "#else\n"
                         "#define WAVE\n"
                         "#endif\n"},
        {RIG_K_READ_TEXEL, "__constant sampler_t bordered =\n"
                           "  CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | "
                           "CLK_FILTER_NEAREST;\n"},
    };
    rig_text_add(&e->text, "// %s\n", e->kernel->name);
    if (e->kernel->features & RIG_GPU_HALF_ARITHMETIC)
        rig_text_add(&e->text, "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n");
    for (size_t i = 0; i < sizeof needs / sizeof *needs; i++)
        if (uses(e->kernel, needs[i].op))
            rig_text_add(&e->text, "%s", needs[i].text);
}

static void emit_signature(emitter *e) {
    const rig_kernel *kernel = e->kernel;
    rig_text_add(&e->text,
                 "__kernel %s__attribute__((reqd_work_group_size(%" PRIu32 ", 1, 1)))\n"
                 "void run(uint first_group, __global const uint *restrict metadata, uint start",
                 uses(kernel, RIG_K_SUBGROUP) ? "WAVE " : "", kernel->n_threads);
    for (uint32_t i = 0; i < kernel->n_bindings; i++) {
        bool is_written = kernel->written_bindings >> i & 1;
        if (kernel->texture_bindings >> i & 1)
            rig_text_add(&e->text, ",\n    __%s_only image2d_array_t b%" PRIu32,
                         is_written ? "write" : "read", i);
        else
            rig_text_add(&e->text, ",\n    __global %suint4 *b%" PRIu32 ", uint start%" PRIu32,
                         is_written ? "" : "const ", i, i);
        if (kernel->fetched_bindings >> i & 1)
            rig_text_add(&e->text, ", __read_only image1d_buffer_t image%" PRIu32, i);
    }
    rig_text_add(&e->text, ") {\n");
}

static void emit_declarations(emitter *e) {
    const rig_kernel *kernel = e->kernel;
    for (uint32_t i = 0; i < kernel->n_shared; i++)
        rig_text_add(&e->text, "  __local %s shared%" PRIu32 "[%" PRIu32 "];\n",
                     type_names[kernel->shared[i].type], i, kernel->shared[i].length);
    for (rig_val i = 1; i < kernel->n_instructions; i++)
        if (kernel->instructions[i].op == RIG_K_VARIABLE)
            rig_text_add(&e->text, "  %s v%" PRIu32 ";\n", type_names[kernel->instructions[i].type],
                         i);
    rig_text_add(&e->text, "  metadata += 4 * start;\n");
    for (uint32_t i = 0; i < kernel->n_bindings; i++)
        if (!(kernel->texture_bindings >> i & 1))
            rig_text_add(&e->text, "  b%" PRIu32 " += start%" PRIu32 ";\n", i, i);
}

char *rig_emit_opencl_c(const rig_kernel *kernel) {
    emitter e = {.kernel = kernel, .depth = 1};
    emit_preamble(&e);
    emit_signature(&e);
    emit_declarations(&e);
    for (rig_val i = 1; i < kernel->n_instructions; i++)
        if (!rig_is_leaf(kernel->instructions[i].op))
            emit_statement(&e, i);
    rig_text_add(&e.text, "}\n");
    return rig_text_finish(&e.text);
}
