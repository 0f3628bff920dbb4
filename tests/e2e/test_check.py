"""`outrigger check`: what it catches, and how it behaves as a test runner."""

import json
import os
import pty
import re
import subprocess
from xml.etree import ElementTree

import pytest

from cache import CHECKOUT
from mutants import MUTANTS
from outrigger import BUILD, COMMAND
from own_drivers import ACCEPT, built
from running import run, sanitizer_settings

EXAMPLE = BUILD / "lib" / "libexample-driver.so"


def check(device, *options, cwd=None):
    words = [COMMAND, "check", "--device", device, *options]
    return run(*words, check=False, cwd=cwd, env=sanitizer_settings())


def failures(result):
    return re.findall(r"^FAILED (.*)", result.out, re.M)


def faulty(folder, *macros):
    source = CHECKOUT / "tests" / "drivers" / "faulty_matmul.c"
    flags = ["-O1", "-shared", "-fPIC", "-I", CHECKOUT / "include", *(f"-D{m}" for m in macros)]
    run("cc", *flags, source, "-o", folder / "libfaulty.so")
    return folder / "libfaulty.so"


@pytest.mark.parametrize("mistake", MUTANTS)
def test_a_mutant_is_caught_by_the_cases_for_its_property(mistake, tmp_path):
    example, cases, *changes = MUTANTS[mistake]
    driver = built(tmp_path, example, *changes)
    result = check(driver, "--fail-fast", "--filter", cases, cwd=tmp_path)
    assert result.status == 1 and failures(result)[0].startswith(cases)


@pytest.mark.parametrize(
    "mistake, named",
    [
        ("FORGET_TERMS", "matmul/epilogues/gemm: a scale"),
        ("FORGET_STORE", "matmul/stores/gemm: converted to f16"),
        ("FORGET_ROW_STRIDE", "matmul/strides/gemm: w in padded rows"),
        ("FORGET_GROUPS", "matmul/broadcasts/batched: w broadcast along axis 2"),
        ("CRASH", "matmul/types/gemm: w of q6_k: the driver crashed: Segmentation fault"),
    ],
)
def test_the_first_failure_of_a_partial_matmul_names_its_mistake(mistake, named, tmp_path):
    result = check(faulty(tmp_path, mistake), "--fail-fast", "--filter", "matmul/")
    assert result.status == 1 and failures(result)[0].startswith(named)


def test_gaps_within_a_row_of_weights_need_no_test_since_no_graph_has_them(tmp_path):
    graph = "t = const f32 [4,8]\nw = permute t [1,0]\nx = input f32 [8]\ny = matmul w x\n"
    assert "w needs packed rows" in run(COMMAND, "compile", "-", stdin=graph, check=False).err
    cases = "matmul/alone,matmul/epilogues,matmul/stores,matmul/strides,matmul/broadcasts"
    assert check(faulty(tmp_path, "FORGET_STRIDE"), "--filter", cases).status == 0


@pytest.mark.parametrize(
    "mistake, cause", [("CRASH", "crashed: Segmentation fault"), ("HANG", "hung: no answer in 1 s")]
)
def test_it_names_a_case_that_does_not_return_and_goes_on(mistake, cause, tmp_path):
    result = check(faulty(tmp_path, mistake), "--timeout", 1, "--filter", "types/gemm: w of q")
    (failure,) = failures(result)
    assert failure.startswith(f"matmul/types/gemm: w of q6_k: the driver {cause}")
    assert result.status == 1 and re.search(r"in all +11 passed, 0 declined, 1 failed", result.out)


@pytest.mark.parametrize(
    "place, code, said",
    [
        ("    (void)services;\n", "abort();", "crashed as it opened: Aborted"),
        ("close_card(void *device) {\n", "abort();", "crashed as it closed: Aborted"),
        (ACCEPT, "if (node->op == RIG_OP_NORM) exit(0);", "norm/alone/rms: the driver ended the"),
    ],
)
def test_a_crash_outside_a_kernel_is_named_too(place, code, said, tmp_path):
    driver = built(tmp_path, "driver.c", (place, place + code))
    result = check(driver, "--filter", "alone")
    assert result.status == 1 and said in result.out + result.err


def test_a_hang_in_accept_is_waited_for_once_while_cases_are_generated(tmp_path):
    change = ACCEPT, ACCEPT + "while (node->op != RIG_OP_MAP) pause();"
    driver = built(tmp_path, "driver.c", change, options=["-include", "unistd.h"])
    result = check(driver, "--filter", "map/alone,rope/alone/neox", "--timeout", 1)
    assert result.err.count("hung") == 1 and failures(result)[0].startswith(
        "rope/alone/neox: the driver hung"
    )


