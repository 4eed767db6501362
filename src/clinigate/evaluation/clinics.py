"""What several clinics say about a new one, and whether the clinic gives the label away."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from math import inf
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, expit, logit, ndtri

from clinigate.evaluation.catalog import Metric
from clinigate.evaluation.intervals import Estimate, step_of
from clinigate.evaluation.roc import auroc
from clinigate.evaluation.slices import BLANK, POOL

CLINICS_FOR_A_RANGE = 5
_FOLDS = 5
_SHARES = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True)
class AcrossClinics:
    clinics: int  # that have a value of their own
    worst: str | None
    summary: Estimate
    new_clinic: Estimate  # its `low` and `high` are the 95% prediction interval

    def to_dict(self) -> dict[str, Any]:
        ranges = {"summary": self.summary.to_dict(), "new_clinic": self.new_clinic.to_dict()}
        return {"clinics": self.clinics, "worst": self.worst} | ranges


def across_clinics(estimates: Mapping[str, Estimate], metric: Metric) -> AcrossClinics:
    """A random-effects summary on the logit or log scale, as Snell et al. (2018) advise.

    A few clinics say little about the variance between clinics, and an estimate of 0 would make
    the range far too narrow. So both intervals are taken over its confidence distribution, from
    Cochran's Q (after Nagashima, Noma and Furukawa 2019).
    """
    usable = {name: each for name, each in estimates.items() if not np.isnan(each.low)}
    clinics, size = len(usable.keys() - {POOL, BLANK}), len(usable)
    badness = {"higher": np.negative, "lower": np.positive, "neither": np.abs}[metric.better]
    worst = max(usable, key=lambda name: badness(usable[name].value), default=None)
    few = Estimate(reason=f"needs {CLINICS_FOR_A_RANGE} clinics with a value, and has {clinics}")
    if clinics < 2:
        return AcrossClinics(clinics, worst, Estimate(reason="needs two clinics with a value"), few)
    effects, within, back = _transformed(list(usable.values()))
    grid = np.r_[0, np.geomspace(within.min() / 100, (effects.var() + within.max()) * 1e4, 300)]
    between = np.interp(-chdtri(size - 1, _SHARES), -_pooled(effects, within, grid)[2], grid)
    centres, variances, _ = _pooled(effects, within, between)

    def interval(variances: np.ndarray) -> Estimate:
        draws = centres + np.sqrt(variances) * ndtri(_SHARES)[:, None]
        value, low, high = map(float, back(np.quantile(draws, [0.5, 0.025, 0.975])))
        return Estimate(value, low, high, method="random effects", grain=0)

    new = interval(variances + between) if clinics >= CLINICS_FOR_A_RANGE else few
    return AcrossClinics(clinics, worst, interval(variances), new)


def clinic_alone(clinics: pd.Series, labels: np.ndarray, patients: np.ndarray) -> float:
    """The cross-validated AUROC of a guess from each clinic's share of each class."""
    codes, aurocs = pd.factorize(clinics)[0] + 1, []
    folds = np.random.default_rng(0).permutation(patients.max() + 1)[patients] % _FOLDS
    for fold, label in product(np.unique(folds), np.unique(labels)):
        held, true = folds == fold, labels == label
        # One more case, at the overall share, gives a share to a clinic that the folds lack.
        cases = np.bincount(codes, ~held) + 1
        shares = (np.bincount(codes, true & ~held) + true.mean()) / cases
        aurocs.append(auroc(true[held], shares[codes[held]]).value)
    return float(pd.Series(aurocs, dtype=float).mean())


def _pooled(
    effects: np.ndarray, within: np.ndarray, between: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each variance between clinics: the weighted mean, its variance, and Q."""
    weights = 1 / (within + between[:, None])
    variances = 1 / weights.sum(axis=1)
    centres = weights @ effects * variances
    return centres, variances, (weights * (effects - centres[:, None]) ** 2).sum(axis=1)


def _transformed(
    estimates: list[Estimate],
) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Effects, their variances, and the way back. Half a count keeps perfect scores finite."""
    floor, ceiling = estimates[0].bounds
    values = np.array([each.value for each in estimates])
    if floor == -inf:
        return values, np.square([each.se or each.grain for each in estimates]), np.positive
    if ceiling == inf:
        steps = np.array([step_of(each.value, each.se, each.grain) for each in estimates])
        return np.log(values + steps / 2), 1 / (values / steps + 0.5), np.exp
    span = ceiling - floor
    shares = (values - floor) / span
    sizes = 1 / np.array(
        [step_of(p * (1 - p), e.se / span, e.grain) for p, e in zip(shares, estimates, strict=True)]
    )
    # Variances at the pooled share: at its own, a clinic that did well by chance would weigh less.
    pooled = np.average(shares, weights=sizes)
    within = 1 / (pooled * sizes + 0.5) + 1 / ((1 - pooled) * sizes + 0.5)
    return logit((shares * sizes + 0.5) / (sizes + 1)), within, lambda x: floor + span * expit(x)
