"""Flags and variables as people type them."""

import json
import re

import pytest

from cache import CHECKOUT
from outrigger import COMMAND, PLUGIN, through
from running import run

GRAPH = """
    x = input f32 [256,64]
    w = const f16 [256,256]
    y = matmul w x
    z = relu y
    output z
"""
NAME = re.compile(r"\b(?:OUTRIGGER|RKNPU)_[A-Z0-9_]*[A-Z0-9]\b")


def names_in(*patterns):
    paths = [path for pattern in patterns for path in CHECKOUT.glob(pattern)]
    return {name for path in paths for name in NAME.findall(path.read_text())}


def compile_graph(*options, **more):
    return run(COMMAND, "compile", *options, "-", stdin=GRAPH, **more)


def test_the_table_of_variables_agrees_with_the_source_and_the_docs():
    table, internal = (
        set(NAME.findall(part))
        for part in (CHECKOUT / "src/os/variables.c").read_text().split("internal_names[]")
    )
    internal = internal - table | names_in("src/os/variables.h")
    read = {
        name
        for folder in ("src", "sim")
        for path in (CHECKOUT / folder).rglob("*.[ch]*")
        for name in re.findall(f'"({NAME.pattern})"', path.read_text())
        if path.name != "variables.c"
    }
    assert read - internal == table
    documented = names_in("docs/*.md", "README.md") - internal
    # The guide for rk-llama.cpp's users also names those of its variables that we lack.
    assert table <= documented and all(name.startswith("RKNPU_") for name in documented - table)
    assert names_in("Makefile", "tools/*.py", "bench/*.py") <= table | internal


@pytest.mark.parametrize(
    "device, name, value",
    [
        ("", "OUTRIGGER_DEVICE", "ref:0"),
        ("rknpu-sim", "OUTRIGGER_PLACE", "all"),
        ("ref", "OUTRIGGER_STRICT", "yes"),
        ("cpu", "OUTRIGGER_SKIP", "fuse,fold"),
        ("rknpu-sim", "RKNPU_HYBRID", "CPU_STANDARD,W8A8_STANDARD"),
    ],
)
def test_a_variable_means_the_same_however_it_is_typed(device, name, value):
    """Each of these shows in the plan."""
    env = {"OUTRIGGER_DEVICE": device}
    unset = compile_graph(env=env).out
    plain = compile_graph(env=env | {name: value}).out
    assert plain != unset
    for typed in (value.swapcase(), f" {value.replace(',', ' , ')}\t\r", f"{value},"):
        assert compile_graph(env=env | {name: typed}).out == plain, typed
    for blank in ("", " , "):
        assert compile_graph(env=env | {name: blank}).out == unset


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "device, name, value, valid",
    [
        ("cpu", "OUTRIGGER_CPU", "portable", "portable"),
        ("cpu", "OUTRIGGER_PRIVATE", "none", "compute, any or none"),
        ("cpu", "OUTRIGGER_REPACK", "off", "auto, on, off"),
        ("cpu", "OUTRIGGER_POISON", "true", "0, 1, off, on"),
        ("cpu", "OUTRIGGER_VERIFY", "off", "0, 1, off, on"),
        ("et-sim", "OUTRIGGER_ET_SHIRES", "0xf", "a hexadecimal mask"),
        ("rknpu-sim", "RKNPU_DEVICE", "rk3566", "RK3588, RK3576"),
        ("rknpu-sim", "RKNPU_CORES", "0 - 1", "from 0 to 2"),
        ("rknpu-sim", "OUTRIGGER_RKNPU_MEMORY", "64", "a number of MiB"),
        ("rknpu-sim", "OUTRIGGER_RKNPU_SIM", "domain-mib = 512 wrap", "takes wrap, slow"),
    ],
)
def test_a_variable_works_or_its_values_are_listed(device, name, value, valid):
    for typed in (f" {value.upper()} ,\r", " "):
        assert compile_graph("--device", device, env={name: typed}).err == ""
    wrong = compile_graph("--device", device, env={name: "so-so"}, check=False)
    assert wrong.status == 2
    assert all(part in wrong.err for part in (name, "'so-so'", valid))


