"""The two .deb files, unpacked and run on Debian 11's glibc; a foreign one under qemu-user."""

import json
import os
import platform
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

import hosts
import installed
import models
from cache import CHECKOUT, cache_dir, quietly
from outrigger import BUILD
from running import run, serving

# Each package is a whole build. CI makes arm64's anyway, and asks for its tests by name.
pytestmark = pytest.mark.slow

PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}
BINARIES = """outrigger liboutrigger.so.0 libggml-outrigger.so liboutrigger-preload.so
    liboutrigger-observer.so librknnrt-sim.so liboutrigger-et-sim.so""".split()


@dataclass
class Package:
    architecture: str
    file: Path
    root: Path

    def __post_init__(self):
        self.processor = PROCESSORS[self.architecture]
        self.sysroot = cache_dir() / "sysroots" / f"debian-11-{self.architecture}"
        self.prefix = self.root / "usr"

    def field(self, name):
        return run("dpkg-deb", "--field", self.file, name).out.strip()

    def elf_files(self):
        files = filter(Path.is_file, self.prefix.rglob("*"))
        return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]

    def toolchain(self):
        return [
            f"-DCMAKE_TOOLCHAIN_FILE={CHECKOUT}/packaging/deb/toolchain.cmake",
            f"-DRIG_PROCESSOR={self.processor}",
            f"-DRIG_SYSROOT={self.sysroot}",
        ]

    def on_old_system(self, *words):
        """The loader is then the running program, so a copy stands where the command looks."""
        folders = [self.sysroot / top / f"{self.processor}-linux-gnu" for top in ("lib", "usr/lib")]
        loader = self.root / "old" / "loader"
        if not loader.exists():
            loader.parent.mkdir()
            shutil.copy(folders[0] / "ld-2.31.so", loader)
            (self.root / "lib").symlink_to(self.prefix / "lib")
        emulator = [] if platform.machine() == self.processor else [f"qemu-{self.processor}"]
        return [*emulator, loader, "--library-path", ":".join(map(str, folders)), *words]

    def command(self):
        return self.on_old_system(self.prefix / "bin" / "outrigger")


@pytest.fixture(scope="module", params=PROCESSORS)
def package(request, tmp_path_factory):
    if not shutil.which("dpkg-deb"):
        pytest.skip("there is no dpkg here")
    run(CHECKOUT / "tools" / "need-packages", "qemu-user")
    made = run("make", "deb", f"ARCH={request.param}", f"BUILD={BUILD}", cwd=CHECKOUT, timeout=3600)
    file, root = Path(made.out.strip()), tmp_path_factory.mktemp("root")
    run("dpkg-deb", "--extract", file, root)
    return Package(request.param, file, root)


def old_llama(package):
    """llama.cpp's smallest program, for Debian 11. Unoptimised, it compiles much sooner."""
    if package.processor == platform.machine() and hosts.conda_client():
        return hosts.packaged_llama() / "llama-simple"
    source = hosts.llama_source()
    name = f"debian-11-{package.architecture}" + str(source).replace(os.sep, "-")
    build = cache_dir() / "hosts" / name
    program = build / "llama-simple"
    if not program.exists():
        compiler = f"{package.processor}-linux-gnu-g++"
        if not shutil.which(compiler):
            suffix = package.processor.replace("_", "-")
            quietly(CHECKOUT / "tools" / "need-packages", f"g++-{suffix}-linux-gnu")
        (build / "source").mkdir(parents=True, exist_ok=True)
        (build / "source" / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.16)\n"
            "project(host C CXX)\n"
            "link_libraries(pthread)\n"
            f'add_subdirectory("{source}" llama)\n'
            f'add_subdirectory("{source}/examples/simple" simple)\n'
            "set_target_properties(llama-simple PROPERTIES RUNTIME_OUTPUT_DIRECTORY ..)\n"
        )
        options = ["-DCMAKE_BUILD_TYPE=None", "-DBUILD_SHARED_LIBS=ON", "-DGGML_OPENMP=OFF"]
        quietly("cmake", "-S", build / "source", "-B", build, *package.toolchain(), *options)
        jobs = str(len(os.sched_getaffinity(0)))
        quietly("cmake", "--build", build, "--parallel", jobs, "--target", program.name)
    return program


