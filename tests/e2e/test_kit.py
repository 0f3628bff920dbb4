"""The archive that `make kit` makes, in a root with a shell, lavapipe and no network."""

import sys

import pytest

import mesa
from cache import CHECKOUT
from running import run

pytestmark = pytest.mark.slow


def test_the_kit_runs_in_a_clean_root(tmp_path):
    archive = tmp_path / "kit.tar.gz"
    run(sys.executable, CHECKOUT / "tools" / "make_kit.py", archive, timeout=3600)
    assert archive.stat().st_size < 60 << 20
    run("tar", "-xf", archive, "-C", tmp_path)
    (tmp_path / "awk").symlink_to("/usr/bin/mawk")
    root = [mesa.bubblewrap(), "--unshare-all", "--clearenv", "--dev", "/dev", "--proc", "/proc"]
    root += ["--ro-bind", mesa.root("amd64") / "usr", "/usr"]
    for name in ("bin", "lib", "lib64"):
        root += ["--symlink", f"usr/{name}", f"/{name}"]
    root += ["--bind", tmp_path, "/tmp", "--setenv", "PATH", "/usr/bin:/tmp"]
    root += ["--setenv", "VK_DRIVER_FILES", "/usr/share/vulkan/icd.d/lvp_icd.json"]
    run(*root, "/tmp/outrigger-kit/run", "/tmp/results", timeout=3600)

    assert "0 failed" in (tmp_path / "results" / "conformance.txt").read_text().splitlines()[-1]
    summary = (tmp_path / "results" / "summary.md").read_text()
    print(summary)
    *speeds, divergences = (
        [float(cell) for cell in line.split("|")[2:-1]]
        for line in summary.splitlines()
        if "eight" in line
    )
    assert len(speeds) == 2 and min(map(min, speeds)) > 0 and divergences[1] < 0.002
