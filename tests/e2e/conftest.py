import os

import pytest

import gpus
import hosts
import models
from cache import Unavailable

# So that "stock" means the CPU even on a machine with a GPU.
os.environ["GGML_VK_VISIBLE_DEVICES"] = ""
# Listing devices opens each, and only the tests that ask for OpenCL should wait for its compiler.
os.environ["OUTRIGGER_OPENCL_LIBRARY"] = "no-opencl.so"


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow suites")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip(f"{item.originalname} is slow; `make test-full` runs it")


@pytest.fixture
def gpu(request):
    return gpus.find(request.param)


@pytest.fixture(scope="session")
def llama():
    return hosts.pinned_llama()


@pytest.fixture(scope="session")
def native():
    return hosts.native_llama(hosts.USER_PROGRAMS + hosts.TEST_PROGRAMS)


@pytest.fixture(scope="session")
def tiny():
    return models.generated("tiny")


@pytest.fixture(scope="session")
def eight_layers():
    return models.generated("eight-layers")


@pytest.fixture(scope="session")
def smollm2():
    try:
        return models.smollm2()
    except Unavailable as error:
        pytest.skip(f"no real weights: {error}")
