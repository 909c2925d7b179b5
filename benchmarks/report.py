"""The benchmark's table and chart."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from xml.etree import ElementTree

from tilecore._cases.case import format_row, format_time

# By group of sampled cases: their description, and the targets of their mean and their minimum.
SAMPLED_GROUPS = {
    "drawn": ("random shapes", 1.0, 0.85),
    "shapes": ("sampled shapes", 1.05, 0.95),
    "batches": ("serving batches", 1.1, 0.95),
}


@dataclass
class Measurement:
    seconds: float
    error: float | None = None


@dataclass
class Row:
    group: str
    name: str
    target_speedup: float | None
    baselines: dict[str, Measurement] = field(default_factory=dict)
    ours: dict[str, Measurement | None] = field(default_factory=dict)
    """By column; None for one that failed."""
    rate: str = ""

    def find_best_baseline(self) -> str | None:
        return min(self.baselines, key=lambda name: self.baselines[name].seconds, default=None)

    def get_speedup(self, column: str = "Python") -> float | None:
        """Returns the speedup of `column` over the best baseline."""
        measurement, best = self.ours.get(column), self.find_best_baseline()
        return self.baselines[best].seconds / measurement.seconds if measurement and best else None


def _format_target(speedup: float | None, target_speedup: float | None) -> str:
    if speedup is None or target_speedup is None:
        return ""
    return f"{target_speedup:g}x, {'met' if speedup >= target_speedup else '**missed**'}"


def format_header(columns: Sequence[str]) -> str:
    names = ["Case", "Best baseline", "Its time", *columns, "Rate", "Target", "Error / baseline's"]
    return f"{format_row(names)}\n{format_row(['---'] * 2 + ['--:'] * (len(names) - 2))}"


def format_cells(row: Row, columns: Sequence[str]) -> str:
    best = row.find_best_baseline()
    cells = [row.name, best or "none", format_time(row.baselines[best].seconds) if best else ""]
    for column in columns:
        measurement, speedup = row.ours.get(column), row.get_speedup(column)
        ratio = f" ({speedup:.3f}x)" if speedup else ""
        cells.append(
            format_time(measurement.seconds) + ratio
            if measurement
            else "failed" * (column in row.ours)
        )
    measurement, baseline_error = (
        row.ours.get("Python"),
        row.baselines[best].error if best else None,
    )
    errors = (
        f"{measurement.error / baseline_error:.2f}"
        if measurement and measurement.error and baseline_error
        else ""
    )
    return format_row(
        [*cells, row.rate, _format_target(row.get_speedup(), row.target_speedup), errors]
    )


def summarize_random_shapes(rows: Sequence[Row], columns: Sequence[str]) -> str:
    lines = []
    for group, (name, mean_target, min_target) in SAMPLED_GROUPS.items():
        for column in columns:
            if speedups := [s for r in rows if r.group == group and (s := r.get_speedup(column))]:
                mean = statistics.geometric_mean(speedups)
                lines.append(
                    f"- {len(speedups)} {name}, {column}: geometric mean {mean:.3f}x "
                    f"({_format_target(mean, mean_target)}), worst {min(speedups):.3f}x "
                    f"({_format_target(min(speedups), min_target)})."
                )
    return "\n".join(lines)


def _list_bars(rows: Sequence[Row]) -> list[tuple[str, float]]:
    """Returns each bar's label and speedup. The random shapes give a mean and a minimum."""
    timed = [(row, speedup) for row in rows if (speedup := row.get_speedup())]
    bars = [
        (f"{row.name} ({row.find_best_baseline()})", speedup)
        for row, speedup in timed
        if row.group not in SAMPLED_GROUPS
    ]
    for group, (name, _, _) in SAMPLED_GROUPS.items():
        if speedups := [speedup for row, speedup in timed if row.group == group]:
            bars.append(
                (f"{len(speedups)} {name}, geometric mean", statistics.geometric_mean(speedups))
            )
            bars.append((f"{len(speedups)} {name}, the worst", min(speedups)))
    return bars


def render_chart(rows: Sequence[Row], title: str) -> bytes:
    """Returns an SVG with a bar for each case, which grows from 1x on a logarithmic axis."""
    bars, left, width, top, step = _list_bars(rows), 400, 420, 48, 16
    ends = [math.log2(speedup) for _, speedup in bars]
    low, high = math.floor(min([-1.0, *ends])), math.ceil(max([1.0, *ends]))
    bottom = top + step * len(bars)
    size = {"width": str(left + width + 60), "height": str(bottom + 12)}
    svg = ElementTree.Element("svg", size, xmlns="http://www.w3.org/2000/svg")
    svg.set("style", "font: 11px sans-serif")

    def add_element(tag: str, text: str = "", **attributes: object) -> None:
        texts = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        ElementTree.SubElement(svg, tag, texts).text = text

    def get_x(speedup: float) -> int:
        return left + round(width * (math.log2(speedup) - low) / (high - low))

    add_element("rect", fill="white", **size)
    add_element(
        "text", f"Speed relative to the best baseline. {title}", x=8, y=16, font_weight="bold"
    )
    for tick in (2.0**power for power in range(low, high + 1)):
        x = get_x(tick)
        add_element(
            "line", x1=x, x2=x, y1=top - 4, y2=bottom, stroke="#555" if tick == 1 else "#ddd"
        )
        add_element("text", f"{tick:g}x", x=x, y=top - 8, text_anchor="middle")
    for index, (name, speedup) in enumerate(bars):
        y, (start, stop) = top + step * index, sorted([get_x(1), get_x(speedup)])
        colour = "#2b7bba" if speedup >= 1 else "#d9822b"
        add_element("text", name, x=left - 8, y=y + 11, text_anchor="end")
        add_element(
            "rect", x=start, y=y + 2, width=max(stop - start, 1), height=step - 4, fill=colour
        )
        add_element("text", f"{speedup:.2f}x", x=stop + 4, y=y + 11)
    return bytes(ElementTree.tostring(svg, encoding="utf-8"))
