"""An evaluation as tables of text, for the terminal, a pull request and the report."""

import re
from typing import TYPE_CHECKING, NamedTuple

from clinigate.evaluation.catalog import metric_of
from clinigate.evaluation.intervals import Estimate

if TYPE_CHECKING:
    from clinigate.evaluation.result import Comparison, Evaluation

_COLOURS = {"pass": "green", "fail": "red", "insufficient": "yellow"}


class Table(NamedTuple):
    title: str
    head: list[str]
    rows: list[list[str]]


def summary(evaluation: "Evaluation") -> str:
    """What was scored, and at which operating point."""
    overall = evaluation.overall
    parts = [
        f"{evaluation.task.capitalize()} of {overall.cases:,} cases "
        f"from {overall.patients:,} patients"
    ]
    if evaluation.task == "classification" and len(evaluation.classes) == 2:
        parts.append(f"positive class {evaluation.classes[1]}")
    if evaluation.threshold is not None:
        parts.append(f"threshold {evaluation.threshold:.6g}")
    if evaluation.matching:
        parts.append(f"objects matched by {evaluation.matching}")
    parts += [f"{reason}: {count:,}" for reason, count in evaluation.counts.items()]
    return "; ".join(parts + ["synthetic data"] * evaluation.synthetic) + "."


def title(key: str) -> str:
    _, _, class_name = key.partition("/")
    return metric_of(key).title + (f", {class_name}" if class_name else "")


def cell(estimate: Estimate) -> str:
    return str(estimate) if estimate.defined else f"undefined: {estimate.reason}"


def rules_table(evaluation: "Evaluation") -> Table:
    rows = [[j.verdict.replace("_", " "), str(j.rule), j.reason] for j in evaluation.rules]
    return Table("Rules", ["Verdict", "Rule", "Evidence"], rows)


def shown_metrics(evaluation: "Evaluation") -> list[str]:
    """Every metric once: a classifier's recall and precision go by their clinical names."""
    repeats = ("recall", "precision") if evaluation.task == "classification" else ()
    return [key for key in evaluation.metrics if "/" not in key and key not in repeats]


def metrics_table(evaluation: "Evaluation", keys: list[str]) -> Table:
    rows = [[title(key), cell(evaluation.metrics[key])] for key in keys]
    return Table("Metrics", ["Metric", "Value (95% interval)"], rows)


def classes_table(evaluation: "Evaluation") -> Table:
    per_class = evaluation.overall.per_class
    first = next(iter(per_class.values()), {})
    keys = [key for key in evaluation.key_metrics if key in first]
    rows = [[name, *(str(each[key]) for key in keys)] for name, each in per_class.items()]
    return Table("Classes", ["Class", *map(title, keys)], rows)


def comparison_table(comparison: "Comparison", keys: list[str]) -> Table:
    rows = [
        [
            title(key),
            f"{comparison.ours[key].value:.3f}",
            f"{comparison.theirs[key].value:.3f}",
            str(gap),
            _p(gap),
        ]
        for key in keys
        if (gap := comparison.differences.get(key, Estimate())).defined
    ]
    left_out = f", {comparison.left_out:,} cases left out" if comparison.left_out else ""
    name = f"Against {comparison.name}, on {comparison.patients:,} patients{left_out}"
    return Table(name, ["Metric", "Model", "Baseline", "Difference (95% interval)", "p"], rows)


def slices_table(evaluation: "Evaluation", column: str, keys: list[str]) -> Table:
    rows = [
        [name, f"{group.patients:,}", *(str(group.metrics[key]) for key in keys)]
        for name, group in evaluation.slices[column].items()
    ]
    return Table(f"By {column}", [column, "Patients", *map(title, keys)], rows)


def clinics_table(evaluation: "Evaluation") -> Table:
    rows = [
        [
            title(key),
            f"{each.worst}: {evaluation.slices['clinic'][each.worst].metrics[key].value:.3f}",
            cell(each.summary),
            cell(each.new_clinic),
        ]
        for key, each in evaluation.clinics.items()
        if each.worst and each.clinics > 1
    ]
    head = ["Metric", "Worst clinic", "Random-effects summary", "Expected at a new clinic"]
    return Table("Across clinics", head, rows)


def print_tables(evaluation: "Evaluation") -> None:
    from rich import box
    from rich.table import Table as RichTable
    from rich.text import Text

    from clinigate.console import out

    def literal(text: str, style: str = "") -> Text:
        return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text), style or _COLOURS.get(text, ""))

    out.print(literal(summary(evaluation)))
    for table in filter(
        lambda t: t.rows, [*_tables(evaluation, shown_metrics(evaluation)), rules_table(evaluation)]
    ):
        out.print(literal(table.title, "bold"), new_line_start=False)
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False)
        for name in table.head:
            grid.add_column(literal(name), overflow="fold")
        for row in table.rows:
            grid.add_row(*map(literal, row))
        out.print(grid, "")
    for warning in evaluation.warnings:
        out.print(literal(f"Warning: {warning}", "yellow"))
    if verdict := evaluation.verdict:
        out.print(literal(f"Verdict: {verdict}", f"bold {_COLOURS[verdict]}"))


def markdown(evaluation: "Evaluation") -> str:
    def row(cells: list[str]) -> str:
        return f"| {' | '.join(map(escape_markdown, cells))} |"

    blocks = [f"**Verdict: {evaluation.verdict}**"] if evaluation.verdict else []
    blocks.append(escape_markdown(summary(evaluation)))
    blocks += [f"> {escape_markdown(warning)}" for warning in evaluation.warnings]
    for table in [rules_table(evaluation), *_tables(evaluation, evaluation.key_metrics)]:
        lines = [row(table.head), "|---" * len(table.head) + "|", *map(row, table.rows)]
        blocks += [f"**{escape_markdown(table.title)}**", "\n".join(lines)] if table.rows else []
    return "\n\n".join(blocks) + "\n"


def escape_markdown(text: str) -> str:
    """Text that stays text in GitHub's Markdown, and mentions nobody."""
    escaped = re.sub(r"[\\`*_\[\]<>|~#&$!]", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("@", "@\u200b")


def _tables(evaluation: "Evaluation", keys: list[str]) -> list[Table]:
    main = evaluation.key_metrics
    return [
        metrics_table(evaluation, keys),
        classes_table(evaluation),
        *(comparison_table(each, main) for each in evaluation.overall.comparisons),
        *(slices_table(evaluation, column, main[:2]) for column in evaluation.slices),
        clinics_table(evaluation),
    ]


def _p(estimate: Estimate) -> str:
    p = estimate.to_dict().get("p")
    return "" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"
