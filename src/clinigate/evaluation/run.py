"""One evaluation from start to end: score, slice, compare and judge."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from clinigate.data_contracts.manifest import Manifest
from clinigate.data_contracts.tables import header
from clinigate.errors import InputError
from clinigate.evaluation.answers import Answers
from clinigate.evaluation.catalog import KEY_METRICS, METRICS, metric_of
from clinigate.evaluation.classification import Classification
from clinigate.evaluation.clinics import AcrossClinics, across_clinics, clinic_alone
from clinigate.evaluation.detection import Detection
from clinigate.evaluation.files import read_predictions
from clinigate.evaluation.gate import judge
from clinigate.evaluation.intervals import Estimate, difference, estimate
from clinigate.evaluation.measures import Cohort, Measure, mean
from clinigate.evaluation.pictures import worst_cases
from clinigate.evaluation.policy import MIN_PATIENTS, Matching, Policy
from clinigate.evaluation.result import Comparison, Evaluation, Group
from clinigate.evaluation.score_tables import with_positive
from clinigate.evaluation.scoring import Scorer, scorer_of, uses_masks
from clinigate.evaluation.segmentation import Segmentation
from clinigate.evaluation.slices import FEWEST_SHOWN, Part, divide

_WITHHELD = Estimate(reason=f"is withheld: under {FEWEST_SHOWN} patients")


@dataclass(frozen=True)
class Baseline:
    """A model to compare with, on `ids` alone; by default on every case."""

    name: str
    predictions: Path | Answers
    ids: Iterable[str] | None = None


def evaluate_run(
    predictions: Path | Answers,
    manifest: Manifest,
    target: str,
    *,
    policy: Policy | None,
    baselines: Sequence[Baseline] = (),
    columns: Sequence[str] = (),
    matching: Matching | None = None,
) -> Evaluation:
    """Score every row of `manifest`, sliced by clinic, by `columns` and as the policy says."""
    if manifest.table.empty:
        raise InputError("There is no labelled case to evaluate on.")
    answers, table = _read(predictions), manifest.table
    matching = matching or (policy.matching if policy else Matching())
    parts = _parts(table, policy, columns)
    model = _Model.of(answers, manifest, target, matching)
    rivals = [(b.name, _rival(b, answers, manifest, target, matching)) for b in baselines]
    measuring = _Measuring(pd.factorize(table["group"], sort=True)[0], model, rivals)
    overall = measuring.group(np.arange(len(table)), compare=True)
    rules = policy.rules if policy else []
    _check_rules(policy, overall, answers)
    compared = {header(rule.each) for rule in rules if rule.each and rule.paired}
    slices = {
        column: {
            name: measuring.slice(part, overall, column, compare=column in compared)
            for name, part in each.items()
        }
        for column, each in parts.items()
    }
    summarised = [KEY_METRICS[answers.task][0], *(rule.key for rule in rules if rule.sliced)]
    scorer, scored = model.scorer, np.flatnonzero(model.scorer.scored)
    masks = isinstance(scorer, Detection) and uses_masks(
        answers.has_outlines, manifest, target, matching
    )
    evaluation = Evaluation(
        task=answers.task,
        target=target,
        classes=scorer.classes,
        threshold=_threshold(scorer, answers),
        matching=matching.describe(masks=masks) if isinstance(scorer, Detection) else None,
        overall=overall,
        slices=slices,
        clinics={key: _across(slices["clinic"], key) for key in summarised if "clinic" in slices},
        counts=_counts(scorer, answers, table.index),
        confusion=None if isinstance(scorer, Detection) else scorer.confusion(scored),
        curves=scorer.curves(scored),
        warnings=list(_warnings(measuring, table, overall)),
        synthetic=manifest.synthetic,
        policy=policy,
        rules=[],
        rows=table,
        object_counts=None if isinstance(scorer, Classification) else scorer.objects,
        worst_cases=partial(worst_cases, scorer, answers, manifest, target),
    )
    return replace(evaluation, rules=judge(evaluation, policy)) if policy else evaluation


@dataclass(frozen=True)
class _Model:
    scorer: Scorer
    unanswered: np.ndarray  # 1 or 0, for each of the scorer's rows
    own_rows: np.ndarray  # for each row of the test set, the scorer's row or −1

    @classmethod
    def of(cls, answers: Answers, truth: Manifest, target: str, matching: Matching) -> "_Model":
        unanswered = truth.table.index.isin(list(answers.no_answers)).astype(float)
        scorer = scorer_of(answers, truth, target, matching)
        return cls(scorer, unanswered, np.arange(len(unanswered)))

    def scored(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.scorer.scored[self.own_rows[rows]]]

    def measure(self, asked: Cohort, scored: Cohort) -> dict[str, Measure]:
        rate = mean(self.unanswered[self.own_rows[asked.rows]], asked)
        measures = self.scorer.measure(replace(scored, rows=self.own_rows[scored.rows]))
        return measures | {"no_answer_rate": replace(rate, counted=True)}


@dataclass(frozen=True)
class _Measuring:
    patients: np.ndarray
    model: _Model
    rivals: list[tuple[str, _Model | None]]  # None for one that shares no case with the model

    def group(self, rows: np.ndarray, *, compare: bool) -> Group:
        asked = Cohort.of(self.patients, rows)
        measures = self.model.measure(asked, Cohort.of(self.patients, self.model.scored(rows)))
        comparisons = [self._compare(*rival, rows, measures) for rival in self.rivals if compare]
        return Group(asked.size, len(rows), _estimates(measures), comparisons)

    def slice(self, part: Part, overall: Group, column: str, *, compare: bool) -> Group:
        group = self.group(part.rows, compare=compare)
        if group.patients < FEWEST_SHOWN:
            hidden = [replace(c, differences={}, ours={}, theirs={}) for c in group.comparisons]
            metrics = dict.fromkeys(overall.metrics, _WITHHELD)
            group = replace(group, metrics=metrics, comparisons=hidden)
        # A rare value of any other column could point to a patient.
        return replace(group, pooled=part.pooled) if column == "clinic" else group

    def _compare(
        self, name: str, rival: _Model | None, rows: np.ndarray, ours: dict[str, Measure]
    ) -> Comparison:
        if rival is None or not len(shared := rows[rival.own_rows[rows] >= 0]):
            return Comparison(name, 0, 0, len(rows), {}, {}, {})
        both = rival.scored(self.model.scored(shared))
        asked, scored = Cohort.of(self.patients, shared), Cohort.of(self.patients, both)
        if len(both) < len(rows):
            ours = self.model.measure(asked, scored)
        theirs = rival.measure(asked, scored)
        pairs = {key: (ours[key], theirs[key]) for key in ours if key in theirs}
        identical = all(
            np.array_equal(
                np.r_[a.value, a.deviations], np.r_[b.value, b.deviations], equal_nan=True
            )
            for a, b in pairs.values()
        )
        gaps = {
            k: difference(*pair, metric_of(k), identical=identical) for k, pair in pairs.items()
        }
        left_out = len(rows) - len(both)
        return Comparison(
            name, scored.size, len(both), left_out, gaps, _estimates(ours), _estimates(theirs)
        )


def _read(predictions: Path | Answers) -> Answers:
    return read_predictions(predictions) if isinstance(predictions, Path) else predictions


def _estimates(measures: dict[str, Measure]) -> dict[str, Estimate]:
    order = list(METRICS)
    keys = sorted(measures, key=lambda key: order.index(key.partition("/")[0]))
    return {key: estimate(measures[key], metric_of(key)) for key in keys}


def _rival(
    baseline: Baseline, model: Answers, manifest: Manifest, target: str, matching: Matching
) -> _Model | None:
    ids = manifest.table.index
    shared = np.ones(len(ids), bool) if baseline.ids is None else ids.isin(list(baseline.ids))
    if not shared.any():
        return None
    answers = _read(baseline.predictions)
    if answers.task != model.task:
        raise InputError(f"{answers.source} is of {answers.task}, and the model of {model.task}.")
    if model.task == "classification" and len(model.classes) == 2:
        answers = with_positive(answers, model.classes[1])
    if answers.objects and not model.has_outlines:  # both are matched by the same shapes
        answers = replace(answers, objects=[replace(each, masks=None) for each in answers.objects])
    elif (
        uses_masks(model.has_outlines, manifest, target, matching)
        and not answers.has_outlines
        and any(len(each.labels) for each in answers.objects or [])
    ):
        raise InputError(f"{answers.source} has boxes and the model has masks. Match by `box`.")
    rival = _Model.of(answers, manifest.take(ids[shared]), target, matching)
    return replace(rival, own_rows=np.where(shared, np.cumsum(shared) - 1, -1))


def _parts(
    table: pd.DataFrame, policy: Policy | None, columns: Sequence[str]
) -> dict[str, dict[str, Part]]:
    has_clinics = "clinic" in table and table["clinic"].notna().any()
    bins: dict[str, list[float]] = {
        name: [] for name in ["clinic"] * bool(has_clinics) + [*columns]
    }
    if policy:
        bins |= {header(rule.each): [] for rule in policy.rules if rule.each}
        if any(rule.judge == "new_clinic" for rule in policy.rules):
            bins["clinic"] = []
        bins |= {header(name): slicing.bins for name, slicing in policy.slices.items()}
    fewest = policy.min_patients if policy else MIN_PATIENTS
    return {name: divide(table, name, edges, fewest) for name, edges in bins.items()}


def _check_rules(policy: Policy | None, overall: Group, answers: Answers) -> None:
    for rule in policy.rules if policy else []:
        if rule.key not in overall.metrics:
            known = ", ".join(key for key in overall.metrics if rule.class_name or "/" not in key)
            raise InputError(
                f"The policy has a rule on {rule.key}, which is no metric of this {answers.task}. "
                f"Choose from: {known}."
            )


def _across(clinics: dict[str, Group], key: str) -> AcrossClinics:
    return across_clinics({name: g.metrics[key] for name, g in clinics.items()}, metric_of(key))


def _threshold(scorer: Scorer, answers: Answers) -> float | None:
    if isinstance(scorer, Segmentation):
        return answers.threshold if len(answers.classes) == 1 else None
    return scorer.threshold if isinstance(scorer, Detection) or len(scorer.classes) == 2 else None


def _counts(scorer: Scorer, answers: Answers, ids: pd.Index) -> dict[str, int]:
    counts = Counter({"no answer": int(ids.isin(list(answers.no_answers)).sum())})
    if isinstance(scorer, Segmentation):
        counts["empty true mask"] = int(scorer.empty.sum())
    if isinstance(scorer, Detection):
        counts["no true object"] = int((~scorer.truths.any(axis=1)).sum())
    return dict(+counts)


def _warnings(measuring: _Measuring, table: pd.DataFrame, overall: Group) -> Iterator[str]:
    scorer, unanswered = measuring.model.scorer, int(measuring.model.unanswered.sum())
    if unanswered:
        fate = (
            "are left out of the other metrics"
            if isinstance(scorer, Classification)
            else "count as empty predictions"
        )
        yield f"The model gave no answer for {unanswered} of {len(table)} cases. They {fate}."
    if unknown := int(table["patient_id"].isna().sum()):
        yield (
            f"{unknown} of {len(table)} cases have no patient id. Each counts as a patient, with "
            "any known copies. If others share a patient, the intervals are too narrow."
        )
    if not isinstance(scorer, Classification):
        return
    if not overall.metrics["brier"].defined and scorer.scored.any():
        yield "The scores are not probabilities: check the threshold. Calibration is not measured."
    if absent := [c for at, c in enumerate(scorer.classes) if at not in scorer.labels]:
        yield f"No case is of the class {', '.join(absent)}, so nothing is known about it."
    if absent and len(scorer.classes) > 2:
        yield "The mean AUROC leaves out an absent class. If it is predicted, F1 counts it as 0."
    if "clinic" in table and table["clinic"].nunique() > 1:
        alone = clinic_alone(table["clinic"], scorer.labels, measuring.patients)
        model = overall.metrics["auroc"].value
        if alone >= max(0.65, model - 0.05):
            yield (
                f"The clinic alone predicts the label with AUROC {alone:.2f}, and the model with "
                f"{model:.2f}. The model may be recognising the clinic: judge it within clinics."
            )
