// Rounds a matmul's activations once, for all its groups and for the matmuls joined to it.
#ifndef RIG_GPU_SCHEDULES_ROUNDING_H
#define RIG_GPU_SCHEDULES_ROUNDING_H

#include "gpu/draft.h"
#include "gpu/schedules/operands.h"

// To 8 bits, each run becomes two quads of codes and a quad of these. The middle two are integers.
enum { RIG_RUN_SCALE, RIG_CODE_SUM, RIG_FIRST_HALF_SUM, RIG_RUN_SUM };
enum { RIG_ROUNDED_QUADS = 3 };

// To F16, a row becomes a header and then its elements, with zeros to a multiple of the second of
// these. The header starts with the power of two that they are to be multiplied by, or with a NaN
// if F16 cannot hold the row.
enum { RIG_HALVES_HEADER_QUADS = 8, RIG_HALVES_PADDING = 4 * RIG_RUN };

// Leaves the node's src[1] in lowering->rounded, unless it is there already.
rig_status rig_launch_rounding(rig_lowering *lowering, rig_matmul_arithmetic arithmetic);

// The bits of the largest magnitude. A NaN is the largest of all.
val rig_largest_of(rig_kernel *k, const val *x, int count);
// Two finite floats as a word of the nearest F16s.
val rig_nearest_halves(rig_kernel *k, val a, val b);
// The power of two that brings a magnitude with this biased exponent to just under 2^15, and its
// reciprocal.
val rig_gain_at(rig_kernel *k, val exponent, val *out_reciprocal);

#endif
