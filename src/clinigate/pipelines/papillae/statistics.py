"""Agreement between two counts, and differences between groups. One value is one patient."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

# A difference is supported when at most this share of the p-values is above the limit.
P_LIMIT, MOST_ABOVE_LIMIT = 0.10, 0.40


@dataclass(frozen=True)
class Agreement:
    """Bland and Altman (1986), for `second - first`."""

    bias: float
    bias_low: float
    bias_high: float
    lower_limit: float
    upper_limit: float


def describe(values: np.ndarray) -> dict[str, float]:
    """Descriptives, with the Shapiro–Wilk test where it is defined."""
    row: dict[str, float] = {"n": len(values)}
    if len(values) >= 2:
        low, first, median, third, high = np.percentile(values, [0, 25, 50, 75, 100])
        row |= {"mean": values.mean(), "SD": values.std(ddof=1), "min": low, "Q1": first}
        row |= {"median": median, "Q3": third, "max": high}
    if _varies(values):
        row["Shapiro–Wilk W"], row["p"] = stats.shapiro(values)
    return row


def spearman(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The correlation and its p-value over the pairs that have both values; NaN if undefined."""
    both = ~np.isnan(first) & ~np.isnan(second)
    if not (_varies(first[both]) and _varies(second[both])):
        return np.nan, np.nan
    rho, p = stats.spearmanr(first[both], second[both])
    return float(rho), float(p)


def bland_altman(first: np.ndarray, second: np.ndarray) -> Agreement:
    differences = second - first
    bias, spread, count = differences.mean(), differences.std(ddof=1), len(differences)
    error = stats.t.ppf(0.975, count - 1) * spread / np.sqrt(count)
    return Agreement(bias, bias - error, bias + error, bias - 1.96 * spread, bias + 1.96 * spread)


def bootstrap_means(
    values: np.ndarray, rng: np.random.Generator, *, rounds: int = 1_000
) -> np.ndarray:
    return rng.choice(values, (rounds, len(values))).mean(axis=1)


def power_p_values(
    first: np.ndarray,
    second: np.ndarray,
    rng: np.random.Generator,
    *,
    rounds: int = 1_000,
    permutations: int = 10_000,
    smallest_share: float = 0.4,
) -> np.ndarray:
    """The p-value of a two-sided permutation test of the means, in each bootstrap round.

    A round resamples both groups at one share of their size. The rounds are taken from the
    smallest to the largest, so that one set of shuffles can grow with them.
    """
    shuffles = Shuffles(len(first) + len(second), permutations, rng)
    p_values = []
    for share in np.sort(rng.uniform(smallest_share, 1, rounds)):
        groups = [rng.choice(group, max(1, round(share * len(group)))) for group in (first, second)]
        p_values.append(shuffles.p_value(*groups))
    return np.array(p_values)


def is_supported(p_values: np.ndarray) -> bool:
    return bool(np.mean(p_values > P_LIMIT) <= MOST_ABOVE_LIMIT)


class Shuffles:
    """Random assignments of patients to two groups, for tests on groups that never shrink.

    Adding a patient is one step of the inside-out Fisher–Yates shuffle, which keeps every
    assignment uniform. A test is then one matrix product, with nothing shuffled anew.
    """

    def __init__(self, most_patients: int, permutations: int, rng: np.random.Generator) -> None:
        self._in_first = np.zeros((most_patients, permutations))
        self._sizes = [0, 0]
        self._rng = rng

    def p_value(self, first: np.ndarray, second: np.ndarray) -> float:
        for group, values in enumerate((first, second)):
            while self._sizes[group] < len(values):
                self._add(group)
        pooled = np.concatenate([first, second])
        pooled = pooled - pooled.mean()  # the difference of means is now a multiple of either sum
        sums = np.abs(pooled @ self._in_first[: len(pooled)])
        # Counts tie often, and rounding must not break the ties.
        observed = abs(pooled[: len(first)].sum()) - 1e-9 * np.abs(pooled).sum()
        return (np.count_nonzero(sums >= observed) + 1) / (len(sums) + 1)

    def _add(self, group: int) -> None:
        last, columns = sum(self._sizes), np.arange(self._in_first.shape[1])
        places = self._rng.integers(last + 1, size=len(columns))
        self._in_first[last] = self._in_first[places, columns]
        self._in_first[places, columns] = group == 0
        self._sizes[group] += 1


def _varies(values: np.ndarray) -> bool:
    return len(values) >= 3 and np.ptp(values) > 0
