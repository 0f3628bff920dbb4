// The intermediate representation.
//
// A value is a block of bytes, a tensor is a typed and strided view of one, and a node reads
// tensors and stores into one or more. The order of the nodes is part of the meaning: a node may
// store into a value that already exists, as a scatter into a KV cache does.
//
// Sizes, strides, addresses and scalars are only the current binding. A compiled graph is bound to
// others later, so a pass that relies on any of them records that, with rig_assume() or
// rig_fix_scalars().
#ifndef RIG_IR_GRAPH_H
#define RIG_IR_GRAPH_H

#include "ir/shapes.h"
#include "outrigger/outrigger.h"
#include "util/arena.h"
#include "util/ranges.h"

typedef enum rig_role {
    RIG_ROLE_PRIVATE, // nobody outside the graph sees it, so we choose where it lives
    RIG_ROLE_INPUT,
    RIG_ROLE_CONSTANT,
    RIG_ROLE_STATE,
    RIG_ROLE_OUTPUT,
    RIG_ROLE_FOLDED, // a constant that the plan computes and keeps
} rig_role;

typedef struct rig_value {
    int id;
    rig_role role;
    size_t size;
    rig_tensor *whole;
    // Where any but a private value lives. Two may share bytes at different times.
    struct rig_memory *memory;
    size_t offset;
    bool may_be_input; // a constant by guesswork, so nothing that depends on it is folded
    bool is_foldable;  // an output that may be folded, and then stays where it is
} rig_value;

typedef enum rig_place {
    RIG_ON_CPU,
    RIG_ON_DEVICE,
    RIG_ON_HOST,
    RIG_AT_BIND, // on the CPU, and only when the weights that it reads are new
    RIG_PLACE_COUNT
} rig_place;

// One of the application's nodes that an IR node stands for.
typedef struct rig_origin {
    int number; // among those that compute, from 0
    // As it was placed, since the nodes that are then fused may each have had their own reason.
    rig_place place;
    bool device_accepts;
    const char *why_placed;
    struct rig_origin *next;
} rig_origin;

// Why a pass left a node as it was.
typedef struct rig_remark {
    const char *pass, *why;
    struct rig_remark *next;
} rig_remark;

typedef struct rig_node_notes {
    rig_origin *origins;
    int line; // in the text that was parsed, or 0
    rig_place place;
    bool device_accepts;
    double speed_up;        // as rig_speed_up() gave it at the sizes that were compiled
    const char *why_opaque; // may be NULL
    const char *why_placed;
    rig_remark *held_back;
    const rig_node *chain; // the first of the nodes that a dispatch rule matched with this one
} rig_node_notes;

typedef bool rig_predicate(const rig_tensor *a, const rig_tensor *b);

typedef struct rig_assumption {
    rig_predicate *holds;
    const rig_tensor *a, *b;
} rig_assumption;

// Sets the shape, strides and offset of a tensor that a pass made, from those of two others. It
// must cope with any sizes, since assumptions are checked only afterwards.
typedef void rig_geometry_fn(rig_tensor *out, const rig_tensor *a, const rig_tensor *b);

typedef struct rig_derivation {
    rig_geometry_fn *shape;
    rig_tensor *out;
    const rig_tensor *a, *b;
    bool is_value; // so its strides and size follow from its shape
} rig_derivation;

// Everything in a graph is in its arena. Values and tensors are numbered by their index here.
struct rig_graph {
    rig_arena arena;
    rig_value **values;
    rig_tensor **tensors;
    rig_node **nodes;
    rig_assumption *assumptions;
    rig_derivation *derivations;
    int n_values, n_tensors, n_nodes, n_assumptions, n_derivations;

    // Only from the start of compiling; see scalars.h.
    struct rig_scalar *scalars;
    struct rig_scalar_use *scalar_uses;
    int n_scalars, n_scalar_uses;

    rig_status status; // the first failure of a public building function
    rig_why why;
};

// Empties a graph, keeping its memory.
void rig_graph_clear(rig_graph *graph);

// Copies a graph that no pass has changed, names included. NULL if memory ran out. A constant's
// name has at least RIG_NAME_ROOM bytes, and may be overwritten.
#define RIG_NAME_ROOM 64
rig_graph *rig_graph_clone(const rig_graph *graph);

// The functions that add to a graph borrow `name`, check nothing, and return NULL only when memory
// runs out.

