"""Builds the example drivers, as they are or changed."""

import tempfile
from pathlib import Path

from cache import CHECKOUT
from running import run

EXAMPLES = CHECKOUT / "examples" / "driver"
ACCEPT = "rig_offer *offer, rig_why *why) {\n    (void)device;\n"


def built(folder, name, *changes, options=()):
    """Each change is a piece of the source, which must be there once, and its replacement."""
    text = (EXAMPLES / name).read_text()
    for old, new in changes:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    source = Path(tempfile.mkdtemp(dir=folder), "driver.c")
    source.write_text(text)
    library = source.with_name("libdriver.so")
    flags = ["-O1", "-shared", "-fPIC", "-I", CHECKOUT / "include", *options]
    run("cc", *flags, source, "-o", library, "-lm")
    return library


def declining(*conditions):
    """A change that makes a driver decline each node for which one of the C expressions holds."""
    tests = "".join(f'    if ({each}) return rig_decline(why, "not yet");\n' for each in conditions)
    return ACCEPT, ACCEPT + tests
