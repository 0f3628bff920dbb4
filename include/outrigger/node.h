// What a driver is given to compute: tensors, ops and nodes.
#ifndef OUTRIGGER_NODE_H
#define OUTRIGGER_NODE_H

#include "core.h"

#define RIG_MAX_SOURCES 10
#define RIG_MAX_ARGS 8
#define RIG_MAX_TERMS 32
#define RIG_MAX_EXTRA_DSTS 2

// A place in a device's own memory: `offset` bytes into a block that the driver's alloc() made.
typedef struct rig_address {
    void *block;
    size_t offset;
} rig_address;

// The order of an F32 tensor's elements. In the last two, one axis is cut into blocks of four whose
// elements lie side by side, as in a texel; its stride steps over a block, and the last block is
// filled out with zeros. Only a driver that asks for them meets them.
typedef enum rig_tensor_layout {
    RIG_LAYOUT_PLAIN,
    RIG_LAYOUT_NCHW4C, // an image [W,H,C,B], in blocks of channels
    RIG_LAYOUT_OIHW4O, // filters [KW,KH,c,N], in blocks of filters
} rig_tensor_layout;

// What holds a tensor. A texture is an array of 2-D images, and holds one NCHW4c tensor from its
// first texel on. Here C counts blocks.
typedef enum rig_scope {
    RIG_SCOPE_BUFFER,
    RIG_SCOPE_TEXTURE_WEIGHT, // W*H*C wide, B high, in one layer
    RIG_SCOPE_TEXTURE_NHWC,   // W*H wide, C high, in B layers
    RIG_SCOPE_TEXTURE,        // W wide, H high, in C*B layers
    RIG_SCOPE_COUNT,
} rig_scope;

// In texels of four floats.
typedef struct rig_texture_size {
    int64_t width, height, layers;
} rig_texture_size;

struct rig_tensor {
    rig_type type;
    bool constant;            // no graph writes it, so a packed copy stays good
    int64_t shape[RIG_RANK];  // elements
    int64_t stride[RIG_RANK]; // bytes; stride[0] steps over one block of a quantised type

    // Where the first element is; set from bind() on. A device with its own memory uses `device`,
    // any other uses `host`.
    char *host;
    rig_address device;

    // These three are Outrigger's own.
    struct rig_value *value;
    size_t offset;
    int id;

    const char *name; // as the application calls it

    rig_tensor_layout layout;
    rig_scope scope; // a texture is the `device` block, and may be larger than the tensor
};

