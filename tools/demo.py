"""Answers a prompt with a small real model through Outrigger, or describes the picture in IMAGE."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import hosts
import models
from cache import Unavailable, say
from hub import Repository
from outrigger import through

READY_MADE = Repository("bartowski/SmolLM2-135M-Instruct-GGUF", "main")
READY_MADE_VISION = Repository("ggml-org/SmolVLM2-256M-Video-Instruct-GGUF", "main")
PROMPT = "What is an outrigger canoe? Answer in two sentences."


def text_arguments() -> list[str | Path]:
    try:
        return ["-m", READY_MADE.file("SmolLM2-135M-Instruct-Q8_0.gguf"), "-p", PROMPT]
    except Unavailable:
        say("No ready-made GGUF is within reach, so the original weights will be converted.")
    try:
        return ["-m", models.smollm2(), "-p", PROMPT]
    except Unavailable as error:
        say(f"No real model is within reach ({error}).")
        say("Running a generated one instead. Its weights are random, so its answer is noise.")
    return ["-m", models.generated("tiny"), "-p", PROMPT, "--grammar", "root ::= [a-z ]+"]


def vision_arguments(image: str) -> list[str | Path]:
    if not Path(image).expanduser().is_file():
        raise Unavailable(f"there is no file {image}")
    try:
        name = "SmolVLM2-256M-Video-Instruct-Q8_0.gguf"
        decoder, encoder = READY_MADE_VISION.file(name), READY_MADE_VISION.file(f"mmproj-{name}")
    except Unavailable:
        say("No ready-made GGUF is within reach, so the original weights will be converted.")
        decoder, encoder = models.smolvlm2()
    files: list[str | Path] = ["-m", decoder, "--mmproj", encoder]
    return [*files, "--image", Path(image).expanduser(), "-p", "Describe this picture briefly."]


def run(command: list[str | Path]) -> int:
    say("$ " + shlex.join(str(word) for word in through() + command))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        words = through("--report", path) + command
        status = subprocess.run(words, stdin=subprocess.DEVNULL, check=False).returncode
        if status != 0:
            return status
        report = json.loads(path.read_text())
    places = ", ".join(f"{count} on {name}" for name, count in report["nodes"].items())
    print(f"\nWhere the nodes ran: {places} (`host` is llama.cpp's own code).")
    return 0 if report["graphs"] > 0 else 1


def main() -> int:
    try:
        host = hosts.any_llama()
        limits = ["--temp", "0", "-n", "96", "-c", "2048"]
        if image := os.environ.get("IMAGE"):
            return run([host / "llama-mtmd-cli", *vision_arguments(image), *limits])
        return run([host / "llama-cli", *text_arguments(), "--single-turn", *limits])
    except Unavailable as error:
        say(f"The demo cannot go on: {error}")
        return 1


if __name__ == "__main__":
    sys.exit(main())
