// Which chip this is, and whether its NPU can be reached.
#ifndef RIG_DRIVERS_RKNPU_BOARD_H
#define RIG_DRIVERS_RKNPU_BOARD_H

#include "outrigger/driver.h"

enum { RIG_NPU_MOST_CORES = 3, RIG_NPU_DOMAINS = 16 };

typedef struct rig_npu_chip {
    const char *name;
    int n_cores, longest_sum;
    int n_types;       // it has the first so many of rig_npu_type
    double core_speed; // against an RK3588's
    double bytes_per_second, cpu_operations_per_second, cpu_bytes_per_second;
} rig_npu_chip;

// Ends with a NULL name.
extern const rig_npu_chip rig_npu_chips[];

// From the device tree. RIG_NOT_FOUND if that names none of ours.
rig_status rig_npu_detect_chip(const rig_npu_chip **out_chip, rig_why *why);
// Explains a kernel driver that librknnrt cannot use, or a device that this user cannot open.
rig_status rig_npu_check_kernel(rig_why *why);
// Of the vendor's kernel driver, or why it is not known.
void rig_npu_kernel_version(char *out, size_t size);

#endif
