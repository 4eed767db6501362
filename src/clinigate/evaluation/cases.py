"""What users' tables say of the cases: their labels, patients and clinics."""

from collections.abc import Mapping

import pandas as pd

from clinigate.data_contracts import values
from clinigate.data_contracts.cohort import groups
from clinigate.data_contracts.findings import some
from clinigate.data_contracts.layout import image_column, infer_columns
from clinigate.data_contracts.names import Finder
from clinigate.data_contracts.tables import header
from clinigate.errors import InputError
from clinigate.evaluation.answers import Answers
from clinigate.evaluation.score_tables import ID_COLUMNS, ids_of
from clinigate.evaluation.slices import OWN
from clinigate.evaluation.sources import linked

_NOT_SLICES = ("group", "patient_id", "predicted", "no_answer", "subset", "fold", "split")
_MOST_SLICES = 12


def by_id(table: pd.DataFrame, source: object, known: pd.Index) -> pd.DataFrame:
    """The table, indexed by its column that names the most `known` cases."""
    names = [name for name in ID_COLUMNS if name in table]
    if len(names) != 1 and len(known) and len(table):
        count, best = image_column(table.astype("str"), Finder(known))
        names = [best] if count and (best in names or not names) else names
    ids = ids_of(table[names[:1]].set_axis(["id"], axis=1) if names else table, source)
    # `Subject` or `site` must not be passed over: the intervals would be too narrow.
    others = table.columns.difference([*names, "label", "score", "patient_id", "clinic"])
    roles = infer_columns(pd.DataFrame("", [0], others, dtype="str"), "image")
    aliases = {
        role: table[entry["from"]]
        for role, entry in roles.items()
        if "from" in entry and role not in table
    }
    return table.assign(**aliases).drop(columns=names).set_axis(ids.rename("id"))


def described(
    rows: pd.DataFrame, table: pd.DataFrame, source: object, aliases: Mapping[str, str]
) -> pd.DataFrame:
    """`rows`, with the columns of another table, which must list each and may list more."""
    table = by_id(table, source, rows.index).rename(index=aliases)
    table = table.set_axis(linked(table.index, rows.index, source))
    table = table[table.index.isin(rows.index)]
    if table.index.has_duplicates:
        repeated = list(table.index[table.index.duplicated()])
        raise InputError(f"{source} has several rows that could be for {some(repeated)}.")
    if len(absent := rows.index.difference(table.index)):
        raise InputError(f"{source} has no row for {some(list(absent))}.")
    return rows.assign(**{str(name): column for name, column in table.items()})


def label_column(rows: pd.DataFrame, target: str | None, model: Answers | None) -> str:
    """`target`, or `label`, or else the one column that holds the model's classes."""
    wanted = header(target or "label")
    fitting = [wanted] if wanted in rows else []
    if model and not target:
        classes = set(map(values.spelling_key, model.classes))
        holding = [
            name
            for name in rows.columns.difference(_NOT_SLICES)
            if 0 < len(found := labels_of(rows[name]).dropna().unique()) <= len(classes)
            if classes.issuperset(map(values.spelling_key, found))
        ]
        fitting = fitting if wanted in holding or not holding else holding
    if len(fitting) != 1:
        raise InputError(
            f"There is no column `{wanted}`, only: {', '.join(rows.columns)}. Give the labels "
            "with --truth, or name their column with --target."
        )
    return fitting[0]


def labels_of(column: pd.Series) -> pd.Series:
    """Null where unlabelled. `M`, `male` and `Male` are one label, whatever the column's name."""
    labels = values.labels(column.astype("str"))
    if labels.nunique() > 2 and set((sexes := _spelt(labels.rename("sex"))).dropna()) <= {"F", "M"}:
        return sexes.rename(column.name)
    return labels


def check_same_labels(ours: pd.Series, theirs: pd.Series, source: object) -> None:
    """Refuse a baseline whose own labels name other classes for the same cases."""
    own, other = (labels_of(each).dropna() for each in (ours, theirs))
    keys = {name: values.spelling_key(name) for name in {*own.unique(), *other.unique()}}
    own, other = own.map(keys).align(other.map(keys), join="inner")
    if len(differing := own.index[(own != other) & other.isin(own.unique())]):
        raise InputError(
            f"{source} has other labels than the model's table for {some(list(differing))}. "
            "Check that the ids name the same cases, or give the right labels with --truth."
        )


def with_patients(rows: pd.DataFrame, patient_ids: str | None) -> pd.DataFrame:
    """Settle `patient_id`, `clinic` and `group`. A row without a patient is a group of its own."""
    given = rows["patient_id"] if "patient_id" in rows else pd.Series(index=rows.index, dtype="str")
    patients = values.identifiers(given.astype("str"))
    if patient_ids not in (None, "shared", "per_clinic"):
        raise InputError(f"--patient-ids is `shared` or `per_clinic`, not {patient_ids!r}.")
    if "clinic" in rows:
        clinics = _spelt(rows["clinic"])
        rows = rows.assign(clinic=clinics)
        places = clinics.groupby(patients).nunique()
        if patient_ids == "per_clinic":
            patients = clinics.fillna("") + "/" + patients
        elif not patient_ids and (places > 1).any():
            raise InputError(
                f"Patient {some(list(places.index[places > 1]))} appears at more than one clinic. "
                "If each clinic numbers its own patients, add --patient-ids per_clinic; if it is "
                "one person, add --patient-ids shared."
            )
    rows = rows.assign(patient_id=patients)
    if "group" in rows and "sha256" in rows:  # a checked dataset, whose groups join copies too
        copies = [list(ids) for ids in rows.groupby("group").groups.values()]
        return rows.assign(group=groups(rows, copies))
    rows = rows.rename(columns={"group": f"group{OWN}"})
    return rows.assign(group=patients.fillna("\n" + rows.index.to_series()))


def lookalike_ids(rows: pd.DataFrame) -> int:
    """How many patient ids differ from another only as `007` does from `7`."""
    ids = pd.Series(rows["patient_id"].dropna().unique())
    plain = ids.str.fullmatch(r"[1-9]\d*")
    loose = pd.Series([*ids[plain].tolist(), *map(values.loose_id, ids[~plain].tolist())])
    return int(loose.duplicated(keep=False).sum())


def slice_columns(rows: pd.DataFrame, skipped: list[str]) -> list[str]:
    """The columns with a few values, each shared by several rows."""
    return [
        name.removesuffix(OWN)
        for name in rows.columns
        if name not in (*_NOT_SLICES, *skipped) and not name.startswith("score")
        if 1 < rows[name].nunique() <= min(_MOST_SLICES, len(rows) / 5)
        if "clinic" not in rows or not _spelt(rows[name]).equals(rows["clinic"])
    ]


def _spelt(column: pd.Series) -> pd.Series:
    return values.one_spelling(column.astype("str"))
