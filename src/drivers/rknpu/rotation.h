// An orthogonal transform that spreads a row's outliers over all its elements. Applied to both
// operands it leaves their product alone, and lets one scale serve a whole row.
#ifndef RIG_DRIVERS_RKNPU_ROTATION_H
#define RIG_DRIVERS_RKNPU_ROTATION_H

#include <stdint.h>

typedef struct rig_npu_rotation rig_npu_rotation;

// The least length at or above `length` that can be rotated: under 9% more, from 384 up.
int64_t rig_npu_rotatable_length(int64_t length);

// The same length and seed always give the same one. For free(); NULL if memory ran out.
rig_npu_rotation *rig_npu_rotation_new(int length, uint64_t seed);

// Overwrites both arrays, and returns the one that holds the result.
float *rig_npu_rotate(const rig_npu_rotation *rotation, float *values, float *spare);

#endif
