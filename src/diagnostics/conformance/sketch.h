// A case of one node, held in parts that are easy to vary.
#ifndef RIG_DIAGNOSTICS_CONFORMANCE_SKETCH_H
#define RIG_DIAGNOSTICS_CONFORMANCE_SKETCH_H

#include "ir/graph.h"

// How an operand lies in the value that it is a view of.
typedef enum rig_arrangement {
    RIG_PACKED,
    RIG_PADDED_ROWS,
    RIG_UNALIGNED_ROWS,
    RIG_SPACED_ELEMENTS,
    RIG_TRANSPOSED,
    RIG_PERMUTED,
    RIG_PADDED_MATRICES,
    RIG_AT_OFFSET,
    RIG_ARRANGEMENT_COUNT
} rig_arrangement;

extern const char *const rig_arrangement_names[RIG_ARRANGEMENT_COUNT];

typedef struct rig_operand {
    char name[16];
    rig_role role;
    rig_type type;
    int64_t shape[RIG_RANK];
    rig_arrangement arrangement;
    const char *data; // a prefix that samples.h knows, or NULL
} rig_operand;

enum { RIG_MAX_OPERANDS = RIG_MAX_SOURCES + 4 };

typedef struct rig_sketch {
    rig_op op;
    int n_operands;
    rig_operand operands[RIG_MAX_OPERANDS];
    char node[256]; // its line, without what follows
    // In the text form, but with @ for the op's result and # for the first step's. May be empty.
    char epilogue[48], store[64];
} rig_sketch;

// False unless the text is as a rig_op_form's, though it may also say that y is an output.
bool rig_sketch_parse(const char *text, rig_sketch *out_sketch);

rig_operand *rig_add_operand(rig_sketch *sketch, const char *name, rig_role role, rig_type type,
                             const int64_t shape[RIG_RANK]);

// False if the operand's shape makes that arrangement the same as the packed one.
bool rig_can_arrange(const rig_operand *operand, rig_arrangement arrangement);

// The graph's text, for free(); NULL if memory ran out. It need not be valid.
char *rig_sketch_text(const rig_sketch *sketch);

#endif
