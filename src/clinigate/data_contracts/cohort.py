"""Checks on patients, copies and labels, which take many rows together."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from clinigate.data_contracts.contract import Contract, Timing
from clinigate.data_contracts.duplicates import linked
from clinigate.data_contracts.findings import Fault, some
from clinigate.data_contracts.manifest import column_of, matching
from clinigate.data_contracts.values import loose_id

_GIVEAWAY_AUROC = 0.75
_GIVEAWAY_Z = 4  # standard errors above chance: many pairs of a label and a property are tried


def groups(table: pd.DataFrame, copies: list[list[str]]) -> pd.Series:
    """Each row's group, named after its first patient, or else its first image."""
    patients = table["patient_id"].dropna()
    pairs = [(f"2{group[0]}", f"2{image}") for group in copies for image in group]
    pairs += [(f"0{patient}", f"2{image}") for image, patient in patients.items()]
    pairs += [(f"0{patient}", f"1{loose_id(patient)}") for patient in patients.unique()]
    least = linked(pairs)  # the digit keeps the three kinds of name apart, and ranks them
    return pd.Series([least.get(f"2{i}", f"2{i}")[1:] for i in table.index], table.index, "str")


def cohort_faults(table: pd.DataFrame, copies: list[list[str]], contract: Contract) -> list[Fault]:
    """The faults among the rows that are in use."""
    labels = [name for name in contract.label_columns if name in table]
    faults = [*_patients(table, contract), *_copies(table, copies, labels), *_given_split(table)]
    for rule in contract.timing:
        faults += _timing(table, rule)
    if "clinic" in table:
        faults += [Fault("missing-clinic", image=i) for i in table.index[table["clinic"].isna()]]
    for label in labels:
        faults += _giveaways(table.dropna(subset=label).drop_duplicates(["group", label]), label)
    return faults


def _conflicts(table: pd.DataFrame, by: str, column: str) -> Iterator[tuple[str, pd.Series]]:
    """The values of `column`, for each value of `by` that has more than one."""
    known = table[[by, column]].dropna()
    several = known[known.groupby(by)[column].transform("nunique") > 1]
    return ((str(key), values) for key, values in several.groupby(by)[column])


def _listing(values: pd.Series) -> str:
    return " and ".join(map(repr, sorted(map(str, values.unique()))))


def _patients(table: pd.DataFrame, contract: Contract) -> Iterator[Fault]:
    patients = table["patient_id"]
    if patients.isna().all():
        yield Fault("no-patient-ids")
        return
    yield from (Fault("missing-patient", image=image) for image in table.index[patients.isna()])
    rounded = patients[patients.str.fullmatch(r"\d[.,]\d+E\+\d+", case=False)]
    yield from (Fault("rounded-id", patient, str(image)) for image, patient in rounded.items())
    loose = table.assign(loose=patients.map(loose_id, na_action="ignore"))
    for _, ids in _conflicts(loose, "loose", "patient_id"):
        yield from (Fault("similar-ids", _listing(ids), image) for image in ids.index)
    for column in contract.one_per_patient:
        if column not in table and "one_per_patient" not in contract.model_fields_set:
            continue
        code = "patient-in-two-clinics" if column == "clinic" else "patient-conflict"
        for patient, values in _conflicts(table, "patient_id", column_of(table, column).name):
            detail = f"patient {patient} has {column} {_listing(values)}"
            yield from (Fault(code, detail, image) for image in values.index)


def _copies(table: pd.DataFrame, copies: list[list[str]], labels: list[str]) -> Iterator[Fault]:
    first = pd.Series({image: group[0] for group in copies for image in group}, dtype="str")
    table = table.assign(_copy=first)
    members = table.dropna(subset="_copy").groupby("_copy").groups
    for number, images in enumerate((each for each in members.values() if len(each) > 1), 1):
        yield from (Fault("duplicates", f"group {number}", image) for image in images)
    for column in ("patient_id", *labels):
        code = f"duplicate-{'patient' if column == 'patient_id' else 'label'}-conflict"
        for key, values in _conflicts(table, "_copy", column):
            detail = f"{column} {_listing(values)} on copies of {key}"
            yield from (Fault(code, detail, image) for image in values.index)


