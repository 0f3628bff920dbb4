"""The software devices that the GPU drivers are tested on: chiefly lavapipe and PoCL."""

import functools
import json
import re
from dataclasses import dataclass, replace

import pytest

import devices
import logits
import mesa
import models
import opencl
import vulkan
from cache import Unavailable
from outrigger import BUILD
from running import rig, run

CLAMPS = ["minimum", "pi5", "mali-g610", "adreno-740"]
DRIVERS = ["vulkan", "opencl"]
SETUPS = [*DRIVERS, "opencl-textures"]


@dataclass(frozen=True)
class Gpu:
    name: str
    env: dict
    front: tuple = ()  # the words before a command

    def given(self, **variables):
        return replace(self, env=self.env | {k: str(v) for k, v in variables.items()})

    def clamped(self, clamp):
        return self.given(OUTRIGGER_LIMITS=clamp)

    def with_matrices(self):
        return self.given(OUTRIGGER_GPU_FEATURES="matrices")

    def validated(self):
        """OpenCL has no validation layer."""
        return self.given(**vulkan.validation()) if self.name == "vulkan" else self

    def watched(self, **faults):
        """Puts the driver's watching_loader.c in front of the real loader."""
        variable = f"OUTRIGGER_{self.name.upper()}_LIBRARY"
        watcher = BUILD / "tests" / f"libwatching_{self.name}.so"
        return self.given(REAL_LOADER=self.env[variable], **{variable: watcher}, **faults)

    def description(self):
        return devices.description(self.name, self.env)

    def checks(self, pattern):
        """Runs those of the C tests under tests/drivers/gpu whose names match."""
        # The devices' compilers have leaks of their own.
        env = self.env | {"OUTRIGGER_DEVICE": self.name, "ASAN_OPTIONS": "detect_leaks=0"}
        result = run(*self.front, BUILD / "tests" / "gpu_checks", pattern, env=env, timeout=3600)
        assert re.search(r"PASSED +\] [1-9]", result.err)
        assert "Validation" not in result.out, result.out[-3000:]
        return result

    def decode(self, llama, tiny, n_tokens, **more):
        model = models.quantised(tiny, "Q4_K_M", llama)
        command = [llama / "llama-bench", "-m", model, "-fa", 1, "-p", 0, "-r", 1, "-n", n_tokens]
        return rig(*command, device=self.name, env=self.env, **more)

    def expect_stock_predictions(self, host, model, *arguments):
        return logits.expect_stock_predictions(
            host, model, *arguments, device=self.name, env=self.env
        )

    def expect_whole_model(self, host, model, *arguments):
        result = self.expect_stock_predictions(host, model, *arguments)
        assert result.ran_whole_on(self.name)
        expect_silence(result)
        return result

    def with_faults(self, llama, tiny, cache, **faults):
        """The cache is an empty folder, so that every kernel is compiled and no bad one is kept."""
        faulty = self.watched(**faults).given(OUTRIGGER_CACHE=cache)
        model = models.quantised(tiny, "Q4_K_M", llama)
        return faulty.expect_stock_predictions(llama, model, "-fa", "on")

    def valid_kernels(self, folder):
        """Those that were dumped. OpenCL C has been checked by the device's compiler."""
        kernels = list(folder.glob("*.spv" if self.name == "vulkan" else "*.cl"))
        assert kernels
        for kernel in kernels if self.name == "vulkan" else []:
            is_first_version = kernel.read_bytes()[4:8] == b"\0\0\1\0"
            target = "vulkan1.0" if is_first_version else "vulkan1.1"
            run(vulkan.spirv_val(), "--target-env", target, kernel)
        return kernels


@functools.cache
def find(setup):
    """One of SETUPS, swiftshader, rusticl or oclgrind, or else the test is skipped."""
    try:
        if setup == "vulkan":
            return Gpu(setup, vulkan.lavapipe())
        if setup == "swiftshader":
            return Gpu("vulkan", vulkan.swiftshader())
        if setup == "rusticl":
            return Gpu("opencl", opencl.rusticl(), tuple(mesa.in_place_of_usr()))
        if setup == "oclgrind":
            return Gpu("opencl", opencl.oclgrind()).given(OUTRIGGER_AUTOTUNE="off")
        return Gpu("opencl", opencl.pocl()).given(
            OUTRIGGER_TEXTURES="on" if setup == "opencl-textures" else "off",
            OUTRIGGER_CLBLAST="off",
            POCL_WORK_GROUP_SPECIALIZATION=0,  # which would compile each kernel a second time
        )
    except Unavailable as error:
        pytest.skip(f"no device for {setup}: {error}")


def on(*setups):
    """Gives a test the `gpu` fixture for each."""
    return pytest.mark.parametrize("gpu", setups, indirect=True)


def expect_silence(result, is_shared=False):
    """If work `is_shared` with the host's own backends, the last line may say so."""
    assert "Validation" not in result.out + result.err, result.out[-3000:]
    last_line = r"outrigger: ran \d+% of the arithmetic: (the program|llama.cpp's --fit) .*\n\Z"
    err = re.sub(last_line, "", result.err) if is_shared else result.err
    assert "outrigger:" not in err, err[-3000:]


def calls_seen(result):
    return json.loads(re.search(r"^watched: (.*)", result.err, re.M)[1])
