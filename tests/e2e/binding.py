"""Uses libggml as a language binding does, opened privately, and prints what it sees as JSON.

binding.py LIBRARY PLUGIN
"""

import ctypes
import json
import os
import sys
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p

from calling import ContextParams, caller

call = caller(ctypes.CDLL(sys.argv[1], ctypes.RTLD_LOCAL))
COUNT = 1 << 18


def extension(name, *types):
    address = call("backend_reg_get_proc_address", call("backend_dev_backend_reg", device), name)
    return ctypes.CFUNCTYPE(None, c_void_p, *types)(address.value)


def first_element(tensor):
    value = c_float()
    call("backend_tensor_get", tensor, ctypes.byref(value), c_size_t(0), c_size_t(4))
    return value.value


def compute_with(n_threads):
    extension(b"ggml_backend_set_n_threads", c_int)(backend, n_threads)
    before = len(os.listdir("/proc/self/task"))
    status = call("backend_graph_compute", backend, graph, result=c_int)
    return status, len(os.listdir("/proc/self/task")) - before


for _ in range(2):
    call("backend_load", sys.argv[2].encode())
devices = [
    call("backend_dev_get", c_size_t(i)) for i in range(call("backend_dev_count", result=c_size_t))
]
seen = {"devices": [call("backend_dev_name", each, result=c_char_p).decode() for each in devices]}

device = call("backend_dev_by_name", b"RIG0")
backend = call("backend_dev_init", device, None)
buffer_type = call("backend_dev_buffer_type", device)
context = call("init", ContextParams(1 << 20, None, True))
x = call("new_tensor_1d", context, 0, c_int64(COUNT))
call("set_input", x)
unmarked = call("sqr", context, x)
y = call("neg", context, call("sqr", context, unmarked))
graph = call("new_graph", context)
call("build_forward_expand", graph, y)
call("gallocr_alloc_graph", call("gallocr_new", buffer_type), graph)
call("backend_tensor_set", x, (c_float * COUNT)(3), c_size_t(0), c_size_t(4 * COUNT))

seen["one thread"] = compute_with(1)
# Another context, whose graph hides nothing.
lone = call("neg", context, call("new_tensor_1d", context, 0, c_int64(1)))
call("build_forward_expand", other_graph := call("new_graph", context), lone)
call("gallocr_alloc_graph", call("gallocr_new", buffer_type), other_graph)
call("backend_graph_compute", call("backend_dev_init", device, None), other_graph)
seen["y"] = first_element(y)
seen["unmarked"] = str(first_element(unmarked))
before = len(os.listdir("/proc/self/task"))
call("backend_graph_compute", call("backend_dev_init", device, None), graph)
seen["threads of a backend never told"] = len(os.listdir("/proc/self/task")) - before
seen["four threads"] = compute_with(4)
Stop = ctypes.CFUNCTYPE(c_bool, c_void_p)
stop = Stop(lambda data: True)
extension(b"ggml_backend_set_abort_callback", Stop, c_void_p)(backend, stop, None)
seen["stopped"] = compute_with(4)[0]

free, total = c_size_t(), c_size_t()
call("backend_dev_memory", device, ctypes.byref(free), ctypes.byref(total))
seen["memory"] = [free.value, total.value]
seen["huge buffer"] = call("backend_buft_alloc_buffer", buffer_type, c_size_t(1 << 60)).value
print(json.dumps(seen))
