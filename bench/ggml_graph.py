"""Builds a small ggml graph, and runs it through the scheduler as llama.cpp would.

Shapes are numpy's, outermost first. The arguments of `Graph.op` are ggml's own.
"""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray

from cache import Unavailable

Array = NDArray[Any]
Type = GGMLQuantizationType

MOST_NODES = 4096
USAGE_WEIGHTS = 1
PLAIN = {Type.F32: np.float32, Type.F16: np.float16, Type.I32: np.int32, Type.I64: np.int64}

# Lookups in the whole process find what `outrigger run` preloads first.
process = ctypes.CDLL(None)


class ContextParams(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool)]


class TensorHead(ctypes.Structure):
    _fields_ = [("type", c_int), ("buffer", c_void_p), ("ne", c_int64 * 4)]


class TypeTraits(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("block_length", c_int64),
        ("interleave", c_int64),
        ("block_size", c_size_t),
        ("is_quantised", c_bool),
        ("to_float", ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int64)),
    ]


ignore_log = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)(lambda *_: None)


def load(folder: Path) -> None:
    """`folder` holds the host's libggml.so."""
    ctypes.CDLL(str(folder / "libggml.so"), mode=ctypes.RTLD_GLOBAL)
    process.ggml_log_set(ignore_log, None)
    process.ggml_backend_load_all_from_path(bytes(folder))


def to_c(value: Any) -> Any:
    """Integers and pointers all travel in 64 bits, so no function needs a prototype."""
    if isinstance(value, Tensor):
        return c_void_p(value.pointer)
    if isinstance(value, np.ndarray):
        return c_void_p(value.ctypes.data)
    if isinstance(value, float):
        return c_float(value)
    return c_int64(value) if isinstance(value, int) else value