def _given_split(table: pd.DataFrame) -> Iterator[Fault]:
    if "split" in table:
        odd = table["split"].dropna().loc[lambda s: ~s.isin(["train", "validation", "test"])]
        for image, value in odd.items():
            yield Fault(
                "bad-value", f"split {value!r} is not train, validation or test", str(image)
            )
    for column in table.columns.intersection(["split", "given_fold"]):
        for group, sides in _conflicts(table, "group", column):
            home = min(sides, key=lambda side: (side == "test", side))
            others = tuple(sides.index[sides == home][:3])
            for image, side in sides[sides != home].items():
                detail = f"in {side}, while {some(list(others))} of {group} is in {home}"
                yield Fault("split-leak", detail, str(image), others=others)


def _timing(table: pd.DataFrame, rule: Timing) -> Iterator[Fault]:
    """Compare each image with the patient's nearest of the other modality, or their last."""
    first, second = rule.between
    dated = table[["patient_id"]].assign(at=column_of(table, "taken_at")).reset_index()
    dated = dated.assign(other=dated["id"], other_at=dated["at"]).dropna(subset="patient_id")

    def of(modality: str) -> pd.DataFrame:
        where = {"modality": [modality]} if "modality" in table else {}
        return dated[matching(table, where).to_numpy()[dated.index]].sort_values("at")

    left, right = of(first), of(second)
    both = pd.concat([left, right]).drop_duplicates("id")
    if left.empty or right.empty:
        yield Fault("timing", f"no patient has an image of {first if left.empty else second!r}")
    yield from (Fault("timing", "no taken_at", image) for image in both["id"][both["at"].isna()])
    left, right = left.dropna(), right.dropna()[["patient_id", "at", "other", "other_at"]]
    if first == second:
        pairs = left.assign(**left.groupby("patient_id")[["other", "other_at"]].shift())
    else:
        left = left[["id", "patient_id", "at"]]
        pairs = pd.merge_asof(left, right, on="at", by="patient_id", direction="nearest")
    pairs["days"] = (pairs["at"] - pairs["other_at"]).abs() / pd.Timedelta(days=1)
    longest = np.inf if rule.max_days is None else rule.max_days
    for pair in pairs[(pairs["days"] < rule.min_days) | (pairs["days"] > longest)].itertuples():
        detail = f"{pair.days:.3g} days from {pair.other}, not {rule.min_days:g} to {longest:g}"
        yield Fault("timing", detail, str(pair.id), others=(str(pair.other),))


def _giveaways(table: pd.DataFrame, label: str) -> Iterator[Fault]:
    """Guess each class from one property at a time. `table` has a row a patient and class."""
    counts = table[label].value_counts()
    classes = sorted(counts.index[(counts >= 5) & (len(table) - counts >= 5)][:10])
    if not classes:
        return
    measures = {
        "image size": table["width"] * table["height"],
        "image shape": table["width"] / table["height"],
        "brightness": table["brightness"],
        "sharpness": table["sharpness"],
    }
    bins = min(8, max(2, len(table) // 10))
    properties = {name: np.ceil(m.rank(pct=True) * bins) for name, m in measures.items()}
    properties |= {"clinic": table["clinic"].dropna()} if "clinic" in table else {}
    for name, values in properties.items():
        truths = {c: table.loc[values.index, label] == c for c in classes}
        z, auroc, best = max((*_guessed(values, truth), c) for c, truth in truths.items())
        if z > _GIVEAWAY_Z and auroc >= _GIVEAWAY_AUROC:
            detail = f"{name} alone predicts {label} {best!r} with AUROC {auroc:.2f}"
            examples = _extremes(values, truths[best]) if name == "clinic" else ""
            yield Fault("label-given-away", detail + examples)


def _guessed(values: pd.Series, truth: pd.Series) -> tuple[float, float]:
    """z and AUROC of guessing each row from the other rows that share its value."""
    positives, negatives = int(truth.sum()), int((~truth).sum())
    if not positives or not negatives:
        return 0, 0.5
    shared = truth.groupby(values)
    rate = (shared.transform("sum") - truth + truth.mean()) / shared.transform("size")
    # Rounding ties the rows of one value again, which leaving out their own label had parted.
    ranks = (rate * 5).round().rank()
    auroc = (ranks[truth].mean() - (positives + 1) / 2) / negatives
    chance_error = np.sqrt((len(truth) + 1) / (12 * positives * negatives))  # Mann and Whitney
    return (auroc - 0.5) / chance_error, auroc


def _extremes(clinics: pd.Series, truth: pd.Series) -> str:
    counts = truth.groupby(clinics).agg(["sum", "size"])
    excess = counts["sum"] - counts["size"] * truth.mean()
    ends = counts.loc[[excess.idxmax(), excess.idxmin()]].itertuples()
    return f" ({'; '.join(f'{clinic}: {n} of {size} patients' for clinic, n, size in ends)})"
