"""The installed man page and shell completions, held to what `--help` says."""

import json
import re
import shutil

import pytest

import shells
from outrigger import BUILD, COMMAND
from running import run


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def synopses():
    """Each command's, on one line."""
    found = re.findall(r"^outrigger \w+.*(?:\n +\[.*)*", run(COMMAND, "--help").out, re.M)
    assert len(found) >= 6
    return {each.split()[1]: " ".join(each.split()) for each in found}


def options_in(text):
    return set(re.findall(r"--[a-z][a-z-]*", text))


def device_names():
    listed = json.loads(run(COMMAND, "devices", "--json").out)["devices"]
    return {"auto"} | {each["name"].partition(":")[0] for each in listed}


def test_the_man_page(prefix):
    need("groff")
    page = prefix / "share" / "man" / "man1" / "outrigger.1"
    shown = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", page)
    assert shown.err == ""
    sections = dict(re.findall(r"^([A-Z][A-Z ]+)\n((?: .*\n|\n)+)", shown.out, re.M))

    def entries(section):
        return set(re.findall(r"^ {7}(\S+)", sections[section], re.M))

    expected = synopses()
    assert " ".join(sections["SYNOPSIS"].split()) == " ".join(
        [*expected.values(), "outrigger --help | --version"]
    )
    assert entries("COMMANDS") == set(expected)
    assert entries("OPTIONS") == options_in(" ".join(expected.values()))
    assert device_names() <= set(re.findall(r"[\w-]+", sections["OPTIONS"]))
    assert run(COMMAND, "--version").out.strip().capitalize() in shown.out


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion(prefix, shell, tmp_path):
    need(shell)
    (tmp_path / "graph.rig").touch()
    (tmp_path / "libmine.so").touch()
    commands, devices = synopses(), device_names()
    expected = {
        "outrigger --": {"--help", "--version"},
        "outrigger run --device ": devices,
        "outrigger explain --device ": devices | {"none"},
        "outrigger check --device=vul": {"vulkan"},
        "outrigger run --device cpu,vul": {"vulkan"},
        "outrigger check --device ./libm": {"libmine.so"},
        "outrigger run --strict --place ": {"cost", "all"},
        "outrigger run --report gra": {"graph.rig"},
        "outrigger explain --json gra": {"graph.rig"},
        "outrigger compile --device cpu gra": {"graph.rig"},
        "outrigger run --verify outrig": {"outrigger"},
        "outrigger run --device=cpu:0 --place all -- outrig": {"outrigger"},
        "outrigger run --device cpu -- cat gra": {"graph.rig"},
        "outrigger run -- cat --stri": set(),
    }
    for name, synopsis in commands.items():
        expected[f"outrigger {name} --"] = options_in(synopsis) | {"--help"}

    offered = shells.offers(shell, ["outrigger ", *expected], prefix, tmp_path)
    assert offered.pop("outrigger ") - {"--help", "--version"} == set(commands)
    # The shells differ in how much of the word they repeat.
    ends = {line: {re.split("[=,/]", word)[-1] for word in offered[line]} for line in offered}
    assert ends == expected
