// What applications (outrigger.h) and drivers (driver.h) have in common: statuses, element
// types, elementwise functions and the parameters of operations.
//
// Enumerators keep their numbers from release to release; new ones go at the end.
#ifndef OUTRIGGER_CORE_H
#define OUTRIGGER_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RIG_VERSION "0.2.0"

// Shapes list the fastest-moving axis first, as in ggml: [row length, rows, ...].
#define RIG_RANK 4

typedef enum rig_status {
    RIG_OK,
    RIG_INVALID,     // the caller's graph, data or setting is wrong
    RIG_UNSUPPORTED, // valid, but nothing here can do it
    RIG_NOT_FOUND,   // no such device or name
    RIG_NO_MEMORY,
    RIG_DEVICE_ERROR,
    RIG_STOPPED, // the application asked to stop
} rig_status;

// One sentence giving what was found and what was needed. Every function that takes a `rig_why *`
// accepts NULL, and writes to it only when it fails or declines.
typedef struct rig_why {
    char text[320];
} rig_why;

// Quantised types have GGUF's block layouts.
typedef enum rig_type {
    RIG_TYPE_OPAQUE, // known to the host alone
    RIG_TYPE_F32,
    RIG_TYPE_F16,
    RIG_TYPE_BF16,
    RIG_TYPE_I32,
    RIG_TYPE_I64,
    RIG_TYPE_Q8_0,
    RIG_TYPE_Q4_0,
    RIG_TYPE_Q4_1,
    RIG_TYPE_Q5_0,
    RIG_TYPE_Q5_1,
    RIG_TYPE_Q4_K,
    RIG_TYPE_Q5_K,
    RIG_TYPE_Q6_K,
    RIG_TYPE_IQ4_NL,
    RIG_TYPE_Q2_K,
    RIG_TYPE_Q3_K,
    RIG_TYPE_IQ4_XS,
    RIG_TYPE_MXFP4,
    RIG_TYPE_TQ2_0,
    RIG_TYPE_IQ1_S,
    RIG_TYPE_IQ1_M,
    RIG_TYPE_IQ2_XXS,
    RIG_TYPE_IQ2_XS,
    RIG_TYPE_IQ2_S,
    RIG_TYPE_IQ3_XXS,
    RIG_TYPE_IQ3_S,
    RIG_TYPE_Q1_0,
    RIG_TYPE_Q2_0,
    RIG_TYPE_TQ1_0,
    RIG_TYPE_NVFP4,
    RIG_TYPE_F8_E4M3,
    RIG_TYPE_COUNT,
} rig_type;

// Elementwise functions of one operand `a`; those from RIG_FN_ADD to RIG_FN_MAX, and RIG_FN_WHERE,
// take `b` too. MIN and MAX keep a NaN in `a`. SILU, the GELUs and HARDSWISH are 0 at minus
// infinity. A driver declines any that it does not know, since later releases add more.
typedef enum rig_fn {
    RIG_FN_ADD,
    RIG_FN_SUB,
    RIG_FN_MUL,
    RIG_FN_DIV,
    RIG_FN_MIN,
    RIG_FN_MAX,
    RIG_FN_NEG,
    RIG_FN_ABS,
    RIG_FN_SIGN,
    RIG_FN_STEP, // 1 if a > 0, else 0
    RIG_FN_SQRT,
    RIG_FN_EXP,
    RIG_FN_EXPM1,
    RIG_FN_LOG,
    RIG_FN_SIN,
    RIG_FN_COS,
    RIG_FN_TANH,
    RIG_FN_SIGMOID,
    RIG_FN_RELU,
    RIG_FN_ELU,
    RIG_FN_SILU,
    RIG_FN_GELU, // the tanh approximation
    RIG_FN_GELU_ERF,
    RIG_FN_GELU_QUICK,
    RIG_FN_SOFTPLUS,
    RIG_FN_HARDSIGMOID,
    RIG_FN_HARDSWISH,
    RIG_FN_FLOOR,
    RIG_FN_CEIL,
    RIG_FN_ROUND, // halves away from zero
    RIG_FN_TRUNC,
    RIG_FN_WHERE, // a if b > 0, else 0, even if a is not finite
    RIG_FN_COUNT,
} rig_fn;