// Sources are listed in order; those marked ? may be NULL. "Repeats" means that a shorter axis is
// indexed modulo its length; "grouped" means that index i of the longer axis uses i / ratio.
// A driver declines any op that it does not know, since later releases add more.
typedef enum rig_op {
    // No sources: the expression alone gives the result.
    RIG_OP_MAP,
    // x -> x. With the store, this is every copy, cast and scatter. Floats become integers by
    // truncation; bytes that keep their type are not touched.
    RIG_OP_COPY,
    // w [K,N,a,b], x [K,M,A,B] -> [N,M,A,B]. The matrices of w are grouped. Its rows are always
    // packed, here and in the next op, though there may be gaps between them.
    RIG_OP_MATMUL,
    // w [K,N,experts], x [K,u,T], ids I32 [U,T] -> [N,U,T]. x repeats; an id of -1 gives zeros.
    RIG_OP_MATMUL_ID,
    // q [D,T,H,B], k [D,S,h,b], v [E,S,h,b], mask? [S,>=T,..], sinks? [H], cells? I32 [S',B]
    // -> [E,H,T,B]. k and v are grouped and the mask repeats. With cells, key j is row cells[j] of
    // k and v (none if negative), and the mask is S' long. A query that sees no key gives zeros.
    // v has packed rows, or without cells may have packed columns of floats.
    RIG_OP_ATTENTION,
    // x -> the same shape, row by row.
    RIG_OP_NORM,
    // x [S,T,H,B], mask? [S,>=T,..], sinks? [H] -> the same shape. A sink joins the sum only.
    RIG_OP_SOFTMAX,
    // x [n,..] -> [1,..].
    RIG_OP_REDUCE,
    // x [D,H,T,B], positions I32 [T] or [4T], divisors? F32 [>=dims/2] -> the same shape.
    RIG_OP_ROPE,
    // table [n,R,A,B], ids I32 [M,A,B] -> [n,M,A,B]. An id of -1 gives zeros.
    RIG_OP_GATHER,
    // x [n,..] -> I32 [k<=n,..]: where each row's first k elements are, in sorted order. Ties keep
    // their order.
    RIG_OP_ARGSORT,
    // w [KW,KH,c,N], x [W,H,C,B] -> [OW,OH,N,B], in C / c groups. The window's size is w's.
    RIG_OP_CONV,
    // x [W,H,C,B] -> [KW*KH*C,OW,OH,B]: each position's window as a row. Also called im2col.
    RIG_OP_UNFOLD,
    // x [W,H,C,B] -> [OW,OH,C,B].
    RIG_OP_POOL,
    // x -> any shape.
    RIG_OP_RESIZE,
    // The next two take no expression, and the decompose pass turns them into maps.
    // gate, up -> the same shape.
    RIG_OP_GLU,
    // x, mean, variance, gain, bias -> (x - mean) / sqrt(variance + eps) * gain + bias. The last
    // four have one shape, which repeats.
    RIG_OP_BATCH_NORM,
    // Known to the host alone, and never offered to a device.
    RIG_OP_OPAQUE,
    // x [L,C,B], w [K,C], state? [K-1,C,B] -> [C,T,B], and new state? [K-1,C,B]. A channel's inputs
    // are its state and then its x, and output t is the dot product of its w with inputs t to
    // t+K-1. So T is L with a state, and L-K+1 without. The new state is the last K-1 inputs.
    RIG_OP_SSM_CONV,
    // q [N,h,T,B], k [N,h,T,B], v [D,H,T,B], gate, state [N*D*H,B,>=1], a?, b? -> [D,H,T,B], and
    // new state? [N*D*H,B,n]. Each head of each sequence takes its state through the T tokens, as
    // rig_recurrence_kind says. Only the state's first matrix is read. Matrix i of the new state is
    // a snapshot with the last i tokens left out, so n is from 1 to T. All are F32 in packed rows.
    RIG_OP_RECURRENCE,
    // table F32 [n,R], ids I32 [M] -> F32 [n,M], both in packed rows, with no expression or
    // scatter.
    // As RIG_OP_GATHER, but dst may be rows of the table itself. All are then read before any is
    // stored, and a row that is already in its place need not be touched.
    RIG_OP_REORDER,
    // No sources -> any shape. Each element is its own index along axis 0.
    RIG_OP_IOTA,
    // x -> the same shape: the sum of each row up to and including each element.
    RIG_OP_CUMSUM,
    // a [n,n,A,B], b [m,n,A,B] -> x [m,n,A,B], with no expression. Row i of b is the sum of rows 0
    // to i of x, each times an element of row i of a. The rest of a is not read.
    RIG_OP_SOLVE_TRI,
    // x [n,n,..], where n is at most RIG_MAX_SINKHORN_SIZE -> the same shape.
    RIG_OP_SINKHORN,
    RIG_OP_COUNT,
} rig_op;

// A head's state is a vector s of N keys for each of its D values. For one token, with v standing
// for that value, products taken key by key, and <x,y> for a dot product:
//
//     kind    s becomes                         gate           a           b
//     delta   s' + a (v - <s',k>) k,            [1 or N,H,T,B] [1,H,T,B]
//             where s' = exp(gate) s
//     mamba   exp(a gate) s + a v k             [1 or N,H]     [1,H,T,B]
//     rwkv7   gate s + v k + <s,a> b            [N,H,T,B]      [N,H,T,B]   [N,H,T,B]
//     gla     gate s + v k                      [N,H,T,B]
//     rwkv6   gate s + v k                      [N,H,T,B]      [N,H]
//
// The result is scale <s,q> with the new s, but for rwkv6 scale <s + a v k,q> with the old one.
// The heads of q and k repeat, but for mamba are grouped. A row of state holds head after head,
// each as [N,D], but for the last two kinds as [D,N].
typedef enum rig_recurrence_kind {
    RIG_RECURRENCE_DELTA, // the gated delta rule
    RIG_RECURRENCE_MAMBA, // the selective scan of Mamba 1 and 2
    RIG_RECURRENCE_RWKV7,
    RIG_RECURRENCE_GLA, // gated linear attention
    RIG_RECURRENCE_RWKV6,
} rig_recurrence_kind;

typedef struct rig_recurrence_params {
    int32_t kind; // a rig_recurrence_kind
    float scale;
} rig_recurrence_params;

#define RIG_MAX_SINKHORN_SIZE 4

// The first step divides each column by eps plus its sum, the next each row, and so on in turn.
typedef struct rig_sinkhorn_params {
    int32_t n_steps;
    float eps;
} rig_sinkhorn_params;

