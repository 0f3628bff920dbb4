// The interface between Outrigger and a device. A driver is one `rig_driver` table: it describes
// its device, accepts or declines nodes, and runs the regions that it is given.
//
// A driver lives in someone else's process. It never aborts, exits or writes to stdout.
//
// Structs here grow only at their ends and reach a driver only through pointers, so a driver
// keeps working with later releases that have the same RIG_DRIVER_VERSION.
#ifndef OUTRIGGER_DRIVER_H
#define OUTRIGGER_DRIVER_H

#include "core.h"
#include "formats.h"

#include <stdarg.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RIG_DRIVER_VERSION 1

#define RIG_MAX_SOURCES 10
#define RIG_MAX_ARGS 8
#define RIG_MAX_TERMS 32

// ---- Nodes ------------------------------------------------------------------------------------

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
    // w [K,N,a,b], x [K,M,A,B] -> [N,M,A,B]. The matrices of w are grouped.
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
    RIG_OP_COUNT,
} rig_op;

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
// a GATHER's argument, with the same strides. An index that is out of range is an error, never a
// stray access.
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

    struct rig_node_notes *notes; // Outrigger's own

    // Every node of the same plan, wherever it runs, for a driver whose regions share something.
    // Set from prepare() on.
    const struct rig_region *plan;

    // The row of the driver's dispatch table that is to run this node, or NULL.
    const struct rig_dispatch_rule *rule;
} rig_node;

// Nodes to run in order. Nobody else touches their memory meanwhile.
typedef struct rig_region {
    int n_nodes;
    rig_node *const *nodes;
} rig_region;

// ---- What Outrigger offers a driver -----------------------------------------------------------

// Good for the life of the process, from any thread.
typedef struct rig_services {
    const rig_format *(*type_info)(rig_type type);
    // Converts `count` packed elements, a whole number of blocks, to floats.
    void (*decode)(rig_type type, const void *source, float *out, int64_t count);
    // Adds to a counter in the report. `name` must stay valid; a literal is best.
    void (*count)(const char *name, uint64_t amount);
    void (*warn)(const char *sentence);
} rig_services;

// `thread` is below n_threads, and no two tasks with the same `thread` run at once.
typedef void rig_task_fn(void *data, int64_t task, int thread);

// Good during the one call that receives it.
typedef struct rig_context {
    int n_threads;
    // Runs tasks 0 to n_tasks - 1 (fewer than 2^31) and returns when all are done. A thread tends
    // to get consecutive tasks. Tasks must not call back into the context.
    void (*parallel)(struct rig_context *context, int64_t n_tasks, rig_task_fn *task, void *data);
    // Host memory, aligned to 64 bytes, that lasts until the next call. NULL if there is none.
    void *(*workspace)(struct rig_context *context, size_t size);
    // A long run asks between nodes, and returns RIG_STOPPED if so.
    bool (*should_stop)(struct rig_context *context);
    // NULL unless someone wants times. A driver that can tell calls it as each kernel ends, with
    // how many of the region's nodes are then done.
    void (*kernel_done)(struct rig_context *context, int n_done);

    // For run() on a device that reads host memory: gives the CPU some nodes that the device turns
    // out to be unable to run. They count as the CPU's. If accept() now declines one, later graphs
    // are placed afresh. It may reuse the workspace.
    rig_status (*run_on_cpu)(struct rig_context *context, const rig_region *nodes, rig_why *why);
    // For pack(): the sum of packed_size over this weight and those that the plan has yet to pack.
    size_t size_to_pack;
} rig_context;

// ---- What a driver offers Outrigger -----------------------------------------------------------

// One change to the list of passes that docs/architecture.md gives.
typedef struct rig_pass_edit {
    const char *name;
    // With `run`, a pass of the driver's own, which goes before the pass that `before` names. It
    // may rewrite any node's op, params and terms, and the graph is verified afterwards. Without
    // `run`, the pass called `name` is left out.
    void (*run)(void *device, const rig_region *graph);
    const char *before;
} rig_pass_edit;

