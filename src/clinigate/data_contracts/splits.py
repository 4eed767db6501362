"""Splitting by patient or clinic, so that nobody ever moves between training and test."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pandas as pd

from clinigate.data_contracts import upheavals
from clinigate.data_contracts.dealing import deal, hold_out
from clinigate.data_contracts.ledger import RETIRED, Key, Ledger, Trace
from clinigate.data_contracts.lineage import earlier_hashes, traces_of
from clinigate.data_contracts.manifest import Manifest, column_of
from clinigate.data_contracts.split_settings import FOLDS, SplitSettings
from clinigate.data_contracts.values import loose_id, spelling_key
from clinigate.errors import InputError
from clinigate.storage import value_digest

LINKED_TO_TRAINING = "Test case linked to a training case"
LINKED_TO_TEST = "Training case linked to a test case"
NO_CLINIC = "No clinic, in a split by clinic"
OTHER_FOLD = "Patient is also at a clinic of another fold"

_DEVELOPMENT = {"train", "validation"}


def split(manifest: Manifest, settings: SplitSettings, ledger: Path) -> Manifest:
    """Add `subset` and `fold`, keeping to the ledger and extending it."""
    record = Ledger.read(ledger)
    notes = _compare_settings(settings, record, ledger)
    table = manifest.table.astype({"excluded": "str"})
    by_clinic = settings.by == "clinic"
    if by_clinic or settings.folds == "clinic":
        table.loc[column_of(table, "clinic").isna() & table["excluded"].isna(), "excluded"] = (
            NO_CLINIC
        )
    traces, guessed = traces_of(table, record.traces)
    everyone = _histories(table, record, traces)
    upheavals.refuse_lost_links(table, everyone["group_was"], record, traces, guessed)
    rows = _in_dealing_order(everyone[table["excluded"].isna()], manifest, settings)
    rows["test"] = (
        _test_clinics(rows, settings, record) if by_clinic else _test_groups(rows, settings)
    )
    rows["reason"] = _links(rows)
    upheavals.refuse_mass_retirement(rows["was"], rows["reason"] == LINKED_TO_TRAINING)
    development = rows[rows["reason"].isna() & ~rows["test"]]
    rows["fold"] = _folds(development, settings, record, notes)
    home = rows["fold"].groupby(rows["group"]).transform("first")
    rows.loc[(rows["fold"] != home).fillna(False) & rows["fold"].notna(), "reason"] = OTHER_FOLD
    rows["subset"] = _validation(development, settings).reindex(rows.index).fillna("test")
    used = rows[rows["reason"].isna()]
    _require_every_subset(used, settings)
    _remember(rows, record, traces)
    record.write(ledger)
    notes += [
        f"{n} images are excluded: {why}." for why, n in rows["reason"].value_counts().items()
    ]
    table["excluded"] = table["excluded"].fillna(rows["reason"])
    table = table.drop(columns="look").assign(
        subset=used["subset"].astype("str"),
        fold=used["fold"],
        earlier=earlier_hashes(table, record.traces),
    )
    return replace(manifest, table=table, notes=(*manifest.notes, *notes))


def _compare_settings(settings: SplitSettings, record: Ledger, ledger: Path) -> list[str]:
    now = {name: str(value) for name, value in settings.model_dump().items()}
    first = now | record.settings
    if first["by"] != now["by"]:
        raise InputError(
            f"{ledger} holds a split by {first['by']}, and a split by {now['by']} would move "
            "people between training and test. Set `by` back. Or, to start again with results "
            "that cannot be compared with earlier ones, add the data under a new dataset name."
        )
    if any(first[name] != now[name] for name in ("folds", "leave_out")):
        record.folds.clear()  # folds lie within the training side, so they can be dealt again
    record.settings = first | {name: now[name] for name in ("folds", "leave_out")}
    changed = [f"{name}: {value}" for name, value in record.settings.items() if value != now[name]]
    note = f"The split was first made with {', '.join(changed)}. New settings place only new cases."
    return [note] if changed else []


def _histories(table: pd.DataFrame, record: Ledger, traces: dict[str, Trace]) -> pd.DataFrame:
    """Each row's keys in the ledger, and the subsets that it and its group have been in."""
    keys = [
        [("image", sha256), ("image", traces[sha256].origin if sha256 else "")]
        + ([("patient", loose_id(patient))] if isinstance(patient, str) else [])
        for sha256, patient in table[["sha256", "patient_id"]].itertuples(index=False)
    ]
    own = [{record.subsets[key] for key in each if key in record.subsets} for each in keys]
    shared: dict[str, set[str]] = defaultdict(set)
    for group, subsets in zip(table["group"], own, strict=True):
        shared[group] |= subsets
    rows = table[["group"]].assign(
        keys=keys, was=own, group_was=[shared[g] for g in table["group"]]
    )
    rows = rows.assign(given=table.get("split"), given_fold=table.get("given_fold"))
    clinics = table["clinic"] if "clinic" in table else pd.Series("", table.index)
    return rows.assign(clinic=clinics.fillna("").map(spelling_key))


