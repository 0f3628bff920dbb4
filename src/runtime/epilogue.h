// The expression interpreter, as a driver's context offers it.
#ifndef RIG_RUNTIME_EPILOGUE_H
#define RIG_RUNTIME_EPILOGUE_H

#include "outrigger/driver.h"

// `context` is a session's.
rig_status rig_session_epilogue(rig_context *context, const rig_node *node, const float *values,
                                rig_why *why);

#endif