// A new value, and the packed tensor that covers it.
rig_tensor *rig_add_value(rig_graph *graph, const char *name, rig_role role, rig_type type,
                          const int64_t shape[RIG_RANK]);
// A second tensor just like `base`, for the caller to narrow.
rig_tensor *rig_add_view(rig_graph *graph, const char *name, const rig_tensor *base);
rig_node *rig_add_node(rig_graph *graph, const char *name, rig_op op);
bool rig_append_node(rig_graph *graph, rig_node *node);
bool rig_add_origin(rig_graph *graph, rig_node *node, int number);
// Makes `heir` stand for what `node` stood for too.
void rig_move_origins(rig_node *heir, rig_node *node);

// Makes the geometry of `derivation.out`, which may be NULL, follow every binding. Returns it.
rig_tensor *rig_derive(rig_graph *graph, rig_derivation derivation);
// The same for a new view of `base`, or a new private F32 value. `shape` gets `base` first.
rig_tensor *rig_derive_view(rig_graph *graph, rig_geometry_fn *shape, const rig_tensor *base,
                            const rig_tensor *other);
rig_tensor *rig_derive_value(rig_graph *graph, const char *name, rig_geometry_fn *shape,
                             const rig_tensor *base);
rig_geometry_fn rig_same_shape_as;
void rig_update_derived(const rig_graph *graph);

// Where a graph's lists end, so that a pass can take back an attempt. Nodes are its own affair.
typedef struct rig_checkpoint {
    int n_values, n_tensors, n_assumptions, n_derivations;
} rig_checkpoint;

rig_checkpoint rig_checkpoint_of(const rig_graph *graph);
void rig_roll_back(rig_graph *graph, rig_checkpoint checkpoint);

// Empties the list of nodes and returns the old one, for a pass to append them again among new
// ones.
rig_region rig_take_nodes(rig_graph *graph);
// Closes the gaps that a pass left by setting entries of `nodes` to NULL.
void rig_drop_null_nodes(rig_graph *graph);

// If the predicate is true now, makes it a condition of every later binding and returns true.
bool rig_assume(rig_graph *graph, rig_predicate *holds, const rig_tensor *a, const rig_tensor *b);

// Everything that a node reads: sources, arguments and row indices.
typedef struct rig_reads {
    int count;
    rig_tensor *tensors[RIG_MAX_SOURCES + RIG_MAX_ARGS + 1];
} rig_reads;

void rig_node_reads(const rig_node *node, rig_reads *out_reads);

// How many of a node's operands are in `value`.
int rig_reads_of(const rig_node *node, const rig_value *value);

// Everything that a node stores into: dst is number 0, and NULL follows the last.
static inline rig_tensor *rig_nth_dst(const rig_node *node, int n) {
    return n < 1 ? node->dst : n <= RIG_MAX_EXTRA_DSTS ? node->extra_dst[n - 1] : NULL;
}

static inline bool rig_is_external(const rig_tensor *tensor) {
    return tensor->value->role != RIG_ROLE_PRIVATE;
}

// True for a copy into or out of a packed layout.
static inline bool rig_is_conversion(const rig_node *node) {
    return node->op == RIG_OP_COPY && node->src[0]->layout != node->dst->layout;
}

// True if it holds nothing until a node writes it.
static inline bool rig_is_computed(const rig_value *value) {
    return value->role == RIG_ROLE_PRIVATE || value->role == RIG_ROLE_OUTPUT ||
           value->role == RIG_ROLE_FOLDED;
}

static inline bool rig_writes_sources(const rig_node *node) {
    return node->op == RIG_OP_OPAQUE && node->params.opaque.writes_sources;
}

static inline rig_range rig_value_range(const rig_value *value) {
    return (rig_range){value->offset, value->offset + value->size};
}

// The bytes that a tensor spans within its value's memory.
static inline rig_range rig_tensor_range(const rig_tensor *tensor) {
    size_t start = tensor->value->offset + tensor->offset;
    bool is_measurable = tensor->type != RIG_TYPE_OPAQUE;
    return (rig_range){start, is_measurable ? start + rig_extent(tensor)
                                            : tensor->value->offset + tensor->value->size};
}

// True if the node stores every byte of rig_tensor_range(node->dst), whatever they held.
static inline bool rig_overwrites_dst(const rig_node *node) {
    bool is_whole = node->dst == node->dst->value->whole;
    if (node->op == RIG_OP_OPAQUE)
        return is_whole;
    return !node->rows && rig_is_packed(node->dst);
}

#endif
