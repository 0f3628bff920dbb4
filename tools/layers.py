"""Checks that includes point only downward, and that nothing below the plugin knows ggml."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from cache import CHECKOUT

PUBLIC = "include/outrigger"
PLUGIN = "src/frontends/ggml"
A_DRIVER = "src/drivers/*"

# From the top. A folder may include those on later rows, and not its neighbours.
LAYERS = (
    (f"{PLUGIN}/observer", f"{PLUGIN}/preload"),
    (PLUGIN, "src/cli", "src/frontends/capi"),
    ("src/diagnostics/verify",),
    ("src/diagnostics/explain",),
    ("src/diagnostics/conformance",),
    ("src/engine",),
    ("src/passes",),
    ("src/runtime",),
    (A_DRIVER,),
    ("src/drivers", "src/gpu", "src/cpu"),
    ("src/ir",),
    ("src/formats",),
    ("src/os",),
    ("src/util",),
    (PUBLIC,),
)
ROWS = {folder: row for row, folders in enumerate(LAYERS) for folder in folders}

# All that the code outside src/ may include. A simulator that shared its driver's code would share
# its mistakes.
OUTSIDERS = {
    "examples": (PUBLIC,),
    "sim/rknn": (),
    "sim/etsoc": ("src/util", "src/os", "src/drivers/et/transport.h"),
}

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]')
COMMENT_OR_LITERAL = re.compile(r"""//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
GGML_NAME = re.compile(r"\b(?:ggml|GGML|gguf)_\w+")
HOST_HEADER = re.compile(r"(ggml|gguf|llama|whisper)[\w-]*\.h")


def folder_of(path: Path) -> str:
    if listed := [str(parent) for parent in path.parents[:-3] if str(parent) in ROWS]:
        return listed[0]
    depth = 1 if path.parts[0] == "examples" else 3 if path.parts[1] == "drivers" else 2
    return "/".join(path.parent.parts[:depth])


def is_driver(folder: str) -> bool:
    return folder.startswith("src/drivers/")


def row_of(folder: str) -> int | None:
    return ROWS.get(A_DRIVER if is_driver(folder) else folder)


def resolved(root: Path, source: Path, name: str) -> Path | None:
    """None for a header of the system's, or one that the build writes."""
    for base in (source.parent, Path("src"), Path("include")):
        path = Path(os.path.normpath(base / name))
        if (root / path).is_file():
            return path
    return None


def objection(source: Path, header: Path) -> str | None:
    ours, theirs = folder_of(source), folder_of(header)
    if ours == theirs:
        return None
    if ours in OUTSIDERS:
        allowed = OUTSIDERS[ours]
        if theirs in allowed or str(header) in allowed:
            return None
        return f"{ours} may include only {' and '.join(('its own files', *allowed))}"
    if is_driver(theirs):
        return "a driver's headers are its own"
    our_row, their_row = row_of(ours), row_of(theirs)
    if our_row is not None and their_row is not None and their_row > our_row:
        return None
    return f"{theirs} is not below {ours}"


def faults_in(root: Path, source: Path) -> Iterator[str]:
    folder, text = folder_of(source), (root / source).read_text()
    row = row_of(folder)
    if row is None and folder not in OUTSIDERS:
        yield f"{source}: {folder} has no place among the layers in tools/layers.py"
        return

    for number, line in enumerate(text.splitlines(), 1):
        if not (include := INCLUDE.match(line)):
            continue
        if header := resolved(root, source, include[1]):
            if reason := objection(source, header):
                yield f"{source}:{number}: includes {header}, but {reason}"
        elif HOST_HEADER.fullmatch(Path(include[1]).name):
            yield f"{source}:{number}: includes {include[1]}, but the build has no host's headers"

    if folder != PLUGIN and (row is None or row >= ROWS[PLUGIN]):
        code = COMMENT_OR_LITERAL.sub(lambda found: "\n" * found[0].count("\n"), text)
        for number, line in enumerate(code.splitlines(), 1):
            if name := GGML_NAME.search(line):
                yield f"{source}:{number}: names {name[0]}, but {folder} must not know ggml"


def faults(root: Path) -> Iterator[str]:
    for top in ("include", "src", "sim", "examples"):
        for path in sorted((root / top).rglob("*")):
            if path.suffix in (".c", ".h", ".cpp"):
                yield from faults_in(root, path.relative_to(root))


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]) if len(sys.argv) > 1 else CHECKOUT)) or 0)
