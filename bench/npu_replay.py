"""Makes rk-llama.cpp's pattern of calls on the NPU's software model, to check the model's clock.

For each matmul the fork copies its operands between buffers, and then, for each 8,192 elements of
the sum, rounds A, binds A and C, runs a third of the width on each core, and collects. Nothing
overlaps, and every weight stays bound.
"""

import ctypes
from dataclasses import dataclass

from outrigger import BUILD

N_CORES, LONGEST_SUM, ALIGNMENT = 3, 8192, 32
INT8, NATIVE, TO_DEVICE, FROM_DEVICE = 2, 1, 1, 2
GIVE, TAKE, DONE, AWAIT = range(4)
ELEMENTS, ELEMENTS_ON_ONE_CORE, FLOAT_OPERATIONS = range(3)
ATTRIBUTE_WORDS, SIZE_WORD = 83, 81


@dataclass(frozen=True)
class Layer:
    count: int
    matrices: tuple[tuple[int, int], ...]  # the length and width of each
    elements: int  # that the other nodes give, for one token
    per_key: int = 0  # attention's operations
    recurrence: int = 0  # operations for one token


@dataclass(frozen=True)
class Shapes:
    layers: tuple[Layer, ...]
    output: tuple[int, int]


def feed_forward(width: int, hidden: int) -> tuple[tuple[int, int], ...]:
    return (width, hidden), (width, hidden), (hidden, width)


def attention(
    count: int, width: int, hidden: int, queries: int, keys: int, gates: int = 0
) -> Layer:
    matrices = (width, queries + gates), (width, keys), (width, keys), (queries, width)
    elements = 6 * width + queries + 2 * gates + 3 * keys + hidden
    return Layer(count, matrices + feed_forward(width, hidden), elements, per_key=4 * queries)


def delta_net(count: int, width: int, hidden: int, inner: int, channels: int) -> Layer:
    matrices = (width, channels), (width, inner), (inner, width)
    elements = 6 * width + 4 * channels + 4 * inner + hidden
    return Layer(count, matrices + feed_forward(width, hidden), elements, recurrence=768 * inner)


class Board:
    def __init__(self) -> None:
        self.calls = ctypes.CDLL(str(BUILD / "lib" / "librknnrt-sim.so"))
        self.calls.rknn_create_mem.restype = ctypes.c_void_p
        self.calls.rknn_sim_seconds.restype = ctypes.c_double

    def call(self, name: str, *arguments: object) -> None:
        if code := getattr(self.calls, f"rknn_{name}")(*arguments):
            raise RuntimeError(f"rknn_{name} gave {code}")

    def now(self) -> float:
        return float(self.calls.rknn_sim_seconds())

    def mark(self, event: int, lane: int) -> None:
        self.calls.rknn_sim_mark(event, lane, ctypes.c_uint64(0))

    def work(self, kind: int, amount: float, n_bytes: float) -> None:
        self.calls.rknn_sim_work(kind, ctypes.c_double(amount), ctypes.c_double(n_bytes))


class Context:
    def __init__(self, board: Board, core: int, m: int, k: int, n: int) -> None:
        self.board, self.handle = board, ctypes.c_uint64()
        self.attributes = (ctypes.c_uint32 * ATTRIBUTE_WORDS * 3)()
        info = (ctypes.c_int32 * 16)(m, k, n, INT8, NATIVE)
        board.call("matmul_create", ctypes.byref(self.handle), info, self.attributes)
        board.call("matmul_set_core_mask", self.handle, 1 << core)
        self.memory = [
            ctypes.c_void_p(board.calls.rknn_create_mem(self.handle, each[SIZE_WORD]))
            for each in self.attributes
        ]
        self.bind(1)

    def bind(self, operand: int) -> None:
        self.board.call(
            "matmul_set_io_mem", self.handle, self.memory[operand], self.attributes[operand]
        )

    def sync(self, operand: int, mode: int) -> None:
        self.board.call("mem_sync", self.handle, self.memory[operand], mode)

    def free(self) -> None:
        for memory in self.memory:
            self.board.call("destroy_mem", self.handle, memory)
        self.board.call("matmul_destroy", self.handle)


def segment_seconds(board: Board, m: int, k: int, n: int) -> float:
    third = -(-n // (N_CORES * ALIGNMENT)) * ALIGNMENT
    contexts = [Context(board, core, m, k, third) for core in range(N_CORES)]
    kind = ELEMENTS if m > 1 else ELEMENTS_ON_ONE_CORE
    start = board.now()
    board.work(kind, m * k, 5 * m * k)
    contexts[0].sync(0, TO_DEVICE)
    for context in contexts:
        context.bind(0)
        context.bind(2)
    for core, context in enumerate(contexts):
        board.mark(GIVE, core)
        board.mark(TAKE, core)
        board.call("matmul_run", context.handle)
        board.mark(DONE, core)
    for core in range(N_CORES):
        board.mark(AWAIT, core)
    for context in contexts:
        context.sync(2, FROM_DEVICE)
    board.work(kind, m * n, 12 * m * n)
    seconds = board.now() - start
    for context in contexts:
        context.free()
    return seconds


def work_seconds(board: Board, kind: int, amount: float, n_bytes: float) -> float:
    start = board.now()
    board.work(kind, amount, n_bytes)
    return board.now() - start


def matmul_seconds(board: Board, m: int, k: int, n: int) -> float:
    copying = work_seconds(board, ELEMENTS, 0, m * (8 * k + 12 * n))
    lengths = [min(LONGEST_SUM, k - first) for first in range(0, k, LONGEST_SUM)]
    return copying + sum(segment_seconds(board, m, length, n) for length in lengths)


def tokens_per_second(shapes: Shapes, n_tokens: int) -> float:
    """For one batch of a Q8_0 model. A single token is taken to see 64 keys."""
    board, n_keys = Board(), max(64, n_tokens // 2)
    seconds = matmul_seconds(board, 1, *shapes.output)
    for layer in shapes.layers:
        elements = n_tokens * layer.elements
        operations = n_tokens * (layer.per_key * n_keys + layer.recurrence)
        seconds += layer.count * (
            sum(matmul_seconds(board, n_tokens, k, n) for k, n in layer.matrices)
            + work_seconds(board, ELEMENTS, elements, 12 * elements)
            + work_seconds(board, FLOAT_OPERATIONS, operations, 0)
        )
    return n_tokens / seconds
