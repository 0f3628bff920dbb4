"""What has been measured for each row, kept in a file, and what it comes to."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cache import Unavailable, making
from sides import OURS, STOCK, Side
from workloads import Row, Unit


@dataclass
class Result:
    machine: str
    build: str  # a digest of the plugin
    settings: dict[str, str] = field(default_factory=dict)  # by side
    rounds: dict[str, list[float]] = field(default_factory=dict)  # by side
    bandwidths: list[float] = field(default_factory=list)  # bytes a second, beside each round
    bytes_for_a_token: float = 0
    memory_bound: float = 0
    handed_back: float = 0

    def median(self, side: Side) -> float:
        return statistics.median(self.rounds[side.name])

    def has(self, side: Side) -> bool:
        return side.name in self.rounds

    def speed_up(self, row: Row, side: Side = OURS, base: Side = STOCK) -> float:
        return speed_up(row, self.median(side), self.median(base))

    def spread(self, row: Row, side: Side = OURS) -> tuple[float, float]:
        pairs = zip(self.rounds[side.name], self.rounds[STOCK.name], strict=True)
        ratios = [speed_up(row, value, base) for value, base in pairs]
        return min(ratios), max(ratios)

    def share_of_bandwidth(self) -> float:
        return self.median(OURS) * self.bytes_for_a_token / statistics.median(self.bandwidths)


Results = dict[str, Result]  # by the row's name


def speed_up(row: Row, value: float, base: float) -> float:
    return value / base if row.unit == Unit.SPEED else base / value


def load(path: Path) -> Results:
    if not path.exists():
        return {}
    try:
        return {name: Result(**saved) for name, saved in json.loads(path.read_text()).items()}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise Unavailable(f"{path} does not hold saved results: {error}") from error


def save(results: Results, path: Path) -> None:
    with making(path) as partial:
        partial.write_text(json.dumps({name: asdict(r) for name, r in results.items()}, indent=1))
