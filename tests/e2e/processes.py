"""What /proc says of the processes that a test has started."""

import contextlib
import os
import time
from pathlib import Path


def until(condition):
    """For something that must happen: the limit only turns a hang into a failure."""
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def statistics(pid):
    """The fields of its `stat` that follow the name."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def children_of(pid):
    """The oldest first."""
    found = []
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            fields = statistics(entry)
            if int(fields[1]) == pid:
                found.append((int(fields[19]), int(entry)))
    return [child for _, child in sorted(found)]


def cpu_seconds(pid):
    return sum(map(int, statistics(pid)[11:13])) / os.sysconf("SC_CLK_TCK")