typedef union rig_params {
    rig_matmul_params matmul; // also RIG_OP_MATMUL_ID
    rig_score_params score;   // RIG_OP_ATTENTION and RIG_OP_SOFTMAX
    rig_norm_params norm;     // also RIG_OP_BATCH_NORM, which has no kind
    rig_reduce_params reduce;
    rig_rope_params rope;
    rig_argsort_params argsort;
    rig_window window; // RIG_OP_CONV and RIG_OP_UNFOLD
    rig_pool_params pool;
    rig_resize_params resize;
    rig_glu_params glu;
    rig_recurrence_params recurrence;
    rig_sinkhorn_params sinkhorn;
    struct {
        int32_t index;          // the host's own number for the node
        int32_t writes_sources; // nonzero if it also changes its sources
    } opaque;
    int32_t words[16];
} rig_params;

typedef enum rig_term_kind {
    RIG_TERM_RESULT, // what the node's op computed for this element
    RIG_TERM_ARG,    // the node's arg[a], which repeats to the result's shape
    RIG_TERM_NUMBER,
    RIG_TERM_CALL, // fn of the earlier terms a and b; b equals a if fn takes one operand
} rig_term_kind;

typedef struct rig_term {
    uint8_t kind; // a rig_term_kind
    uint8_t fn;   // a rig_fn
    uint8_t a, b;
    float number;
} rig_term;

// A node works in three steps:
//  1. `op` computes an array of result->shape from `src`.
//  2. If there are terms, each element becomes the value of the last term, in F32 or better.
//  3. The elements are stored to `dst` in row-major order, converted to its type. dst holds as
//     many elements, but may have another shape. If `rows` (I32 or I64) is set, the store is a
//     scatter: what would be row [i,j,k] goes to row [rows[i,j,k],j,k], where `rows` repeats along
//     j and k, and the other rows of dst keep their contents.
//
// dst may be exactly the bytes of something that a MAP, COPY, NORM, SOFTMAX or ROPE reads, or of
// a GATHER's argument, with the same strides; a REORDER's may be rows of its table. An index that
// is out of range is an error, never a stray access.
typedef struct rig_node {
    rig_op op;
    const char *name;
    rig_params params;
    rig_tensor *src[RIG_MAX_SOURCES];
    const rig_tensor *result; // only its shape has meaning

    int n_terms;
    const rig_term *terms;
    int n_args;
    rig_tensor *arg[RIG_MAX_ARGS];

    rig_tensor *dst;
    rig_tensor *rows;

    // Set if this node may run as one kernel with the node before it; see `joins_matmuls`.
    bool joined;
    // What pack() made of src[0], if accept() asked for a layout; set from bind() on.
    void *packed;
    uint32_t packed_layout; // which layout that is; 0 without one

    struct rig_node_notes *notes; // Outrigger's own

    // Every node of the same plan, wherever it runs, for a driver whose regions share something.
    // Set from prepare() on.
    const struct rig_region *plan;

    // The row of the driver's dispatch table that is to run this node, or NULL.
    const struct rig_dispatch_rule *rule;

    // Where the further results go, for the ops that list any; NULL from the first that is not
    // wanted. They are F32, and skip steps 2 and 3. One that is a new state may be the very tensor
    // that holds the old one, which is then updated in place.
    rig_tensor *extra_dst[RIG_MAX_EXTRA_DSTS];
} rig_node;

// Nodes to run in order. Nobody else touches their memory meanwhile.
typedef struct rig_region {
    int n_nodes;
    rig_node *const *nodes;
} rig_region;

static inline int64_t rig_elements(const rig_tensor *tensor) {
    return tensor->shape[0] * tensor->shape[1] * tensor->shape[2] * tensor->shape[3];
}

// The axis that a layout cuts into blocks, or -1.
static inline int rig_blocked_axis(rig_tensor_layout layout) {
    return layout == RIG_LAYOUT_NCHW4C ? 2 : layout == RIG_LAYOUT_OIHW4O ? 3 : -1;
}

static inline bool rig_has_packed_layout(const rig_node *node) {
    bool has_one = node->dst->layout != RIG_LAYOUT_PLAIN;
    for (int i = 0; i < 2; i++)
        has_one = has_one || (node->src[i] && node->src[i]->layout != RIG_LAYOUT_PLAIN);
    for (int i = 0; i < node->n_args; i++)
        has_one = has_one || node->arg[i]->layout != RIG_LAYOUT_PLAIN;
    return has_one;
}

// Bytes from the first element to the start of a row, in the plain layout.
static inline int64_t rig_row_offset(const rig_tensor *tensor, int64_t i, int64_t j, int64_t k) {
    return i * tensor->stride[1] + j * tensor->stride[2] + k * tensor->stride[3];
}

#endif
