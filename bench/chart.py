"""The speeds as a bar chart in SVG."""

import math
from dataclasses import dataclass
from html import escape

from results import Result, Results
from sides import IK, OURS, Side
from tables import times
from workloads import Row

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 860, 316, 56, 104, 36
PITCH, BAR, THIN_BAR = 28, 13, 7

# The chart has its own background, because a page's theme need not be the browser's.
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --rule: #d8dee4; --outrigger: #0969da;
  --ik: #d9822b; font: 13px system-ui, 'Segoe UI', Helvetica, Arial, sans-serif }
@media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9da7b1;
  --rule: #30363d; --outrigger: #4493f8; --ik: #e09b4f } }
text { fill: var(--ink) }
.paper { fill: var(--paper); stroke: var(--rule) }
.title { font-size: 17px; font-weight: 600 }
.faint { fill: var(--faint); font-size: 12px }
.value { font-weight: 600 }
.end { text-anchor: end }
.middle { text-anchor: middle }
.rule { stroke: var(--rule) }
.stock { stroke: var(--faint); stroke-dasharray: 4 3 }
.spread { stroke: var(--ink); fill: none }
.outrigger { fill: var(--outrigger) }
.ik { fill: var(--ik) }
"""


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" class="{style}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, style: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} rx="2" class="{style}"/>'


def whisker(low: float, high: float, y: float) -> str:
    return f'<path d="M{low:.1f} {y - 3}v6m0 -3H{high:.1f}m0 -3v6" class="spread"/>'


@dataclass(frozen=True)
class Axis:
    most: int

    def x(self, ratio: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * ratio / self.most

    def line(self, ratio: int, bottom: int) -> str:
        style = "stock" if ratio == 1 else "rule"
        return f'<path d="M{self.x(ratio):.1f} {TOP - 6}V{bottom}" class="{style}"/>'

    def label(self, ratio: int, bottom: int) -> str:
        words = "stock" if ratio == 1 else f"{ratio}\u00d7"
        return text(self.x(ratio), bottom + 17, words, "faint middle")


def bars(row: Row, result: Result, axis: Axis, y: int) -> list[str]:
    def bar(side: Side, top: int, height: int) -> str:
        return box(LEFT, top, axis.x(result.speed_up(row, side)) - LEFT, height, side.name)

    low, high = map(axis.x, result.spread(row))
    return [
        text(LEFT - 10, y + 13, row.name, "end"),
        bar(OURS, y, BAR),
        *([bar(IK, y + BAR + 1, THIN_BAR)] if result.has(IK) else []),
        whisker(low, high, y + BAR / 2),
        text(max(high, axis.x(1)) + 6, y + 11, f"{times(result.speed_up(row))}\u00d7", "value"),
    ]


def legend(has_ik: bool) -> list[str]:
    y = TOP - 24
    parts = [box(20, y - 11, 22, BAR, OURS.name), text(48, y, "Outrigger")]
    parts += [whisker(132, 154, y - 4.5), text(160, y, "range of single rounds")]
    if has_ik:
        parts += [box(326, y - 8, 22, THIN_BAR, IK.name), text(354, y, "ik_llama.cpp")]
    return parts


def draw(rows: list[Row], results: Results) -> str:
    measured = [(row, results[row.name]) for row in rows]
    peers = [result.speed_up(row, IK) for row, result in measured if result.has(IK)]
    axis = Axis(math.ceil(max(1, *peers, *(result.spread(row)[1] for row, result in measured))))
    bottom = TOP + PITCH * len(rows)
    height = bottom + BOTTOM
    title = "Speed on the CPU, as a multiple of stock llama.cpp and whisper.cpp"
    conditions = (
        f"{measured[0][1].machine}. Stock is built for this CPU, and each has its best setting."
    )

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        f'width="{WIDTH}" height="{height}" role="img">',
        f"<title>{title}</title>",
        f"<style>{STYLE}</style>",
        box(0.5, 0.5, WIDTH - 1, height - 1, "paper"),
        text(20, 32, title, "title"),
        text(20, 52, conditions, "faint"),
        *legend(bool(peers)),
    ]
    for ratio in range(axis.most + 1):
        parts += [axis.line(ratio, bottom), axis.label(ratio, bottom)]
    for index, (row, result) in enumerate(measured):
        parts += bars(row, result, axis, TOP + PITCH * index)
    return "\n".join([*parts, "</svg>\n"])
