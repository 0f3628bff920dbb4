// Extension: measures the constants behind a driver's offers, on first use and in `outrigger
// bench`.
#ifndef OUTRIGGER_EXT_CALIBRATION_H
#define OUTRIGGER_EXT_CALIBRATION_H

#include "../driver.h"

typedef struct rig_calibration {
    double cpu_operations_per_second, cpu_bytes_per_second; // just measured
    bool saves; // use the results, and keep them for this machine's later runs
} rig_calibration;

// open() fills this in at info->calibration.
typedef struct rig_calibration_ext {
    // Measures, and prints the results in lines that start with two spaces. `page` may be NULL.
    rig_status (*calibrate)(void *device, rig_context *context, const rig_calibration *request,
                            FILE *page, rig_why *why);
    bool is_due; // nothing is saved yet, so it is to be called before the first graph is placed
} rig_calibration_ext;

#endif
