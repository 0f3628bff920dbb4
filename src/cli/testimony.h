// Reads what the hosts have told the witness.
#ifndef RIG_CLI_TESTIMONY_H
#define RIG_CLI_TESTIMONY_H

#include "os/witness.h"
#include "outrigger/driver.h"

// Names a new one in the environment. Returns its descriptor, or -1.
int rig_start_witness(void);
// The hosts' counters become this process's, even once the descriptor is closed. False if none
// has started.
bool rig_adopt_counters(void);

// The text of the first such mark; `out_text` may be NULL.
bool rig_find_mark(int witness, rig_mark mark, rig_why *out_text);

// Of the arithmetic in matmuls by weights, by the counters; 1 if there was none.
double rig_our_share(void);
// The cause and the remedy, if there is work that we did not get. False if all is well. `program`
// is NULL if it failed, since its failure may then be why it gave us nothing.
bool rig_find_shortfall(int witness, const char *program, rig_why *out_line);

#endif
