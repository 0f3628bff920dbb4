#ifndef RIG_UTIL_LOG_H
#define RIG_UTIL_LOG_H

// Writes "outrigger: " and one line to stderr.
__attribute__((format(printf, 1, 2))) void rig_log(const char *format, ...);

#endif
