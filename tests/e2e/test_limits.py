"""Files and graphs that are too large, or not files at all, as docs/usage.md limits them."""

import os

import pytest

from outrigger import COMMAND
from running import run

CASE = "# outrigger case, format 1\n"


def refusal(*words, **more):
    """A limit on memory shows that the input was not read to its end."""
    limited = ["sh", "-c", 'ulimit -v 1000000; exec "$@"', "sh", COMMAND]
    result = run(*limited, *words, "--device", "cpu", check=False, **more)
    assert (result.status, result.out) == (1, "")
    return result.err


def sparse(path, start, size):
    path.write_text(start)
    os.truncate(path, size)
    return path


@pytest.mark.parametrize("command, limit", [("compile", 64), ("check", 16384)])
def test_what_is_not_a_file_of_a_usable_size(command, limit, tmp_path):
    assert "/dev/zero: it is a device" in refusal(command, "/dev/zero")
    assert "Is a directory" in refusal(command, tmp_path)
    huge = sparse(tmp_path / "huge", CASE, (limit << 20) + 1)
    assert f"over the limit of {limit} MiB" in refusal(command, huge)


def test_a_model_is_not_read_in_place_of_a_case(tmp_path):
    assert "not a case" in refusal("check", sparse(tmp_path / "model.gguf", "GGUF", 8 << 30))


def test_pipes(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "a pipe that nothing writes to" in refusal("compile", tmp_path / "pipe")
    assert "not a file" in run(COMMAND, "check", "--device", tmp_path / "pipe", check=False).err
    endless = 'exec "$0" "$1" - </dev/zero'
    assert "limit of 64 MiB" in run("sh", "-c", endless, COMMAND, "compile", check=False).err
    assert "not a case" in run("sh", "-c", endless, COMMAND, "check", check=False).err
    slow = '"$0" compile <(sleep 1.2; echo "x = input f32 [4]"; echo "y = neg x")'
    assert "# nodes: 1;" in run("bash", "-c", slow, COMMAND).out


def test_one_case_from_standard_input_serves_every_device():
    case = f"{CASE}x = input f32 [1]\ny = neg x\noutput y\n\0AAAAAAAA"
    out = run(COMMAND, "check", "--device", "cpu,ref", "-", stdin=case).out
    assert out == "cpu passed -\nref passed -\n"


def chain(n_statements):
    nodes = (f"t{i} = reshape t{i - 1} [4]\n" for i in range(1, n_statements))
    return "t0 = input f32 [4]\n" + "".join(nodes)


@pytest.mark.parametrize(
    "command, text, cause",
    [
        ("compile", lambda: chain(100_001), "line 100001: the graph is over the limit of 100000"),
        ("check", lambda: f"{CASE}{chain(4097)}\0", "4097 tensors, and the limit is 4096"),
        ("compile", lambda: "x = input f32 " + "[" * 1_000_000, "expected a whole number"),
        ("compile", lambda: "", "it is empty"),
        ("compile", lambda: "x" * 1_000_000, "the limit is 127"),
        ("compile", lambda: "x = input f32 [2147483648]", "needs 0 to 2147483647"),
        ("compile", lambda: "x = input f32 [65536,65536,513]", "too many elements"),
        ("compile", lambda: "x = input f32 [4]\ny = neg x" + ", neg %0" * 99, "over 32 steps"),
        ("check", lambda: f"{CASE}x = input f32 [65536,65536]\n\0", "its graph needs"),
    ],
)
def test_a_graph_over_a_limit(command, text, cause):
    assert cause in refusal(command, "-", stdin=text())


def test_the_largest_shapes_and_the_longest_chain_compile():
    assert "# nodes: 0;" in run(COMMAND, "compile", "-", stdin=chain(100_000)).out
    largest = "x = input f32 [65536,65536,512]\ny = norm x\noutput y"
    assert "# nodes: 1;" in run(COMMAND, "compile", "-", stdin=largest).out
