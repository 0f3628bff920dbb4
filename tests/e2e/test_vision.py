"""llama-mtmd-cli: an image encoder, its projector and a decoder."""

import numpy as np
import pytest

import dumps
import models
from outrigger import BUILD
from pictures import red_disc
from running import rig, run


def describe(host, decoder, encoder, folder, *arguments, n_floats):
    """Checks the image's embedding against stock's, and returns Outrigger's result."""
    red_disc(folder / "disc.ppm", 512, 512)
    command = [host / "llama-mtmd-cli", "-m", decoder, "--mmproj", encoder, "--no-warmup"]
    command += ["--image", folder / "disc.ppm", "-c", "1024", "--temp", "0", *arguments]
    env = {"LD_PRELOAD": str(BUILD / "tests" / "libsave_results.so")}
    run(*command, env=env | {"SAVE_RESULTS": str(folder / "stock")})
    env |= {"SAVE_RESULTS": str(folder / "ours"), "OUTRIGGER_DUMP": str(folder)}
    result = rig(*command, env=env | {"OUTRIGGER_POISON": "1"})

    stock, ours = (np.fromfile(folder / name, "f4", n_floats) for name in ("stock", "ours"))
    error = np.sum((stock - ours) ** 2) / np.sum(stock**2)
    print(f"NMSE of the embedding: {error:.2g}")
    assert stock.size == n_floats and error <= 1e-4
    assert result.ran_whole_on("cpu")

    (encoding,) = [each for each in dumps.compiles(folder) if each.has("unfold")]
    print(f"{encoding.kernels} kernels for {len(encoding.before)} nodes")
    assert not any(" = unfold " in line for line in encoding.after)
    return result, encoding


@pytest.mark.parametrize("attention", ["on", "off"])
def test_generated_model(llama, tiny, tmp_path, attention):
    options = ["-fa", attention, "-p", "what", "-n", "2", "--chat-template", "smolvlm"]
    describe(llama, tiny, models.generated("tiny-vision"), tmp_path, *options, n_floats=4 * 256)


@pytest.mark.slow
@pytest.mark.parametrize("attention", ["on", "off"])
def test_smolvlm2(native, tmp_path, attention):
    options = ["-fa", attention, "-p", "What shape is this?", "-n", "24"]
    result, encoding = describe(native, *models.smolvlm2(), tmp_path, *options, n_floats=64 * 576)
    assert "circle" in result.out.lower()
    assert encoding.kernels <= 0.4 * len(encoding.before)
