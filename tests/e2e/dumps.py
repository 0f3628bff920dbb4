"""Reads the graphs that OUTRIGGER_DUMP writes."""

from dataclasses import dataclass


@dataclass
class Compile:
    before: list[str]  # a line for each node
    after: list[str]

    def has(self, op):
        return any(f" = {op} " in line for line in self.before)

    @property
    def kernels(self):
        return sum("# joined" not in line and "# folded" not in line for line in self.after)


def nodes(path):
    return [line for line in path.read_text().splitlines() if "  # " in line]


def compiles(folder):
    pairs = zip(sorted(folder.glob("*-input.rig")), sorted(folder.glob("*-plan.rig")), strict=True)
    return [Compile(nodes(before), nodes(after)) for before, after in pairs]
