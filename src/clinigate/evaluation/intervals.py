"""95% intervals for one model's measure, and for the paired difference of two."""

from dataclasses import dataclass, replace
from math import hypot, inf, isfinite, isnan, nan
from typing import Any

import numpy as np
from scipy.special import fdtri, gammaincinv, ndtr, stdtr, stdtrit

from clinigate.evaluation.catalog import Metric
from clinigate.evaluation.measures import Measure

Z = 1.959963984540054
_NORMAL_TESTS = ("delong", "obuchowski")
_NO_SPREAD = 1e-7  # a standard error below this is rounding


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. What is undefined is NaN, with a `reason`."""

    value: float = nan
    low: float = nan
    high: float = nan
    se: float = nan
    method: str | None = None
    p: float | None = None  # of a difference: two-sided, against none
    reason: str | None = None
    grain: float = 1.0  # as in `Measure`
    bounds: tuple[float, float] = (-inf, inf)

    @property
    def defined(self) -> bool:
        return not isnan(self.value)

    def to_dict(self) -> dict[str, Any]:
        numbers = {"value": self.value, "low": self.low, "high": self.high, "se": self.se}
        numbers |= {} if self.p is None else {"p": self.p}
        entry = {name: float(x) if isfinite(x) else None for name, x in numbers.items()}
        return entry | {"method": self.method} | ({"reason": self.reason} if self.reason else {})

    def __str__(self) -> str:
        if not self.defined:
            return "undefined"
        digits = 3 if abs(self.value) < 10 else 1
        value, low, high = (f"{x:z.{digits}f}" for x in (self.value, self.low, self.high))
        return value if isnan(self.low) else f"{value} ({low} to {high})"


def estimate(measure: Measure, metric: Metric) -> Estimate:
    """An interval that keeps its width, and stays within the metric's bounds, near either end."""
    if not isfinite(measure.value):
        return Estimate(reason=f"needs {metric.needs}")
    value, se, grain = measure.value, measure.se, measure.grain
    floor, ceiling = measure.bounds or metric.bounds
    falls, rises = (float(np.nan_to_num((sign * measure.deviations).max())) for sign in (-1, 1))
    if floor == -inf:
        reach = _t(grain) * (se if se > _NO_SPREAD else 2 * grain)
        low, high = value - reach, min(value + reach, ceiling)
    elif ceiling == inf:
        low, high = _amount_interval(value, se, grain, rises)
    else:
        span = ceiling - floor
        share = min(max((value - floor) / span, 0), 1)
        step = step_of(share * (1 - share), se / span, grain)
        low = max(
            floor, floor + span * _lower_share(share, step, grain, falls / span) - measure.bias
        )
        high = ceiling - span * _lower_share(1 - share, step, grain, rises / span)
    if isnan(se) and inf in (-floor, ceiling):
        return Estimate(value, method=measure.method, reason="an interval needs more patients")
    reason = "a standard error needs more patients" if isnan(se) else None
    low, high = min(low, value), max(high, value)
    return Estimate(value, low, high, se, measure.method, None, reason, grain, (floor, ceiling))


def difference(new: Measure, old: Measure, metric: Metric, *, identical: bool = False) -> Estimate:
    """`new − old` on the same patients. `identical` says that the two are one model."""
    if not isfinite(new.value - old.value):
        return Estimate(p=nan, reason=f"needs {metric.needs}, for both models")
    gap = replace(new, value=new.value - old.value, deviations=new.deviations - old.deviations)
    grain = max(new.grain, old.grain)
    if identical:
        return Estimate(0.0, 0.0, 0.0, 0.0, new.method, p=1.0, grain=grain)
    if isnan(gap.se):
        return Estimate(gap.value, p=nan, reason="an interval needs more patients")
    floor, ceiling = new.bounds or metric.bounds
    span, se = ceiling - floor, gap.se
    if new.counted or se <= _NO_SPREAD:
        # Few disagreements understate the variance, so two more are added each way.
        spreads = [((m.value - floor) * (ceiling - m.value), m.se, m.grain) for m in (new, old)]
        step = span * min(step_of(*each) for each in spreads) if isfinite(span) else grain
        se = hypot(se, 2 * step)
        down = up = _t(grain) * se
    else:
        # Each model's own interval is skewed near a bound, and so is that of their difference
        # (Zou and Donner 2008). Pairing narrows it as much as it does the standard error.
        ours, theirs, pairing = (
            estimate(new, metric),
            estimate(old, metric),
            se / hypot(new.se, old.se),
        )
        down = pairing * hypot(ours.value - ours.low, theirs.high - theirs.value)
        up = pairing * hypot(ours.high - ours.value, theirs.value - theirs.low)
    if new.method in _NORMAL_TESTS:
        p = 2 * ndtr(-abs(gap.value) / se)
    else:  # under 0.05 just when the interval leaves out 0
        reach = max(down if gap.value > 0 else up, _NO_SPREAD)
        p = 2 * stdtr(_freedom(grain), -abs(gap.value) / reach * _t(grain))
    low, high = max(gap.value - down, -span), min(gap.value + up, span)
    return Estimate(gap.value, low, high, gap.se, new.method, p=float(p), grain=grain)


def step_of(unit_variance: float, se: float, grain: float) -> float:
    """One over the effective sample size (Korn and Graubard 1998), allowing for few patients."""
    if not (se > _NO_SPREAD and unit_variance > 0):
        return grain
    step = se**2 / unit_variance
    # Up to `grain`, since one outcome for each patient is the least that they can give.
    return max(step * (1 - grain), min(step * (_t(grain) / Z) ** 2, grain))


def _lower_share(share: float, step: float, grain: float, worst: float) -> float:
    """Clopper and Pearson's lower bound, for successes and errors that come in `step`s."""
    if share <= 0:
        return 0.0
    errors, shape = _with_one_more(1 - share, step, grain, worst)
    return float(share / (share + errors * fdtri(2 * shape, 2 * share / step, 0.975)))


def _amount_interval(value: float, se: float, grain: float, worst: float) -> tuple[float, float]:
    """Fay and Feuer's (1997) gamma interval."""
    step = step_of(value, se, grain)
    more, shape = _with_one_more(value, step, min(step, grain) if value else grain, worst)
    low = step * gammaincinv(value / step, 0.025) if value else 0.0
    return float(low), float(more / shape * gammaincinv(shape, 0.975))


def _with_one_more(amount: float, step: float, grain: float, worst: float) -> tuple[float, float]:
    """The mean and shape of a gamma variable for `amount`, plus the next error, as yet unseen.

    A sample with few errors cannot show that they come a patient at a time, so the next is taken
    to be the mean of those seen and one whole patient. Where errors have a long tail, it is half
    the `worst` patient's.
    """
    unseen = max(step, (amount + grain) / (amount / step + 1), worst / 2)
    return amount + unseen, (amount + unseen) ** 2 / (amount * step + unseen**2)


def _freedom(grain: float) -> float:
    return max(1 / grain - 1, 1)


def _t(grain: float) -> float:
    return float(stdtrit(_freedom(grain), 0.975))
