// Drivers in libraries of their own.
#ifndef RIG_RUNTIME_LOADER_H
#define RIG_RUNTIME_LOADER_H

#include "outrigger/driver.h"

// The driver stays loaded for the life of the process.
rig_status rig_load_driver(const char *path, const rig_driver **out_driver, rig_why *why);

#endif
