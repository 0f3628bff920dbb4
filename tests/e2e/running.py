"""Runs host programs with and without Outrigger."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import pytest

import hosts
from cache import Unavailable
from outrigger import PLUGIN, through


@dataclass
class Result:
    status: int
    out: str
    err: str
    report: dict | None = None

    def ran_whole_on(self, device):
        others = sum(count for name, count in self.report["nodes"].items() if name != device)
        return self.report["nodes"][device] > 0 and others == 0


def packaged(build):
    try:
        return hosts.packaged_llama(build)
    except Unavailable as error:
        pytest.skip(str(error))


def libggml(host):
    return next(
        path for folder in (host, host.parent / "lib") for path in folder.glob("libggml.so")
    )


def sanitizer_settings():
    """A plugin built with AddressSanitizer needs its runtime loaded before anything else."""
    linked = subprocess.run(["ldd", PLUGIN], capture_output=True, text=True).stdout
    runtimes = [line.split()[2] for line in linked.splitlines() if "libasan" in line]
    if not runtimes:
        return {}
    # The runtime looks for C++'s at start, and the hosts have leaks of their own.
    return {"LD_PRELOAD": f"{runtimes[0]}:libstdc++.so.6", "ASAN_OPTIONS": "detect_leaks=0"}


def run(*command, env=None, check=True, stdin="", timeout=600, cwd=None):
    done = subprocess.run(
        [str(word) for word in command],
        env=os.environ | (env or {}),
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        cwd=cwd,
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return Result(done.returncode, done.stdout, done.stderr)


def rig(*command, device="cpu", options=(), env=None, **more):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        front = through("--device", device, "--report", report, *options)
        result = run(*front, *command, env=sanitizer_settings() | (env or {}), **more)
        result.report = json.loads(report.read_text())
    return result


@dataclass
class Server:
    port: int
    report: dict | None = None

    def ask(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        url = f"http://127.0.0.1:{self.port}{path}"
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=300) as response:
            return json.load(response)

    def is_ready(self):
        try:
            return self.ask("/health")["status"] == "ok"
        except OSError:
            return False


@contextlib.contextmanager
def serving(host, *arguments, device="cpu"):
    """A llama-server on loopback: stock if `device` is None. It has a report once stopped."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        server = Server(probe.getsockname()[1])
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        report = Path(folder, "report.json")
        front = through("--device", device, "--report", report) if device else []
        command = [*front, host / "llama-server", "--port", server.port, *arguments]
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 120
            while not server.is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise AssertionError(log.read()[-3000:])
                time.sleep(0.05)
            yield server
        finally:
            process.terminate()
            status = process.wait(60)
        assert status == 0
        if device:
            server.report = json.loads(report.read_text())
