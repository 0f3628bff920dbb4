"""The check on includes that `make lint` runs, given a tree with one fault planted in it."""

import sys

import pytest

from cache import CHECKOUT
from running import run

HEADERS = """include/outrigger/driver.h src/util/log.h src/frontends/ggml/abi.h src/passes/passes.h
    src/runtime/plan.h src/cpu/isa.h src/drivers/cpu/ops.h src/drivers/et/transport.h
    src/drivers/et/command.h tests/support/testing.h""".split()


def check(tree, source, text):
    for name in (*HEADERS, source):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(f"/* two\nlines */\n{text}\n" if name == source else "")
    return run(sys.executable, CHECKOUT / "tools" / "layers.py", tree, check=False)


@pytest.mark.parametrize(
    "source, text, cause",
    [
        ("src/runtime/a.c", '#include "passes/passes.h"', "src/passes is not below src/runtime"),
        ("src/util/a.h", "#  include <runtime/plan.h>", "src/runtime is not below src/util"),
        ("src/gpu/schedules/a.c", '#include "cpu/isa.h"', "is not below src/gpu"),
        ("include/outrigger/a.h", '#include "util/log.h"', "is not below include/outrigger"),
        ("src/ir/a.c", '#include "../../tests/support/testing.h"', "is not below src/ir"),
        ("src/drivers/et/a.c", '#include "drivers/cpu/ops.h"', "a driver's headers are its own"),
        ("src/drivers/et/shim/a.cpp", '#include "../../cpu/ops.h"', "headers are its own"),
        ("src/runtime/a.c", '#include "drivers/cpu/ops.h"', "a driver's headers are its own"),
        ("src/drivers/et/a.c", '#include "passes/passes.h"', "is not below src/drivers/et"),
        ("src/drivers/et/a.c", '#include "frontends/ggml/abi.h"', "frontends/ggml is not below"),
        ("src/frontends/ggml/a.c", "#include <ggml-backend.h>", "the build has no host's headers"),
        ("src/passes/a.c", 'f("//", (struct ggml_tensor *)0);', "names ggml_tensor"),
        ("src/cli/a.c", "int n = GGML_MAX_SOURCES;", "names GGML_MAX_SOURCES"),
        ("examples/driver/a.c", '#include "util/log.h"', "its own files and include/outrigger"),
        ("sim/etsoc/a.c", '#include "drivers/et/command.h"', "sim/etsoc may include only"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, source, text, cause):
    result = check(tmp_path, source, text)
    assert result.status == 1 and result.err.startswith(f"{source}:3: ")
    assert cause in result.err and result.err.count("\n") == 1


def test_a_new_folder_must_be_given_a_place(tmp_path):
    result = check(tmp_path, "src/novel/a.c", "")
    assert result.status == 1 and "src/novel has no place" in result.err


@pytest.mark.parametrize(
    "source, text",
    [
        ("src/passes/a.c", '#include "runtime/plan.h"\n#include <stdio.h>'),
        ("src/drivers/cpu/a.c", '#include "ops.h"\n#include "cpu/isa.h"'),
        ("src/frontends/ggml/observer/a.c", '#include "frontends/ggml/abi.h"\nggml_tensor *t;'),
        ("src/cli/a.c", 'f(\'"\', "GGML_BACKEND_PATH"); // as ggml_backend_load does'),
        ("sim/etsoc/a.c", '#include "drivers/et/transport.h"'),
    ],
)
def test_what_points_downward_passes(tmp_path, source, text):
    assert check(tmp_path, source, text).status == 0
