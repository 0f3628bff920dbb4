"""Python imports this at start-up, since `outrigger run` puts its folder first on PYTHONPATH."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

import outrigger_hooks  # type: ignore[import-not-found]

outrigger_hooks.install()

# The folder has done its work, and hides the module that the system or the user has.
sys.path[:] = [
    each for each in sys.path if not os.path.exists(os.path.join(each, "outrigger_hooks.py"))
]
hidden = PathFinder.find_spec(__name__)
if hidden and hidden.loader:
    sys.modules[__name__] = module_from_spec(hidden)
    hidden.loader.exec_module(sys.modules[__name__])
