// Works out the least synchronisation that a list needs, from the lines that its commands touch.
//
// Commands run side by side until one conflicts with another since the last barrier. A barrier
// alone is not enough, because the caches are not coherent: whatever a later command conflicts
// with also has to leave them. Weights, and results that only the host reads, never do.
#include "drivers/et/list.h"

enum { MAX_READS = 4 + RIG_MAX_ARGS + ET_MOST_MORE_OPERANDS };

typedef struct touched {
    rig_ranges read, written;
} touched;

static int list_reads(et_command *command, et_operand *reads[MAX_READS]) {
    int count = 0;
    for (int i = 0; i < 3; i++)
        reads[count++] = &command->src[i];
    reads[count++] = &command->rows;
    for (int i = 0; i < command->n_args; i++)
        reads[count++] = &command->arg[i];
    for (uint32_t i = 1; i < command->n_more_operands; i++)
        reads[count++] = &et_more_operands(command)[i];
    return count;
}

// It is always stored past the caches, so it never needs evicting.
static const et_operand *new_state_of(const et_command *command) {
    static const et_operand none;
    return command->n_more_operands > 0 ? et_more_operands(command) : &none;
}

static bool has_any(const rig_ranges *set, const et_operand *x) {
    return rig_ranges_find(set, rig_et_lines_of(x), NULL);
}

static bool conflicts_with_store(const touched *others, const et_operand *stored) {
    return has_any(&others->read, stored) || has_any(&others->written, stored);
}

static bool stores_to(const et_command *command, const et_operand *x) {
    return rig_overlap(rig_et_lines_of(x), rig_et_lines_of(&command->dst)) ||
           rig_overlap(rig_et_lines_of(x), rig_et_lines_of(new_state_of(command)));
}

static bool note(touched *all, et_command *command) {
    et_operand *reads[MAX_READS];
    for (int i = 0, count = list_reads(command, reads); i < count; i++)
        if (!rig_ranges_add(&all->read, rig_et_lines_of(reads[i])))
            return false;
    return rig_ranges_add(&all->written, rig_et_lines_of(&command->dst)) &&
           rig_ranges_add(&all->written, rig_et_lines_of(new_state_of(command)));
}

static void forget(touched *all) {
    rig_ranges_free(&all->read);
    rig_ranges_free(&all->written);
    *all = (touched){0};
}

static bool place_barriers(rig_et_list *list, touched *since_barrier) {
    for (int i = 0; i < list->count; i++) {
        et_command *command = list->entries[i].command;
        et_operand *reads[MAX_READS];
        command->waits = conflicts_with_store(since_barrier, &command->dst) ||
                         conflicts_with_store(since_barrier, new_state_of(command));
        for (int r = 0, count = list_reads(command, reads); r < count; r++)
            command->waits |= has_any(&since_barrier->written, reads[r]);
        if (command->waits)
            forget(since_barrier);
        if (!note(since_barrier, command))
            return false;
    }
    return true;
}

static bool choose_caching(rig_et_list *list, touched *later) {
    for (int i = list->count - 1; i >= 0; i--) {
        et_command *command = list->entries[i].command;
        et_operand *reads[MAX_READS];
        command->dst.caching = conflicts_with_store(later, &command->dst) ? ET_EVICTED : ET_KEPT;
        for (int r = 0, count = list_reads(command, reads); r < count; r++)
            if (stores_to(command, reads[r]))
                reads[r]->caching = ET_BYPASSED;
            else
                reads[r]->caching = has_any(&later->written, reads[r]) ? ET_EVICTED : ET_KEPT;
        if (!note(later, command))
            return false;
    }
    return true;
}

bool rig_et_mark_hazards(rig_et_list *list) {
    touched earlier = {0}, later = {0};
    bool has_memory = place_barriers(list, &earlier) && choose_caching(list, &later);
    forget(&earlier);
    forget(&later);
    return has_memory;
}
