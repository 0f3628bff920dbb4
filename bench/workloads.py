"""The rows of the tables of whole models."""

from dataclasses import dataclass
from enum import Enum

import trials
from trials import MEMORY, MILLISECONDS, FirstToken, Model, Tokens, Trial, WithSlowCore, WithThreads

TARGETS, LOW_BIT, BREADTH = "targets", "low-bit", "breadth"

WEIGHT_TYPES = (
    "F32 F16 BF16 F8_E4M3 Q8_0 Q6_K Q5_K Q5_1 Q5_0 Q4_K Q4_1 Q4_0 IQ4_NL IQ4_XS MXFP4 NVFP4 "
    "Q3_K Q2_K"
).split()
GRID_TYPES = "IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_M IQ1_S".split()
# ik_llama.cpp cannot read these.
TERNARY_TYPES = "Q2_0 TQ2_0 TQ1_0 Q1_0".split()
BATCHED = Model("llama-1b", "Q4_K_M")


class Unit(Enum):
    SPEED = "tokens/s"
    TIME = "ms"
    SIZE = "MiB"


@dataclass(frozen=True)
class Row:
    name: str
    figure: str  # of its trial
    unit: Unit

    @property
    def streams_weights(self) -> bool:
        return self.figure.startswith("tg")


@dataclass(frozen=True)
class Workload:
    """Rows that one process measures. A size is taken at the best setting for the first row."""

    table: str
    trial: Trial
    rows: tuple[Row, ...]
    suits_ik: bool = False
    rounds_for_each: int = 1  # that is asked for: more where a round is short and so is noisy


def speed(name: object, figure: str) -> Row:
    return Row(f"{name}, {figure}", figure, Unit.SPEED)


def memory(model: Model) -> Row:
    return Row(f"{model}, peak memory", MEMORY, Unit.SIZE)


def tokens(trial: Tokens, *rows: Row) -> Workload:
    return Workload(TARGETS, trial, rows, suits_ik=True)


def timed(trial: Trial, name: str, rounds_for_each: int = 1) -> Workload:
    row = Row(name, MILLISECONDS, Unit.TIME)
    return Workload(TARGETS, trial, (row,), rounds_for_each=rounds_for_each)


def batch(size: int) -> Row:
    return Row(f"{BATCHED}, batch of {size}", f"pp{size}", Unit.SPEED)


def both_phases(table: str, model: Model, n_generated: int, suits_ik: bool) -> Workload:
    rows = speed(model, "pp512"), speed(model, f"tg{n_generated}")
    return Workload(table, Tokens(model, (512,), n_generated), rows, suits_ik)


def low_bit(table: str, kind: str) -> Workload:
    return both_phases(table, Model("small", kind, is_pure=True), 128, kind in GRID_TYPES)


def target_workloads() -> list[Workload]:
    large = {kind: Model("llama-1b", kind) for kind in ("Q4_0", "Q4_K_M", "Q8_0", "F16")}
    small = Model("smollm2-135m", "Q8_0")
    deep = f"{small} at depth 4096"
    batches = (1, 2, 4, 8, 16)
    return [
        *(
            tokens(Tokens(model, (512,)), speed(model, "pp512"), memory(model))
            for model in large.values()
        ),
        *(
            tokens(Tokens(model, (), 32, repetitions=2), speed(model, "tg32"))
            for model in large.values()
        ),
        tokens(
            Tokens(small, (512,), 32, repetitions=3),
            *(speed(small, "pp512"), speed(small, "tg32"), memory(small)),
        ),
        tokens(
            Tokens(small, (512,), 32, depth=4096, repetitions=2),
            *(speed(deep, "pp512"), speed(deep, "tg32")),
        ),
        tokens(Tokens(BATCHED, batches, repetitions=5), *map(batch, batches)),
        both_phases(TARGETS, Model("qwen35-0.8b", "Q4_K_M"), 32, suits_ik=True),
        both_phases(TARGETS, Model("granite-h-350m", "Q4_K_M"), 32, suits_ik=False),
        low_bit(TARGETS, GRID_TYPES[0]),
        timed(trials.encode_images, "SmolVLM2 F16, image encode"),
        timed(trials.encode_speech, "whisper-tiny, encode"),
        *(
            timed(FirstToken(model), f"{model}, start to first token", rounds_for_each=5)
            for model in (small, large["Q4_K_M"], large["Q8_0"])
        ),
    ]


def low_bit_workloads() -> list[Workload]:
    return [low_bit(LOW_BIT, kind) for kind in GRID_TYPES[1:] + TERNARY_TYPES]


def breadth_workloads(n_cores: int) -> list[Workload]:
    def both(model: Model) -> Tokens:
        return Tokens(model, (512,), 128)

    usual = Model("small", "Q4_0", is_pure=True)
    chosen = [Model("small", kind, is_pure=True) for kind in WEIGHT_TYPES]
    chosen += [Model("odd-sized", kind) for kind in ("Q4_0", "F16")]
    chosen += [Model(shape, "Q4_K_M") for shape in ("head-80", "head-128", "mixture")]
    named: dict[str, Trial] = {str(model): both(model) for model in chosen}
    for threads in (1, n_cores + 1, 2 * n_cores, 4 * n_cores, 8 * n_cores):
        named[f"{usual} with threads={threads}"] = WithThreads(both(usual), threads)
    named[f"{usual} with one core busy"] = WithSlowCore(both(usual))
    return [
        Workload(BREADTH, trial, (speed(name, "pp512"), speed(name, "tg128")))
        for name, trial in named.items()
    ]


def select(workloads: list[Workload], names: list[str]) -> list[Workload]:
    """A name picks the row that has it, or else every row whose table and name hold its words."""
    labels = [(each, row.name.lower()) for each in workloads for row in each.rows]

    def picked_by(name: str) -> list[Workload]:
        return [each for each, label in labels if label == name] or [
            each
            for each, label in labels
            if all(word in f"{each.table} {label}" for word in name.split())
        ]

    picked = [each for name in names or [""] for each in picked_by(name.lower())]
    return [each for each in workloads if each in picked]
