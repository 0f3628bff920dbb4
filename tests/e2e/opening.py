"""Opens libraries and calls them, one step for each argument.

opening.py local:LIBRARY global:LIBRARY close:LIBRARY FUNCTION:LIBRARY ...
"""

import _ctypes
import ctypes
import sys

libraries = {}
for step in sys.argv[1:]:
    action, _, path = step.partition(":")
    if action in ("local", "global"):
        libraries[path] = ctypes.CDLL(path, getattr(ctypes, f"RTLD_{action.upper()}"))
    elif action == "close":
        _ctypes.dlclose(libraries.pop(path)._handle)
    else:
        function = getattr(libraries[path], action)
        function.restype = None if action == "use_ggml" else ctypes.c_uint8
        print(action, function(), flush=True)