def test_it_is_a_package_that_debian_11_can_install(package):
    version = run(*package.command(), "--version").out.split()[1]
    assert package.file.name == f"outrigger_{version}_{package.architecture}.deb"
    assert package.field("Version") == version
    assert package.field("Architecture") == package.architecture
    assert package.field("Depends") == "libc6 (>= 2.31)"
    members = run("ar", "t", package.file).out.split()
    assert members == ["debian-binary", "control.tar.xz", "data.tar.xz"]
    for line in run("dpkg-deb", "--contents", package.file).out.splitlines():
        assert re.match(r"(drwxr-xr-x|-rw.r-.r-.|lrwxrwxrwx) root/root .* \./(usr/|$)", line)
    for name in (
        "share/man/man1/outrigger.1.gz",
        "share/bash-completion/completions/outrigger",
        "share/zsh/vendor-completions/_outrigger",
        "share/fish/vendor_completions.d/outrigger.fish",
        "share/doc/outrigger/copyright",
        "share/pkgconfig/outrigger.pc",
    ):
        assert (package.prefix / name).stat().st_size > 0


def test_lintian_has_no_error_or_warning(package):
    run(CHECKOUT / "tools" / "need-packages", "lintian")
    assert run("lintian", "--fail-on", "error,warning", package.file).out == ""


def test_the_dockerfile_runs_a_model(package, llama, tiny, tmp_path):
    """With no Docker here, its steps are followed in the package's own root."""
    if package.processor != platform.machine():
        pytest.skip("llama.cpp is not built for this one")
    lines = (CHECKOUT / "packaging" / "Dockerfile").read_text().splitlines()
    steps = dict(line.split(" ", 1) for line in lines if not line.startswith("#"))
    pattern, folder = steps["COPY"].replace("${TARGETARCH}", package.architecture).split()
    assert package.file.match(pattern) and f"dpkg --install {folder}outrigger_" in steps["RUN"]
    command, *words, server = json.loads(steps["ENTRYPOINT"])
    assert server == "/app/llama-server"
    front = [f"{package.root}{command}", *words]
    with serving(llama, "-m", tiny, front=front) as running:
        running.ask("/completion", {"prompt": [5, 6], "n_predict": 1, "grammar": 'root ::= "a"'})
    assert running.report["nodes"]["cpu"] > 0


def test_every_program_and_library_needs_only_an_old_glibc(package):
    files = package.elf_files()
    assert set(BINARIES) <= {path.name for path in files}
    for path in files:
        needs = run("readelf", "--wide", "--dynamic", "--version-info", path).out
        libraries = re.findall(r"\(NEEDED\).*\[(.*)\]", needs)
        assert all(re.match(r"(lib(c|m|dl|pthread)\.so|ld-linux)", each) for each in libraries)
        versions = re.findall(r"Name: (\S+) +Flags", needs)
        assert versions and all(int(re.match(r"GLIBC_2\.(\d+)", v)[1]) <= 31 for v in versions)
        found = re.findall(r"=> (\S+)", run(*package.on_old_system("--list", path)).out)
        old = (str(package.sysroot), str(package.root))
        assert found and all(each.startswith(old) for each in found)


def test_it_has_both_simulators_and_the_et_kernels(package):
    listed = run(*package.command(), "devices").out
    for device in ("cpu", "rknpu-sim", "et-sim"):
        assert re.search(rf"^{device} +(?!absent)\S", listed, re.M), listed


def test_the_example_driver_builds_against_it_and_passes(package, tmp_path):
    driver = installed.driver_by_cmake(package.prefix, tmp_path, *package.toolchain())
    installed.expect_the_driver_to_pass(package.command(), driver)


@pytest.mark.parametrize("device", ["cpu", "rknpu-sim", "et-sim"])
def test_it_runs_a_model(package, device, llama, tiny, tmp_path):
    model = models.quantised(tiny, "Q8_0", llama)
    host = package.on_old_system(old_llama(package), "-m", model, "-n", 4, "Once upon a time")
    out = installed.expect_a_model_to_run(package.command(), host, device, tmp_path)
    assert out == run(*host).out
