// What hosts tell the command that started them, through a file that it names in a variable. The
// file has a table of counters, which they all add to, and then a line for each mark.
#ifndef RIG_OS_WITNESS_H
#define RIG_OS_WITNESS_H

#include "util/counters.h"

#define RIG_WITNESS_VARIABLE "OUTRIGGER_WITNESS"

typedef enum rig_mark {
    RIG_MARK_STARTED = 's',     // with the features of the host's CPU backend
    RIG_MARK_DECLINED = 'x',    // with the reason
    RIG_MARK_KEPT = 'k',        // with why the host kept work, and the remedy
    RIG_MARK_HANDED_BACK = 'h', // with why we gave a matmul back
    RIG_MARK_VERIFIED = 'v',
    RIG_MARK_DIVERGED = 'd',
} rig_mark;

// Does nothing if there is no witness.
void rig_tell_witness(rig_mark mark, const char *text);
// For munmap(). NULL if there is no witness.
rig_counter_table *rig_map_witness(void);

#endif
