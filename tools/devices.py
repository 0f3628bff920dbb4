"""What `outrigger devices` finds."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from outrigger import COMMAND


def available(env: dict[str, str] | None = None) -> dict[str, dict[str, Any]]:
    """Each device that can be opened, by name."""
    command: list[str | Path] = [COMMAND, "devices", "--json"]
    listed = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, check=True)
    return {
        each["name"]: each for each in json.loads(listed.stdout)["devices"] if each["available"]
    }


def description(name: str, env: dict[str, str]) -> str | None:
    """That of a driver's first device, if it has one."""
    device = available(env).get(name)
    return str(device["description"]) if device else None
