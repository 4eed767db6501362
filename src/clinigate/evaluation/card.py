"""What a model card says of the data: the flow of patients, and who they were."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from clinigate.data_contracts.manifest import Manifest, matching
from clinigate.errors import InputError
from clinigate.evaluation.score_tables import as_numbers
from clinigate.evaluation.slices import FEWEST_SHOWN, level_names
from clinigate.evaluation.text import Table

_DESCRIBED = ("age", "sex", "clinic", "modality")
_HIDDEN, _OTHER = "withheld", "(rare values)"


@dataclass(frozen=True)
class ModelCard:
    name: str
    flow: Table
    patients: Table
    facts: Mapping[str, str] = field(default_factory=dict)  # the bundle, recipe and versions
    notes: tuple[str, ...] = ()
    attempts: int | None = None  # how many versions have been judged on this test set


def describe(
    name: str,
    manifest: Manifest,
    target: str,
    *,
    where: Mapping[str, list[str]] | None = None,
    facts: Mapping[str, str] | None = None,
) -> ModelCard:
    """The card of a model that uses the rows of a whole, split manifest that match `where`."""
    table = manifest.table[matching(manifest.table, where)]
    used = manifest.usable(target, where).table
    kept = table[table["excluded"].isna()]
    subsets = {
        subset.capitalize(): rows
        for subset in ("train", "validation", "test")
        if len(rows := used[used["subset"] == subset])
    }
    dropped = {f"Excluded: {reason}": rows for reason, rows in table.groupby("excluded")}
    dropped[f"Not labelled for {target}"] = kept.drop(used.index)

    def step(name: str, rows: pd.DataFrame) -> list[str]:
        # A patient is lost only with the last of their images.
        patients = set(rows["group"]) - (set(used["group"]) if name in dropped else set())
        return [name, f"{len(patients):,}", f"{len(rows):,}"]

    steps = {"In the dataset": table} | dropped | {"Used": used} | subsets
    counts = [step(name, rows) for name, rows in steps.items() if len(rows)]
    flow = Table("Flow of patients", ["Step", "Patients", "Images"], counts)
    labels = [] if target in manifest.annotations else [target]
    return ModelCard(name, flow, patients_table(subsets, labels), facts or {}, manifest.notes)


def patients_table(subsets: Mapping[str, pd.DataFrame], labels: Sequence[str]) -> Table:
    """The baseline table. No cell rests on so few patients that it could tell about one."""
    table = pd.concat(subsets, names=["set"]).reset_index(level=0).reset_index(drop=True)
    sizes = table.groupby("set", sort=False)["group"].nunique()
    rows = [["Patients", *(f"{size:,}" for size in sizes)]]
    for column in dict.fromkeys([*labels, *_DESCRIBED]):
        if column not in table or table[column].isna().all():
            continue
        if column == "age" and (years := _years(table[column])) is not None:
            each = years.groupby([table["set"], table["group"]]).mean()
            rows.append([f"{column}: median (quartiles)", *(_spread(each[s]) for s in subsets)])
            continue
        names = level_names(table[column], []).astype("str")
        common = table["group"].groupby(names).transform("nunique") >= FEWEST_SHOWN
        counts = table["group"].groupby([names.where(common, _OTHER), table["set"]]).nunique()
        cells = counts.unstack(fill_value=0).apply(lambda c: _shares(c, sizes[c.name]))
        rows += [[f"{column}: {name}", *row] for name, row in cells[list(subsets)].iterrows()]
    return Table("Patients", ["", *subsets], rows)


def _years(ages: pd.Series) -> pd.Series | None:
    try:
        return as_numbers(ages, "age")
    except InputError:  # bands, such as 20–39
        return None


def _spread(values: pd.Series) -> str:
    if values.count() < 2 * FEWEST_SHOWN:
        return _HIDDEN
    return "{:.3g} ({:.3g} to {:.3g})".format(*values.quantile([0.5, 0.25, 0.75]))


def _shares(counts: pd.Series, patients: int) -> pd.Series:
    hidden = counts.between(1, FEWEST_SHOWN - 1)
    if hidden.sum() == 1:  # it could be worked out from the total, so the next smallest goes too
        hidden[counts[counts > 0].nsmallest(2).index] = True
    return counts.map(lambda count: f"{count:,} ({count / patients:.0%})").mask(hidden, _HIDDEN)
