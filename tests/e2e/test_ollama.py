"""Ollama from 0.30, by a stand-in, since no registry has it; and a real 0.24."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import hosts
from cache import CHECKOUT
from outrigger import BUILD, through
from running import Server, rig, run


@pytest.fixture
def installed(llama_9222, tiny, tmp_path):
    """The environment in which `ollama` is the stand-in."""
    script = Path(__file__).with_name("ollama_stand_in.py").read_text()
    for folder in ("bin", "lib/ollama"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "lib/ollama/llama-server").symlink_to(llama_9222 / "llama-server")
    (tmp_path / "bin/ollama").write_text(f"#!{sys.executable}\n{script}")
    (tmp_path / "bin/ollama").chmod(0o755)
    return {"PATH": f"{tmp_path}/bin:{BUILD}/bin:/usr/bin:/bin", "STAND_IN_MODEL": str(tiny)}


def test_it_runs_on_us_with_the_defaults_that_it_has_on_a_cpu(installed):
    result = rig("ollama", "serve", env=installed)
    chosen = json.loads(result.out)
    assert (chosen["answer"], chosen["attention"], chosen["context"]) == ("aa", "on", 4096)
    ((name, description, total, free),) = chosen["gpus"]
    assert (name, description) == ("RIG0", "Outrigger") and int(free) < int(total)
    assert result.ran_whole_on("cpu") and "outrigger:" not in result.err


def test_the_users_own_settings_win(installed):
    env = installed | {"OLLAMA_FLASH_ATTENTION": "0", "OLLAMA_CONTEXT_LENGTH": "512"}
    result = rig("ollama", "serve", env=env)
    chosen = json.loads(result.out)
    assert (chosen["attention"], chosen["context"]) == ("off", 512) and result.ran_whole_on("cpu")


def test_the_drop_ins_command_works_in_a_services_bare_environment(installed, tmp_path):
    lines = (CHECKOUT / "packaging" / "ollama.conf").read_text().splitlines()
    reset, start = [line.partition("=")[2] for line in lines if line.startswith("ExecStart=")]
    variables = installed | {
        "OUTRIGGER_REPORT": tmp_path / "report.json",
        "GGML_VK_VISIBLE_DEVICES": "",
    }
    result = run(
        "env",
        "-i",
        *(f"{name}={value}" for name, value in variables.items()),
        *start.split(),
        cwd="/",
    )
    assert reset == "" and json.loads(result.out)["answer"] == "aa"
    assert json.loads((tmp_path / "report.json").read_text())["nodes"]["cpu"] > 0


def answer_of(front, ollama, model, folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        server = Server(probe.getsockname()[1], folder)
    env = {"OLLAMA_HOST": f"127.0.0.1:{server.port}", "HOME": str(folder), "OLLAMA_NO_CLOUD": "1"}
    (folder / "Modelfile").write_text(f"FROM {model}\n")
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            [*front, ollama, "serve"], env=os.environ | env, stdout=log, stderr=log
        )
    try:
        while run(ollama, "list", env=env, check=False).status != 0:
            assert process.poll() is None
            time.sleep(0.2)
        run(ollama, "create", "small", env=env, cwd=folder)
        options = {"temperature": 0, "num_predict": 8}
        request = {"model": "small", "prompt": "One, two, three, four,", "raw": True}
        answer = server.ask("/api/generate", request | {"options": options, "stream": False})
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(60)
    return answer["response"], server.log_so_far()


@pytest.mark.slow
def test_an_older_one_is_unharmed_and_gets_the_reason(smollm2, tmp_path):
    ollama = hosts.old_ollama()
    stock, _ = answer_of([], ollama, smollm2, tmp_path)
    ours, log = answer_of(through(), ollama, smollm2, tmp_path)
    assert ours == stock and "five" in ours
    assert log.endswith("has ggml linked into it, where no plugin can reach; 0.30 and later work\n")
