"""Differences in mean count between groups of patients, such as the sexes or PROP tasters."""

from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from clinigate.errors import InputError
from clinigate.pipelines.papillae.agreement import FEWEST_PATIENTS, by_patient
from clinigate.pipelines.papillae.statistics import (
    MOST_ABOVE_LIMIT,
    P_LIMIT,
    bootstrap_means,
    is_supported,
    power_p_values,
)
from clinigate.pipelines.studies import Block, Plot, Table

_MOST_GROUPS = 6
_PANELS_ACROSS = 4

Samples = dict[str, dict[str, np.ndarray]]  # by count, then by group or pair of groups


def compare(counts: pd.DataFrame, labels: pd.Series, rng: np.random.Generator) -> list[Block]:
    """`labels` gives the group of each row of `counts`."""
    names = sorted(labels.dropna().unique())
    if len(names) > _MOST_GROUPS:
        raise InputError(
            f"{labels.name} has {len(names)} values, and at most {_MOST_GROUPS} groups are "
            "compared. List it under `ratings` if it is a number."
        )
    means: Samples = {}
    p_values: Samples = {}
    rows = []
    for column in counts:
        members = {str(n): by_patient(counts[(labels == n).to_numpy()], column)[0] for n in names}
        members = {name: found for name, found in members.items() if len(found) >= FEWEST_PATIENTS}
        if len(members) < 2:
            continue
        means[column] = {name: bootstrap_means(found, rng) for name, found in members.items()}
        p_values[column] = {}
        for (one, first), (other, second) in combinations(members.items(), 2):
            found = p_values[column][f"{one} − {other}"] = power_p_values(first, second, rng)
            rows.append(
                {"Count": column, "Groups": f"{one} − {other}"} | _row(first, second, found)
            )
    if not rows:
        return [f"No two groups have {FEWEST_PATIENTS} counted patients each."]
    rule = (
        "Each of 1,000 rounds resamples 40–100% of both groups and runs a two-sided permutation "
        f"test of 10,000 shuffles. A difference is supported when at most {MOST_ABOVE_LIMIT:.0%} "
        f"of the p-values exceed {P_LIMIT:.2f}. There is no correction for multiple comparisons."
    )
    return [
        Plot(_histograms(means, "Mean count"), "1,000 bootstrapped means of each group."),
        Table(pd.DataFrame(rows), rule),
        Plot(_histograms(p_values, "p", np.linspace(0, 1, 21)), "The p-values of the rounds."),
    ]


def _row(first: np.ndarray, second: np.ndarray, p_values: np.ndarray) -> dict[str, object]:
    return {
        "Patients": f"{len(first)} and {len(second)}",
        "Difference": first.mean() - second.mean(),
        "Power at 0.05": np.mean(p_values < 0.05),
        f"p > {P_LIMIT:.2f}": np.mean(p_values > P_LIMIT),
        "Supported": "yes" if is_supported(p_values) else "no",
    }


def _histograms(samples: Samples, label: str, bins: np.ndarray | int = 25) -> Figure:
    rows = -(-len(samples) // _PANELS_ACROSS)
    figure = Figure(figsize=(10, 0.4 + 1.9 * rows), layout="constrained")
    series = list(dict.fromkeys(name for groups in samples.values() for name in groups))
    legend = {}
    for number, (title, groups) in enumerate(samples.items(), 1):
        axes = figure.add_subplot(
            rows, _PANELS_ACROSS, number, title=title, xlabel=label, yticks=[]
        )
        for name, values in groups.items():
            heights, edges = np.histogram(values, bins)
            bars = axes.stairs(heights, edges, fill=True, alpha=0.5, color=f"C{series.index(name)}")
            legend[name.replace("$", r"\$")] = bars
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=3, frameon=False)
    return figure
