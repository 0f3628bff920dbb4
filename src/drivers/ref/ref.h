// The reference: each op written straight from its definition in driver.h, with sums in double
// precision. Every other driver is held to it, so it is plain on purpose.
#ifndef RIG_DRIVERS_REF_REF_H
#define RIG_DRIVERS_REF_REF_H

#include "ir/shapes.h"

// Where a row starts in the device's memory.
char *rig_ref_row(const rig_tensor *tensor, rig_row row);
// One element of any type.
double rig_ref_element(const rig_tensor *tensor, int64_t column, rig_row row);
int64_t rig_ref_index(const rig_tensor *tensor, int64_t column, rig_row row);
void rig_ref_read_row(const rig_tensor *tensor, rig_row row, double *out);
// The row that `row` becomes in a tensor that repeats.
rig_row rig_ref_repeated(const rig_tensor *tensor, rig_row row);

// How many doubles rig_ref_compute_row() needs to work in.
int64_t rig_ref_work_size(const rig_node *node);
// Step 1 of a node, for one row of its result. False if an index is out of range.
bool rig_ref_compute_row(const rig_node *node, rig_row row, double *out, double *work);

void rig_ref_image_row(const rig_node *node, rig_row row, double *out, double *work);
void rig_ref_compound_row(const rig_node *node, rig_row row, double *out);

// Step 2, in place.
void rig_ref_apply_expression(const rig_node *node, rig_row row, double *values);

rig_status rig_ref_run_node(const rig_node *node, rig_context *context, rig_why *why);

#endif
