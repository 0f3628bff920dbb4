"""Bringing up a device: the example driver, built against the installed header alone."""

import json
import re
import tarfile

import pytest

import models
from cache import CHECKOUT
from explaining import bench, explain, nodes_of
from logits import expect_stock_predictions
from outrigger import BUILD, COMMAND
from own_drivers import EXAMPLES
from running import rig, run

SOURCE = (EXAMPLES / "driver.c").read_text()
WRONG_PRODUCT = ("return a * b;", "return a * b + (a > 0.5F);")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", prefix)
    return prefix


def compiled(source, prefix, library):
    run("cc", "-O2", "-shared", "-fPIC", "-I", prefix / "include", source, "-o", library)
    return library


@pytest.fixture
def build_driver(installed, tmp_path):
    def build(name="libmy-driver.so", change=("", "")):
        assert change[0] in SOURCE
        (tmp_path / "driver.c").write_text(SOURCE.replace(*change, 1))
        return compiled(tmp_path / "driver.c", installed, tmp_path / name)

    return build


def expect_arithmetic_to_pass(driver):
    out = run(COMMAND, "check", "--device", driver, "--filter", "fixed/arithmetic").out
    assert out.endswith(" 20 passed, 0 declined, 0 failed\n")


def test_it_is_short_and_passes_check(installed, build_driver, tmp_path):
    assert len(SOURCE.splitlines()) < 200
    build_driver()
    out = run(
        installed / "bin" / "outrigger", "check", "--device", "./libmy-driver.so", cwd=tmp_path
    ).out
    assert re.search(r"map +[1-9]\d\d passed", out) and out.endswith(" 0 failed\n")
    assert "the card only adds, subtracts, multiplies and divides" in out


def test_open_may_assign_the_whole_of_its_info(build_driver):
    change = ("info->own_memory = true;", "*info = (rig_device_info){.own_memory = true};")
    expect_arithmetic_to_pass(build_driver(change=change))


def test_check_catches_a_planted_bug(build_driver):
    result = run(
        COMMAND,
        "check",
        "--device",
        build_driver(change=WRONG_PRODUCT),
        "--filter",
        "arithmetic",
        check=False,
    )
    assert result.status == 1
    assert re.search(
        r"y \(mul; f32 \[2100,3,2,1\]\): the first wrong element, \[\d+,0,0,0\], is", result.out
    )


@pytest.mark.parametrize(
    "change, cause",
    [
        (("= RIG_DRIVER_VERSION", "= 7"), "is for driver interface 7, and Outrigger"),
        (("*rig_driver_entry(", "*another_name("), "has no rig_driver_entry"),
        ((".run = run,", ""), "needs a name, open, close, accept and run"),
        ((".upload = upload,", ""), "needs alloc, free, upload and download"),
        (('"example",', '"cpu",'), "calls itself cpu, which is taken"),
    ],
)
def test_a_faulty_library_is_refused(build_driver, change, cause):
    result = run(COMMAND, "run", "--device", build_driver(change=change), "--", "true", check=False)
    assert result.status == 2 and cause in result.err


def test_a_version_1_library_is_refused_and_upgrades_as_documented(installed, tmp_path):
    """The archive is the example and the headers of release 0.1.0."""
    with tarfile.open(CHECKOUT / "tests" / "data" / "0.1.0" / "example-driver.tar.gz") as archive:
        for member in archive:
            if contents := archive.extractfile(member):
                (tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / member.name).write_bytes(contents.read())
    source = tmp_path / "examples" / "driver" / "driver.c"
    old = compiled(source, tmp_path, tmp_path / "libold.so")
    result = run(COMMAND, "check", "--device", old, check=False)
    assert result.status == 2 and "libold.so is for driver interface 1, and Outrigger" in result.err
    assert (
        "has 2; rebuild it with this release's headers (see Upgrading in drivers.md)" in result.err
    )

    source.write_text(source.read_text().replace(".size = sizeof(rig_driver),", ""))
    expect_arithmetic_to_pass(compiled(source, installed, tmp_path / "libnew.so"))


@pytest.fixture(scope="module")
def matmul_driver(installed):
    return compiled(EXAMPLES / "matmul.c", installed, installed / "libmatmul.so")


def test_the_unpackers_and_the_epilogue_give_a_driver_every_type_and_function(
    matmul_driver, tmp_path
):
    run(COMMAND, "check", "--device", matmul_driver, "--json", tmp_path / "cases.json")
    cases = json.loads((tmp_path / "cases.json").read_text())["devices"][0]["cases"]
    for family in (
        r"map/.*",
        r"matmul/fixed/matmul( of the largest codes)? \d+",
        "matmul/(epilogues|stores)/gemm.*",
    ):
        verdicts = [case["verdict"] for case in cases if re.fullmatch(family, case["name"])]
        assert len(verdicts) > 30 and set(verdicts) == {"passed"}