def test_flags_as_people_type_them():
    plain = compile_graph("--device", "rknpu-sim", "--place", "all").out
    assert compile_graph("--Device= RKNPU_SIM,", "--PLACE", "All ").out == plain
    assert run(COMMAND, "Devices", "--json=no").out.startswith("cpu")
    shown = run(*through("--strict=off"), "printenv", env={"OUTRIGGER_STRICT": "1"})
    assert "OUTRIGGER_STRICT=\n" in shown.out


def test_the_questions_of_explain_as_people_type_them(llama, tiny):
    command = ["--", llama / "llama-bench", "-m", tiny, "-p", 8, "-n", 0, "-r", 1, "-t", 1]
    out = run(COMMAND, "explain", "--backend", " cpu,", "--what-if", "-add , ", *command).out
    assert re.search(r"Nodes of graph \d on CPU", out)
    spaced = run(COMMAND, "explain", "--what-if", "+ADD -MUL", *command, check=False)
    assert (spaced.status, spaced.out) == (2, "") and "such as +MUL_MAT,-MUL" in spaced.err


def test_relative_paths_survive_a_change_of_folder(tmp_path):
    env = {"OUTRIGGER_CACHE": "a", "OUTRIGGER_ET_TRANSPORT": "b/c.so"}
    env["OUTRIGGER_VULKAN_LIBRARY"] = "d.so"
    shown = run(*through("--device", "cpu"), "printenv", *env, env=env, cwd=tmp_path).out
    assert shown.splitlines() == [f"{tmp_path}/a", f"{tmp_path}/b/c.so", "d.so"]


def test_a_path_may_have_spaces_around_it_or_start_at_home(tmp_path):
    env = {"HOME": str(tmp_path), "OUTRIGGER_DUMP": " ~/dumps/new\r"}
    run(*through("--report=~/report.json "), "true", env=env, cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dumps", "report.json"]
    assert (tmp_path / "dumps" / "new").is_dir()
    assert json.loads((tmp_path / "report.json").read_text())["graphs"] == 0


@pytest.mark.parametrize(
    "typed, meant",
    [
        ("OUTRIGGER_DEVICES", "OUTRIGGER_DEVICE"),
        ("OUTRIGER_PLACE", "OUTRIGGER_PLACE"),
        ("outrigger_report", "OUTRIGGER_REPORT"),
        ("OUTRIGGER_VULKAN_LIB", "OUTRIGGER_VULKAN_LIBRARY"),
        ("RKNPU_CORE", "RKNPU_CORES"),
    ],
)
def test_a_misspelt_variable_gets_the_nearest_name(typed, meant):
    assert compile_graph(env={typed: "1"}).err == (
        f"outrigger: {typed} is not a setting, and is ignored; the nearest is {meant}\n"
    )


def test_a_misspelling_is_warned_of_once_with_or_without_the_command(llama):
    env = {"OUTRIGGER_PLAEC": "all"}
    listing = [llama / "llama-bench", "--list-devices"]
    alone = run(*listing, env=env | {"GGML_BACKEND_PATH": str(PLUGIN)})
    wrapped = run(*through(), "env", "OUTRIGGER_SKP=fuse", *listing, env=env)
    assert "RIG0" in alone.out and "RIG0" in wrapped.out
    assert re.findall(r"(\w+) is not a setting", alone.err) == ["OUTRIGGER_PLAEC"]
    assert re.findall(r"(\w+) is not a setting", wrapped.err) == [*env, "OUTRIGGER_SKP"]


def test_a_third_party_driver_may_have_variables_of_its_own():
    env = {"OUTRIGGER_MY_CARD_CLOCK": "1", "OUTRIGGER_DUMPS": "here"}
    err = compile_graph("--device", "./my-card.so", env=env, check=False).err
    assert re.findall(r"(\w+) is not a setting", err) == ["OUTRIGGER_DUMPS"]
