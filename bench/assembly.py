"""Finds the hot loop in a GPU compiler's assembly, and counts its issue slots and multiply-adds."""

import re
from dataclasses import dataclass

LABEL = re.compile(r"^(?:(l\d+|BB\d+):|block(?:\.u)? \d+ (L\d+))")
BRANCH = re.compile(r"(?:#|branch\w* |bra \S+ )(l\d+|BB\d+|L\d+)\b")
# Mali's and the Pi's branches give a distance: in instructions, and in bytes from the fourth after.
BACK = ((re.compile(r"BRANCH.*offset:-(\d+)"), 1, 1), (re.compile(r"^bu?\S* +-(\d+)"), 8, 4))
NO_INSTRUCTION = re.compile(r"^\s*(;|//|\}|@const|@\w+ )")
REPEATS = re.compile(r"\((?:rpt|nop)(\d+)\)")

# The multiply-adds of each instruction, for one thread. Only the first kind that a kernel has is
# counted, so that its scaling is not taken for products. A matrix is shared by 32 threads.
KINDS = (
    ("matrices", ((r"v_wmma_\w+_16x16x16", 128), (r"mma\.m16n8k16", 64), (r"mma\.m16n8k32", 128))),
    ("integer dots", ((r"dp4acc|v_dot4|idp4|IDPADD|v8dot", 4),)),
    (
        "floats",
        (
            (r"v_pk_fma|v_dot2|hfma2", 2),
            (r"\bmad\.f|\bmul\.f|v_(dual_)?(fma|mul_f)|\bffma|\bfmul|FMA\.f32", 1),
        ),
    ),
)


@dataclass(frozen=True)
class HotLoop:
    kind: str
    slots: int
    multiply_adds: int


def loops_in(lines: list[str]) -> list[list[str]]:
    """Each loop's own instructions, without those of the loops inside it."""
    starts = {
        found[1] or found[2]: n for n, line in enumerate(lines) if (found := LABEL.match(line))
    }
    ends = {
        starts[found[1]]: n
        for n, line in enumerate(lines)
        if (found := BRANCH.search(line)) and starts.get(found[1], n) < n
    }
    for n, line in enumerate(lines):
        for pattern, size, later in BACK:
            if found := pattern.search(line):
                ends[n + later - int(found[1]) // size] = n + later - 1
    return [
        [
            lines[n]
            for n in range(start, end + 1)
            if not LABEL.match(lines[n])
            and not NO_INSTRUCTION.match(lines[n])
            and not any(start < inner <= n <= ends[inner] for inner in ends)
        ]
        for start, end in ends.items()
    ]


def multiply_adds(loop: list[str], weights: tuple[tuple[str, int], ...]) -> int:
    return sum(
        weight
        * len(re.findall(pattern, line))
        * (1 + sum(map(int, re.findall(r"\(rpt(\d)", line))))
        for line in loop
        for pattern, weight in weights
    )


def hot_loop(assembly: str) -> HotLoop | None:
    """The loop with the most multiply-adds. None if no loop has any."""
    loops = loops_in([line for line in assembly.splitlines() if line.strip()])
    for kind, weights in KINDS:
        count, loop = max(((multiply_adds(each, weights), each) for each in loops), default=(0, []))
        if count:
            slots = sum(1 + sum(map(int, REPEATS.findall(line))) for line in loop)
            return HotLoop(kind, slots, count)
    return None
