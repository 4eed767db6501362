"""The table of metrics and verdicts that ends `dvc repro` and `clinigate gate`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rich import box
from rich.table import Table
from rich.text import Text

from clinigate.console import out
from clinigate.pipelines.decisions import Record
from clinigate.registry.journal import Journal

HEAD = ("Model", "Version", "Metric", "Value (95% interval)", "Verdict", "Champion")
_COLOURS = {"pass": "green", "insufficient": "yellow"}


@dataclass(frozen=True)
class Outcome:
    model: str
    verdict: str  # the decision's, or else `stale`, `missing` or `error`
    record: Record | None = None
    journal: Journal | None = None  # None where no registry was asked
    notes: list[str] = field(default_factory=list)

    def cells(self) -> list[str]:
        record, journal = self.record, self.journal
        judged = (
            [f"v{record.decision.version}", record.metric, record.estimate] if record else [""] * 3
        )
        champion = f"v{journal.champion}" if journal and journal.champion else "none"
        return [self.model, *judged, self.verdict, champion if journal else ""]


def remarks(outcomes: Sequence[Outcome]) -> list[str]:
    lines = [f"{outcome.model}: {note}" for outcome in outcomes for note in outcome.notes]
    if synthetic := [each.model for each in outcomes if each.record and each.record.synthetic]:
        lines.append(f"Synthetic data, which says nothing about patients: {', '.join(synthetic)}.")
    return lines


def print_outcomes(outcomes: Sequence[Outcome]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in HEAD:
        table.add_column(name, overflow="fold")
    for outcome in outcomes:
        *before, verdict, champion = outcome.cells()
        table.add_row(*before, Text(verdict, _COLOURS.get(verdict, "red")), champion)
    out.print(table)
    for line in remarks(outcomes):
        out.print(line, soft_wrap=True)
