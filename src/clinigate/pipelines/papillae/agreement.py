"""The tables and figures that compare counts with each other and with taste ratings.

`counts` has a row for each photo, indexed by patient, and a column such as `Model ED1` for each
way of counting and each region. A patient's photos are averaged, so patients are independent.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clinigate.pipelines.papillae.statistics import bland_altman, describe, spearman
from clinigate.pipelines.studies import Block, Plot, Table

FEWEST_PATIENTS = 3
_METHODS = ("Manual", "Annotation", "Model")


def by_patient(counts: pd.DataFrame, *columns: str) -> np.ndarray:
    """(columns, patients): means over the photos that have all of the columns."""
    return counts[list(columns)].dropna().groupby(level=0).mean().to_numpy(float).T


def descriptives(counts: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame([{"": name} | describe(*by_patient(counts, name)) for name in counts])


def correlations(counts: pd.DataFrame, rows: Sequence[str], columns: Sequence[str]) -> Table:
    def cell(row: str, column: str) -> str | None:
        rho, p = spearman(*by_patient(counts, row, column))
        return None if np.isnan(rho) or row == column else f"{rho:.2f}{'*' if p < 0.05 else ''}"

    cells = [{"": row} | {column: cell(row, column) for column in columns} for row in rows]
    return Table(pd.DataFrame(cells), "Spearman's ρ. An asterisk marks p < 0.05.")


def agreement(counts: pd.DataFrame, regions: Sequence[str]) -> list[Block]:
    """Each two of manual counts, annotations and the model, in each region that both counted."""
    blocks: list[Block] = []
    rows = []
    for first, second in sorted(combinations(_METHODS, 2), key=lambda two: "Annotation" in two):
        paired = {
            region: by_patient(counts, *columns)
            for region in regions
            if {*(columns := (f"{first} {region}", f"{second} {region}"))} <= {*counts}
        }
        paired = {name: two for name, two in paired.items() if two.shape[1] >= FEWEST_PATIENTS}
        rows += [_row(f"{second} − {first.lower()}", name, *two) for name, two in paired.items()]
        if paired:
            caption = (
                f"{second} against {first.lower()} counts. Above: identity in green and the "
                "regression in red. Below: Bland–Altman bias and 95% limits of agreement."
            )
            blocks.append(Plot(_figure(first, second, paired), caption))
    if not rows:
        return [f"Fewer than {FEWEST_PATIENTS} held-out patients were counted in two ways."]
    caption = "A steady over-count shows in the bias, and never in a correlation."
    return [Table(pd.DataFrame(rows), caption), *blocks]


def _row(comparison: str, region: str, first: np.ndarray, second: np.ndarray) -> dict[str, object]:
    found = bland_altman(first, second)
    return {
        "Comparison": comparison,
        "Region": region,
        "Patients": len(first),
        "Spearman's ρ": spearman(first, second)[0],
        "Bias": f"{found.bias:+z.1f}",
        "Its 95% interval": f"{found.bias_low:+z.1f} to {found.bias_high:+z.1f}",
        "Limits of agreement": f"{found.lower_limit:+z.1f} to {found.upper_limit:+z.1f}",
    }


def _figure(first: str, second: str, paired: dict[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(2.9 * len(paired), 5.2), layout="constrained")
    grid = figure.subplots(2, len(paired), squeeze=False)
    for (above, below), (region, (x, y)) in zip(grid.T, paired.items(), strict=True):
        _scatter(above, x, y)
        above.set(title=region, xlabel=first, ylabel=second)
        found = bland_altman(x, y)
        below.scatter((x + y) / 2, y - x, s=14, alpha=0.6)
        below.axhline(found.bias, color="tab:red")
        for limit in (found.lower_limit, found.upper_limit):
            below.axhline(limit, color="tab:red", linestyle="--", linewidth=1)
        below.set(xlabel="Mean of the two", ylabel="Difference")
    return figure


def _scatter(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    axes.scatter(x, y, s=14, alpha=0.6)
    ends = np.array([x.min(), x.max()])
    axes.plot(ends, ends, color="tab:green")
    if np.ptp(x):
        axes.plot(ends, np.polyval(np.polyfit(x, y, 1), ends), color="tab:red")
