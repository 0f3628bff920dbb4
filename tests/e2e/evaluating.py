"""Builds a small graph with the host's libggml, and runs it on one device.

Shapes are numpy's, outermost first. The arguments of `Graph.op` are ggml's own.
"""

import ctypes
from ctypes import c_bool, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_void_p
from enum import IntEnum

import numpy as np

from calling import ContextParams, caller

USAGE_ANY, USAGE_WEIGHTS = 0, 1


class Type(IntEnum):
    F32 = 0
    F16 = 1
    Q4_0 = 2
    Q4_1 = 3
    Q5_0 = 6
    Q5_1 = 7
    Q8_0 = 8
    Q2_K = 10
    Q3_K = 11
    Q4_K = 12
    Q5_K = 13
    Q6_K = 14
    IQ3_XXS = 18
    IQ4_NL = 20
    IQ2_S = 22
    IQ4_XS = 23
    I32 = 26
    BF16 = 30
    TQ1_0 = 34
    TQ2_0 = 35
    MXFP4 = 39
    NVFP4 = 40
    Q1_0 = 41


PLAIN = {Type.F32: np.float32, Type.F16: np.float16, Type.I32: np.int32}


class TensorHead(ctypes.Structure):
    _fields_ = [
        ("type", c_int),
        ("buffer", c_void_p),
        ("ne", c_int64 * 4),
        ("nb", c_size_t * 4),
        ("op", c_int),
        ("params", c_int32 * 16),
    ]


class TypeTraits(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("block_length", c_int64),
        ("interleave", c_int64),
        ("block_size", c_size_t),
        ("is_quantised", c_bool),
        ("to_float", ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int64)),
    ]


def load(library):
    global call_ggml
    ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    call_ggml = caller(ctypes.CDLL(None))  # so that what `outrigger run` preloads comes first


def to_c(value):
    if isinstance(value, np.ndarray):
        return c_void_p(value.ctypes.data)
    if isinstance(value, float):
        return c_float(value)
    return c_int64(value) if isinstance(value, int) else value


def call(name, *arguments, **more):
    return call_ggml(name, *map(to_c, arguments), **more)


def head_of(tensor):
    return TensorHead.from_address(tensor.value)


def encode(values, kind):
    if kind in PLAIN:
        return np.ascontiguousarray(values, PLAIN[kind])
    rows = np.ascontiguousarray(values, np.float32).reshape(-1, values.shape[-1])
    raw = np.empty((len(rows), call("row_size", kind, rows.shape[1], result=c_size_t)), np.uint8)
    call("quantize_chunk", kind, rows, raw, 0, len(rows), rows.shape[1], None)
    return raw


def decode(raw, kind, shape):
    if kind in PLAIN:
        return raw.view(PLAIN[kind]).reshape(shape).astype(np.float64)
    values = np.empty(shape, np.float32)
    traits = TypeTraits.from_address(call("get_type_traits", kind).value)
    traits.to_float(raw.ctypes.data, values.ctypes.data, values.size)
    return values.astype(np.float64)


class Stored:
    """The bytes of a tensor, and in `exact` the numbers that they stand for."""

    def __init__(self, values, kind=Type.F32):
        self.kind = kind
        self.raw = encode(values, kind)
        self.exact = decode(self.raw, kind, values.shape)


class Device:
    def __init__(self, name):
        self.device = call("backend_dev_by_name", name.encode())
        assert self.device, f"the host has no {name}"
        self.backend = call("backend_dev_init", self.device, None)
        registry = call("backend_dev_backend_reg", self.device)
        address = call("backend_reg_get_proc_address", registry, b"ggml_backend_set_n_threads")
        ctypes.CFUNCTYPE(None, c_void_p, c_int)(address.value)(self.backend, 1)

    def evaluate(self, build):
        """The result of build(graph), or None if the device declines some node."""
        graph = Graph(self)
        try:
            return graph.run(build(graph))
        finally:
            graph.free()


class Graph:
    def __init__(self, device):
        self.device = device
        self.weights, self.inputs, self.nodes = (
            call("init", ContextParams(1 << 20, None, True)) for _ in range(3)
        )
        self.leaves, self.buffers, self.allocator = [], [], None

    def weight(self, stored):
        return self.leaf(self.weights, stored)

    def input(self, stored):
        call("set_input", tensor := self.leaf(self.inputs, stored))
        return tensor

    def op(self, name, *arguments):
        """Calls ggml_NAME. Where that takes a C float, pass a Python float."""
        return call(name, self.nodes, *arguments)

    def leaf(self, context, stored):
        lengths = np.array(stored.exact.shape[::-1], np.int64)
        tensor = call("new_tensor", context, stored.kind, len(lengths), lengths)
        self.leaves.append((tensor, stored.raw))
        return tensor

    def run(self, output):
        backend, graph = self.device.backend, call("new_graph", self.nodes)
        call("set_output", output)
        call("build_forward_expand", graph, output)
        nodes = (
            call("graph_node", graph, i) for i in range(call("graph_n_nodes", graph, result=c_int))
        )
        if not all(call("backend_supports_op", backend, node, result=c_bool) for node in nodes):
            return None
        for context, usage in ((self.weights, USAGE_WEIGHTS), (self.inputs, USAGE_ANY)):
            if buffer := call("backend_alloc_ctx_tensors", context, backend):
                call("backend_buffer_set_usage", buffer, usage)
                self.buffers.append(buffer)
        self.allocator = call("gallocr_new", call("backend_get_default_buffer_type", backend))
        assert call("gallocr_alloc_graph", self.allocator, graph, result=c_bool)
        for tensor, raw in self.leaves:
            call("backend_tensor_set", tensor, raw, 0, raw.nbytes)
        assert call("backend_graph_compute", backend, graph, result=c_int) == 0
        raw = np.empty(call("nbytes", output, result=c_size_t), np.uint8)
        call("backend_tensor_get", output, raw, 0, raw.size)
        head = head_of(output)
        return decode(raw, head.type, tuple(head.ne)[::-1])

    def free(self):
        call("gallocr_free", self.allocator)
        for buffer in self.buffers:
            call("backend_buffer_free", buffer)
        for context in (self.weights, self.inputs, self.nodes):
            call("free", context)
