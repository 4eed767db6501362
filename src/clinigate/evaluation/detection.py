"""Predicted objects against true ones, as boxes or as masks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from clinigate.data_contracts.manifest import Objects
from clinigate.evaluation.catalog import class_key
from clinigate.evaluation.confusion import Counts, class_ratios
from clinigate.evaluation.counts import count_agreement
from clinigate.evaluation.matching import HIT, IGNORED, match
from clinigate.evaluation.measures import (
    Cohort,
    Measure,
    average,
    bootstrap,
    grain_of,
    incidence,
    mean,
)
from clinigate.evaluation.policy import Matching
from clinigate.evaluation.ranking import Ranking, coco_ap, counts_above, thinned

NOTHING = Objects(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0), [])
_FROC_RATES = 2.0 ** np.arange(-3, 4)  # false positives per image, as in the LUNA16 challenge
_AP_STEPS, _FROC_STEPS = 256, 2048
_OUTCOME_ROWS = {"matched_ap": [0], "ap": list(range(1, 11)), "ap50": [1], "ap75": [6]}


@dataclass(frozen=True)
class Detection:
    """Every predicted object of a test set, from the highest score down."""

    classes: tuple[str, ...]
    threshold: float
    truths: np.ndarray  # (rows, classes): the numbers of true objects
    rows: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    outcomes: np.ndarray  # as `match` gives them

    @classmethod
    def of(
        cls,
        images: Iterable[tuple[Objects, Objects]],
        classes: tuple[str, ...],
        threshold: float,
        rule: Matching,
    ) -> Self:
        """Match each image's (found, true) objects."""
        truths, parts = [], []
        for row, (found, truth) in enumerate(images):
            real = truth.labels if truth.crowd is None else truth.labels[~truth.crowd]
            truths.append(np.bincount(real, minlength=len(classes)))
            outcomes = match(found, truth, rule)
            parts.append((np.full(len(found.labels), row), found.labels, found.scores, outcomes))
        columns = [np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)]
        order = np.argsort(-columns[2], kind="stable")
        return cls(classes, threshold, np.array(truths), *(c[..., order] for c in columns))

    @property
    def scored(self) -> np.ndarray:
        return np.ones(len(self.truths), bool)

    @property
    def errors(self) -> np.ndarray:
        hits, true, called = self.counts
        return (true + called - 2 * hits).sum(axis=1)

    @property
    def objects(self) -> np.ndarray:
        """(rows, 2): the true and the predicted number."""
        return np.column_stack([self.truths.sum(axis=1), self.counts.called.sum(axis=1)])

    @cached_property
    def counts(self) -> Counts:
        """At the threshold, for each image and class."""
        kept = (self.scores >= self.threshold) & (self.outcomes[0] != IGNORED)
        hits, called = (
            incidence(self.rows[some], self.labels[some], self.truths.shape).toarray()
            for some in (kept & (self.outcomes[0] == HIT), kept)
        )
        return Counts(hits, self.truths, called)

    def measure(self, cohort: Cohort) -> dict[str, Measure]:
        images = self.counts.map(lambda counts: counts[cohort.rows])
        pooled = images.map(lambda counts: counts.sum(axis=1, keepdims=True))
        names = ("f1", "recall", "precision")
        return (
            class_ratios(images.map(cohort.total), names, self.classes, counted=True)
            # Over all classes, these are of the pooled objects and not the mean of the classes.
            | class_ratios(pooled.map(cohort.total), names, ["all"], counted=True)
            | {"fp_per_image": mean((pooled.called - pooled.hits)[:, 0], cohort)}
            | count_agreement(pooled.true[:, 0], pooled.called[:, 0], cohort)
            | self._average_precisions(cohort)
            | self._froc(cohort)
        )

    def curves(self, rows: np.ndarray) -> dict[str, pd.DataFrame]:
        _, hits, misses = self.sweep(rows)
        if not (len(hits) and (truths := self.truths[rows].sum())):
            return {}
        # Even steps in recall: most low-scoring objects are false and would fill the curve.
        steps = np.union1d(
            np.searchsorted(hits, hits[-1] * np.arange(100) / 99), thinned(len(hits), 100)
        )
        hits, misses = hits[steps], misses[steps]
        recall = hits / truths
        return {
            "froc": pd.DataFrame({"fp_per_image": misses / len(rows), "recall": recall}),
            "precision_recall": pd.DataFrame(
                {"recall": recall, "precision": hits / (hits + misses)}
            ),
        }

    def sweep(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every threshold, and the hits and misses that it keeps."""
        some = np.isin(self.rows, rows) & (self.outcomes[0] != IGNORED)
        return counts_above(self.scores[some], self.outcomes[0, some] == HIT)

    def coco_aps(self, rows: np.ndarray, label: int) -> np.ndarray:
        """One class's AP under the matching rule, and at each of COCO's IoUs."""
        outcomes = self.outcomes[:, np.isin(self.rows, rows) & (self.labels == label)]
        truths = self.truths[rows, label].sum()
        return np.array([coco_ap(each[each != IGNORED] == HIT, truths) for each in outcomes])

    def _average_precisions(self, cohort: Cohort) -> dict[str, Measure]:
        by_class = {c: self._class_precisions(cohort, at) for at, c in enumerate(self.classes)}
        means = {m: average([each[m] for each in by_class.values()]) for m in _OUTCOME_ROWS}
        if len(self.classes) == 1:
            return means
        return means | {class_key(m, c): each[m] for c, each in by_class.items() for m in each}

    def _class_precisions(self, cohort: Cohort, label: int) -> dict[str, Measure]:
        """COCO's values, with the spread of the area that they sample at 101 points."""
        truths = cohort.total(self.truths[cohort.rows, label])
        if not truths.any():
            return dict.fromkeys(_OUTCOME_ROWS, Measure())
        patients = self._patients(cohort)
        some = np.flatnonzero((patients >= 0) & (self.labels == label))
        rankings = []
        for outcome in self.outcomes[:, some]:
            kept, hits = some[outcome != IGNORED], outcome[outcome != IGNORED] == HIT
            # Ranked by place: like COCO, take objects with equal scores one at a time.
            rankings.append(Ranking(-1.0 * kept, hits, patients[kept], cohort.size, _AP_STEPS))

        def areas(weights: np.ndarray) -> dict[str, np.ndarray]:
            each = np.array([r.envelope_area(weights, truths @ weights) for r in rankings])
            return {name: each[rows].mean(axis=0) for name, rows in _OUTCOME_ROWS.items()}

        values = self.coco_aps(cohort.rows, label)
        spread = bootstrap(areas, dict.fromkeys(_OUTCOME_ROWS, grain_of(truths)), cohort.size)
        return {
            name: replace(spread[name], value=float(values[rows].mean()))
            for name, rows in _OUTCOME_ROWS.items()
        }

    def _froc(self, cohort: Cohort) -> dict[str, Measure]:
        patients = self._patients(cohort)
        some = (patients >= 0) & (self.outcomes[0] != IGNORED)
        items = self.scores[some], self.outcomes[0, some] == HIT, patients[some], cohort.size
        exact, coarse = Ranking(*items), Ranking(*items, _FROC_STEPS)
        truths = cohort.total(self.truths[cohort.rows].sum(axis=1))
        images = cohort.total(np.ones(len(cohort.rows)))

        def mean_recall(weights: np.ndarray) -> dict[str, np.ndarray]:
            ranking = exact if weights.shape[1] == 1 else coarse
            allowed = np.outer(_FROC_RATES, images @ weights).astype(weights.dtype)
            return {"froc": ranking.hits_within(weights, allowed).mean(axis=0) / (truths @ weights)}

        return bootstrap(mean_recall, {"froc": grain_of(truths)}, cohort.size)

    def _patients(self, cohort: Cohort) -> np.ndarray:
        """Each predicted object's patient, or −1 outside the cohort."""
        of_rows = np.full(len(self.truths), -1)
        of_rows[cohort.rows] = cohort.patients
        return of_rows[self.rows]
