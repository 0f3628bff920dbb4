"""whisper.cpp, with whisper-tiny's real weights."""

import shutil

import pytest

import hosts
import models
from cache import Unavailable
from running import rig, run


@pytest.mark.parametrize("attention", ["--flash-attn", "--no-flash-attn"])
def test_the_transcript_is_stocks(tmp_path, attention):
    if not shutil.which("espeak-ng"):
        pytest.skip("speaking a sentence needs espeak-ng")
    try:
        host, model = hosts.packaged_whisper(), models.whisper()
    except Unavailable as error:
        pytest.skip(str(error))
    speech = tmp_path / "speech.wav"
    run("espeak-ng", "-s", "140", "-w", speech, "The small boat is sailing across the ocean.")
    command = [host / "whisper-cli", "-m", model, "-f", speech, "--no-timestamps", attention]
    ours = rig(*command, env={"OUTRIGGER_POISON": "1"})
    assert ours.out == run(*command).out
    assert "across the ocean" in ours.out
    assert ours.ran_whole_on("cpu")
