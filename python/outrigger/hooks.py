"""Has llama-cpp-python offload every layer by default, as llama.cpp's own programs do.

Under `outrigger run` any Python may import this, so it keeps to old syntax and few imports.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

MODULE = "llama_cpp.llama"


def _change_default(module: ModuleType) -> None:
    start = getattr(getattr(module, "Llama", None), "__init__", None)
    defaults = getattr(start, "__kwdefaults__", None) or {}
    if "n_gpu_layers" in defaults:
        defaults["n_gpu_layers"] = -1


class _Finder:
    def find_spec(
        self, name: str, path: "list[str] | None", target: object = None
    ) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name, path) if name == MODULE else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_change(module: ModuleType) -> None:
            execute(module)
            _change_default(module)

        spec.loader.exec_module = execute_and_change  # type: ignore[method-assign]
        return spec


def install() -> None:
    if MODULE in sys.modules:
        _change_default(sys.modules[MODULE])
    else:
        sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
