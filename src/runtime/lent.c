// Memory that the application has lent us.
#include "runtime/bind.h"
#include "runtime/memory.h"

static bool is_lent(const rig_value *value) {
    return value->memory && value->memory->is_lent;
}

static bool is_constant(const rig_value *value) {
    return value->role == RIG_ROLE_CONSTANT || value->role == RIG_ROLE_FOLDED;
}

void rig_plan_check_lent(rig_plan *plan) {
    plan->uses_lent_memory = false;
    for (int i = 0; i < plan->graph->n_values; i++) {
        const rig_value *value = plan->graph->values[i];
        plan->uses_lent_memory |= is_lent(value);
        if (is_lent(value) && is_constant(value))
            rig_memory_check_copies(value->memory, rig_value_range(value));
    }
}

rig_status rig_plan_return_lent(const rig_plan *plan, rig_why *why) {
    for (int i = 0; plan->uses_lent_memory && i < plan->graph->n_values; i++) {
        const rig_value *value = plan->graph->values[i];
        if (is_lent(value) && !is_constant(value))
            RIG_TRY(
                rig_memory_claim(value->memory, rig_value_range(value), false, true, true, why));
    }
    return RIG_OK;
}