def test_the_epilogue_refuses_a_type_that_it_cannot_make(tmp_path):
    driver = built(tmp_path, "transformer.c", ("return would_change ?", "return false ?"))
    result = check(driver, "--filter", "gather/fixed,copy/fixed")
    assert "cannot store floats as i64" in result.out and "crashed" not in result.out


@pytest.mark.sanitized
def test_a_random_graph_shrinks_to_a_case_that_replays(tmp_path):
    driver = built(tmp_path, "transformer.c", ("*b = first * sine", "*b = *a * sine"))
    result = check(driver, "--filter", "random", "--fail-fast", cwd=tmp_path)
    small = re.search(r"It shrinks to:\n(.*)The region", result.out, re.S)[1]
    assert " = rope " in small and len(small.splitlines()) <= 4
    (case,) = tmp_path.glob("*.case")
    assert case.name in result.out and case.stat().st_size < 8192
    assert "(rope; f32" in check(driver, case).out
    assert check(BUILD / "lib" / "libexample-transformer.so", case).status == 0


def test_a_crash_in_a_random_graph_is_saved_as_well(tmp_path):
    place = "    (void)scratch;\n    const rig_rope_params"
    driver = built(tmp_path, "transformer.c", (place, "abort();" + place))
    check(driver, "--filter", "random", "--fail-fast", cwd=tmp_path)
    (case,) = tmp_path.glob("*.case")
    assert "the driver crashed: Aborted" in check(driver, case).out


def test_the_list_has_every_op_and_property_and_no_name_twice():
    names = check("cpu", "--list").out.splitlines()
    assert len(names) == len(set(names)) > 3500
    ops = {name.split("/")[0] for name in names if "/fixed/" in name} - {"glu", "batch_norm"}
    assert len(ops) == 22 and ops == {name.split("/")[0] for name in names if "/alone/" in name}
    families = "alone epilogues stores strides broadcasts types sizes rebinding data fixed"
    found = {name.split("/")[1] for name in names if name.startswith("softmax/")}
    assert found == {*families.split(), "in place"}
    chosen = check("cpu", "--list", "--filter", " ROPE/alone, norm/alone/l2").out.splitlines()
    assert chosen == ["norm/alone/l2", "rope/alone/normal", "rope/alone/neox"]


@pytest.mark.sanitized
def test_json_and_junit_agree_and_keep_a_drivers_words_as_text(tmp_path):
    words = r"<b> & \"so\" \033[2J \xff"
    driver = built(
        tmp_path,
        "driver.c",
        ("the card only reads and writes f32", words),
        ("return a - b;", "return b - a;"),
    )
    files = ["--json", tmp_path / "a.json", "--junit", tmp_path / "a.xml"]
    result = check(driver, "--filter", "map/epilogues/add", *files)
    (device,) = json.loads((tmp_path / "a.json").read_text())["devices"]
    suite = ElementTree.parse(tmp_path / "a.xml").find("testsuite")
    assert result.status == 1 and "\033" not in result.out
    assert [case["name"] for case in device["cases"]] == [case.get("name") for case in suite]
    counts = (device["failed"], device["declined"], len(device["cases"]))
    assert counts == tuple(int(suite.get(key)) for key in ("failures", "skipped", "tests"))
    assert len(suite.findall("*/failure")) == device["failed"] == len(failures(result)) == 2
    assert " sub " in suite.find("*/failure").text
    assert '<b> & "so" ?[2J ?' in [each.get("message") for each in suite.findall("*/skipped")]


def test_only_a_terminal_gets_progress():
    words = [COMMAND, "check", "--device", EXAMPLE, "--filter", "map/alone"]
    ours, theirs = pty.openpty()
    out = subprocess.run(words, stdout=subprocess.PIPE, stderr=theirs, check=True).stdout
    os.close(theirs)
    assert b"33% checking map/alone/div" in os.read(ours, 4096) and b"checking" not in out
    os.close(ours)
    assert run(*words).err == ""


@pytest.mark.parametrize(
    "options, status, said",
    [
        ("--filter nothing", 2, "no case's name holds 'nothing'"),
        ("--filter map/alone,nope", 2, "no case's name holds 'nope'"),
        ("--filter rope/", 1, "declined every case"),
        ("--timeout soon", 2, "needs whole seconds"),
        ("--timeout 0", 2, "needs whole seconds"),
        ("--json /no/such/folder/a.json", 2, "/no/such/folder"),
        ("--json a --junit a", 2, "a file each"),
        ("--json a --junit ./a", 2, "a file each"),
        ("--list a.case", 2, "not for a saved case"),
    ],
)
def test_a_pointless_request_is_refused(options, status, said, tmp_path):
    result = check(EXAMPLE, *options.split(), cwd=tmp_path)
    assert result.status == status and said in result.err
