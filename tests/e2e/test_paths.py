"""Everything in a folder whose name has spaces, accents and marks that lists are split at."""

import json
import shutil

import pytest

import gpus
from cache import CHECKOUT
from outrigger import BUILD, COMMAND
from running import run


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Holds a copy of the command and its libraries."""
    folder = tmp_path_factory.mktemp("paths") / "Zoë's.software; 100% $5 12:30 模型"
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, folder / part)
    return folder


@pytest.fixture
def bench(llama, tiny, home):
    model = shutil.copy(tiny, home / "petit modèle.gguf")
    return [llama / "llama-bench", "-m", model, "-p", 8, "-n", 0, "-r", 1, "-t", 1]


def outrigger(home, *words, **variables):
    env = {name: str(value) for name, value in variables.items()}
    env |= {"TMPDIR": str(home), "HOME": str(home)}
    result = run(home / "bin" / "outrigger", *words, env=env, cwd=home)
    assert "outrigger:" not in result.err and "ld.so" not in result.err
    return result


@pytest.mark.parametrize("device", ["cpu", "rknpu-sim", "et-sim", "./ma carte:é.so:0"])
def test_a_run_with_a_report_and_dumps(home, bench, device):
    name = "example" if "/" in device else device
    if name == "example":
        source = CHECKOUT / "examples" / "driver" / "driver.c"
        run("cc", "-shared", "-fPIC", "-I", CHECKOUT / "include", source, "-o", home / device[:-2])
    report, dumps = home / f"{name} résumé.json", home / f"{name} étapes"
    # Wrappers change folder and replace the library path, and the preloading alone must do.
    wrapper = ["env", "-C", "/", "-u", "GGML_BACKEND_PATH", "LD_LIBRARY_PATH=/nowhere"]
    options = ["--device", device, "--place", "all", "--report", report.name]
    outrigger(home, "run", *options, "--", *wrapper, *bench, OUTRIGGER_DUMP=dumps.name)
    assert json.loads(report.read_text())["nodes"][name] > 0
    assert "kernels:" in outrigger(home, "compile", dumps / "001-00-input.rig").out


def test_an_explanation(home, bench):
    files = {form: home / f"où et pourquoi.{form}" for form in ("json", "html", "trace")}
    outrigger(home, "explain", *(f"--{form}={path}" for form, path in files.items()), "--", *bench)
    assert json.loads(files["json"].read_text())["graphs"][0]["kernels"]
    assert json.loads(files["trace"].read_text())["traceEvents"]
    assert "<script" in files["html"].read_text()


@gpus.on("vulkan")
def test_the_kernel_cache(gpu, home):
    cache = home / "mémoire cache"
    cached = gpu.given(OUTRIGGER_CACHE=cache)
    for _ in range(2):
        assert run(BUILD / "bin" / "example-feed-forward", gpu.name, env=cached.env).err == ""
        assert list(cache.glob("kernels/vulkan-*"))


def test_a_message_keeps_its_cause_however_long_the_path(tmp_path):
    path = tmp_path.joinpath(*["é" * 100] * 8, "report.json")
    for words in (["run", "--report", path, "true"], ["compile", path], ["check", path]):
        err = run(COMMAND, *words, check=False).err
        assert err.endswith("report.json: No such file or directory\n")
