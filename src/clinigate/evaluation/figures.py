"""The report's charts, laid out here and drawn as inline SVG by `report_charts.html`."""

from dataclasses import dataclass
from itertools import chain
from math import floor, log10

import numpy as np
import pandas as pd

from clinigate.data_contracts.tables import header
from clinigate.evaluation.catalog import metric_of
from clinigate.evaluation.intervals import Estimate
from clinigate.evaluation.result import Evaluation
from clinigate.evaluation.text import title


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float

    def at(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 100."""
        return round(float(np.clip((value - self.low) / (self.high - self.low), 0, 1)) * 100, 2)

    @property
    def ticks(self) -> list[float]:
        rough = (self.high - self.low) / 6
        step = next(s for m in (1, 2, 5, 10) if (s := m * 10 ** floor(log10(rough))) >= rough)
        first, last = np.ceil(self.low / step - 1e-9), np.floor(self.high / step + 1e-9)
        return [round(n * step, 9) + 0.0 for n in np.arange(first, last + 1)]


@dataclass(frozen=True)
class ForestRow:
    name: str
    patients: int | None
    estimate: Estimate
    kind: str = "slice"  # or `summary`, `range`


@dataclass(frozen=True)
class Forest:
    axis: Axis
    sections: dict[str, list[ForestRow]]
    limits: dict[str, list[float]]  # of the policy, by section


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x: Axis
    y: Axis
    lines: dict[str, np.ndarray]  # (points, 2), by name
    guides: list[np.ndarray]
    dots: np.ndarray

    def points(self, line: np.ndarray) -> list[tuple[float, float]]:
        return [(self.x.at(x), round(100 - self.y.at(y), 2)) for x, y in line]


def forests(evaluation: Evaluation) -> list[Forest]:
    """One for the headline metric, and one for each other that a rule wants in every slice."""
    sliced = [j.rule.key for j in evaluation.rules if j.rule.sliced and not j.rule.paired]
    keys = dict.fromkeys([evaluation.headline, *sliced]) if evaluation.slices else {}
    return [_forest(evaluation, key) for key in keys]


def charts(evaluation: Evaluation) -> list[Chart]:
    curves, metrics = evaluation.curves, evaluation.metrics
    diagonal, none = [np.array([[0, 0], [1, 1]])], np.zeros((0, 2))
    sensitivity, recall = Axis("Sensitivity", 0, 1), Axis("Recall", 0, 1)
    found = []

    def operating(x: float, y: float) -> np.ndarray:
        return np.array([[x, y]]) if evaluation.threshold is not None and x + y >= 0 else none

    if len(roc := curves.get("roc", pd.DataFrame())):
        lines = {str(name): part[["fpr", "tpr"]].to_numpy() for name, part in roc.groupby("of")}
        dots, caption = none, "Of pixels." if evaluation.task == "segmentation" else ""
        if "specificity" in metrics:
            dots = operating(1 - metrics["specificity"].value, metrics["sensitivity"].value)
            caption = "The dot is the threshold." if len(dots) else "Each class against the rest."
        x = Axis("1 − specificity", 0, 1)
        found.append(Chart("ROC", caption, x, sensitivity, lines, diagonal, dots))
    if len(bins := curves.get("calibration", pd.DataFrame())):
        line = bins[["predicted", "observed"]].to_numpy()
        x, y = Axis("Predicted probability", 0, 1), Axis("Observed frequency", 0, 1)
        caption = "Ten bins of equal width. The diagonal is perfect."
        found.append(Chart("Calibration", caption, x, y, {"": line}, diagonal, line))
    if len(benefit := curves.get("net_benefit", pd.DataFrame())):
        top = max(benefit[["model", "treat_all"]].max().max(), 0.01)
        x, y = Axis("Threshold", 0, 1), Axis("Net benefit", -0.1 * top, 1.1 * top)
        model, everyone = (
            benefit.loc[benefit[name] >= y.low, ["threshold", name]].to_numpy()
            for name in ("model", "treat_all")
        )
        guides, caption = [everyone, np.array([[0, 0], [1, 0]])], "Dashed: treat all, treat none."
        found.append(Chart("Decision curve", caption, x, y, {"": model}, guides, none))
    if "froc" in curves:
        rate, caption = metrics["fp_per_image"].value, "The dot is the threshold."
        x = Axis("False positives per image", 0, max(8, 2 * rate))
        line, dots = curves["froc"].to_numpy(), operating(rate, metrics["recall"].value)
        line = np.vstack([line[line[:, 0] < x.high], [x.high, np.interp(x.high, *line.T)]])
        found.append(Chart("FROC", caption, x, recall, {"": line}, [], dots))
        line, y = curves["precision_recall"].to_numpy(), Axis("Precision", 0, 1)
        dots = operating(metrics["recall"].value, metrics["precision"].value)
        found.append(Chart("Precision and recall", caption, recall, y, {"": line}, [], dots))
    return found


def bland_altman(evaluation: Evaluation) -> list[Chart]:
    """Each dot is an image, so this is for the local report."""
    if evaluation.object_counts is None or not evaluation.metrics["count_loa_low"].defined:
        return []
    true, called = evaluation.object_counts.T
    dots = np.unique(np.column_stack([(true + called) / 2, called - true]), axis=0)
    levels = [evaluation.metrics[f"count_{key}"].value for key in ("loa_low", "bias", "loa_high")]
    reach = 1.1 * np.abs([*dots[:, 1], *levels, 1]).max()
    x = Axis("Mean of true and predicted count", 0, 1.05 * max(dots[:, 0].max(), 1))
    guides = [np.array([[0, level], [x.high, level]]) for level in levels]
    y, caption = Axis("Predicted − true", -reach, reach), "Dashed: bias and limits of agreement."
    return [Chart("Bland–Altman", caption, x, y, {}, guides, dots)]


def _forest(evaluation: Evaluation, key: str) -> Forest:
    limits: dict[str, list[float]] = {}
    for rule in (j.rule for j in evaluation.rules if j.rule.key == key and not j.rule.paired):
        limits.setdefault(header(rule.each or "clinic") if rule.sliced else "", []).append(
            rule.limit
        )
    overall = evaluation.overall
    sections = {"": [ForestRow("All", overall.patients, overall.metrics[key], "summary")]}
    for column, groups in evaluation.slices.items():
        sections[column] = [ForestRow(n, g.patients, g.metrics[key]) for n, g in groups.items()]
    if across := evaluation.clinics.get(key):
        rows = [
            ForestRow("Random-effects summary", None, across.summary, "summary"),
            ForestRow("Expected at a new clinic", None, across.new_clinic, "range"),
        ]
        sections["clinic"] += [row for row in rows if row.estimate.defined]
    ends = [
        x for rows in sections.values() for r in rows for x in (r.estimate.low, r.estimate.high)
    ]
    ends = [x for x in chain(ends, *limits.values()) if np.isfinite(x)] or [0, 1]
    margin, (least, most) = (max(ends) - min(ends) or 1) / 20, metric_of(key).bounds
    high = max(ends) + margin if max(ends) > most else min(max(ends) + margin, most)
    return Forest(Axis(title(key), max(min(ends) - margin, least), high), sections, limits)
