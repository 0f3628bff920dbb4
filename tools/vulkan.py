"""Environments that give a program a Vulkan device, and the tools that check how it is used."""

from pathlib import Path

import devices
import hosts
from cache import CHECKOUT, cache_dir, quietly

# Debian 12's lavapipe is ten times slower than this one.
PACKAGES = ("mesa-lavapipe=26.2.3", "libvulkan-loader", "vulkan-validation-layers", "spirv-tools")


def prefix() -> Path:
    return hosts.packaged("lavapipe-26.2.3", *PACKAGES).parent


def loader() -> Path:
    return prefix() / "lib" / "libvulkan.so.1"


def spirv_val() -> Path:
    return prefix() / "bin" / "spirv-val"


def lavapipe() -> dict[str, str]:
    """Mesa's software device and no other, with its compiled shaders kept between runs."""
    return {
        "VK_ICD_FILENAMES": str(next((prefix() / "share" / "vulkan" / "icd.d").glob("lvp*.json"))),
        "OUTRIGGER_VULKAN_LIBRARY": str(loader()),
        "MESA_SHADER_CACHE_DIR": str(cache_dir() / "mesa"),
    }


def swiftshader() -> dict[str, str]:
    """Chromium's software device, whose compiler has nothing in common with Mesa's."""
    quietly(CHECKOUT / "tools" / "need-packages", "chromium-common")
    return lavapipe() | {"VK_ICD_FILENAMES": "/usr/lib/chromium/vk_swiftshader_icd.json"}


def validation() -> dict[str, str]:
    """Khronos's layer, which prints to standard output, checking shaders' accesses too."""
    return {
        "LD_LIBRARY_PATH": str(prefix() / "lib"),
        "VK_LAYER_PATH": str(prefix() / "share" / "vulkan" / "explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_VALIDATE_SYNC": "1",
        "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
    }


def has_real_gpu() -> bool:
    return "llvmpipe" not in (devices.description("vulkan", {}) or "llvmpipe")
