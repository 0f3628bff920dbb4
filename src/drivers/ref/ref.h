// For tests whose drivers are built on `ref`.
#ifndef RIG_DRIVERS_REF_REF_H
#define RIG_DRIVERS_REF_REF_H

#include "ir/shapes.h"

// Where a row starts in the device's memory.
char *rig_ref_row(const rig_tensor *tensor, rig_row row);

#endif
