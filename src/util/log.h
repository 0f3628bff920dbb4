#ifndef RIG_UTIL_LOG_H
#define RIG_UTIL_LOG_H

#include "outrigger/services.h"

// Writes "outrigger: " and one line to stderr.
__attribute__((format(printf, 1, 2))) void rig_log(const char *format, ...);
// For a driver: formats a sentence for services->warn().
__attribute__((format(printf, 2, 3))) void rig_warn(const rig_services *services,
                                                    const char *format, ...);

#endif
