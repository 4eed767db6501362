"""Placing new patients and clinics so that each side has its share of every stratum."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

Side = TypeVar("Side", bound=Hashable)

_TRIES = 200


def deal(
    units: Sequence[str],
    shares: Mapping[Side, float],
    placed: Mapping[str, Side],
    sizes: Mapping[str, int] | None = None,
) -> dict[str, Side]:
    """Give each unit that is not yet placed to the side furthest below its share.

    Units that come sorted by stratum are thereby stratified, as in systematic sampling.
    """
    sizes = sizes or {}
    sides = {unit: placed[unit] for unit in units if unit in placed}
    counts: Counter[Side] = Counter()
    for unit, side in sides.items():
        counts[side] += sizes.get(unit, 1)
    open_sides = [side for side, share in shares.items() if share > 0]
    new = [unit for unit in units if unit not in placed]
    for done, unit in enumerate(new):
        empty = [side for side in open_sides if not counts[side]]
        choices = empty if len(empty) >= len(new) - done else open_sides
        total = counts.total() + sizes.get(unit, 1)
        sides[unit] = max(choices, key=lambda side: shares[side] * total - counts[side])
        counts[sides[unit]] += sizes.get(unit, 1)
    return sides


def hold_out(counts: pd.DataFrame, share: float, placed: Mapping[str, bool], seed: int) -> set[str]:
    """The clinics to test on. `counts` has a row a clinic, and its patients in each stratum.

    Clinics are few and unequal, so this takes the most even of many random choices.
    """
    held = {clinic for clinic in counts.index if placed.get(clinic)}
    new = counts[~counts.index.isin(list(placed))]
    if new.empty or not share:
        return held
    totals, base = counts.sum().to_numpy(), counts.loc[sorted(held)].sum().to_numpy()
    random = np.random.default_rng(seed)
    choices = []
    for _ in range(_TRIES):
        order = random.permutation(len(new))
        taken = np.vstack([0 * base, new.to_numpy()[order]]).cumsum(axis=0) + base
        overall = taken.sum(axis=1) / totals.sum()
        miss = np.average((taken / totals - share) ** 2, axis=1, weights=totals)
        miss += np.isin(overall, (0, 1)) * 10
        choices.append((miss.min(), list(new.index[order[: miss.argmin()]])))
    return held | set(min(choices, key=lambda choice: choice[0])[1])