// Sends a chain of nodes to a library, before fusion can change them.
typedef struct rig_dispatch_rule {
    // Names from the text form, such as "conv add relu": an op, and then up to seven functions,
    // each applied by the only reader of the one before. The chain then fuses with nothing else.
    const char *pattern;
    // Whether the library should have these nodes at these sizes, or why not. NULL for always.
    // It is asked again when sizes change, and only once accept() has taken the first node with
    // node->rule set.
    bool (*condition)(void *device, const rig_region *chain, rig_why *why);
    const char *provider; // the library's name
} rig_dispatch_rule;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): its order is fixed
typedef struct rig_device_info {
    char description[128];
    // The device cannot read host memory, and has alloc, free, upload and download.
    bool own_memory;
    size_t max_block_size; // the most that one alloc() can give; 0 for no limit
    // Real hardware that beats the CPU, which `auto` may choose.
    bool automatic;
    // Any call may come from several threads at once. Otherwise they come one at a time, except
    // for accept() and memory().
    bool concurrent;
    // The driver gains from running as one kernel: a NORM that gives the activations, then
    // MATMULs that share them. Each of these reads no other's result, except that a MATMUL may
    // have the result of the one before as an argument, element for element.
    bool joins_matmuls;
    // For placement: the time to start a region, and to move a byte to or from own memory.
    double launch_seconds;
    double seconds_per_byte;
    // Asks for norms, or softmaxes, as maps and reductions.
    bool decomposes_norms, decomposes_softmaxes;
    const rig_pass_edit *pass_edits; // ends with a NULL name; may be NULL

    // The driver itself uses the processor to ready its operands and finish its results. So an
    // expression, store or leading norm may fuse with its nodes even though it declines them alone.
    bool uses_cpu;
    bool wants_big_cores; // slow cores hold its work up, so on big.LITTLE chips they are left idle
    size_t packed_capacity; // the most that all packed weights may take; 0 for no limit
    // The speed of the processor beside this device, for placement; 0 if the driver does not know.
    double cpu_operations_per_second, cpu_bytes_per_second;

    // The first row that fits a node wins. Ends with a NULL pattern; may be NULL.
    const rig_dispatch_rule *dispatch_table;
    // Asks for convolutions in NCHW4c and OIHW4o, and for the pools and maps that follow them in
    // NCHW4c. accept() is asked about each, and about the copies that convert.
    bool packs_channels;
    // A bit for each texture scope that alloc_texture() offers, and the most that it can make.
    uint32_t scopes;
    rig_texture_size largest_texture;

    // It has threads, or state outside the process. So a forked child's work is refused, and
    // nothing of the parent's is freed there.
    bool lost_in_fork;

    // prepare() reads no term's number and no floating-point parameter, so bind() is enough when
    // those change. Otherwise the region is released and prepared again.
    bool binds_scalars;
} rig_device_info;

// Arrives zeroed.
typedef struct rig_offer {
    double seconds;     // how long the node would take; 0 asks for it whatever the CPU could do
    uint32_t layout;    // nonzero asks for a constant src[0] to be packed; the meaning is yours
    size_t packed_size; // how much of the host's memory that takes
    // If the device rounds more coarsely than ggml does: the error of a product of well-behaved
    // data, as a share of its norm. `outrigger check` holds the device to it, and says so.
    double error;
    size_t packed_own_size; // how much of the device's own memory the packed src[0] takes
    bool prefers_host; // for the cpu driver: at these sizes the host's own kernel is faster
} rig_offer;

// For `outrigger explain`: each is what was chosen, and why. Arrives empty.
typedef struct rig_choices {
    rig_why kernel, layout, precision;
} rig_choices;

// For `outrigger bench`.
typedef struct rig_calibration {
    double cpu_operations_per_second, cpu_bytes_per_second; // just measured
    bool saves; // keep the results, for this machine's later runs
} rig_calibration;

