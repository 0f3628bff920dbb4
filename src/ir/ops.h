// What the compiler knows about each op, as one table.
#ifndef RIG_IR_OPS_H
#define RIG_IR_OPS_H

#include "ir/graph.h"

// How freely a node fuses, from most to least.
typedef enum rig_op_class {
    RIG_CLASS_ELEMENTWISE, // an expression, which can move into whatever reads it
    RIG_CLASS_BROADCAST,   // the same, with an argument that repeats
    RIG_CLASS_INJECTIVE,   // each element of the result is one element of a source
    RIG_CLASS_REDUCTION,   // works along rows
    RIG_CLASS_ANCHOR,      // heavy enough that the others gather round it
    RIG_CLASS_OPAQUE,      // never fuses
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

typedef struct rig_op_info {
    const char *name;
    rig_op_class class;
    int n_required, n_sources;
    rig_shape_rule *shape_rule;
    const rig_attribute *attributes; // ends with a NULL name; may be NULL
} rig_op_info;

extern const rig_op_info rig_ops[RIG_OP_COUNT];

// RIG_OP_COUNT if there is none.
rig_op rig_op_named(const char *name);

// Its op's class, except that a map is RIG_CLASS_BROADCAST if an argument repeats.
rig_op_class rig_class_of(const rig_node *node);

// The type that a node's result has unless it is stored as another.
rig_type rig_natural_type(const rig_node *node);

// Roughly how many arithmetic operations a node performs, and how many bytes it moves.
double rig_node_operations(const rig_node *node);
double rig_node_traffic(const rig_node *node);

#endif
