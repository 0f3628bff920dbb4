"""What every installed copy of Outrigger must be able to do, however it got there."""

import json
import re
import shutil

from running import run


def expect_a_model_to_run(command, host, device, folder, **more):
    """`command` and `host` are the words that start each. Gives the host's output."""
    report = folder / "report.json"
    options = ["--device", device, "--place", "all", "--report", report]
    result = run(*command, "run", *options, "--", *host, cwd=folder, **more)
    nodes = json.loads(report.read_text())["nodes"]
    assert nodes[device] > 0 and nodes["host"] == 0 and "outrigger:" not in result.err
    return result.out


def example_driver(prefix, folder):
    source = prefix / "share" / "doc" / "outrigger" / "examples" / "driver"
    return shutil.copytree(source, folder / "driver")


def driver_by_cmake(prefix, folder, *options):
    source = example_driver(prefix, folder)
    found = f"-Doutrigger_DIR={prefix}/lib/cmake/outrigger"
    where = found if options else f"-DCMAKE_PREFIX_PATH={prefix}"
    run("cmake", "-S", source, "-B", source / "build", where, *options)
    run("cmake", "--build", source / "build")
    return source / "build" / "libmy-driver.so"


def expect_the_driver_to_pass(command, driver):
    out = run(
        *command, "check", "--device", driver, "--filter", "arithmetic", cwd=driver.parent
    ).out
    assert re.search(r"map +[1-9]\d* passed, 0 declined", out)
    assert out.endswith(" 0 failed\n")
