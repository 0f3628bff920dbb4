// The reference: each op written straight from its definition in node.h, with sums in double
// precision. Every driver is held to it, so it is plain on purpose. It works in host memory.
#ifndef RIG_IR_REFERENCE_H
#define RIG_IR_REFERENCE_H

#include "ir/shapes.h"

// One element of any type.
double rig_ref_element(const rig_tensor *tensor, int64_t column, rig_row row);
int64_t rig_ref_index(const rig_tensor *tensor, int64_t column, rig_row row);
void rig_ref_read_row(const rig_tensor *tensor, rig_row row, double *out);
// The row that `row` becomes in a tensor that repeats.
rig_row rig_ref_repeated(const rig_tensor *tensor, rig_row row);

double rig_ref_call(rig_fn fn, double a, double b);
// Step 2 of a node, in place.
void rig_ref_apply_expression(const rig_node *node, rig_row row, double *values);

// All three steps, for a node whose result has elements.
rig_status rig_ref_run_node(const rig_node *node, rig_context *context, rig_why *why);

#endif
