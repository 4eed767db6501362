"""How well predicted numbers of objects agree with the true ones."""

from dataclasses import replace
from functools import partial

import numpy as np

from clinigate.evaluation.measures import Cohort, Measure, bootstrap, incidence, jackknife, mean


def count_agreement(true: np.ndarray, called: np.ndarray, cohort: Cohort) -> dict[str, Measure]:
    """Spearman, mean absolute error, and Bland and Altman's bias and limits of agreement."""
    error = (called - true).astype(float)
    bias = mean(error, cohort)
    moments = [cohort.total(error**power) for power in range(3)]
    statistic = partial(_spearman, *np.unique_inverse(true)[1:], *np.unique_inverse(called)[1:])
    spearman = bootstrap(
        lambda weights: {"rho": statistic(weights[cohort.patients])},
        {"rho": bias.grain},
        cohort.size,
    )["rho"]
    varies = len(np.unique(true)) > 1 and len(np.unique(called)) > 1
    return {
        "count_spearman": replace(spearman, grain=spearman.grain / 2) if varies else Measure(),
        "count_mae": mean(abs(error), cohort),
        "count_bias": bias,
        "count_loa_low": jackknife(partial(_limit, -1.96), *moments, grain=bias.grain),
        "count_loa_high": jackknife(partial(_limit, 1.96), *moments, grain=bias.grain),
    }


def _limit(z: float, n: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    return total / n + z * np.sqrt(np.maximum(squares - total**2 / n, 0) / (n - 1))


def _spearman(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    a, b = _centred_ranks(first, weights), _centred_ranks(second, weights)
    across, of_a, of_b = ((weights * x * y).sum(axis=0) for x, y in ((a, b), (a, a), (b, b)))
    return across / np.sqrt(of_a * of_b)


def _centred_ranks(levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    at_level = incidence(levels, np.arange(len(levels)), (levels.max() + 1, len(levels))) @ weights
    return ((np.cumsum(at_level, axis=0) - at_level / 2) / weights.sum(axis=0) - 0.5)[levels]
