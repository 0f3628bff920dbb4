// The environment variables that Outrigger reads. Each is described on some page of docs/.
#ifndef RIG_OS_VARIABLES_H
#define RIG_OS_VARIABLES_H

#include "util/text.h"

#define RIG_WARNED_VARIABLE "OUTRIGGER_WARNED"

// As getenv(), for a name in the table in variables.c, but with the value made tidy as by
// rig_tidy(), and NULL if it is blank.
const char *rig_variable(const char *name);

// Warns of each variable that looks like ours and is not, unless RIG_WARNED_VARIABLE lists it.
// `out_names`, which may be NULL, gets such a list of them all.
void rig_warn_of_misspellings(rig_text *out_names);

#endif
