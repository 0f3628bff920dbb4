// Tells the software model's clock of the processor's work. On a board these do nothing.
#ifndef RIG_DRIVERS_RKNPU_TIMELINE_H
#define RIG_DRIVERS_RKNPU_TIMELINE_H

#include "drivers/rknpu/rknn.h"

// Rows that were rounded or collected.
void rig_npu_note_rows(const rknn_library *library, int64_t n_rows, int64_t length,
                       double bytes_each);
// Nodes that the CPU ran.
void rig_npu_note_nodes(const rknn_library *library, const rig_region *region);
// By the model's clock, or by the machine's.
double rig_npu_seconds_now(const rknn_library *library);

#endif
