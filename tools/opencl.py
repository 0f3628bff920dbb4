"""Environments that give a program an OpenCL device."""

import ctypes.util
from pathlib import Path

from cache import CHECKOUT, Unavailable, cache_dir, quietly

LOADER = "libOpenCL.so.1"


def pocl() -> dict[str, str]:
    """PoCL, which runs OpenCL on the CPU, and no other; with its compiled kernels kept."""
    quietly(CHECKOUT / "tools" / "need-packages", "pocl-opencl-icd", "ocl-icd-libopencl1")
    vendor = Path("/etc/OpenCL/vendors/pocl.icd")
    if not vendor.exists():
        raise Unavailable("PoCL is not installed")
    return {
        "OCL_ICD_VENDORS": str(vendor),
        "OUTRIGGER_OPENCL_LIBRARY": LOADER,
        "POCL_CACHE_DIR": str(cache_dir() / "pocl"),
    }


def need_clblast() -> None:
    quietly(CHECKOUT / "tools" / "need-packages", "libclblast1")
    if not ctypes.util.find_library("clblast"):
        raise Unavailable("CLBlast is not installed")
