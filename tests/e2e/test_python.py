"""The Python package and its wheels, and llama-cpp-python with its default arguments.

llama-cpp-python runs over the libraries of the source build, which are of the same release.
"""

import json
import platform
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import hosts
from cache import CHECKOUT
from outrigger import BUILD
from running import rig, run

USERS = Path(__file__).with_name("wheel_users.py")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """A folder for PYTHONPATH with what a wheel holds, from this build."""
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(CHECKOUT / "python" / "outrigger", folder / "outrigger")
    run(
        "cmake",
        "--install",
        BUILD,
        "--component",
        "running",
        "--prefix",
        folder / "outrigger/prefix",
    )
    return folder


@pytest.fixture
def binding(native, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{hosts.llama_cpp_python()}:{hosts.wheels()}")
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(native))


def nodes_of(*command, folder, env=None):
    """Who ran them, in a command that says the right thing."""
    variables = {"OUTRIGGER_REPORT": str(folder / "report.json"), "OMP_WAIT_POLICY": "passive"}
    result = run(*command, env=variables | (env or {}), cwd=folder)
    assert "across the ocean" in result.out or "five, six" in result.out
    return json.loads((folder / "report.json").read_text())["nodes"]


def is_all_ours(nodes):
    return nodes["cpu"] > 0 and sum(nodes.values()) == nodes["cpu"]


@pytest.mark.parametrize("first", [[], ["import:pywhispercpp.model"]])
def test_enable_works_before_or_after_an_import(unpacked, speech, tmp_path, first):
    env = {"PYTHONPATH": f"{unpacked}:{hosts.wheels()}"}
    assert is_all_ours(
        nodes_of(sys.executable, USERS, *first, "enable", speech, folder=tmp_path, env=env)
    )


def test_enable_names_a_wrong_device(unpacked):
    result = run(
        sys.executable, USERS, "enable:cpo", env={"PYTHONPATH": str(unpacked)}, check=False
    )
    assert "ValueError: outrigger: the device is 'cpo'" in result.err


def test_run_changes_one_default_and_keeps_the_users_start_up(tmp_path):
    (tmp_path / "llama_cpp").mkdir()
    (tmp_path / "llama_cpp" / "llama.py").write_text(
        "class Llama:\n    def __init__(self, *, n_gpu_layers=0):\n        print(n_gpu_layers)\n"
    )
    (tmp_path / "sitecustomize.py").write_text("mark = 'mine'\n")
    script = "import sys; from llama_cpp.llama import Llama; Llama(); Llama(n_gpu_layers=0)"
    script += "; print(sys.modules['sitecustomize'].mark, sys.path[1])"
    result = rig(sys.executable, "-c", script, env={"PYTHONPATH": str(tmp_path)})
    assert result.out.split() == ["-1", "0", "mine", str(tmp_path)]


@pytest.mark.slow
def test_two_models_in_one_process(driver, binding, tiny, model_of):
    script = Path(__file__).with_name("two_models.py")
    driver.expect_stock_logits(sys.executable, script, tiny, model_of("twin"))


@pytest.mark.slow
def test_asking_for_no_layers_gives_stock_and_says_so(binding, smollm2):
    result = rig(sys.executable, USERS, f"binding:{smollm2}:0")
    assert result.report["graphs"] == 0 and "five, six" in result.out
    assert "ran 0% of the arithmetic" in result.err and "n_gpu_layers=-1" in result.err


def wheel_for(architecture):
    made = run(
        "make", "wheel", f"ARCH={architecture}", f"BUILD={BUILD}", cwd=CHECKOUT, timeout=3600
    )
    return Path(made.out.splitlines()[-1])


@pytest.mark.slow
@pytest.mark.parametrize("source", ["file", "git"])
def test_a_fresh_environment_gains_from_a_wheel(source, binding, smollm2, speech, tmp_path):
    architecture = "amd64" if platform.machine() == "x86_64" else "arm64"
    wanted = wheel_for(architecture) if source == "file" else f"git+{CHECKOUT.as_uri()}"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/outrigger"
    run(python, "-m", "pip", "install", "numpy", "tqdm", wanted, cwd=tmp_path, timeout=3600)
    llama = f"binding:{smollm2}"
    for words in (
        [command, "run", "--", python, USERS, llama],
        [command, "run", "--", python, USERS, speech],
        [python, USERS, "enable", llama],
        [python, USERS, "import:llama_cpp", "enable", llama],
        [python, USERS, "enable", speech],
    ):
        assert is_all_ours(nodes_of(*words, folder=tmp_path))


@pytest.mark.slow
def test_the_arm_wheel_runs_on_an_old_glibc(tmp_path):
    run(CHECKOUT / "tools" / "need-packages", "qemu-user")
    wheel = wheel_for("arm64")
    assert wheel.name.endswith("-py3-none-manylinux_2_31_aarch64.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path)
    command = tmp_path / "outrigger/prefix/bin/outrigger"
    command.chmod(0o755)
    sysroot = hosts.cache_dir() / "sysroots" / "debian-11-arm64"
    assert "neon" in run("qemu-aarch64", "-L", sysroot, command, "devices").out
