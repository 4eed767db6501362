"""The result of an evaluation. Its dictionary holds no image or patient id."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from clinigate.data_contracts.tables import write_table
from clinigate.evaluation import text
from clinigate.evaluation.catalog import KEY_METRICS, METRICS, Task
from clinigate.evaluation.clinics import AcrossClinics
from clinigate.evaluation.intervals import Estimate
from clinigate.evaluation.policy import Policy, Rule
from clinigate.storage import write_json

FORMAT_VERSION = 1
Verdict = Literal["pass", "fail", "insufficient"]
RuleVerdict = Verdict | Literal["not_applicable"]


@dataclass(frozen=True)
class Comparison:
    """The model minus a baseline, on the cases that both can be scored on."""

    name: str
    patients: int
    cases: int
    left_out: int
    differences: dict[str, Estimate]
    ours: dict[str, Estimate]
    theirs: dict[str, Estimate]

    def to_dict(self) -> dict[str, Any]:
        counts = {"patients": self.patients, "cases": self.cases, "left_out": self.left_out}
        values = {"metrics": _plain(self.theirs), "comparison": _plain(self.differences)}
        return {"name": self.name} | counts | values


@dataclass(frozen=True)
class Group:
    """The whole test set, or a slice of it."""

    patients: int
    cases: int
    metrics: dict[str, Estimate]  # one class's has a key such as `ap/tonsil`
    comparisons: list[Comparison] = field(default_factory=list)
    pooled: tuple[str, ...] = ()  # the small clinics that it is made of

    def to_dict(self) -> dict[str, Any]:
        entry = {"patients": self.patients, "cases": self.cases, "metrics": _plain(self.metrics)}
        return entry | ({"pooled": list(self.pooled)} if self.pooled else {})

    @property
    def per_class(self) -> dict[str, dict[str, Estimate]]:
        classes: dict[str, dict[str, Estimate]] = {}
        for key, estimate in self.metrics.items():
            metric, slash, name = key.partition("/")
            if slash:
                classes.setdefault(name, {})[metric] = estimate
        return classes


@dataclass(frozen=True)
class Judgement:
    """A rule's verdict. For a rule on several slices, the estimate is that of the worst."""

    rule: Rule
    verdict: RuleVerdict
    reason: str
    estimate: Estimate = field(default_factory=Estimate)
    more_patients: int | None = None  # about how many would settle it
    slices: Mapping[str, RuleVerdict] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return (
            {"rule": str(self.rule)}
            | self.rule.model_dump(by_alias=True, exclude_none=True)
            | {key: self.estimate.to_dict()[key] for key in ("value", "low", "high")}
            | {"verdict": self.verdict, "reason": self.reason, "more_patients": self.more_patients}
            | ({"slices": dict(self.slices)} if self.slices else {})
        )


@dataclass(frozen=True)
class Evaluation:
    task: Task
    target: str
    classes: tuple[str, ...]
    threshold: float | None  # None where none applies, or masks came without theirs
    matching: str | None
    overall: Group
    slices: dict[str, dict[str, Group]]
    clinics: dict[str, AcrossClinics]  # by metric
    counts: dict[str, int]  # cases left out, unanswered or empty, by reason
    confusion: np.ndarray | None
    curves: dict[str, pd.DataFrame]
    warnings: list[str]
    synthetic: bool
    policy: Policy | None
    rules: list[Judgement]
    # For the report alone; they are of single patients.
    rows: pd.DataFrame = field(repr=False)
    object_counts: np.ndarray | None = field(repr=False)  # (rows, 2): true and predicted
    worst_cases: Callable[[], list[tuple[np.ndarray | None, str]]] = field(repr=False)

    @property
    def verdict(self) -> Verdict | None:
        """`pass` only if every rule that applies passes; None without a policy."""
        return worst_of([judgement.verdict for judgement in self.rules]) if self.policy else None

    @property
    def metrics(self) -> dict[str, Estimate]:
        return self.overall.metrics

    @property
    def headline(self) -> str:
        return KEY_METRICS[self.task][0]

    @property
    def key_metrics(self) -> list[str]:
        """The task's main metrics, and those that the policy names."""
        named = [rule.key for rule in self.policy.rules] if self.policy else []
        return list(dict.fromkeys([*KEY_METRICS[self.task], *named]))

    def to_dict(self) -> dict[str, Any]:
        baselines = [comparison.to_dict() for comparison in self.overall.comparisons]
        binary = self.task == "classification" and len(self.classes) == 2
        return {
            "format_version": FORMAT_VERSION,
            "task": self.task,
            "classes": list(self.classes),
            "positive": self.classes[1] if binary else None,
            "threshold": self.threshold,
            "matching": self.matching,
            "synthetic": self.synthetic,
            **self.overall.to_dict(),
            "counts": self.counts,
            "per_class": {name: _plain(each) for name, each in self.overall.per_class.items()},
            "confusion": None if self.confusion is None else self.confusion.tolist(),
            "comparison": baselines[0]["comparison"] if baselines else {},
            "baselines": baselines,
            "slices": {
                column: {name: group.to_dict() for name, group in groups.items()}
                for column, groups in self.slices.items()
            },
            "clinics": {key: summary.to_dict() for key, summary in self.clinics.items()},
            "curves": {
                name: {
                    column: json.loads(values.to_json(orient="values"))
                    for column, values in curve.items()
                }
                for name, curve in self.curves.items()
            },
            "warnings": self.warnings,
            "verdict": self.verdict,
            "rules": [judgement.to_dict() for judgement in self.rules],
        }

    def print(self) -> None:
        text.print_tables(self)

    def markdown(self) -> str:
        return text.markdown(self)

    def write_dvc(self, metrics: Path, plots: Path) -> None:
        """Write the key metrics as JSON, and a CSV for each curve and for the slices."""
        entries = {key: self.metrics[key].to_dict() for key in self.key_metrics}
        values = {key: entry["value"] for key, entry in entries.items()}
        values |= {f"{self.headline}_{end}": entries[self.headline][end] for end in ("low", "high")}
        write_json(metrics, {key: round(x, 6) for key, x in values.items() if x is not None})
        slices = [
            (f"{column}: {name}", group.patients, each.value, each.low, each.high)
            for column, groups in ({"all": {"all": self.overall}} | self.slices).items()
            for name, group in groups.items()
            if (each := group.metrics[self.headline]).defined
        ]
        table = pd.DataFrame(slices, columns=["slice", "patients", "value", "low", "high"])
        # One name for every task's main curve, since one DVC stage lists the plots of all models.
        main = self.curves.get("froc", self.curves.get("roc", pd.DataFrame(columns=[0, 1])))
        main = main.iloc[:, :2].set_axis(["false_positives", "sensitivity"], axis=1)
        for name, curve in (self.curves | {"curve": main, "slices": table}).items():
            write_table(curve, plots / f"{name}.csv")


def worst_of(verdicts: list[RuleVerdict]) -> Verdict:
    order: list[Verdict] = ["fail", "insufficient", "pass"]
    return next((verdict for verdict in order if verdict in verdicts), "insufficient")


def _plain(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    return {name: estimates[name].to_dict() for name in METRICS if name in estimates}
