"""llama-mtmd-cli: an image encoder, its projector and a decoder."""

import pytest

import dumps
import models
from drivers import expect_far, stock_logits
from pictures import describe, red_disc


@pytest.fixture(scope="module")
def captioning(llama, tiny, model_of, tmp_path_factory):
    """A command whose last word is the picture."""
    picture = tmp_path_factory.mktemp("picture") / "disc.ppm"
    red_disc(picture, 128, 128)
    command = [llama / "llama-mtmd-cli", "-m", tiny, "--mmproj", model_of("image-encoder")]
    command += ["-p", "what", "--chat-template", "smolvlm", "-n", 2, "-c", 256, "--seed", 1]
    return [*command, "-t", 1, "--image", picture]


@pytest.mark.parametrize("attention", ["on", "off"])
def test_generated_model(llama, tiny, tmp_path, attention):
    options = ["-fa", attention, "-p", "what", "-n", "2", "--chat-template", "smolvlm"]
    encoder = models.generated("tiny-vision")
    result, _ = describe(llama, tiny, encoder, tmp_path, *options, n_floats=4 * 256)
    assert result.ran_whole_on("cpu")


@pytest.mark.parametrize("part", ["encoder", "decoder"])
def test_the_encoder_and_the_decoder_on_different_devices(driver, captioning, tmp_path, part):
    """The driver has `part`, and ref has the other."""
    encoder, decoder = ("RIG0", "RIG1") if part == "encoder" else ("RIG1", "RIG0")
    env = {"MTMD_BACKEND_DEVICE": encoder, "OUTRIGGER_DUMP": str(tmp_path)}
    result = driver.expect_stock_logits(
        *captioning, adding=["-dev", decoder], env=env, beside="ref"
    )
    assert "unsupported operator" not in result.err
    for each in dumps.compiles(tmp_path):
        is_ours = each.has("unfold") == (part == "encoder")
        assert all(("# ref" in line) != is_ours for line in each.after)


@pytest.mark.parametrize("arguments", ["--mmproj-offload", "--no-mmproj-offload", "-ngl 0"])
def test_either_may_stay_with_the_host(driver, captioning, tmp_path, arguments):
    env = {"OUTRIGGER_DUMP": str(tmp_path)}
    driver.expect_stock_logits(*captioning, adding=arguments.split(), env=env)
    encodes = {each.has("unfold") for each in dumps.compiles(tmp_path)}
    assert (True in encodes) == (arguments != "--no-mmproj-offload")
    assert (False in encodes) == (arguments != "-ngl 0")


def test_the_logits_that_are_compared_depend_on_the_picture(captioning, tmp_path):
    black = tmp_path / "black.ppm"
    black.write_bytes(b"P6 128 128 255\n" + bytes(3 * 128 * 128))
    expect_far(stock_logits(*captioning)[-2:-1], stock_logits(*captioning[:-1], black)[-2:-1])


@pytest.mark.slow
@pytest.mark.parametrize("attention", ["on", "off"])
def test_smolvlm2(native, tmp_path, attention):
    options = ["-fa", attention, "-p", "What shape is this?", "-n", "24"]
    result, encoding = describe(native, *models.smolvlm2(), tmp_path, *options, n_floats=64 * 576)
    assert "circle" in result.out.lower() and result.ran_whole_on("cpu")
    assert encoding.kernels <= 0.4 * len(encoding.before)
