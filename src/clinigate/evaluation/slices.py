"""Dividing a test set by a column. Groups with too few patients are pooled, never dropped."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from clinigate.data_contracts.values import one_spelling
from clinigate.errors import InputError
from clinigate.evaluation.score_tables import as_numbers

POOL, BLANK = "(small groups)", "(blank)"
OWN = "_in_table"  # ends the name of a user's column that a manifest's own column displaced
FEWEST_SHOWN = 5  # patients; a figure of fewer could tell about one of them
_MOST_NUMBERS = 30


@dataclass(frozen=True)
class Part:
    rows: np.ndarray
    pooled: tuple[str, ...] = ()


def divide(table: pd.DataFrame, column: str, bins: list[float], fewest: int) -> dict[str, Part]:
    if f"{column}{OWN}" in table:
        column += OWN
    if column not in table:
        raise InputError(
            f"The policy slices by {column!r}, and there is no such column. "
            f"There are: {', '.join(table.columns)}."
        )
    if table[column].isna().all():
        raise InputError(f"The policy slices by {column!r}, which is blank in every row.")
    names = level_names(table[column].reset_index(drop=True), bins)
    patients = table["group"].reset_index(drop=True).groupby(names, observed=True)
    sizes, rows = patients.nunique(), patients.indices
    parts = {str(name): Part(rows[name]) for name in sizes.index[sizes >= fewest]}
    if small := list(sizes.index[sizes < fewest]):
        parts[POOL] = Part(np.sort(np.concatenate([rows[name] for name in small])), tuple(small))
    return parts


def level_names(column: pd.Series, bins: list[float]) -> pd.Series:
    """The name of each row's group, as ordered categories. A bin holds its upper edge."""
    if bins:
        between = [f"> {low:g} to {high:g}" for low, high in pairwise(bins)]
        labels = [f"≤ {bins[0]:g}", *between, f"> {bins[-1]:g}"]
        names = pd.cut(as_numbers(column, "The test set"), [-np.inf, *bins, np.inf], labels=labels)
    elif pd.api.types.is_float_dtype(column):
        if column.nunique() > _MOST_NUMBERS:
            raise InputError(
                f"{column.name} is a measurement, so its slices need bins, as in "
                f"`slices: {{{column.name}: {{bins: [20, 40]}}}}`."
            )
        names = column.astype("category").cat.rename_categories("{:.15g}".format)
    else:
        names = one_spelling(column.astype("str")).astype("category")
    return names.cat.set_categories(dict.fromkeys([*names.cat.categories, BLANK])).fillna(BLANK)
