"""llama-mtmd-cli: an image encoder, its projector and a decoder."""

import pytest

import models
from pictures import describe


@pytest.mark.parametrize("attention", ["on", "off"])
def test_generated_model(llama, tiny, tmp_path, attention):
    options = ["-fa", attention, "-p", "what", "-n", "2", "--chat-template", "smolvlm"]
    encoder = models.generated("tiny-vision")
    result, _ = describe(llama, tiny, encoder, tmp_path, *options, n_floats=4 * 256)
    assert result.ran_whole_on("cpu")


@pytest.mark.slow
@pytest.mark.parametrize("attention", ["on", "off"])
def test_smolvlm2(native, tmp_path, attention):
    options = ["-fa", attention, "-p", "What shape is this?", "-n", "24"]
    result, encoding = describe(native, *models.smolvlm2(), tmp_path, *options, n_floats=64 * 576)
    assert "circle" in result.out.lower() and result.ran_whole_on("cpu")
    assert encoding.kernels <= 0.4 * len(encoding.before)