def test_they_run_a_quantised_model(llama, tiny, matmul_driver):
    model = models.quantised(tiny, "Q4_K_M", llama)
    counters = expect_stock_predictions(llama, model, device=matmul_driver).report["counters"]
    assert counters["weight_operations_on_device"] == counters["weight_operations"] > 0


def test_it_gets_every_add_and_mul_of_a_model(llama, eight_layers, build_driver, monkeypatch):
    driver = build_driver()
    _, (graph,) = explain("--device", driver, "--place", "all", command=bench(llama, eight_layers))
    ours = nodes_of(graph, "ADD") + nodes_of(graph, "MUL")
    assert [graph["kernels"][node["kernel"]]["device"] for node in ours] == ["example"] * 33
    copies = r"Copies to and from the device's own memory, at \d+ points: [\d.]+ KiB in"
    assert any(re.match(copies, cause["what"]) for cause in graph["causes"])
    assert sum(kernel["copy_seconds"] for kernel in graph["kernels"]) > 0

    monkeypatch.setenv("OUTRIGGER_PLACE", "all")
    report = expect_stock_predictions(llama, eight_layers, device=driver).report
    assert report["nodes"]["example"] == 33 * report["graphs"] > 0


def test_a_fused_node_keeps_its_own_reason(llama, eight_layers, build_driver):
    # Otherwise a last layer's product is left readable, and its ADD stays a kernel of its own.
    options = {"command": bench(llama, eight_layers), "env": {"OUTRIGGER_PRIVATE": "any"}}
    result, (graph,) = explain("--device", build_driver(), **options)
    # The application may read ffn_inp-7, so it is stored, and that ADD stays a kernel of its own.
    adds = [node for node in nodes_of(graph, "ADD") if node["name"] != "ffn_inp-7"]
    assert len(adds) == 15
    assert all(graph["kernels"][node["kernel"]]["op"] != "map" for node in adds)
    assert all(re.match(r"about [\d.]+ us on the device", node["device_reason"]) for node in adds)

    (by_cost,) = [each for each in graph["causes"] if "16 ADD" in each["what"]]
    (declined,) = [each for each in graph["causes"] if "the card only adds" in each["what"]]
    assert by_cost["advice"].startswith("--place all") and "MUL_MAT" not in by_cost["what"]
    assert "accept" in declined["advice"]
    # However long its kernel took, an ADD is a small part of it.
    assert adds[0]["seconds"] < graph["kernels"][adds[0]["kernel"]]["seconds"] / 10

    result, _ = explain("--device", build_driver(), "--node", "ffn_inp-1", **options)
    assert re.search(r"device +cpu: about [\d.]+ us on the device", result.out)


def test_verify_finds_a_bug_and_check_replays_it(llama, tiny, build_driver, tmp_path):
    good, bad = build_driver(), build_driver("libbad.so", WRONG_PRODUCT)
    options = {"options": ["--verify", "--place", "all"], "cwd": tmp_path}
    result = rig(*bench(llama, tiny), device=good, **options)
    assert "every region that the device ran was verified" in result.err
    assert (
        result.report["counters"]["regions_verified"] == result.report["counters"]["launches"] == 9
    )

    result = rig(*bench(llama, tiny), device=bad, check=False, **options)
    fault = re.search(r"example diverges after 0 good regions: (attn_norm-0 \(mul; .*)", result.err)
    assert result.status == 1 and fault and "pp8" in result.out
    (case,) = tmp_path.glob("*.case")
    replayed = run(COMMAND, "check", case, "--device", bad, check=False)
    assert replayed.status == 1 and fault[1] in replayed.out
    assert "passed" in run(COMMAND, "check", case, "--device", good).out

    case.write_bytes(case.read_bytes()[:-1])
    assert "its graph needs" in run(COMMAND, "check", case, check=False).err


@pytest.mark.sanitized
@pytest.mark.parametrize("device", ["cpu", "ref"])
def test_verify_raises_no_false_alarm(llama, tiny, tmp_path, device):
    command = bench(
        llama, models.quantised(tiny, "Q4_K_M", llama), "-n", "2", "-fa", "0,1", "-ctk", "q4_0"
    )
    counters = rig(*command, device=device, options=["--verify"], cwd=tmp_path).report["counters"]
    assert counters["regions_verified"] == counters["kernels"] > 50


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["F16", "Q8_0", "Q4_K_M"])
def test_verify_raises_no_false_alarm_with_real_weights(native, smollm2, tmp_path, kind):
    command = [
        native / "llama-completion",
        "-m",
        models.quantised(smollm2, kind, native),
        "-no-cnv",
    ]
    command += ["-p", "The history of the canoe begins, as far as we know,", "-n", "4", "-c", "256"]
    command += ["--temp", "0"]
    counters = rig(*command, options=["--verify"], cwd=tmp_path).report["counters"]
    assert counters["regions_verified"] == counters["kernels"] > 1000
