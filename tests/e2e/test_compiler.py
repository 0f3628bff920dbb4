"""Looking into the compiler: dumps, skipped passes and `outrigger compile`."""

import pytest

import dumps
from logits import expect_stock_predictions
from outrigger import COMMAND
from running import not_knowing, rig, run

GRAPH = "x = input f32 [8,2]\nn = norm x\ny = neg n\noutput y\n"


@pytest.mark.sanitized
def test_compile_prints_the_result_with_reasons(tmp_path):
    (tmp_path / "g.rig").write_text(GRAPH)
    out = run(COMMAND, "compile", tmp_path / "g.rig", "--device", "ref").out
    assert "y = norm x kind=rms then neg _  # ref: " in out and "kernels: 1 each run" in out
    unfused = run(COMMAND, "compile", "-", stdin=GRAPH, env={"OUTRIGGER_SKIP": " Fuse, fold,"})
    assert "kernels: 2 each run" in unfused.out


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "file, text, env, cause",
    [
        ("-", GRAPH + "z = neg q\n", {}, "line 5: q is not defined"),
        ("-", "GGUF\0\0", {}, "not a graph in text form"),
        ("/no/such.rig", "", {}, "/no/such.rig: No such file"),
        ("/", "", {}, "Is a directory"),
        ("-", GRAPH, {"OUTRIGGER_SKIP": "fuze"}, "'fuze', but must be decompose, prune"),
        ("-", GRAPH, {"OUTRIGGER_DUMP": "/dev/null/x"}, "cannot be written: Not a directory"),
    ],
)
def test_compile_names_a_mistake(file, text, env, cause):
    result = run(COMMAND, "compile", file, stdin=text, env=env, check=False)
    assert result.status > 0 and cause in result.err


def test_a_hosts_graph_is_dumped_after_each_pass_and_every_dump_compiles(llama, tiny, tmp_path):
    folder = tmp_path / "new" / "folder"
    command = [llama / "llama-bench", "-m", tiny, "-p", "0"]
    rig(
        *command, "-n", "1", "-r", "1", env=not_knowing("MUL_MAT") | {"OUTRIGGER_DUMP": str(folder)}
    )
    files = sorted(folder.glob("001-*.rig"))
    passes = (
        "input decompose prune raise fold absorb state dispatch place fuse layout scope".split()
    )
    passes += ["join", "schedule", "plan"]
    assert [path.stem.split("-")[-1] for path in files] == passes
    for path in files:
        assert "# host: " in run(COMMAND, "compile", path).out


def test_answers_do_not_need_the_optional_passes(llama, tiny, monkeypatch):
    monkeypatch.setenv("OUTRIGGER_SKIP", "all")
    report = expect_stock_predictions(llama, tiny).report
    assert report["counters"]["kernels"] == report["nodes"]["cpu"] > 0


@pytest.mark.parametrize("attention", ["0", "1"])
def test_a_decode_step_has_at_most_two_kernels_for_five_nodes(llama, smollm2, tmp_path, attention):
    command = [
        llama / "llama-bench",
        "-m",
        smollm2,
        "-fa",
        attention,
        "-p",
        "0",
        "-n",
        "2",
        "-r",
        "1",
    ]
    report = rig(*command, env={"OUTRIGGER_DUMP": str(tmp_path)}).report
    (step,) = dumps.compiles(tmp_path)
    print(f"{step.kernels} kernels for {len(step.before)} nodes")
    assert report["counters"]["kernels"] == step.kernels * report["graphs"]
    assert report["counters"]["kernels"] <= 0.4 * report["nodes"]["cpu"]
