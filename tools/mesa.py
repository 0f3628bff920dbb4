"""Mesa's real drivers and compilers, over stand-ins for the kernel that execute nothing."""

from dataclasses import dataclass
from pathlib import Path

from cache import CHECKOUT, cache_dir, quietly

TRIPLETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}
LOADERS = {"amd64": "ld-linux-x86-64.so.2", "arm64": "ld-linux-aarch64.so.1"}


def root(architecture: str) -> Path:
    folder = cache_dir() / "sysroots" / f"mesa-sid-{architecture}"
    quietly(CHECKOUT / "tools" / "get-mesa", architecture, folder)
    return folder


def libraries(architecture: str) -> Path:
    return root(architecture) / "usr" / "lib" / TRIPLETS[architecture]


def within(architecture: str) -> list[str | Path]:
    """The words that run a program with sid's libraries."""
    folder = libraries(architecture)
    emulator = ["qemu-aarch64"] if architecture == "arm64" else []
    path = f"{folder}:{folder / 'llama'}:{folder / 'ggml'}"
    return [*emulator, folder / LOADERS[architecture], "--library-path", path]


def bubblewrap() -> str:
    quietly(CHECKOUT / "tools" / "need-packages", "bubblewrap")
    return "bwrap"


def in_place_of_usr() -> list[str | Path]:
    """The words that run a program with sid's /usr, where rusticl looks for its own files."""
    return [bubblewrap(), "--dev-bind", "/", "/", "--ro-bind", root("amd64") / "usr", "/usr"]


@dataclass(frozen=True)
class Gpu:
    name: str
    architecture: str  # of the only Mesa that has its driver
    driver: str
    shim: str
    chosen_by: tuple[str, str]

    def front(self) -> list[str | Path]:
        shim = libraries(self.architecture) / f"lib{self.shim}_noop_drm_shim.so"
        return [*within(self.architecture), "--preload", shim]

    def env(self) -> dict[str, str]:
        drivers = root(self.architecture) / "usr" / "share" / "vulkan" / "icd.d"
        return {
            self.chosen_by[0]: self.chosen_by[1],
            "VK_DRIVER_FILES": str(drivers / f"{self.driver}_icd.json"),
            "MESA_SHADER_CACHE_DISABLE": "true",
        }


GPUS = (
    Gpu("Adreno 740", "amd64", "freedreno", "freedreno", ("FD_GPU_ID", "740")),
    Gpu("Radeon 780M", "amd64", "radeon", "amdgpu", ("AMDGPU_GPU_ID", "phoenix")),
    Gpu("NVK", "amd64", "nouveau", "nouveau", ("NOUVEAU_CHIPSET", "172")),
    Gpu("Mali-G610", "arm64", "panfrost", "panfrost", ("PAN_GPU_ID", "a867")),
    Gpu("Pi 5", "arm64", "broadcom", "v3d", ("V3D_GPU_ID", "71")),
)
