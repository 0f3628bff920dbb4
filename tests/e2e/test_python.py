"""llama-cpp-python, over the libraries of the source build, which are of the same release."""

import dataclasses
import sys
from pathlib import Path

import pytest

import hosts
from cache import cache_dir, making, quietly

pytestmark = pytest.mark.slow
DEPENDENCIES = ["diskcache==5.6.3", "jinja2==3.1.6", "typing-extensions==4.16.0"]


@pytest.fixture
def package(native, monkeypatch):
    """Its Python alone, since installing it would build llama.cpp a second time."""
    project = dataclasses.replace(hosts.LLAMA, folder_in_package="llama_cpp")
    folder = cache_dir() / "hosts" / project.package
    if not folder.exists():
        with making(folder) as partial:
            quietly(sys.executable, "-m", "pip", "install", "--target", partial, *DEPENDENCIES)
            hosts.unpack_source_package(project, partial / "llama_cpp")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(native))


def test_two_models_in_one_process(driver, package, tiny, model_of):
    script = Path(__file__).with_name("two_models.py")
    driver.expect_stock_logits(sys.executable, script, tiny, model_of("twin"))