typedef struct rig_matmul_params {
    int32_t precise;  // nonzero forbids rounding the activations to 8 bits or fewer
    int32_t bits;     // 8 also forbids 4-bit activations, and 32 forbids F16 ones; 0 says nothing
    int32_t f16_sums; // nonzero allows products to be added in F16
    // Nonzero promises that the weights are Sylvester's Hadamard matrix over the root of its size,
    // so a driver need not read them.
    int32_t hadamard;
} rig_matmul_params;

// A score becomes  cap(scale * score) + slope(head) * mask  before the softmax.
typedef struct rig_score_params {
    float scale;
    float max_bias; // ALiBi; 0 gives every head a slope of 1
    float softcap;  // cap(s) = softcap * tanh(s / softcap); 0 leaves s alone
} rig_score_params;

typedef enum rig_norm_kind {
    RIG_NORM_RMS,   // x / sqrt(mean(x^2) + eps)
    RIG_NORM_LAYER, // the same, after subtracting the mean
    RIG_NORM_L2,    // x / max(sqrt(sum(x^2)), eps)
} rig_norm_kind;

typedef struct rig_norm_params {
    int32_t kind; // a rig_norm_kind
    float eps;
} rig_norm_params;

typedef enum rig_reduce_kind { RIG_REDUCE_SUM, RIG_REDUCE_MEAN, RIG_REDUCE_MAX } rig_reduce_kind;

typedef struct rig_reduce_params {
    int32_t kind; // a rig_reduce_kind
} rig_reduce_params;

// How a rope pairs its elements, and which of a token's positions turns each pair. The last three
// pair as RIG_ROPE_HALVES does and take four positions a token, shared out by `sections`.
typedef enum rig_rope_kind {
    RIG_ROPE_ADJACENT,    // (2i, 2i + 1)
    RIG_ROPE_HALVES,      // (i, i + dims / 2)
    RIG_ROPE_SECTIONS,    // a run of pairs for each position
    RIG_ROPE_INTERLEAVED, // the first three positions take turns
    RIG_ROPE_RESTARTING,  // as RIG_ROPE_SECTIONS, each run starting again at frequency 1
} rig_rope_kind;

// Pair i turns by  position * ratio^i / divisor[i] * (stretch + (1 - stretch) * yarn * ramp(i)),
// where the ramp falls from 1 at pair `ramp_start` to 0 at pair `ramp_end`.
typedef struct rig_rope_params {
    int32_t kind; // a rig_rope_kind
    int32_t dims; // how many elements of each row turn; the others are copied
    int32_t first;
    int32_t sections[4];
    float ratio;
    float stretch;
    float yarn;
    float ramp_start;
    float ramp_end;
    float gain; // multiplies every element that turns
} rig_rope_params;

typedef struct rig_argsort_params {
    int32_t descending;
} rig_argsort_params;

// A window sliding over axes 0 and 1. Along each, tap t of output i is the input at
// i * stride - pad + t * dilation.
typedef struct rig_window {
    int32_t size[2], stride[2], pad[2], dilation[2];
} rig_window;

typedef enum rig_pool_kind {
    RIG_POOL_MAX,
    RIG_POOL_MEAN,        // padding counts as zeros
    RIG_POOL_MEAN_INSIDE, // padding does not count
} rig_pool_kind;

typedef struct rig_pool_params {
    rig_window window;
    int32_t kind; // a rig_pool_kind
} rig_pool_params;

// How axes 0 and 1 are resampled; the others always take the nearest element.
typedef enum rig_resize_kind {
    RIG_RESIZE_NEAREST,
    RIG_RESIZE_LINEAR,
    RIG_RESIZE_CUBIC,       // Keys's kernel with a = -0.75
    RIG_RESIZE_ANTIALIASED, // linear, with the triangle widened when shrinking
} rig_resize_kind;

typedef struct rig_resize_params {
    int32_t kind;          // a rig_resize_kind
    int32_t align_corners; // nonzero lines up the corner elements, not the image's edges
} rig_resize_params;

// Where there is a limit, gate becomes min(gate, limit) and up is clamped to either side of it.
typedef enum rig_glu_kind {
    RIG_GLU_PLAIN,   // fn(gate) * up
    RIG_GLU_LIMITED, // the same, with the limit
    RIG_GLU_SHIFTED, // gate * sigmoid(alpha * gate) * (up + 1), with the limit
} rig_glu_kind;

typedef struct rig_glu_params {
    int32_t kind; // a rig_glu_kind
    int32_t fn;   // a rig_fn of one operand
    float alpha, limit;
} rig_glu_params;

// An array, or a strided view of one. Its graph owns it.
typedef struct rig_tensor rig_tensor;

#endif
