"""ggml's public API through ctypes, on one device, for the programs in ggml_programs.py."""

import ctypes
from ctypes import c_bool, c_char, c_float, c_int, c_int64, c_size_t, c_void_p

import numpy as np

from calling import ContextParams

F32, F16, I32 = 0, 1, 26
DTYPES = {F32: np.float32, F16: np.float16, I32: np.int32}
USAGE_WEIGHTS = 1
MOST_NODES = 2048
EvalCallback = ctypes.CFUNCTYPE(c_bool, c_void_p, c_bool, c_void_p)


class Tensor(ctypes.Structure):
    _fields_ = [
        ("type", c_int),
        ("buffer", c_void_p),
        ("ne", c_int64 * 4),
        ("nb", c_size_t * 4),
        ("op", c_int),
        ("params", c_float * 16),
        ("flags", c_int),
        ("src", c_void_p * 10),
        ("view_src", c_void_p),
        ("view_offs", c_size_t),
        ("data", c_void_p),
        ("name", c_char * 64),
    ]

    @property
    def address(self):
        return ctypes.addressof(self)


def to_c(value):
    """Integers and pointers all travel in 64 bits, so no function needs a prototype."""
    if isinstance(value, Tensor):
        return c_void_p(value.address)
    if isinstance(value, np.ndarray):
        return c_void_p(value.ctypes.data)
    if isinstance(value, float):
        return c_float(value)
    return c_int64(value) if isinstance(value, int) else value


class Api:
    """Any other attribute is ggml's function of that name, which makes a tensor in `context`."""

    def __init__(self, library, device_name):
        self.library = library
        self.device = self.call("backend_dev_by_name", device_name.encode())
        self.buffer_type = self.call("backend_dev_buffer_type", self.device)
        self.backend = self.new_backend()
        self.context = self.new_context()
        self.random = np.random.default_rng(1)
        self.lent = []

    def call(self, name, *arguments, result=c_void_p):
        function = self.library[f"ggml_{name}"]
        function.restype = result
        return function(*map(to_c, arguments))

    def __getattr__(self, name):
        return lambda *arguments: Tensor.from_address(self.call(name, self.context, *arguments))

    def new_backend(self, device=None):
        device = device or self.device
        backend = self.call("backend_dev_init", device, None)
        registry = self.call("backend_dev_backend_reg", device)
        address = self.call("backend_reg_get_proc_address", registry, b"ggml_backend_set_n_threads")
        ctypes.CFUNCTYPE(None, c_void_p, c_int)(address)(backend, 1)
        return backend

    def new_context(self, memory=None, has_data=False):
        return self.call("init", ContextParams(1 << 20, memory, not has_data))

    def noise(self, *shape):
        """Eighths, which every device's formats hold exactly."""
        return self.random.integers(-8, 9, shape).astype(np.float32) / 8

    def tensor(self, *shape, kind=F32, context=None):
        """The shape is numpy's, outermost first."""
        lengths = np.array(shape[::-1], np.int64)
        address = self.call("new_tensor", context or self.context, kind, len(shape), lengths)
        return Tensor.from_address(address)

    def input(self, *shape, **more):
        tensor = self.tensor(*shape, **more)
        self.call("set_input", tensor)
        return tensor

    def allocated(self, *shapes, kind=F32, as_weights=False, buffer_type=None):
        """Tensors full of noise, in one new buffer."""
        context = self.new_context()
        tensors = [self.tensor(*shape, kind=kind, context=context) for shape in shapes]
        buffer_type = buffer_type or self.buffer_type
        buffer = self.call("backend_alloc_ctx_tensors_from_buft", context, buffer_type)
        if as_weights:
            self.call("backend_buffer_set_usage", buffer, USAGE_WEIGHTS)
        for tensor in tensors:
            self.fill(tensor)
        return tensors

    def weight(self, *shape, kind=F32):
        return self.allocated(shape, kind=kind, as_weights=True)[0]

    def lend(self, tensor, as_weights=False):
        """Puts a tensor in the program's own memory, and returns that."""
        size = self.call("nbytes", tensor)
        whole = np.zeros(size + 64, np.uint8)
        self.lent.append(whole)
        memory = whole[-whole.ctypes.data % 64 :][:size]
        buffer = self.call("backend_dev_buffer_from_host_ptr", self.device, memory, size, size)
        if as_weights:
            self.call("backend_buffer_set_usage", buffer, USAGE_WEIGHTS)
        self.call("backend_tensor_alloc", buffer, tensor, memory)
        return memory.view(DTYPES[tensor.type])

    def write(self, tensor, values):
        raw = np.ascontiguousarray(values, DTYPES[tensor.type])
        self.call("backend_tensor_set", tensor, raw, 0, raw.nbytes)

    def fill(self, tensor):
        self.write(tensor, self.noise(self.call("nelements", tensor)))

    def read(self, tensor):
        values = np.empty(self.call("nelements", tensor), DTYPES[tensor.type])
        self.call("backend_tensor_get", tensor, values, 0, values.nbytes)
        return values

    def graph(self, *results):
        graph = self.call("new_graph", self.context)
        for result in results:
            self.call("build_forward_expand", graph, result)
        return graph

    def allocate(self, graph, allocator=None):
        allocator = allocator or self.call("gallocr_new", self.buffer_type)
        assert self.call("gallocr_alloc_graph", allocator, graph, result=c_bool)
        return allocator

    def compute(self, graph, backend=None):
        status = self.call("backend_graph_compute", backend or self.backend, graph, result=c_int)
        assert status == 0

    def scheduler(self):
        cpu = self.new_backend(self.call("backend_dev_by_name", b"CPU"))
        backends = np.array([self.backend, cpu], np.uint64)
        return self.call("backend_sched_new", backends, None, 2, MOST_NODES, False, True)

    def scheduled(self, graph, *pinned, callback=None):
        """Allocates a graph as llama.cpp does, and gives the function that runs it."""
        scheduler = self.scheduler()
        for tensor in pinned:
            self.call("backend_sched_set_tensor_backend", scheduler, tensor, self.backend)
        callback = callback and EvalCallback(callback)
        assert self.call("backend_sched_alloc_graph", scheduler, graph, result=c_bool)
        last = self.call("graph_node", graph, -1)
        assert self.call("backend_sched_get_tensor_backend", scheduler, last) == self.backend

        def run():
            self.call("backend_sched_set_eval_callback", scheduler, callback, None)
            assert self.call("backend_sched_graph_compute", scheduler, graph, result=c_int) == 0

        return run