// `device` is whatever open() gave. Entries marked optional may be NULL.
typedef struct rig_driver {
    int version; // RIG_DRIVER_VERSION
    size_t size; // sizeof(rig_driver)
    const char *name;

    // Opens device number `index` and fills the zeroed *info. RIG_NOT_FOUND if there is none.
    rig_status (*open)(const rig_services *services, int index, void **out_device,
                       rig_device_info *info, rig_why *why);
    void (*close)(void *device);
    // Optional; without it the figures are the host's.
    void (*memory)(void *device, size_t *out_free, size_t *out_total);

    // Says whether the device computes all three steps of `node` correctly at these sizes, or why
    // not. Addresses are not known yet. It is asked again whenever sizes change, so it must be
    // cheap and give the same answer every time, unless the device has failed meanwhile.
    bool (*accept)(void *device, const rig_node *node, rig_offer *offer, rig_why *why);

    // Only with own_memory. Transfers finish before they return.
    rig_status (*alloc)(void *device, size_t size, void **out_block, rig_why *why);
    void (*free)(void *device, void *block);
    rig_status (*upload)(void *device, rig_address to, const void *from, size_t size, rig_why *why);
    rig_status (*download)(void *device, void *to, rig_address from, size_t size, rig_why *why);

    // Optional. Packs node->src[0], read at its `host` address, or gives NULL to use it as it is.
    // The result serves every node with that weight and layout until the weight is rewritten or
    // freed. A packed weight gets no plain copy on the device.
    rig_status (*pack)(void *device, rig_context *context, const rig_node *node, uint32_t layout,
                       void **out_packed, rig_why *why);
    void (*free_packed)(void *packed);

    // Optional, once a plan: does the work that depends on neither sizes nor addresses. `region`
    // and its nodes stay in place until release().
    rig_status (*prepare)(void *device, const rig_region *region, void **out_program, rig_why *why);
    // Optional. Sizes, strides, addresses or scalars in the region have been set or changed.
    // If it finds that accept() must now decline a node, such as one whose kernel does not compile,
    // RIG_UNSUPPORTED has the graph placed afresh.
    rig_status (*bind)(void *device, const rig_region *region, void *program, rig_why *why);
    // Runs the region to completion. Some of its nodes may have no elements.
    rig_status (*run)(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why);
    void (*release)(void *device, void *program); // optional

    // Optional. Says how a bound node is computed.
    void (*describe)(void *device, const rig_node *node, rig_choices *choices);

    // Optional. Prints what a report of a fault should say of this machine, in lines that start
    // with two spaces.
    void (*introduce)(void *device, FILE *page);
    // Optional. Measures the constants behind its offers, and prints them likewise.
    rig_status (*calibrate)(void *device, rig_context *context, const rig_calibration *request,
                            FILE *page, rig_why *why);

    // Only with `scopes`. Gives a block for free(), which is never uploaded or downloaded.
    rig_status (*alloc_texture)(void *device, const rig_texture_size *size, void **out_block,
                                rig_why *why);
} rig_driver;

// A driver in a library of its own defines this, and is chosen by the library's path.
__attribute__((visibility("default"))) const rig_driver *rig_driver_entry(void);

// ---- Helpers ----------------------------------------------------------------------------------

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

__attribute__((format(printf, 2, 3))) static inline void rig_say(rig_why *why, const char *format,
                                                                 ...) {
    if (!why)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why->text, sizeof why->text, format, arguments);
    va_end(arguments);
}

// Both write the reason, as printf would, and yield the value to return.
#define rig_fail(why, status, ...) (rig_say(why, __VA_ARGS__), (status))
#define rig_decline(why, ...) (rig_say(why, __VA_ARGS__), false)

#define RIG_TRY(call)                                                                              \
    do {                                                                                           \
        rig_status tried_ = (call);                                                                \
        if (tried_ != RIG_OK)                                                                      \
            return tried_;                                                                         \
    } while (0)

#ifdef __cplusplus
}
#endif

#endif
