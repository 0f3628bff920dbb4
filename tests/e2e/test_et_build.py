"""What the build does about ET-SoC1's kernels."""

import json
import shutil

import pytest

from cache import CHECKOUT
from running import run

COMPILER = "riscv64-unknown-elf-gcc"

UNFIT = {
    "a float division": "void start(float *x) { x[0] /= x[1]; }",
    "a square root": "void start(float *x) { *x = __builtin_sqrtf(*x); }",
    "a 64-bit integer": "void start(float *x, long n) { *x = n; }",
    "a double": "void start(double *x) { x[0] += x[1]; }",
    "a standard atomic": "void start(int *x) { __atomic_fetch_add(x, 1, __ATOMIC_RELAXED); }",
    "a packed sine": 'void start(void) { __asm__(".insn r 0x7b, 0, 0x2c, x1, x1, x6"); }',
    "too large": "void start(int i) { volatile char big[5000]; big[i] = 0; }",
    "no fixed size": "void start(int n) { volatile char some[n]; some[0] = 0; }",
    "bytes of stack, and a hart has 4128": """
        #define FRAME(name, call) void name(int i) { volatile char a[1500]; call; a[i] = 0; }
        FRAME(third, ) FRAME(second, third(i)) FRAME(start, second(i))""",
    "is recursive": "void start(volatile int *x) { if (*x) start(x); *x = 0; }",
    "jumps through a register": "void start(void (*call)(void)) { call(); }",
}


def check_image(source, folder):
    if not shutil.which(COMPILER):
        pytest.skip(f"{COMPILER} is not installed")
    (folder / "kernel.c").write_text(source)
    flags = "-O2 -fno-inline -fno-math-errno -march=rv64imafd -mabi=lp64d -mcmodel=medany -nostdlib"
    script = CHECKOUT / "src" / "drivers" / "et" / "kernels" / "image.ld"
    run(COMPILER, *flags.split(), "-T", script, "kernel.c", "-o", "image.elf", cwd=folder)
    tool = CHECKOUT / "tools" / "et_check_image"
    return run(tool, COMPILER.replace("gcc", "objdump"), folder / "image.elf", check=False)


@pytest.mark.parametrize("reason", UNFIT)
def test_an_image_that_could_not_run_is_rejected(reason, tmp_path):
    result = check_image(UNFIT[reason], tmp_path)
    assert result.status == 1 and reason in result.err


def test_calls_that_just_fit_are_accepted(tmp_path):
    source = UNFIT["bytes of stack, and a hart has 4128"].replace("1500", "1300")
    assert check_image(source, tmp_path).status == 0


@pytest.mark.slow
def test_the_rest_builds_without_the_compiler(tmp_path):
    options = ["-DRIG_ET_COMPILER=OFF", "-DCMAKE_BUILD_TYPE=None"]
    run("cmake", "-S", CHECKOUT, "-B", tmp_path, *options)
    run("cmake", "--build", tmp_path, "--target", "cli")
    listing = json.loads(run(tmp_path / "bin" / "outrigger", "devices", "--json").out)
    devices = {device["name"]: device for device in listing["devices"]}
    assert devices["cpu"]["available"]
    for name in ("et", "et-sim"):
        assert "install gcc-riscv64-unknown-elf" in devices[name]["reason"]