def _in_dealing_order(
    rows: pd.DataFrame, manifest: Manifest, settings: SplitSettings
) -> pd.DataFrame:
    """Groups sorted by stratum, then by what is annotated, then by clinic, then at random."""
    table = manifest.table.loc[rows.index]
    stratum = (
        column_of(table, settings.stratify) if settings.stratify else pd.Series("", rows.index)
    )
    if pd.api.types.is_float_dtype(stratum):
        stratum = (stratum.rank(pct=True) * 4).map(math.ceil, na_action="ignore")
    annotated = table[list(manifest.annotations)].notna().groupby(rows["group"]).transform("any")
    rows = rows.assign(
        stratum=stratum.astype("str").groupby(rows["group"]).transform("first").fillna(""),
        annotated=list(map(bytes, annotated.to_numpy(bool))),
        chance=[value_digest([settings.seed, group]) for group in rows["group"]],
    )
    return rows.sort_values(["stratum", "annotated", "clinic", "chance"], kind="stable")


def _test_groups(rows: pd.DataFrame, settings: SplitSettings) -> pd.Series:
    """Whether each row is meant for the test set."""
    given = _given_sides(rows)
    was = rows.drop_duplicates("group").set_index("group")["group_was"]
    placed = {group: not subsets & _DEVELOPMENT for group, subsets in was.items() if subsets}
    placed = given.groupby(rows["group"]).min().dropna().to_dict() | placed
    sides = deal(list(was.index), {False: 1 - settings.test, True: settings.test}, placed)
    return given.fillna(rows["group"].map(sides)).astype(bool)


def _test_clinics(rows: pd.DataFrame, settings: SplitSettings, record: Ledger) -> pd.Series:
    placed = {
        name: side == "test" for (kind, name), side in record.subsets.items() if kind == "clinic"
    }
    given = _given_sides(rows).dropna().groupby(rows["clinic"])
    for clinic, sides in given:
        if (sides != placed.setdefault(str(clinic), sides.iloc[0])).any():
            raise InputError(
                f"The given split puts the clinic {clinic!r} in both training and test, now or "
                "over time. Correct it, or split by patient."
            )
    # A clinic whose cases were placed under another name is not new.
    tested = rows["was"].map(lambda subsets: "test" in subsets).groupby(rows["clinic"]).mean()
    trained = rows["was"].map(lambda subsets: bool(subsets & _DEVELOPMENT)).groupby(rows["clinic"])
    placed = {str(clinic): False for clinic, seen in trained.any().items() if seen} | placed
    placed = {str(clinic): True for clinic in tested.index[tested > 0.5]} | placed
    patients = rows.drop_duplicates(["group", "clinic"])
    counts = pd.crosstab(patients["clinic"], patients["stratum"])
    held = hold_out(counts, settings.test, placed, settings.seed)
    record.subsets |= {("clinic", c): "test" if c in held else "train" for c in counts.index}
    return rows["clinic"].isin(held)


def _given_sides(rows: pd.DataFrame) -> pd.Series:
    """Whether the user's own split puts each row in the test set; null where it is silent."""
    given = rows["given"].dropna() == "test"
    for image, is_test in given.items():
        if (was := rows.at[image, "was"]) and is_test == (was <= _DEVELOPMENT):
            raise InputError(
                f"The given split moves {image} between training and test, from where an earlier "
                "run had it. Move it back, or exclude it in the contract."
            )
    return given.astype("boolean").reindex(rows.index)


