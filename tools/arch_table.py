"""Runs llama.cpp's test-llama-archs on each device, an architecture at a time, and writes into
docs/ops.md how many run whole. The rows of devices that are not named are kept."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import hosts
import opencl
import vulkan
from cache import CHECKOUT, Unavailable, say
from outrigger import through

PAGE = CHECKOUT / "docs" / "ops.md"
DEVICES = ("cpu", "rknpu-sim", "et-sim", "vulkan", "opencl")
MOST_NAMED = 8


@dataclass(frozen=True)
class Outcome:
    name: str
    passed: bool
    handed_back: int
    on_cpu: int  # beside the device, and not folded into constants


def architectures() -> list[str]:
    source = (hosts.llama_source() / "src" / "llama-arch.cpp").read_text()
    return re.findall(r'\{ *LLM_ARCH_\w+, *"([\w.-]+)" *\}', source)


def settings_for(device: str) -> dict[str, str]:
    return vulkan.lavapipe() if device == "vulkan" else opencl.pocl() if device == "opencl" else {}


def try_architecture(name: str, device: str, env: dict[str, str]) -> Outcome | None:
    """None if upstream's test skips it."""
    program = hosts.native_llama(hosts.TEST_PROGRAMS) / "test-llama-archs"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        command = [*through("--device", device, "--place", "all", "--report", path), program]
        command += ["--arch", f"^{re.escape(name)}$", "--backend", "RIG0", "--seed", "1"]
        own = env | {"TMPDIR": folder}  # every process saves its model under the same name
        done = subprocess.run(command, env=own, capture_output=True, text=True, errors="replace")
        report = json.loads(path.read_text())
    passed = done.returncode == 0 and "nan)" not in done.stdout + done.stderr
    if passed and report["graphs"] == 0:
        return None
    nodes = report["nodes"]
    folded = report["counters"].get("nodes_folded", 0)
    on_cpu = 0 if device == "cpu" else nodes.get("cpu", 0) - folded
    outcome = Outcome(name, passed and nodes.get(device, 0) > 0, nodes["host"], on_cpu)
    say(f"{device} {name}: {'passed' if outcome.passed else 'FAILED'}, {json.dumps(nodes)}")
    if not passed:
        say(f"Its status was {done.returncode}, after:\n{(done.stdout + done.stderr)[-2000:]}")
    return outcome


def outcomes_on(device: str) -> list[Outcome]:
    env = {**os.environ, **settings_for(device)}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        tried = pool.map(lambda name: try_architecture(name, device, env), architectures())
        return [each for each in tried if each]


def row_for(device: str, outcomes: list[Outcome]) -> str:
    passing = [each for each in outcomes if each.passed]
    ours = [each for each in passing if not each.handed_back]
    whole = [each for each in ours if not each.on_cpu]
    others = [each.name for each in outcomes if each not in whole]
    named = ", ".join(others) if len(others) <= MOST_NAMED else ""
    cells = [f"`{device}`", len(outcomes), len(passing), len(ours), len(whole), named]
    return f"| {' | '.join(map(str, cells))} |"


def write_row(device: str, row: str) -> None:
    page = PAGE.read_text()
    start = page.index("|\n", page.index("|---", page.index("## Architectures"))) + 2
    end = page.index("\n\n", start - 1) + 1
    rows = {line.split("`")[1]: line for line in page[start:end].splitlines()} | {device: row}
    table = "".join(f"{rows[name]}\n" for name in DEVICES if name in rows)
    PAGE.write_text(page[:start] + table + page[end:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="*", metavar="DEVICE", help=f"of {', '.join(DEVICES)}")
    chosen = parser.parse_args().devices or DEVICES
    if unknown := set(chosen) - set(DEVICES):
        parser.error(f"the table has no row for {', '.join(sorted(unknown))}")
    for device in chosen:
        write_row(device, row_for(device, outcomes_on(device)))


if __name__ == "__main__":
    try:
        main()
    except Unavailable as error:
        sys.exit(f"{PAGE.name} cannot be made: {error}")
