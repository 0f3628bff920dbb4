"""Environments that give a program a Vulkan device, and the tools that check how it is used."""

import json
import os
import subprocess
from pathlib import Path

import hosts
from cache import cache_dir
from outrigger import COMMAND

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


def validation() -> dict[str, str]:
    """Khronos's layer, which prints to standard output, checking shaders' accesses too."""
    return {
        "LD_LIBRARY_PATH": str(prefix() / "lib"),
        "VK_LAYER_PATH": str(prefix() / "share" / "vulkan" / "explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_VALIDATE_SYNC": "1",
        "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
    }


def description(env: dict[str, str]) -> str | None:
    """That of vulkan:0, if there is one."""
    command: list[str | Path] = [COMMAND, "devices", "--json"]
    listed = subprocess.run(command, env=os.environ | env, capture_output=True, check=True)
    (device,) = (each for each in json.loads(listed.stdout)["devices"] if each["name"] == "vulkan")
    return str(device["description"]) if device["available"] else None


def has_real_gpu() -> bool:
    return "llvmpipe" not in (description({}) or "llvmpipe")
