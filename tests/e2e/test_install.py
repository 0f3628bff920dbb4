"""`cmake --install`, and a clone that follows the README, used from outside the checkout."""

import json
import re
import shutil

import pytest

import installed
from cache import CHECKOUT
from explaining import bench
from outrigger import BUILD
from running import run


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Staged for one place, and then moved to another."""
    stage = tmp_path_factory.mktemp("stage")
    run("cmake", "--install", BUILD, "--prefix", "/opt/déjà vu", env={"DESTDIR": str(stage)})
    return (stage / "opt" / "déjà vu").rename(tmp_path_factory.mktemp("home") / "my tööls")


@pytest.fixture
def command(prefix):
    return [prefix / "bin" / "outrigger"]


def with_pkg_config(prefix, line, folder=None):
    """pkg-config escapes spaces and accents, so the shell must read its answer again."""
    env = {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    return run("sh", "-c", f'eval "{line}"', env=env, cwd=folder).out


def test_no_file_leads_back_to_where_it_came_from(prefix):
    for path in prefix.rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        if content.startswith(b"\x7fELF"):
            assert not re.search("RPATH|RUNPATH", run("readelf", "-d", path).out)
        else:
            assert str(BUILD).encode() not in content and "déjà vu".encode() not in content


@pytest.mark.parametrize("device", ["cpu", "rknpu-sim", "et-sim"])
def test_it_runs_a_model(command, device, llama, tiny, tmp_path):
    installed.expect_a_model_to_run(command, bench(llama, tiny), device, tmp_path)


def test_it_explains_a_run_when_started_through_a_link(command, llama, tiny, tmp_path):
    (tmp_path / "link").symlink_to(command[0])
    run(tmp_path / "link", "explain", "--json", "why.json", "--", *bench(llama, tiny), cwd=tmp_path)
    assert json.loads((tmp_path / "why.json").read_text())["graphs"][0]["kernels"]


def test_the_version_is_the_same_everywhere(prefix, command):
    version = run(*command, "--version").out.split()[1]
    assert with_pkg_config(prefix, "pkg-config --modversion outrigger").strip() == version
    package = prefix / "lib" / "cmake" / "outrigger" / "outriggerConfigVersion.cmake"
    assert f'PACKAGE_VERSION "{version}"' in package.read_text()


def test_the_example_driver_builds_with_pkg_config(prefix, command, tmp_path):
    source = installed.example_driver(prefix, tmp_path)
    line = "cc -O2 -shared -fPIC $(pkg-config --cflags outrigger) driver.c -o libmine.so"
    with_pkg_config(prefix, line, source)
    installed.expect_the_driver_to_pass(command, source / "libmine.so")


def test_the_example_driver_builds_with_find_package(prefix, command, tmp_path):
    installed.expect_the_driver_to_pass(command, installed.driver_by_cmake(prefix, tmp_path))


def test_a_program_links_the_library_either_way(prefix, tmp_path):
    shutil.copy(CHECKOUT / "examples" / "feed_forward.c", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\n"
        "project(user C)\n"
        "find_package(outrigger REQUIRED)\n"
        "add_executable(by-cmake feed_forward.c)\n"
        "target_link_libraries(by-cmake outrigger::outrigger m)\n"
    )
    run("cmake", f"-DCMAKE_PREFIX_PATH={prefix}", ".", cwd=tmp_path)
    run("cmake", "--build", tmp_path)
    line = "cc feed_forward.c $(pkg-config --cflags --libs outrigger) -lm -o by-pkg-config"
    with_pkg_config(prefix, line, tmp_path)

    expected = run(BUILD / "bin" / "example-feed-forward", "et-sim").out
    assert "# et-sim: " in expected
    assert run(tmp_path / "by-cmake", "et-sim").out == expected
    env = {"LD_LIBRARY_PATH": str(prefix / "lib")}
    assert run(tmp_path / "by-pkg-config", "et-sim", env=env).out == expected


def test_make_takes_a_tilde_for_the_home_folder():
    words = ["make", "--dry-run", "install", "PREFIX=~/my tööls"]
    out = run(*words, env={"HOME": "/home/a user"}, cwd=CHECKOUT).out
    assert '--prefix "/home/a user/my tööls"' in out


@pytest.mark.slow
def test_a_clone_runs_the_demo_and_installs(llama, tiny, tmp_path, monkeypatch):
    """It is the last commit that is cloned."""
    for inherited in ("MAKEFLAGS", "BUILD", "OUTRIGGER_BUILD"):
        monkeypatch.delenv(inherited, raising=False)
    clone, prefix = tmp_path / "my clöne", tmp_path / "my tööls"
    run("git", "clone", CHECKOUT.as_uri(), clone)
    assert "make demo" in (clone / "README.md").read_text()
    out = run("make", "demo", cwd=clone, timeout=3600).out
    assert re.search(r"Where the nodes ran: [1-9]\d* on cpu, 0 on host", out)

    run("make", "install", f"PREFIX={prefix}", cwd=clone, timeout=3600)
    assert run("git", "status", "--porcelain", cwd=clone).out == ""
    shutil.rmtree(clone)
    for device in ("cpu", "et-sim"):
        command = [prefix / "bin" / "outrigger"]
        installed.expect_a_model_to_run(command, bench(llama, tiny), device, tmp_path)
