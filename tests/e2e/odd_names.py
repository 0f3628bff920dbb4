"""A host whose tensors have names that are markup, terminal commands and broken UTF-8.

odd_names.py LIBRARY
"""

import ctypes
import sys
from ctypes import c_int64, c_size_t, c_void_p

from calling import ContextParams, caller

NAMES = [
    b"</script><img src=x onerror=\"document.title='run'\">",
    b'<!--<script>"\\\x1b[2J\nline\xc2\x9b\xe2\x80\xae',
    b"caf\xc3\xa9 \xff\xe2\x82",
]

if __name__ == "__main__":
    ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
    call = caller(ctypes.CDLL(None))
    devices = [call("backend_dev_by_name", name) for name in (b"RIG0", b"CPU")]
    backends = (c_void_p * 2)(*(call("backend_dev_init", device, None) for device in devices))
    scheduler = call("backend_sched_new", backends, None, 2, c_size_t(64), False, False)
    context = call("init", ContextParams(1 << 20, None, True))
    tensor = call("new_tensor_1d", context, 0, c_int64(8))
    call("set_input", tensor)
    for index, name in enumerate(NAMES):
        tensor = call("set_name", call("sqr", context, tensor), name)
        call("backend_sched_set_tensor_backend", scheduler, tensor, c_void_p(backends[index == 1]))
    graph = call("new_graph", context)
    call("build_forward_expand", graph, tensor)
    call("backend_sched_alloc_graph", scheduler, graph)
    call("backend_sched_graph_compute", scheduler, graph)
