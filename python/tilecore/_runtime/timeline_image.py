"""Renders the events of a Chrome trace as SVG."""

import html
import itertools
import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Event = Mapping[str, Any]

_LABEL_WIDTH, _PLOT_WIDTH, _MARGIN, _ROW_HEIGHT = 170, 760, 10, 18
# By an event's category: the legend's text, and the color.
_STYLES = {
    "run": ("warps issue", "#4477aa"),
    "stall": ("warps stall", "#ee9988"),
    "busy": ("unit is busy", "#228833"),
    "truncated": ("not in the trace", "#dddddd"),
}
# The timing model ends a track after this many slices.
_MAX_SLICE_COUNT = 4000


def _format_text(x: float, row: int, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{(row + 1) * _ROW_HEIGHT - 5}"{attributes}>{html.escape(text)}</text>'


def _format_bar(x: float, row: int, width: float, category: str, tooltip: str) -> str:
    return (
        f'<rect x="{x}" y="{row * _ROW_HEIGHT + 2}" width="{width}" height="{_ROW_HEIGHT - 4}" '
        f'fill="{_STYLES[category][1]}"><title>{html.escape(tooltip)}</title></rect>'
    )


def _rasterize_track(
    events: Sequence[Event], start: float, scale: float
) -> list[tuple[str, str] | None]:
    """Returns the category and the tooltip that cover most of each column of pixels."""
    coverages = [defaultdict[tuple[str, str], float](float) for _ in range(_PLOT_WIDTH)]
    for event in events:
        left = (event["ts"] - start) * scale
        right = left + event["dur"] * scale
        source = event.get("args", {}).get("source")
        key = event["cat"], f"{event['name']} at {source}" if source else event["name"]
        for column in range(int(left), min(int(right) + 1, _PLOT_WIDTH)):
            coverages[column][key] += min(right, column + 1) - max(left, column)
    if len(events) >= _MAX_SLICE_COUNT:
        for coverage in itertools.takewhile(operator.not_, reversed(coverages)):
            coverage["truncated", _STYLES["truncated"][0]] = 1
    # The remainder is carried, so that a unit that is 30% busy fills 30% of the columns.
    columns: list[tuple[str, str] | None] = []
    remainder = 0.0
    for coverage in coverages:
        remainder += min(sum(coverage.values()), 1)
        is_filled = bool(coverage) and remainder >= 0.5
        columns.append(max(coverage, key=coverage.__getitem__) if is_filled else None)
        remainder -= is_filled
    return columns


def _render_track(columns: Sequence[tuple[str, str] | None], row: int) -> Iterator[str]:
    x = _LABEL_WIDTH
    for key, group in itertools.groupby(columns):
        width = len(list(group))
        if key:
            yield _format_bar(x, row, width, *key)
        x += width


def render_timeline(title: str, events: Sequence[Event]) -> str:
    """Each launch, which is a process of the trace, gets its own time axis."""
    names = {
        (x["pid"], x["tid"] if x["name"] == "thread_name" else None): x["args"]["name"]
        for x in events
        if x["ph"] == "M" and x["name"] in ("process_name", "thread_name")
    }
    launches = defaultdict[int, dict[int, list[Event]]](dict)
    for event in events:
        if event["ph"] == "X" and event.get("cat") in _STYLES:
            launches[event["pid"]].setdefault(event["tid"], []).append(event)
    elements, row = [_format_text(_MARGIN, 0, title, ' font-weight="bold"')], 1
    for index, (category, (text, _)) in enumerate(_STYLES.items()):
        x = _LABEL_WIDTH + 130 * index
        elements += _format_bar(x, row, 14, category, text), _format_text(x + 20, row, text)
    for launch, tracks in launches.items():
        spans = [(x["ts"], x["ts"] + x["dur"]) for track in tracks.values() for x in track]
        start, end = min(span[0] for span in spans), max(span[1] for span in spans)
        row += 2
        heading = f"{names.get((launch, None), launch)}: {start:.1f} to {end:.1f} µs"
        elements.append(_format_text(_MARGIN, row, heading, ' font-weight="bold"'))
        for track in sorted(tracks):
            row += 1
            elements.append(_format_text(_MARGIN, row, names.get((launch, track), str(track))))
            columns = _rasterize_track(tracks[track], start, _PLOT_WIDTH / (end - start or 1))
            elements += _render_track(columns, row)
    width, height = _LABEL_WIDTH + _PLOT_WIDTH + _MARGIN, (row + 1) * _ROW_HEIGHT + _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(elements)}</svg>'
    )
