// The parts of the integer matmul on AArch64, which table.c here puts together.
#ifndef RIG_COMPUTE_KERNELS_ARM_KERNELS_H
#define RIG_COMPUTE_KERNELS_ARM_KERNELS_H

#include "compute/kernels/quantised.h"

// With more rows of activations than this, it pays to unpack the weights into panels.
enum { DOT_ROWS = 2 };

// So few rows gain nothing from matrix instructions, and i8mm borrows its dot().
#if defined(RIG_WITH_I8MM)
#define DOT(name) RIG_EXPAND(name, neon_dot)
#else
#define DOT(name) ISA(name)
#endif

rig_dot_fn DOT(dot_bytes);
rig_pack_fn ISA(pack_bytes);
void ISA(multiply)(const char *const *x, int n_rows, int64_t offset, const void *panels,
                   int n_panels, int length, float *tile);

#endif
