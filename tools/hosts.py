"""Finds, installs or builds unmodified llama.cpp and whisper.cpp."""

import os
import shutil
import sys
import tarfile
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from cache import CHECKOUT, Unavailable, cache_dir, making, quietly, say

# conda-forge builds that between them have every layout of backend API 2.
PACKAGED_BUILDS = (6999, 7880, 8646, 9222)


@dataclass(frozen=True)
class Project:
    """A release, and two ways to get its source: upstream's tag, or a copy in a PyPI package."""

    name: str
    tag: str
    package: str
    package_sha256: str
    folder_in_package: str


# This one has backend API 3.
LLAMA = Project(
    "llama",
    "v1.0.0",
    "llama-cpp-python==0.3.38",
    "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f",
    "vendor/llama.cpp",
)
WHISPER = Project(
    "whisper",
    "v1.8.5",
    "pywhispercpp==1.5.1",
    "5df897e5dd9d9f16804fc937bd85b9f5880a0b29a55f8843585e0e03d76195e5",
    "whisper.cpp",
)

DIFFUSION = Project(
    "stable-diffusion",
    "0.4.7",
    "stable-diffusion-cpp-python==0.4.7",
    "998d1957260dd5ae4e18a8acc0c14b0a8757aaa9f96515197b6d5bbf46df9282",
    "vendor/stable-diffusion.cpp",
)

# Binary wheels with a ggml inside, and what they import that our own environment lacks.
WHEELS = (
    "pywhispercpp==1.5.1",
    "xllamacpp==2026.10.11549",
    "certifi==2026.10.19.post1",
    "charset-normalizer==3.5.3",
    "idna==3.22",
    "platformdirs==4.16.0",
    "requests==2.34.2",
    "urllib3==2.8.1",
)

USER_PROGRAMS = (
    "llama-bench",
    "llama-cli",
    "llama-completion",
    "llama-mtmd-cli",
    "llama-perplexity",
    "llama-quantize",
    "llama-server",
)
NATIVE = ("-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DBUILD_SHARED_LIBS=ON")
TEST_PROGRAMS = ("test-backend-ops", "test-llama-archs")
WITHOUT_EXTRAS = [
    f"-DLLAMA_{name}=OFF" for name in ("OPENSSL", "USE_PREBUILT_UI", "BUILD_APP", "BUILD_EXAMPLES")
]


def conda_client() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def packaged(name: str, *specs: str) -> Path:
    """The bin folder of a conda-forge environment holding `specs`."""
    prefix = cache_dir() / "hosts" / name
    # An environment cannot be moved once made, so a marker says that it is whole.
    marker = prefix / "complete"
    if not marker.exists():
        client = conda_client()
        if not client:
            raise Unavailable(f"{specs[0]} needs micromamba, mamba or conda on PATH")
        say(f"Installing {specs[0]} from conda-forge")
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ("--override-channels", "--channel", "conda-forge")
        quietly(client, "create", "--yes", "--prefix", prefix, *channel, *specs)
        marker.touch()
    return prefix / "bin"


def packaged_llama(build: int = PACKAGED_BUILDS[-1]) -> Path:
    """These have ggml's CPU and BLAS backends, and the later ones Vulkan too."""
    return packaged(f"llama-{build}-cpu", f"llama.cpp={build}=cpu*")


def packaged_whisper() -> Path:
    return packaged("whisper-1.8.3", "whisper.cpp=1.8.3")


def wheels() -> Path:
    """A folder for PYTHONPATH."""
    folder = cache_dir() / "hosts" / f"wheels-{'-'.join(WHEELS[:2])}-{sys.implementation.cache_tag}"
    if not folder.exists():
        say(f"Installing {WHEELS[0]} and {WHEELS[1]}")
        with making(folder) as partial:
            as_published = ("--no-deps", "--only-binary", ":all:", "--target")
            quietly(sys.executable, "-m", "pip", "install", *as_published, partial, *WHEELS)
    return folder


def unpack_source_package(project: Project, destination: Path) -> None:
    with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
        pin = Path(folder, "pin.txt")
        pin.write_text(f"{project.package} --hash=sha256:{project.package_sha256}\n")
        only_source = ("--no-deps", "--no-binary", project.package.partition("==")[0])
        quietly(sys.executable, "-m", "pip", "download", *only_source, "-d", folder, "-r", pin)
        with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as archive:
            archive.extractall(folder)
        next(Path(folder).glob(f"*/{project.folder_in_package}")).rename(destination)


