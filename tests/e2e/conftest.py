import functools
import os
import shutil
import wave

import numpy as np
import pytest

import architectures
import drivers
import gpus
import hosts
import models
from cache import Unavailable
from running import packaged, run

# So that "stock" means the CPU even on a machine with a GPU.
os.environ["GGML_VK_VISIBLE_DEVICES"] = ""
# Listing devices opens each, and only the tests that ask for OpenCL should wait for its compiler.
os.environ["OUTRIGGER_OPENCL_LIBRARY"] = "no-opencl.so"


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow suites")


def pytest_collection_modifyitems(items):
    for item in items:
        driver = getattr(item, "callspec", None) and item.callspec.params.get("driver")
        mark = item.get_closest_marker("quick_on")
        if driver and driver not in (mark.args if mark else drivers.QUICK):
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip(f"{item.originalname} is slow; `make test-full` runs it")


@pytest.fixture
def gpu(request):
    return gpus.find(request.param)


@pytest.fixture(params=drivers.NAMES)
def driver(request):
    return drivers.find(request.param)


@pytest.fixture(scope="session")
def llama():
    return hosts.pinned_llama()


@pytest.fixture(scope="session")
def llama_9222():
    """For programs and options that the source build lacks, since that may stand in for `llama`."""
    return packaged(9222)


@pytest.fixture(scope="session")
def native():
    return hosts.native_llama(hosts.USER_PROGRAMS + hosts.TEST_PROGRAMS)


@pytest.fixture(scope="session")
def tiny():
    return models.generated("tiny")


@pytest.fixture(scope="session")
def model_of(llama, tmp_path_factory):
    """Gives one of the models in architectures.py, with weights of a type."""
    folder = tmp_path_factory.mktemp("architectures")

    @functools.cache
    def write(name, kind):
        if kind == "F16":
            return architectures.write(name, folder)
        path = folder / f"{name}-{kind}.gguf"
        run(llama / "llama-quantize", write(name, "F16"), path, kind)
        return path

    return lambda name, kind="F16": write(name, kind)


@pytest.fixture(scope="session")
def eight_layers():
    return models.generated("eight-layers")


@pytest.fixture(scope="session")
def smollm2():
    try:
        return models.smollm2()
    except Unavailable as error:
        pytest.skip(f"no real weights: {error}")


@pytest.fixture(scope="session")
def speech(tmp_path_factory):
    """The argument of wheel_users.py that transcribes a sentence."""
    if not shutil.which("espeak-ng"):
        pytest.skip("speaking a sentence needs espeak-ng")
    try:
        model = models.whisper()
    except Unavailable as error:
        pytest.skip(str(error))
    path = str(tmp_path_factory.mktemp("wheels") / "speech.wav")
    run("espeak-ng", "-s", "140", "-w", path, "The small boat is sailing across the ocean.")
    with wave.open(path) as file:
        rate, samples = file.getframerate(), np.frombuffer(file.readframes(1 << 24), np.int16)
    times = np.arange(0, len(samples), rate / 16000)
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(np.interp(times, np.arange(len(samples)), samples).astype(np.int16))
    return f"whisper:{model}:{path}"