def _links(rows: pd.DataFrame) -> pd.Series:
    """Why each row must be left out, where its group reaches both sides. Training comes first."""
    trains = ~rows["test"].groupby(rows["group"]).transform("all")

    def reason(is_test: bool, was: set[str], group_was: set[str], group_trains: bool) -> str | None:
        trained = bool(group_was & _DEVELOPMENT) or (group_trains and not group_was)
        if was - _DEVELOPMENT or is_test:
            if trained or RETIRED in group_was:
                return LINKED_TO_TRAINING
            return None if is_test else LINKED_TO_TEST
        return None if trained else LINKED_TO_TEST

    reasons = map(reason, rows["test"], rows["was"], rows["group_was"], trains)
    return pd.Series(list(reasons), rows.index, "str")


def _validation(rows: pd.DataFrame, settings: SplitSettings) -> pd.Series:
    placed = {
        group: "train" if "train" in was else "validation"
        for group, was in zip(rows["group"], rows["group_was"], strict=True)
        if was
    }
    if (rows["given"] == "validation").any():
        placed |= rows["given"].astype("str").groupby(rows["group"]).min().dropna().to_dict()
    share = min(0.5, settings.validation / (1 - settings.test))
    sides = deal(list(rows["group"].unique()), {"train": 1 - share, "validation": share}, placed)
    return rows["group"].map(sides).astype("str")


def _folds(
    rows: pd.DataFrame, settings: SplitSettings, record: Ledger, notes: list[str]
) -> pd.Series:
    if len(rows) and rows["given_fold"].notna().all():
        return pd.Series(pd.factorize(rows["given_fold"], sort=True)[0], rows.index, "Int64")
    of_clinics = "clinic" in (settings.by, settings.folds)
    if of_clinics and rows["clinic"].nunique() < 2:
        of_clinics = False
        notes.append("There is one training clinic, so folds hold out patients, not clinics.")
    units = rows["clinic" if of_clinics else "group"]
    keys = [[("clinic", clinic)] for clinic in units] if of_clinics else rows["keys"]
    pairs: list[tuple[str, Key]] = [
        (u, k) for u, each in zip(units, keys, strict=True) for k in each
    ]
    placed = {unit: record.folds[key] for unit, key in pairs if key in record.folds}
    order, sizes = list(units.unique()), None
    leave_out = 1 if of_clinics and settings.folds == "clinic" else settings.leave_out
    if leave_out:
        count = math.ceil(len(order) / leave_out)
    else:
        count = FOLDS if settings.folds == "clinic" else settings.folds
        if of_clinics:
            sizes = units.value_counts().to_dict()
            order.sort(key=lambda clinic: -sizes[clinic])
    folds = deal(order, dict.fromkeys(range(count), 1 / max(1, count)), placed, sizes)
    record.folds |= {key: folds[unit] for unit, key in pairs}
    return units.map(folds).astype("Int64")


def _require_every_subset(rows: pd.DataFrame, settings: SplitSettings) -> None:
    wanted = ["train", "validation", *(["test"] if settings.test else [])]
    if empty := [subset for subset in wanted if not (rows["subset"] == subset).any()]:
        raise InputError(
            f"The split by {settings.by} leaves no {empty[0]} cases, among "
            f"{rows['group'].nunique()} patients at {rows['clinic'].nunique()} clinics. Cases that "
            "an earlier run or a `split` column has placed stay there. Add data, or set `test: 0` "
            "and `evidence: out_of_fold`."
        )


def _remember(rows: pd.DataFrame, record: Ledger, traces: dict[str, Trace]) -> None:
    record.traces = {
        key: old._replace(present=False) for key, old in record.traces.items()
    } | traces
    for keys, subset, reason in rows[["keys", "subset", "reason"]].itertuples(index=False):
        for key in keys:
            if not isinstance(reason, str):
                record.subsets[key] = subset
            elif reason == LINKED_TO_TRAINING and record.subsets.get(key) not in _DEVELOPMENT:
                record.subsets[key] = RETIRED