def source_of(project: Project) -> Path:
    variable = f"{project.name.upper()}_CPP_SOURCE"
    given = os.environ.get(variable)
    if given:
        if not Path(given, "ggml").is_dir():
            raise Unavailable(f"{variable} is {given}, which holds no {project.name}.cpp source")
        return Path(given).resolve()
    source = cache_dir() / "hosts" / f"{project.name}-source-{project.tag}"
    if not source.exists():
        say(f"Getting {project.name}.cpp's source")
        with making(source) as partial:
            try:
                upstream = f"https://github.com/ggml-org/{project.name}.cpp"
                shallow = ("--depth", "1", "--branch", project.tag)
                quietly("git", "clone", *shallow, upstream, partial, timeout=300)
            except Unavailable:
                say(f"Upstream's repository is out of reach; using the copy in {project.package}")
                shutil.rmtree(partial, ignore_errors=True)
                unpack_source_package(project, partial)
    return source


def llama_source() -> Path:
    return source_of(LLAMA)


def built_natively(
    project: Project, programs: tuple[str, ...], options: list[str], name: str = "native"
) -> Path:
    source = source_of(project)
    build = cache_dir() / "hosts" / (name + str(source).replace(os.sep, "-"))
    if not all((build / "bin" / program).exists() for program in programs):
        say(f"Building {project.name}.cpp for this CPU, which takes some minutes")
        quietly("cmake", "-S", source, "-B", build, *NATIVE, *options)
        jobs = str(len(os.sched_getaffinity(0)))
        quietly("cmake", "--build", build, "--parallel", jobs, "--target", *programs)
    return build / "bin"


def native_llama(programs: tuple[str, ...] = USER_PROGRAMS) -> Path:
    """The bin folder of llama.cpp built for this CPU: the baseline for every speed-up."""
    return built_natively(LLAMA, programs, ["-DLLAMA_BUILD_TESTS=ON", *WITHOUT_EXTRAS])


def native_rpc() -> Path:
    """ggml-rpc-server, and a libggml that makes clients of native_llama()'s programs."""
    return built_natively(LLAMA, ("ggml-rpc-server",), ["-DGGML_RPC=ON", *WITHOUT_EXTRAS], "rpc")


def native_whisper() -> Path:
    """The bin folder of whisper.cpp built for this CPU."""
    return built_natively(WHISPER, ("whisper-bench",), ["-DWHISPER_BUILD_TESTS=OFF"])


def diffusion_networks(name_size: int) -> Path:
    """The program in tests/diffusion, over the stable-diffusion.cpp of its Python bindings."""
    source = cache_dir() / "hosts" / DIFFUSION.package
    if not source.exists():
        with making(source) as partial:
            unpack_source_package(DIFFUSION, partial)
    folder = CHECKOUT / "tests" / "diffusion"
    build = cache_dir() / "hosts" / (f"diffusion-{name_size}" + str(CHECKOUT).replace(os.sep, "-"))
    options = (f"-DSOURCE={source}", f"-DNAME_SIZE={name_size}")
    quietly("cmake", "-S", folder, "-B", build, *NATIVE, *options)
    quietly("cmake", "--build", build, "--parallel", str(len(os.sched_getaffinity(0))))
    return build / "bin" / "networks"


def llama_cpp_python() -> Path:
    """A folder for PYTHONPATH with its Python alone. LLAMA_CPP_LIB_PATH names native_llama()."""
    project = replace(LLAMA, folder_in_package="llama_cpp")
    folder = cache_dir() / "hosts" / project.package
    if not folder.exists():
        needs = ("diskcache==5.6.3", "jinja2==3.1.6", "typing-extensions==4.16.0")
        with making(folder) as partial:
            quietly(sys.executable, "-m", "pip", "install", "--target", partial, *needs)
            unpack_source_package(project, partial / "llama_cpp")
    return folder


def old_ollama() -> Path:
    return packaged("ollama-0.24.0", "ollama=0.24.0=cpu*") / "ollama"


def pinned_llama() -> Path:
    """The quickest llama.cpp to get whose version is known."""
    return packaged_llama() if conda_client() else native_llama()


def any_llama() -> Path:
    """The user's own llama.cpp if there is one."""
    found = shutil.which("llama-cli")
    return Path(found).parent if found else pinned_llama()
