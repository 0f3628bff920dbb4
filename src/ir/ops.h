// What an op is. Each has its definition in ops/, called rig_op_ and its name; the build lists them
// from the enumerators in node.h. A field that is left zero has the safe meaning.
#ifndef RIG_IR_OPS_H
#define RIG_IR_OPS_H

#include "ir/cases.h"
#include "ir/graph.h"

// How freely a node fuses, from least to most.
typedef enum rig_op_class {
    RIG_CLASS_OPAQUE,      // never fuses
    RIG_CLASS_ANCHOR,      // heavy enough that the others gather round it
    RIG_CLASS_REDUCTION,   // works along rows
    RIG_CLASS_INJECTIVE,   // each element of the result is one element of a source
    RIG_CLASS_BROADCAST,   // an expression with an argument that repeats
    RIG_CLASS_ELEMENTWISE, // an expression, which can move into whatever reads it
} rig_op_class;

// One field of rig_params, for the text form.
typedef struct rig_attribute {
    const char *name;
    size_t offset;
    enum { RIG_ATTRIBUTE_INT, RIG_ATTRIBUTE_FLOAT, RIG_ATTRIBUTE_CHOICE } kind;
    float preset;               // its value when the text leaves it out
    const char *const *choices; // ends with NULL
} rig_attribute;

// Checks a node's sources and parameters, and gives its result's shape. `shape` arrives holding the
// shape that was asked for, which matters to the ops whose sources do not settle it.
typedef bool rig_shape_rule(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why);

// What an op adds up for each element, from which come its cost and the bounds on its rounding.
typedef struct rig_sum {
    enum {
        RIG_SUM_UNSTATED,    // its error is a few roundings of the result
        RIG_SUM_NONE,        // it only moves or picks elements, and is exact
        RIG_SUM_IN_F32,      // of its sources' elements, or their products, with none rounded first
        RIG_SUM_OF_PRODUCTS, // of weights, src[0], and activations, src[1], which may be rounded
        RIG_SUM_OF_ATTENTION,
        RIG_SUM_OF_RECURRENCE, // of a state's keys, in F32
    } kind;
    int64_t n_terms;
} rig_sum;

typedef struct rig_op_info {
    const char *name;
    rig_op_class class;
    int n_required, n_sources;
    const rig_attribute *attributes; // ends with a NULL name; may be NULL
    bool takes_shape;                // its sources do not settle the result's shape
    bool gives_indices;              // its result is I32
    enum {
        RIG_OVER_NOTHING,
        RIG_OVER_ARGUMENTS,
        RIG_OVER_ANY_OPERAND,
        RIG_OVER_ROWS_OF_SOURCE,
    } in_place; // where dst may be

    // Its further results, whose shapes the shape rule checks. Each may have a source that holds
    // its old state, and that it may overwrite. Source 0 is never one.
    int n_extra_results, state_of[RIG_MAX_EXTRA_DSTS];

    // So that samples are valid: which source is a mask, and which holds indices along an axis of
    // the source `into`. Source 0 is never either.
    int mask;
    struct {
        int source, into, axis;
    } indices;

    rig_shape_rule *shape_rule; // may assume that the required sources are present
    rig_sum (*sum)(const rig_node *node);

    // The reference for step 1 of a node; give one of these. False if an index is out of range.
    double (*reference_element)(const rig_node *node, int64_t column, rig_row row);
    bool (*reference_row)(const rig_node *node, rig_row row, double *out, double *work);
    // For recurrences: results[n] is all of result n, packed, or NULL if that is not wanted.
    bool (*reference_whole)(const rig_node *node, double *const *results, double *work);
    // How many doubles `work` holds, if not two rows of src[0].
    int64_t (*work_size)(const rig_node *node);

    void (*cases)(rig_suite *suite);
    const rig_op_form *forms; // one for each kernel that a driver is likely to have; ends with NULL
    bool magnifies_errors;    // so that its forms get neither hard data nor long axes
} rig_op_info;

extern const rig_op_info *const rig_ops[RIG_OP_COUNT];

// RIG_OP_COUNT if there is none.
rig_op rig_op_named(const char *name);

// Its op's class, except that a map is RIG_CLASS_BROADCAST if an argument repeats.
rig_op_class rig_class_of(const rig_node *node);

rig_sum rig_sum_of(const rig_node *node);

// True if result number `n` overwrites the old state as the op allows, and no other operand of the
// node is in that value.
bool rig_updates_in_place(const rig_node *node, int n);

// The type that a node's result has unless it is stored as another.
rig_type rig_natural_type(const rig_node *node);

// Roughly how many arithmetic operations a node performs, and how many bytes it moves.
double rig_node_operations(const rig_node *node);
double rig_node_traffic(const rig_node *node);

#endif
