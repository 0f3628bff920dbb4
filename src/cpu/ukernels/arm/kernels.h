// The parts of the integer matmul on AArch64, which table.c here puts together.
#ifndef RIG_CPU_UKERNELS_ARM_KERNELS_H
#define RIG_CPU_UKERNELS_ARM_KERNELS_H

#include "cpu/ukernels/generic/quantised.h"

// With more rows of activations than this, it pays to unpack the weights into panels.
enum { GEMV_ROWS = 2, REPACKED_GEMV_ROWS = 8 };

// So few rows gain nothing from matrix instructions, and i8mm borrows its gemv().
#if defined(RIG_WITH_I8MM)
#define GEMV(name) RIG_EXPAND(name, neon_dot)
#else
#define GEMV(name) ISA(name)
#endif

rig_gemv_fn GEMV(gemv_i8), ISA(gemv_repacked);
rig_pack_fn ISA(pack_i8), ISA(expand_i8);
rig_gemm_fn ISA(gemm);

#endif
