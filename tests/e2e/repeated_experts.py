"""Multiplies by experts where every choice of every token is the same one, so that it gets more
rows than there are tokens, and prints the normalised mean square error.

repeated_experts.py LIBRARY N_TOKENS
"""

import ctypes
import sys
from ctypes import c_int, c_int64, c_size_t, c_void_p

import numpy as np

from calling import ContextParams, caller

F32, F16, I32 = 0, 1, 26
N_TOKENS, N_EXPERTS, N_CHOICES, CHOSEN = int(sys.argv[2]), 4, 4, 2
call = caller(ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL))
random = np.random.default_rng(0)
experts = random.standard_normal((N_EXPERTS, 64, 256)).astype("f2")
rows = random.standard_normal((N_TOKENS, N_CHOICES, 256)).astype("f4")
choices = np.full((1, N_TOKENS, N_CHOICES), CHOSEN, "i4")
products = np.empty((N_TOKENS, N_CHOICES, 64), "f4")


def copy(direction, tensor, array):
    address, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
    call(f"backend_tensor_{direction}", tensor, address, c_size_t(0), size)


context = call("init", ContextParams(1 << 20, None, True))
arrays = {F16: experts, F32: rows, I32: choices}
tensors = [
    call("new_tensor_3d", context, kind, *map(c_int64, reversed(array.shape)))
    for kind, array in arrays.items()
]
for tensor in tensors[1:]:
    call("set_input", tensor)
result = call("mul_mat_id", context, *tensors)
graph = call("new_graph", context)
call("build_forward_expand", graph, result)

backend = call("backend_init_by_name", b"RIG0", None)
call("backend_alloc_ctx_tensors", context, backend)
for tensor, array in zip(tensors, arrays.values(), strict=True):
    copy("set", tensor, array)
assert call("backend_graph_compute", backend, graph, result=c_int) == 0
copy("get", result, products)
expected = rows @ experts[CHOSEN].T.astype(float)
print(np.sum((products - expected) ** 2) / np.sum(expected**2))
