"""What `outrigger devices` finds."""

import json
import os
import subprocess
from pathlib import Path

from outrigger import COMMAND


def description(name: str, env: dict[str, str]) -> str | None:
    """That of a driver's first device, if it has one."""
    command: list[str | Path] = [COMMAND, "devices", "--json"]
    listed = subprocess.run(command, env=os.environ | env, capture_output=True, check=True)
    (device,) = (each for each in json.loads(listed.stdout)["devices"] if each["name"] == name)
    return str(device["description"]) if device["available"] else None
