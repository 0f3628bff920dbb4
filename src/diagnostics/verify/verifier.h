// --verify: checks each region that a session's device runs, until one in the process diverges.
#ifndef RIG_DIAGNOSTICS_VERIFY_VERIFIER_H
#define RIG_DIAGNOSTICS_VERIFY_VERIFIER_H

#include "runtime/session.h"

typedef struct rig_verifier rig_verifier;

// The session must run nothing once the verifier is freed.
rig_status rig_verifier_new(rig_session *session, rig_verifier **out_verifier, rig_why *why);
void rig_verifier_free(rig_verifier *verifier);

#endif