def call(name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
    function = process[f"ggml_{name}"]
    function.restype = returns
    return function(*map(to_c, arguments))


def extension(device: int, name: str, returns: Any, *takes: Any) -> Any:
    registry = call("backend_dev_backend_reg", device)
    address = call("backend_reg_get_proc_address", registry, f"ggml_backend_{name}".encode())
    return ctypes.CFUNCTYPE(returns, *takes)(address) if address else None


def encode(values: Array, kind: Type) -> Array:
    if kind in PLAIN:
        return np.ascontiguousarray(values, PLAIN[kind])
    rows = np.ascontiguousarray(values, np.float32).reshape(-1, values.shape[-1])
    raw = np.empty((len(rows), call("row_size", kind, rows.shape[1])), np.uint8)
    call("quantize_chunk", kind, rows, raw, 0, len(rows), rows.shape[1], None)
    return raw


@dataclass(frozen=True)
class Tensor:
    pointer: int

    @property
    def head(self) -> TensorHead:
        return TensorHead.from_address(self.pointer)

    def read(self) -> Array:
        """Its elements in the order of memory, which must have no gaps."""
        raw = np.empty(call("nbytes", self), np.uint8)
        call("backend_tensor_get", self, raw, 0, raw.size)
        if self.head.type in PLAIN:
            return raw.view(PLAIN[self.head.type])
        values = np.empty(call("nelements", self), np.float32)
        traits = TypeTraits.from_address(call("get_type_traits", self.head.type))
        traits.to_float(raw.ctypes.data, values.ctypes.data, values.size)
        return values


@dataclass
class Leaf:
    tensor: Tensor
    context: int
    raw: Array
    is_weight: bool
    product: Tensor | None = None  # a matmul by this weight


Build = Callable[["Graph"], Sequence[Tensor]]


def find_device(name: str) -> int:
    device: int = call("backend_dev_by_name", name.encode())
    if not device:
        raise Unavailable(f"The host has no device {name}")
    return device


def new_backend(device: int, threads: int) -> int:
    backend: int = call("backend_dev_init", device, None)
    extension(device, "set_n_threads", None, c_void_p, c_int)(backend, threads)
    return backend


def new_context(n_tensors: int) -> int:
    size = n_tensors * call("tensor_overhead") + call("graph_overhead_custom", n_tensors, False)
    context: int = call("init", ContextParams(size, None, True))
    return context


class Graph:
    """The host's CPU backend comes last, as it does in llama.cpp."""

    def __init__(self, device: str, build: Build, threads: int) -> None:
        self.devices = [find_device(name) for name in dict.fromkeys([device, "CPU"])]
        self.backends = [new_backend(each, threads) for each in self.devices]
        self.leaves: dict[Tensor, Leaf] = {}
        self.context = new_context(2 * MOST_NODES)
        self.outputs = build(self)
        self.graph = call("new_graph_custom", self.context, MOST_NODES, False)
        for output in self.outputs:
            call("set_output", output)
            call("build_forward_expand", self.graph, output)
        self.buffers = [self._load(leaf) for leaf in self.leaves.values()]
        backends = np.array(self.backends, np.uint64)
        self.scheduler = call(
            "backend_sched_new", backends, None, len(backends), MOST_NODES, False, True
        )
        for output in self.outputs:
            call("backend_sched_set_tensor_backend", self.scheduler, output, self.backends[0])
        if not call("backend_sched_alloc_graph", self.scheduler, self.graph, returns=c_bool):
            raise MemoryError("the scheduler could not allocate the graph")
        self._compute = process.ggml_backend_sched_graph_compute
        self._arguments = c_void_p(self.scheduler), c_void_p(self.graph)

    def weight(self, values: Array, kind: Type = Type.F32) -> Tensor:
        """A constant, in a buffer that is marked as weights."""
        return self._leaf(values, kind, is_weight=True)

    def data(self, values: Array, kind: Type = Type.F32) -> Tensor:
        """An input, so that nothing made from it can be folded or packed ahead."""
        tensor = self.state(values, kind)
        call("set_input", tensor)
        return tensor

    def state(self, values: Array, kind: Type = Type.F32) -> Tensor:
        """What the graph writes to, such as a cache."""
        return self._leaf(values, kind, is_weight=False)

    def op(self, name: str, *arguments: Any) -> Tensor:
        """Calls ggml_NAME. Where that takes a C float, pass a Python float."""
        node = Tensor(call(name, self.context, *arguments))
        if name in ("mul_mat", "mul_mat_id") and arguments[0] in self.leaves:
            self.leaves[arguments[0]].product = node
        return node

    def run(self) -> None:
        if status := self._compute(*self._arguments):
            raise RuntimeError(f"the graph failed with status {status}")

    def free(self) -> None:
        call("backend_sched_free", self.scheduler)
        for backend in self.backends:
            call("backend_free", backend)
        for buffer in self.buffers:
            call("backend_buffer_free", buffer)
        for context in [self.context, *(leaf.context for leaf in self.leaves.values())]:
            call("free", context)

    def _leaf(self, values: Array, kind: Type, is_weight: bool) -> Tensor:
        context = new_context(1)
        lengths = np.array(values.shape[::-1], np.int64)
        tensor = Tensor(call("new_tensor", context, kind, values.ndim, lengths))
        self.leaves[tensor] = Leaf(tensor, context, encode(values, kind), is_weight)
        return tensor

    def _buffer_type(self, leaf: Leaf) -> int:
        """Stock gets its repacked weights wherever llama.cpp would give it them."""
        device = self.devices[0]
        extras = extension(device, "dev_get_extra_bufts", ctypes.POINTER(c_void_p), c_void_p)
        if len(self.devices) == 1 and extras and leaf.is_weight and leaf.product:
            for extra in takewhile(bool, extras(device)):
                leaf.tensor.head.buffer = empty = call("backend_buft_alloc_buffer", extra, 0)
                suits = call("backend_dev_supports_op", device, leaf.product, returns=c_bool)
                leaf.tensor.head.buffer = None
                call("backend_buffer_free", empty)
                if suits:
                    return int(extra)
        return int(call("backend_dev_buffer_type", device))

    def _load(self, leaf: Leaf) -> int:
        buffer: int = call(
            "backend_alloc_ctx_tensors_from_buft", leaf.context, self._buffer_type(leaf)
        )
        if leaf.is_weight:
            call("backend_buffer_set_usage", buffer, USAGE_WEIGHTS)
        call("backend_tensor_set", leaf.tensor, leaf.raw, 0, leaf.raw.nbytes)
        return buffer
