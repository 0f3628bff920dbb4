"""Runs `outrigger explain`."""

import json
import tempfile
from pathlib import Path

from outrigger import COMMAND
from running import run, sanitizer_settings


def bench(host, model, *arguments):
    """One batch of eight tokens."""
    once = ["-p", "8", "-n", "0", "-r", "1", "--no-warmup"]
    return [host / "llama-bench", "-m", model, *once, *arguments]


def explain(*options, command, env=None, check=True):
    """The result, and the graphs of its JSON."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "explanation.json")
        words = [COMMAND, "explain", "--json", path, *options, "--", *command]
        result = run(*words, env=sanitizer_settings() | (env or {}), check=check)
        document = json.loads(path.read_text())
    assert document["version"] == 1
    return result, document["graphs"]


def nodes_of(graph, op):
    return [node for node in graph["nodes"] if node["op"] == op and node["computes"]]
