// Only code that no kernel calls uses these, and it would fail to link if one did.
#ifndef ET_KERNELS_LIBC_MATH_H
#define ET_KERNELS_LIBC_MATH_H

#define fabsf __builtin_fabsf
#define isnan __builtin_isnan

#endif
