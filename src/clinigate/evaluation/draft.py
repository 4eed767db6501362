"""A first policy, with limits that a good model can clear on a test set of this size."""

from dataclasses import dataclass
from math import ceil, floor, sqrt

import numpy as np
import pandas as pd
from scipy.special import ndtri

from clinigate.data_contracts.manifest import Manifest
from clinigate.evaluation.catalog import KEY_METRICS, METRICS, Task
from clinigate.evaluation.intervals import estimate
from clinigate.evaluation.measures import Measure
from clinigate.evaluation.policy import MIN_PATIENTS
from clinigate.evaluation.slices import divide


@dataclass(frozen=True)
class _Aim:
    good: float  # the headline metric of a model that should pass nine times in ten
    least: float  # no limit is lower, so that a bad model never passes
    most: float


_AIMS: dict[Task, _Aim] = {
    "classification": _Aim(0.87, 0.55, 0.80),
    "segmentation": _Aim(0.80, 0.50, 0.75),
    "detection": _Aim(0.70, 0.30, 0.60),
}
_BETWEEN_PATIENTS = 0.12  # a usual standard deviation of IoU or F1
_CORRELATION = 0.7  # of two versions' results on the same patients


def draft_policy(task: Task, manifest: Manifest, target: str) -> str:
    """Commented YAML that fits the manifest's test set; without one, all its labelled rows."""
    table, aim, metric = manifest.usable(target).table, _AIMS[task], KEY_METRICS[task][0]
    if "subset" in table and (table["subset"] == "test").any():
        table = table[table["subset"] == "test"]
    se, grain = _expected(task, table, target)
    reachable = _reachable(aim, metric, se, grain)
    limit = min(max(floor(reachable * 20) / 20, aim.least), aim.most)
    # An equally good version clears this margin four times in five.
    margin = min(max(ceil(280 * se * sqrt(2 - 2 * _CORRELATION)) / 100, 0.02), 0.15)
    patients = table["group"].nunique()
    lines = [
        f"# Drafted for {patients} held-out patients, with whom a model whose true {metric} is",
        f"# {aim.good} should pass. Set the limits that its use calls for before you see results.",
    ]
    if reachable < aim.least or patients < MIN_PATIENTS:
        needed = next(
            times * patients
            for times in (2**power for power in range(1, 20))
            if _reachable(aim, metric, se / sqrt(times), grain / times) >= aim.least
        )
        lines += [
            f"# That is too few to count on: it takes about {max(needed, MIN_PATIENTS)}.",
            "# Add patients, or set `evidence: out_of_fold` in params.yaml.",
        ]
    lines += ["promote: auto # or manual", f"slices: {{{', '.join(_slices(table))}}}"]
    if task == "detection":
        lines.append("matching: {by: iou, iou: 0.5} # for tiny objects: {by: centre}")
    lines += [
        "rules:",
        f"  - {{metric: {metric}, at_least: {limit:.2f}}} # the whole 95% interval must clear it",
    ]
    if task == "segmentation":
        lines.append("  - {metric: kappa, at_least: 0.30} # fails a model that marks everything")
    if each := _clinic_limit(task, table, target):
        rule = f"metric: {metric}, at_least: {min(each, limit):.2f}, each: clinic, judge: estimate"
        lines.append(f"  - {{{rule}}}")
    lines += [
        f"  - {{metric: {metric}, not_worse_than_champion_by: {margin:.2f}}}",
        "  - {metric: no_answer_rate, at_most: 0.10, judge: estimate}",
        "# For the model card:",
        "# intended_use: Who uses it, on which patients, and for what decision.",
        "# limits: Where it is known not to work.",
    ]
    return "\n".join(lines) + "\n"


def _expected(task: Task, table: pd.DataFrame, target: str) -> tuple[float, float]:
    """The standard error and grain that a good model's headline metric would have."""
    good, patients = _AIMS[task].good, table["group"].nunique()
    if task != "classification":
        objects = table.get(f"{target}_count", pd.Series([np.inf])).sum()
        chance = good * (1 - good) / max(objects, 1) if task == "detection" else 0
        return sqrt(_BETWEEN_PATIENTS**2 / patients + chance), 1 / patients
    ours = table.groupby(target)["group"].nunique().to_numpy()
    rest = np.maximum(patients - ours, ours.sum() - ours).clip(1)
    # Hanley and McNeil's (1982) variance, in Newcombe's (2006) symmetric form.
    pairs = 1 + ((ours + rest) / 2 - 1) * ((1 - good) / (2 - good) + good / (1 + good))
    variances = good * (1 - good) * pairs / (ours * rest)
    return sqrt(variances.mean() * min(2 / len(ours), 1)), 1 / (max(len(ours), 2) * ours.min())


def _reachable(aim: _Aim, metric: str, se: float, grain: float) -> float:
    """The lower bound that a good model exceeds nine times in ten."""
    unlucky = aim.good - 1.28 * se
    widened = se * sqrt(max(unlucky * (1 - unlucky), 0) / (aim.good * (1 - aim.good)))
    return estimate(Measure(max(unlucky, 0), np.array([widened]), grain), METRICS[metric]).low


def _slices(table: pd.DataFrame) -> list[str]:
    known = {"clinic": "{}", "sex": "{}", "age": "{bins: [18, 40, 65]}"}
    return [f"{n}: {how}" for n, how in known.items() if n in table and table[n].notna().any()]


def _clinic_limit(task: Task, table: pd.DataFrame, target: str) -> float | None:
    """A limit that a good model's estimate clears in every clinic, if they are large enough."""
    if "clinic" not in table or table["clinic"].nunique() < 2:
        return None
    clinics = [table.iloc[part.rows] for part in divide(table, "clinic", [], MIN_PATIENTS).values()]
    for rows in clinics:
        sizes = rows.groupby(target)["group"].nunique() if task == "classification" else None
        one_sided = sizes is not None and (len(sizes) < 2 or sizes.min() < 5)
        if one_sided or rows["group"].nunique() < MIN_PATIENTS:
            return None
    # Clinics differ by more than chance, hence the 0.05.
    spread = max(np.hypot(_expected(task, rows, target)[0], 0.05) for rows in clinics)
    limit = floor((_AIMS[task].good + ndtri(0.02 / len(clinics)) * spread) * 20) / 20
    return limit if limit >= _AIMS[task].least else None
