// For the programs here, which end at their first failure.
#ifndef RIG_BENCH_CHECK_H
#define RIG_BENCH_CHECK_H

#include "outrigger/driver.h"

#include <stdlib.h>

// Calls take `&why`, and check() prints it.
static rig_why why;

static inline void check(rig_status status) {
    if (status == RIG_OK)
        return;
    fprintf(stderr, "%s\n", why.text);
    exit(1);
}

#endif
