"""whisper.cpp, with whisper-tiny's real weights."""

import shutil

import pytest

import hosts
import models
from cache import Unavailable
from drivers import POISON
from running import run


@pytest.mark.quick_on("cpu")
@pytest.mark.parametrize(
    "attention", ["--flash-attn", pytest.param("--no-flash-attn", marks=pytest.mark.slow)]
)
def test_the_transcript_is_stocks(driver, tmp_path, attention):
    if not shutil.which("espeak-ng"):
        pytest.skip("speaking a sentence needs espeak-ng")
    try:
        host, model = hosts.packaged_whisper(), models.whisper()
    except Unavailable as error:
        pytest.skip(str(error))
    speech = tmp_path / "speech.wav"
    run("espeak-ng", "-s", "140", "-w", speech, "The small boat is sailing across the ocean.")
    command = [host / "whisper-cli", "-m", model, "-f", speech, "--no-timestamps", attention]
    if driver.name != "cpu":
        command += ["--audio-ctx", 384]  # a quarter of the encoder's work
    ours = driver.run(*command, env=POISON)
    assert ours.out == run(*command).out
    assert "across the ocean" in ours.out
