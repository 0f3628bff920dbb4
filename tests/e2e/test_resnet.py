"""The ResNet-18 example, against the network written out in NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import models
from cache import Unavailable
from gpus import on
from outrigger import BUILD
from pictures import red_disc
from running import run


def windows(x, size, stride, padding):
    pad = size // 2
    padded = np.pad(x, ((0, 0), (pad, pad), (pad, pad)), constant_values=padding)
    return sliding_window_view(padded, (size, size), axis=(1, 2))[:, ::stride, ::stride]


def expected_logits(weights, pixels):
    def layer(x, conv, norm, stride):
        w = weights[f"{conv}.weight"].astype(np.float64)
        x = np.tensordot(w, windows(x, w.shape[-1], stride, 0), axes=([1, 2, 3], [0, 3, 4]))
        parts = ("running_mean", "running_var", "weight", "bias")
        mean, variance, gain, bias = (weights[f"{norm}.{part}"][:, None, None] for part in parts)
        return (x - mean) / np.sqrt(variance + 1e-5) * gain + bias

    x = ((pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(2, 0, 1)
    x = windows(layer(x, "conv1", "bn1", 2).clip(0), 3, 2, -np.inf).max(axis=(3, 4))
    for block in (f"layer{stage}.{index}." for stage in (1, 2, 3, 4) for index in (0, 1)):
        shrinks = f"{block}downsample.0.weight" in weights
        y = layer(x, f"{block}conv1", f"{block}bn1", 1 + shrinks).clip(0)
        if shrinks:
            x = layer(x, f"{block}downsample.0", f"{block}downsample.1", 2)
        x = (layer(y, f"{block}conv2", f"{block}bn2", 1) + x).clip(0)
    return weights["fc.weight"] @ x.mean(axis=(1, 2)) + weights["fc.bias"]


def classify(folder, device, env=None):
    """Checks the logits, and returns the compiled graph's lines."""
    try:
        path = models.RESNET18.weights_file()
    except Unavailable as error:
        pytest.skip(str(error))
    pixels = red_disc(folder / "disc.ppm", 224, 224)
    out = run(BUILD / "bin" / "example-resnet18", path, folder / "disc.ppm", device, env=env).out
    *graph, logits, _ = out.splitlines()
    expected = expected_logits(models.RESNET18.weights(), pixels)
    assert np.array(logits.split()[1:], float) == pytest.approx(expected, abs=1e-4)
    return graph


@pytest.mark.sanitized
def test_logits_match_and_batch_norm_is_folded(tmp_path):
    graph = classify(tmp_path, "cpu")
    each_run = [line.split("  #")[0] for line in graph if "  # cpu" in line]
    convolutions = [line for line in each_run if " = conv " in line]
    assert len(convolutions) == 20 and len(each_run) == 24
    assert not any(word in line for line in convolutions for word in (" mul ", " div ", " sqrt "))
    assert sum("moves a scale into a convolution's filters" in line for line in graph) == 20


@on("opencl-textures")
def test_on_opencl_it_stays_in_textures_from_its_first_convolution_to_its_last(gpu, tmp_path):
    graph = classify(tmp_path, "opencl", gpu.given(OUTRIGGER_DUMP=tmp_path).env)
    assert not any("  # cpu" in line for line in graph)
    each_run = [line for line in graph if "  # opencl" in line]
    ops = [line.split()[2] for line in each_run]
    assert ops == ["resize", "copy", "conv", "pool", *["conv"] * 19, "reduce", "matmul"]
    assert all("stored as NCHW4c in a texture" in line for line in each_run[1:-3])

    def count(after, words):
        (path,) = tmp_path.glob(f"001-*-{after}.rig")
        return path.read_text().count(words)

    assert count("fuse", "stored as") == 0
    assert count("layout", "folded: it packs a weight; stored as OIHW4o") == 20
    assert count("layout", "opencl: it converts") == 2 and count("layout", "in a texture") == 0
    assert count("scope", "opencl: it converts") == 1 and count("scope", "in a texture") == 21
