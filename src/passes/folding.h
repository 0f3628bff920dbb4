#ifndef RIG_PASSES_FOLDING_H
#define RIG_PASSES_FOLDING_H

#include "passes/passes.h"

// Given some nodes placed RIG_AT_BIND, moves them to the front in order, and makes constants of
// the results that the other nodes read.
void rig_hoist_folded(rig_compilation *unit);

#endif
