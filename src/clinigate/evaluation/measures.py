"""A metric's value, with how far each patient moves it.

Every interval, slice and paired comparison is worked out from these.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import nan, prod
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

RESAMPLES = 1000
_FEWER_RESAMPLES_FROM = 10_000  # patients; the interval is then a few thousandths wide


@dataclass(frozen=True)
class Cohort:
    """Some rows of a test set, and the patient of each, numbered from 0."""

    rows: np.ndarray
    patients: np.ndarray
    size: int

    @classmethod
    def of(cls, patients: "np.ndarray | pd.Series", rows: np.ndarray | None = None) -> Self:
        """Patients are numbered in sorted order, so the order of rows changes no result."""
        rows = np.arange(len(patients)) if rows is None else rows
        numbers, distinct = pd.factorize(patients.take(rows), sort=True)
        return cls(rows, numbers, len(distinct))

    def total(self, values: np.ndarray) -> np.ndarray:
        """Each patient's sum of `values`, whose first axis is the cohort's rows."""
        flat = values.reshape(len(values), prod(values.shape[1:])).astype(float)
        return (self._members @ flat).reshape(self.size, *values.shape[1:])

    @cached_property
    def _members(self) -> csr_array:
        return incidence(self.patients, np.arange(len(self.rows)), (self.size, len(self.rows)))


@dataclass(frozen=True)
class Measure:
    """The variance is the sum of the squared `deviations`.

    Two models measured on one cohort have deviations that line up, and their difference gives the
    variance of the paired difference.
    """

    value: float = nan
    deviations: np.ndarray = field(default_factory=lambda: np.full(1, nan))
    grain: float = 1.0  # the share of the metric that one patient holds
    method: str = "jackknife"
    counted: bool = False  # moves in steps, as a count of cases does
    bias: float = 0.0  # how far noise alone may have raised the value
    bounds: tuple[float, float] | None = None  # when not those of the catalog

    @property
    def se(self) -> float:
        return float(np.sqrt(np.square(self.deviations).sum()))


def jackknife(formula: Callable[..., np.ndarray], *tallies: np.ndarray, grain: float) -> Measure:
    """Measure a function of totals, leaving out one patient (the first axis) at a time."""
    totals = [tally.sum(axis=0) for tally in tallies]
    size = len(tallies[0])
    with np.errstate(all="ignore"):
        value = float(formula(*totals))
        if size < 2:
            return Measure(value)
        without = formula(*(total - tally for total, tally in zip(totals, tallies, strict=True)))
        return Measure(value, (without.mean() - without) * np.sqrt(1 - 1 / size), grain)


def ratio(part: np.ndarray, whole: np.ndarray, *, counted: bool = False) -> Measure:
    """The pooled ratio of two per-patient tallies."""
    return replace(jackknife(np.divide, part, whole, grain=grain_of(whole)), counted=counted)


def mean(values: np.ndarray, cohort: Cohort) -> Measure:
    """The mean over the cohort's rows, without those whose value is NaN."""
    return ratio(cohort.total(np.nan_to_num(values)), cohort.total(~np.isnan(values)))


def average(measures: list[Measure]) -> Measure:
    """The mean of those of several classes' measures that are defined."""
    defined = [measure for measure in measures if not np.isnan(measure.value)]
    if not defined:
        return Measure()
    # A class with one patient has no spread to measure. It widens the interval through `grain`.
    deviations = sum(np.nan_to_num(measure.deviations) for measure in defined)
    return replace(
        defined[0],
        value=float(np.mean([measure.value for measure in defined])),
        deviations=np.asarray(deviations) / len(defined),
        grain=max(measure.grain for measure in defined) / len(defined),
    )


def grain_of(exposure: np.ndarray) -> float:
    """One over Kish's effective number of patients. With a column per class: the rarest's share."""
    columns = exposure if exposure.ndim == 2 else exposure[:, None]
    columns = columns[:, columns.any(axis=0)]
    shares = np.square(columns).sum(axis=0) / np.square(columns.sum(axis=0))
    return float(shares.max() / len(shares)) if len(shares) else 1.0


def bootstrap(
    statistics: Callable[[np.ndarray], Mapping[str, np.ndarray]],
    grains: Mapping[str, float],
    patients: int,
    resamples: int | None = None,
) -> dict[str, Measure]:
    """Measure functions of patient weights, given as a (patients, resamples) array.

    This is Rubin's Bayesian bootstrap, in which no resample loses a rare class. The weights depend
    on the number of patients alone, so that two models get the same ones.
    """
    resamples = resamples or (RESAMPLES if patients < _FEWER_RESAMPLES_FROM else RESAMPLES // 4)
    block = 125 if patients < 20_000 else 25
    random = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        values = statistics(np.ones((patients, 1)))
        blocks = [
            statistics(random.standard_exponential((patients, width), np.float32))
            for width in np.diff([*range(0, resamples, block), resamples])
        ]
    measures = {}
    for name, grain in grains.items():
        draws = np.concatenate([block[name] for block in blocks], dtype=float)
        # Its variance is (n − 1) / (n + 1) of the unbiased one.
        scale = np.sqrt((1 + grain) / (1 - grain) / (resamples - 1)) if grain < 1 else nan
        deviations = (draws - draws.mean()) * scale
        measures[name] = Measure(float(values[name][0]), deviations, grain, "bootstrap")
    return measures


def incidence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """A sparse matrix that counts how often each (row, column) pair is listed."""
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)
