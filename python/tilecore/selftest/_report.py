"""The self-test's report, in Markdown."""

import json
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from tilecore._cases.case import Case, format_row, format_time
from tilecore.selftest._tester import Outcome

_COLUMNS = ["Case", "Result", "Relative error", "TileCore", "Rate", "PyTorch", "Speedup"]


def _format_outcome(outcome: Outcome) -> str:
    case, seconds, torch_seconds = outcome.case, outcome.seconds, outcome.torch_seconds
    return format_row(
        [
            case.describe(),
            "**failed**" if outcome.error_message else "passed",
            "" if outcome.relative_error is None else f"{outcome.relative_error:.1e}",
            format_time(seconds) if seconds else "",
            case.format_rate(seconds) if seconds else "",
            format_time(torch_seconds) if torch_seconds else outcome.torch_note.replace("|", "/"),
            f"{torch_seconds / seconds:.2f}x" if seconds and torch_seconds else "",
        ]
    )


def format_failure(outcome: Outcome) -> str:
    lines = [
        f"### {outcome.case.describe()}",
        "",
        textwrap.indent(outcome.error_message, "    "),
        "",
    ]
    for path in outcome.launch_cases:
        lines.append(f"- Kernel `{json.loads(path.read_text())['entry']}`: launch case `{path}`")
    if not outcome.launch_cases:
        lines.append("No launch case was saved, as no kernel was launched.")
    return "\n".join(lines)


@dataclass
class Report:
    setup: dict[str, str]
    outcomes: list[Outcome] = field(default_factory=list)
    omitted_cases: list[Case] = field(default_factory=list)
    """The cases that the time limit, or an interrupt, left no time for."""
    notes: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.error_message]

    def summarize(self) -> str:
        failure_count = len(self.failures)
        summary = f"{len(self.outcomes) - failure_count} passed, {failure_count} failed"
        return summary + f", {len(self.omitted_cases)} not run" * bool(self.omitted_cases)

    def write(self, path: Path) -> None:
        sections = [f"# TileCore self-test: {self.summarize()}"]
        sections.append("\n".join(f"- {name}: {value}" for name, value in self.setup.items()))
        sections += self.notes
        if self.failures:
            sections += ["## Failures", *map(format_failure, self.failures)]
        rows = [format_row(_COLUMNS), format_row(["---"] * 2 + ["--:"] * (len(_COLUMNS) - 2))]
        rows += map(_format_outcome, self.outcomes)
        empty_cells = [""] * (len(_COLUMNS) - 2)
        rows += (format_row([x.describe(), "not run", *empty_cells]) for x in self.omitted_cases)
        sections += [
            "## Results",
            "Times are the GPU's, as medians of interleaved batches of calls on the same operands. "
            "For block-scaled formats, PyTorch multiplies the dequantized values in bfloat16.",
            "\n".join(rows),
        ]
        path.write_text("\n\n".join(sections) + "\n", "utf-8")
