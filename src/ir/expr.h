// Elementwise functions, and building a node's expression out of them.
#ifndef RIG_IR_EXPR_H
#define RIG_IR_EXPR_H

#include "ir/graph.h"

extern const char *const rig_fn_names[RIG_FN_COUNT + 1]; // ends with NULL
// RIG_FN_COUNT if there is none.
rig_fn rig_fn_named(const char *name);

static inline bool rig_fn_is_binary(rig_fn fn) {
    return fn <= RIG_FN_MAX || fn == RIG_FN_WHERE;
}

// Starts zeroed. Each function returns a term's number, and equal terms are shared.
typedef struct rig_expr {
    int n_terms, n_args;
    rig_term terms[RIG_MAX_TERMS];
    rig_tensor *args[RIG_MAX_ARGS];
    bool too_large; // a term or an argument did not fit, and the expression is useless
} rig_expr;

int rig_expr_result(rig_expr *expr);
int rig_expr_arg(rig_expr *expr, rig_tensor *tensor);
int rig_expr_number(rig_expr *expr, float number);
int rig_expr_unary(rig_expr *expr, rig_fn fn, int a);
// `b` is ignored if `fn` takes one operand.
int rig_expr_call(rig_expr *expr, rig_fn fn, int a, int b);
// fn(a, number)
int rig_expr_with_number(rig_expr *expr, rig_fn fn, int a, float number);

int rig_expr_clamp(rig_expr *expr, int a, float least, float most);

// What a RIG_OP_GLU or RIG_OP_BATCH_NORM node computes.
int rig_expr_compound(rig_expr *expr, const rig_node *node);

// Adds a node's whole expression. Wherever it reads the value `replaced`, if that is not NULL, it
// gets term `replacement` instead.
int rig_expr_include(rig_expr *expr, const rig_node *node, const rig_value *replaced,
                     int replacement);

// Gives `node` the terms and arguments that term `last` depends on. False if the expression is too
// large or memory ran out.
bool rig_expr_attach(rig_graph *graph, rig_node *node, const rig_expr *expr, int last);

#endif
