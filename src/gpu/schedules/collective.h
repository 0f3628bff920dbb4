// Sums and maxima over all the threads of a group.
#ifndef RIG_GPU_SCHEDULES_COLLECTIVE_H
#define RIG_GPU_SCHEDULES_COLLECTIVE_H

#include "gpu/schedules/operands.h"

#define RIG_MOST_COMBINED 16

typedef enum rig_combining {
    RIG_SUMS,
    RIG_MAXIMA,
    RIG_COMPENSATED_SUM, // the two values of rig_add_compensated(); not with subgroups
} rig_combining;

// Adds `a` to a sum that is kept in two variables: the nearest float, and what that leaves out.
void rig_add_compensated(rig_kernel *k, const val sum[2], val a);

// The bytes of shared memory that combining `count` floats at once takes.
size_t rig_combining_size(const rig_recipe *recipe, uint32_t count);
// Returns that memory, as a shared array.
uint32_t rig_share_for_combining(rig_kernel *k, uint32_t count);

// Replaces each of `values` with its sum or maximum over the group. Every thread must get here.
void rig_combine_across(rig_kernel *k, uint32_t array, rig_combining how, val *values,
                        uint32_t count);

#endif
