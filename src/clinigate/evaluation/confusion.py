"""Metrics of a confusion matrix, whether it counts cases, pixels or objects."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clinigate.evaluation.catalog import class_key
from clinigate.evaluation.measures import Measure, average, grain_of, jackknife, ratio


class Counts(NamedTuple):
    """The diagonal and margins of confusion matrices. The last axis is the class."""

    hits: np.ndarray
    true: np.ndarray
    called: np.ndarray

    @property
    def total(self) -> np.ndarray:
        return self.true.sum(axis=-1, keepdims=True)

    @property
    def rejected(self) -> np.ndarray:
        return self.total - self.true - self.called + self.hits

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Counts":
        return Counts(*map(function, self))


RATIOS: dict[str, Callable[[Counts], tuple[np.ndarray, np.ndarray]]] = {
    "iou": lambda c: (c.hits, c.true + c.called - c.hits),
    "f1": lambda c: (2 * c.hits, c.true + c.called),
    "recall": lambda c: (c.hits, c.true),
    "precision": lambda c: (c.hits, c.called),
    "specificity": lambda c: (c.rejected, c.total - c.true),
    "npv": lambda c: (c.rejected, c.total - c.called),
}


def accuracy(hits: np.ndarray, true: np.ndarray, called: np.ndarray) -> np.ndarray:
    return hits.sum(axis=-1) / true.sum(axis=-1)


def kappa(hits: np.ndarray, true: np.ndarray, called: np.ndarray) -> np.ndarray:
    total, chance = true.sum(axis=-1), (true * called).sum(axis=-1)
    return (hits.sum(axis=-1) * total - chance) / (total**2 - chance)


def mcc(hits: np.ndarray, true: np.ndarray, called: np.ndarray) -> np.ndarray:
    """Gorodkin's (2004) form, for any number of classes."""
    total, chance = true.sum(axis=-1), (true * called).sum(axis=-1)
    spreads = [total**2 - np.square(margin).sum(axis=-1) for margin in (true, called)]
    return (hits.sum(axis=-1) * total - chance) / np.sqrt(spreads[0] * spreads[1])


def agreement(counts: Counts, *, counted: bool) -> dict[str, Measure]:
    """Metrics of the whole matrix, from each patient's counts."""
    grain = grain_of(counts.true)
    return {
        "accuracy": ratio(counts.hits.sum(axis=1), counts.true.sum(axis=1), counted=counted),
        "kappa": replace(jackknife(kappa, *counts, grain=grain), counted=counted),
        "mcc": replace(jackknife(mcc, *counts, grain=grain), counted=counted),
    }


def class_ratios(
    counts: Counts, names: Iterable[str], classes: Sequence[str], *, counted: bool
) -> dict[str, Measure]:
    """Ratios for `classes`, which are the last columns; for several classes, their mean as well.

    As in scikit-learn, the mean is over classes that are true or predicted somewhere, and a class
    whose ratio is undefined counts as 0.
    """
    columns = range(-len(classes), 0)
    occurs = (counts.true + counts.called).any(axis=0)
    zero = Measure(0.0, np.zeros(len(counts.true)), 1 / max(len(counts.true), 1), counted=counted)
    measures = {}
    for name in names:
        part, whole = RATIOS[name](counts)
        each = [ratio(part[:, column], whole[:, column], counted=counted) for column in columns]
        if len(classes) == 1:
            measures[name] = each[0]
            continue
        measures |= {class_key(name, c): m for c, m in zip(classes, each, strict=True)}
        occurring = [each[column] for column in columns if occurs[column]]
        measures[name] = average([zero if np.isnan(m.value) else m for m in occurring])
    return measures
