// Shares memory out among the weights that a device would pack.
#ifndef RIG_PASSES_BUDGET_H
#define RIG_PASSES_BUDGET_H

#include "passes/passes.h"

typedef struct rig_budget {
    size_t capacity, packed; // the device's, counting other models' weights as earlier ones
    size_t limit, resident;  // the host's, for weights in either form
    bool holds_both;         // forms of every weight
    uint8_t *verdicts;       // by tensor id
} rig_budget;

typedef enum rig_room { RIG_ROOM_FOR_BOTH = 1, RIG_ROOM_FOR_ONE, RIG_NO_ROOM } rig_room;

// False if memory ran out.
bool rig_budget_start(rig_compilation *unit, rig_budget *out_budget);
// Takes weights in the graph's order. Gives a reason unless there is room for both forms.
rig_room rig_budget_take(rig_budget *budget, const rig_tensor *weight, size_t packed_size,
                         rig_why *why);

#endif
