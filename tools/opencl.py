"""Environments that give a program an OpenCL device."""

import ctypes.util
from pathlib import Path

import mesa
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


def rusticl() -> dict[str, str]:
    """Mesa's, which has F16, integer dots and subgroups. It needs mesa.in_place_of_usr()."""
    return {
        "OCL_ICD_VENDORS": str(mesa.root("amd64") / "etc" / "OpenCL" / "vendors"),
        "OUTRIGGER_OPENCL_LIBRARY": LOADER,
        "RUSTICL_ENABLE": "llvmpipe",
        "MESA_SHADER_CACHE_DIR": str(cache_dir() / "mesa"),
    }


def oclgrind() -> dict[str, str]:
    """An interpreter that reports races and stray accesses. It claims Arm's dots, wrongly."""
    quietly(CHECKOUT / "tools" / "need-packages", "oclgrind")
    return {
        "OUTRIGGER_OPENCL_LIBRARY": "/usr/lib/oclgrind/liboclgrind-rt.so",
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_BUILD_OPTIONS": "-Ucl_arm_integer_dot_product_int8",
    }


def need_clblast() -> None:
    quietly(CHECKOUT / "tools" / "need-packages", "libclblast1")
    if not ctypes.util.find_library("clblast"):
        raise Unavailable("CLBlast is not installed")
