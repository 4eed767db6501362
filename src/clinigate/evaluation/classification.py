"""Scores against labels, for two classes or more."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from clinigate.evaluation.catalog import class_key
from clinigate.evaluation.confusion import Counts, agreement, class_ratios
from clinigate.evaluation.measures import (
    Cohort,
    Measure,
    average,
    bootstrap,
    grain_of,
    incidence,
    jackknife,
    mean,
)
from clinigate.evaluation.ranking import Ranking, delong
from clinigate.evaluation.roc import roc_curve

_BINS = 10
_SYNONYMS = {"recall": "sensitivity", "precision": "ppv"}


def decide(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Of two classes, the second if its score reaches the threshold; of more, the highest."""
    return (scores[:, 1] >= threshold).astype(int) if scores.shape[1] == 2 else scores.argmax(1)


@dataclass(frozen=True)
class Classification:
    classes: tuple[str, ...]
    labels: np.ndarray  # (rows,) index into the classes
    scores: np.ndarray  # (rows, classes); NaN in a row without an answer
    threshold: float

    @property
    def scored(self) -> np.ndarray:
        return ~np.isnan(self.scores[:, -1])

    @property
    def errors(self) -> np.ndarray:
        return 1 - self.scores[np.arange(len(self.labels)), self.labels]

    @cached_property
    def calls(self) -> np.ndarray:
        return decide(self.scores, self.threshold)

    @property
    def columns(self) -> range:
        """The classes that are each scored against the rest."""
        return range(1 if len(self.classes) == 2 else 0, len(self.classes))

    def measure(self, cohort: Cohort) -> dict[str, Measure]:
        one_hot = np.eye(len(self.classes), dtype=bool)
        true, called = one_hot[self.labels[cohort.rows]], one_hot[self.calls[cohort.rows]]
        counts = Counts(true & called, true, called).map(cohort.total)
        names = ("f1", "recall", "specificity", "precision", "npv")
        measures = class_ratios(counts, names, self.classes[self.columns[0] :], counted=True)
        for key in list(measures):
            name, slash, class_name = key.partition("/")
            if name in _SYNONYMS:
                measures[_SYNONYMS[name] + slash + class_name] = measures[key]
        measures |= agreement(counts, counted=True) | self._ranked(cohort, true, counts.true)
        return measures | self._calibration(cohort, true)

    def curves(self, rows: np.ndarray) -> dict[str, pd.DataFrame]:
        labels, scores = self.labels[rows], self.scores[rows]
        rocs = [
            roc_curve(labels == c, scores[:, c]).assign(of=self.classes[c]) for c in self.columns
        ]
        curves = {"roc": pd.concat(rocs, ignore_index=True)}
        if self._probabilities:
            claimed, right, bins = self._reliability(rows)
            table = pd.DataFrame({"predicted": claimed, "observed": right}).groupby(bins)
            curves["calibration"] = table.mean().assign(cases=table.size())
        if self._probabilities and len(self.classes) == 2 and len(rows):
            thresholds = np.arange(1, 50) / 50
            sides = [np.sort(scores[labels == label, 1]) for label in (1, 0)]
            treated = [len(side) - np.searchsorted(side, thresholds) for side in sides]
            model = _benefit(treated[0], treated[1], thresholds) / len(rows)
            everyone = _benefit(labels.mean(), 1 - labels.mean(), thresholds)
            curves["net_benefit"] = pd.DataFrame(
                {"threshold": thresholds, "model": model, "treat_all": everyone}
            )
        return curves

    def confusion(self, rows: np.ndarray) -> np.ndarray:
        shape = (len(self.classes), len(self.classes))
        return incidence(self.labels[rows], self.calls[rows], shape).toarray().astype(int)

    def _ranked(self, cohort: Cohort, true: np.ndarray, cases: np.ndarray) -> dict[str, Measure]:
        scores, names = self.scores[cohort.rows], {self.classes[c]: c for c in self.columns}
        rankings = {
            name: Ranking(scores[:, c], true[:, c], cohort.patients, cohort.size)
            for name, c in names.items()
        }
        by_class = {
            "auroc": {name: delong(scores[:, c], true[:, c], cohort) for name, c in names.items()},
            "ap": bootstrap(
                lambda weights: {
                    name: r.average_precision(weights) for name, r in rankings.items()
                },
                {name: grain_of(cases[:, c]) for name, c in names.items()},
                cohort.size,
            ),
        }
        if len(names) == 1:
            return {metric: each[self.classes[1]] for metric, each in by_class.items()}
        return {metric: average(list(each.values())) for metric, each in by_class.items()} | {
            class_key(metric, name): measure
            for metric, each in by_class.items()
            for name, measure in each.items()
        }

    def _calibration(self, cohort: Cohort, true: np.ndarray) -> dict[str, Measure]:
        measures = dict.fromkeys(("brier", "ece", "net_benefit"), Measure())
        if not (self._probabilities and cohort.size):
            return measures
        rows, binary = cohort.rows, len(self.classes) == 2
        squares = np.square(self.scores[rows] - true)[:, self.columns].sum(axis=1)
        measures["brier"] = replace(mean(squares, cohort), bounds=(0, 1 if binary else 2))
        claimed, right, bins = self._reliability(rows)
        gaps = cohort.total(np.eye(_BINS)[bins] * (right - claimed)[:, None])
        cases = cohort.total(np.ones(len(rows)))
        ece = jackknife(lambda g, n: abs(g).sum(axis=-1) / n, gaps, cases, grain=grain_of(cases))
        # Noise adds to each bin's absolute gap, on average up to √(2/π) of its standard error.
        noise = np.sqrt(2 / np.pi * np.square(gaps).sum(axis=0)).sum() / len(rows)
        measures["ece"] = replace(ece, bias=float(noise))
        if binary and 0 < self.threshold < 1:
            treated = true * self.calls[rows, None]
            benefit = _benefit(treated[:, 1], treated[:, 0], self.threshold)
            measures["net_benefit"] = mean(benefit, cohort)
        return measures

    def _reliability(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The positive class's probability (of more classes, the top one's), its truth and bin."""
        about = 1 if len(self.classes) == 2 else self.calls[rows]
        claimed = self.scores[rows, about]
        bins = np.searchsorted(np.linspace(0, 1, _BINS + 1)[1:-1], claimed)
        return claimed, self.labels[rows] == about, bins

    @cached_property
    def _probabilities(self) -> bool:
        scores = self.scores[self.scored]
        return bool((scores >= 0).all() and np.allclose(scores.sum(axis=1), 1, atol=0.02))


def _benefit(rightly: np.ndarray, wrongly: np.ndarray, threshold: float | np.ndarray) -> np.ndarray:
    """The net benefit (Vickers and Elkin 2006) of so many treated rightly and wrongly."""
    return rightly - wrongly * threshold / (1 - threshold)
