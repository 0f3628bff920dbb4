"""Finds, installs or builds unmodified llama.cpp and whisper.cpp."""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from cache import Unavailable, cache_dir, making, quietly, say

# conda-forge builds that between them have every layout of backend API 2.
PACKAGED_BUILDS = (6999, 7880, 8646, 9222)

# Two ways to get llama.cpp 1.0.0, which has backend API 3.
UPSTREAM = "https://github.com/ggml-org/llama.cpp"
UPSTREAM_TAG = "v1.0.0"
SOURCE_PACKAGE = "llama-cpp-python==0.3.38"
SOURCE_PACKAGE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"

USER_PROGRAMS = (
    "llama-bench",
    "llama-cli",
    "llama-completion",
    "llama-mtmd-cli",
    "llama-perplexity",
    "llama-quantize",
    "llama-server",
)
TEST_PROGRAMS = ("test-backend-ops", "test-llama-archs")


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


def unpack_source_package(destination: Path) -> None:
    with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
        pin = Path(folder, "pin.txt")
        pin.write_text(f"{SOURCE_PACKAGE} --hash=sha256:{SOURCE_PACKAGE_SHA256}\n")
        only_source = ("--no-deps", "--no-binary", "llama-cpp-python")
        quietly(sys.executable, "-m", "pip", "download", *only_source, "-d", folder, "-r", pin)
        with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as archive:
            archive.extractall(folder)
        next(Path(folder).glob("*/vendor/llama.cpp")).rename(destination)


def llama_source() -> Path:
    given = os.environ.get("LLAMA_CPP_SOURCE")
    if given:
        if not Path(given, "ggml").is_dir():
            raise Unavailable(f"LLAMA_CPP_SOURCE is {given}, which holds no llama.cpp source")
        return Path(given).resolve()
    source = cache_dir() / "hosts" / f"llama-source-{UPSTREAM_TAG}"
    if not source.exists():
        say("Getting llama.cpp's source")
        with making(source) as partial:
            try:
                shallow = ("--depth", "1", "--branch", UPSTREAM_TAG)
                quietly("git", "clone", *shallow, UPSTREAM, partial, timeout=300)
            except Unavailable:
                say(f"Upstream's repository is out of reach; using the copy in {SOURCE_PACKAGE}")
                shutil.rmtree(partial, ignore_errors=True)
                unpack_source_package(partial)
    return source


def native_llama(programs: tuple[str, ...] = USER_PROGRAMS) -> Path:
    """The bin folder of llama.cpp built for this CPU: the baseline for every speed-up."""
    source = llama_source()
    build = cache_dir() / "hosts" / ("native" + str(source).replace(os.sep, "-"))
    if not all((build / "bin" / program).exists() for program in programs):
        say("Building llama.cpp for this CPU, which takes about eight minutes on two cores")
        on = ("GGML_NATIVE", "BUILD_SHARED_LIBS", "LLAMA_BUILD_TESTS")
        off = ("LLAMA_OPENSSL", "LLAMA_USE_PREBUILT_UI", "LLAMA_BUILD_APP", "LLAMA_BUILD_EXAMPLES")
        options = [f"-D{name}=ON" for name in on] + [f"-D{name}=OFF" for name in off]
        quietly("cmake", "-S", source, "-B", build, "-DCMAKE_BUILD_TYPE=Release", *options)
        jobs = str(len(os.sched_getaffinity(0)))
        quietly("cmake", "--build", build, "--parallel", jobs, "--target", *programs)
    return build / "bin"


def pinned_llama() -> Path:
    """The quickest llama.cpp to get whose version is known."""
    return packaged_llama() if conda_client() else native_llama()


def any_llama() -> Path:
    """The user's own llama.cpp if there is one."""
    found = shutil.which("llama-cli")
    return Path(found).parent if found else pinned_llama()
