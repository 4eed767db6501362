"""A dataset's rows: its images, with what its table and folders say of each."""

import os
import posixpath
import re
from pathlib import Path

import pandas as pd

from clinigate.data_contracts import values
from clinigate.data_contracts.contract import Column, Contract, Source
from clinigate.data_contracts.findings import Fault, some
from clinigate.data_contracts.images import is_image
from clinigate.data_contracts.names import Finder, below, tidy
from clinigate.data_contracts.tables import header, read_table
from clinigate.errors import InputError

SUBSETS = (
    dict.fromkeys(["train", "training", "trainval", "tr"], "train")
    | dict.fromkeys(["val", "valid", "validation", "dev"], "validation")
    | dict.fromkeys(["test", "testing", "holdout", "ts"], "test")
)
MEASURED = ("sha256", "width", "height", "brightness", "sharpness", "look")
_RESERVED = (*MEASURED, "id", "group", "excluded", "subset", "earlier")
_TYPES = {"age": "number", "mm_per_pixel": "number", "taken_at": "date"}
_VERBATIM = ("patient_id", "fold")


def picture_files(source: Source, files: list[str]) -> list[str]:
    """The mask files of an annotation."""
    ending = source.suffix.lower()
    return [
        name
        for name in below(files, source.path)
        if source.is_pictures and is_image(name)
        if name.lower().endswith(ending) or name.lower().rpartition(".")[0].endswith(ending)
    ]


def photo_files(contract: Contract, files: list[str]) -> list[str]:
    masks = {name for s in contract.annotations.values() for name in picture_files(s, files)}
    pictures = filter(is_image, below(files, contract.images or ["."]))
    return [name for name in pictures if name not in masks]


def read_rows(
    root: Path, contract: Contract, photos: list[str]
) -> tuple[pd.DataFrame, list[Fault]]:
    """Typed columns, indexed by image. `_row` is the row's number in the user's table."""
    faults: list[Fault] = []
    if contract.table:
        table = _listed(root, contract, photos, faults)
    else:
        table = pd.DataFrame(index=pd.Index(photos, dtype="str"))
    for level, name in enumerate(map(header, contract.folders)):
        if name != "_" and name not in table:
            parts = [image.split("/")[:-1] for image in table.index]
            folders = [each[level] if level < len(each) else None for each in parts]
            table[name] = pd.Series(folders, table.index, dtype="str")
            faults += _misplaced(table[name], parts, level) if name == "patient_id" else []
    mask_columns = [source.column for source in contract.annotations.values()]
    taken = {*_RESERVED, *contract.annotations} - {*mask_columns}
    table = table.rename(columns={name: f"{name}_in_table" for name in taken})
    for name in table.columns.difference(["_row", *filter(None, mask_columns)]):
        table[name] = _typed(table, name, contract, faults)
    if "patient_id" not in table:
        table["patient_id"] = pd.Series(index=table.index, dtype="str")
    elif contract.patient_ids == "per_clinic":
        if "clinic" not in table:
            raise InputError("The contract has `patient_ids: per_clinic`, but no `clinic` column.")
        table["patient_id"] = table["clinic"] + "/" + table["patient_id"]
    return table.rename(columns={"fold": "given_fold"}).rename_axis("id").sort_index(), faults


def _misplaced(patients: pd.Series, parts: list[list[str]], level: int) -> list[Fault]:
    """A folder slipped in above the patients', as in `2025/patient6`, would be one patient."""
    shapes = [[re.sub(r"\d", "0", name.casefold()) for name in each[level:]] for each in parts]
    least = min(filter(None, map(len, shapes)), default=0)
    usual = {each[0] for each in shapes if each and len(each) == least}
    return [
        Fault("misplaced-patient", f"{patient!r} is read as the patient", str(image))
        for (image, patient), each in zip(patients.items(), shapes, strict=True)
        if each and each[0] not in usual and usual.intersection(each[1:])
    ]


def locate(cell: str, root: Path, folder: str, finder: Finder) -> list[str]:
    """The files that a cell of the table in `folder` can mean, relative to `root`."""
    for name in (tidy(posixpath.join(folder, tidy(cell))), tidy(cell)):
        if name in finder.images:
            return [name]
    found = finder.listed(cell)
    path = root / folder / tidy(cell)
    if len(found) != 1 and os.path.isfile(path):  # noqa: PTH113 (False for a name too long)
        return [tidy(os.path.relpath(path, root))]
    return found


def _listed(root: Path, contract: Contract, photos: list[str], faults: list[Fault]) -> pd.DataFrame:
    file = str(contract.table)
    table = read_table(root / file, trim=False)
    sources = {name: c.source for name, c in contract.columns.items() if c.source}
    wanted = [sources.get("image", "image"), *sources.values()]
    wanted += [source.column for source in contract.annotations.values() if source.column]
    if absent := [name for name in wanted if name not in table]:
        raise InputError(
            f"{root / file} has no column {absent[0]!r}, only: {', '.join(table.columns)}. "
            "Name it in the contract, as in `columns: {image: {from: photo}}`."
        )
    renamed = {name: table[source] for name, source in sources.items()}
    table = table.drop(columns=list(sources.values())).assign(**renamed)
    finder, folder = Finder(photos), posixpath.dirname(tidy(file))
    images = []
    for row, cell in table.pop("image").str.strip().fillna("").items():
        found = locate(cell, root, folder, finder) if cell else []
        images.append(found[0] if len(found) == 1 else tidy(cell or f"(row {row})"))
        if len(found) != 1:
            cause = f"could be any of {some(found)}" if found else "names no file"
            faults.append(Fault("missing-image", f"row {row} of {file} {cause}", images[-1]))
    table = table[~table.assign(image=images).duplicated()].assign(
        _row=lambda kept: kept.index, id=pd.Series(images, table.index, dtype="str")
    )
    for image, rows in table[table["id"].duplicated(keep=False)].groupby("id")["_row"]:
        faults.append(Fault("repeated-row", f"rows {some(list(map(str, rows)))}", str(image)))
    used = set(images)
    for source in contract.annotations.values():
        for cell in table[source.column].dropna() if source.column else []:
            used.update(locate(cell.strip(), root, folder, finder))
    faults += [Fault("not-in-table", image=image) for image in photos if image not in used]
    return table.drop_duplicates("id").set_index("id")


def _typed(table: pd.DataFrame, name: str, contract: Contract, faults: list[Fault]) -> pd.Series:
    column = contract.columns.get(name, Column())
    is_label = name in contract.label_columns
    kind = column.type or _TYPES.get(name) or ("number" if column.bounded else None)
    kind = "label" if is_label else "date" if column.format else kind
    text = table[name].str.strip()
    if name in _VERBATIM:
        return values.identifiers(text)
    mapping = (
        (SUBSETS if name == "split" else {}) | {v: v for v in column.values or []} | column.map
    )
    by_key = {values.spelling_key(old): new for old, new in mapping.items()}
    keys = text.map({cell: values.spelling_key(cell) for cell in text.dropna().unique()})
    mapped = keys.isin(by_key)
    text = text.mask(mapped, keys.map(by_key).astype("str"))
    if kind in (None, "number", "date") and name != "clinic" and not name.endswith("_id"):
        parsed = _parsed(text, table.get("_row"), kind, column, contract, faults)
        if parsed is not None:
            return parsed
    merged = (
        values.one_spelling(text) if name == "clinic" else values.labels(text, mapping.values())
    )
    if is_label:
        faults += _unlabelled(table, name, merged)
    if is_label or name == "clinic":
        faults += _respelt(name, table[name][~mapped], merged[~mapped])
    return merged


def _parsed(
    text: pd.Series,
    rows: pd.Series | None,
    kind: str | None,
    column: Column,
    contract: Contract,
    faults: list[Fault],
) -> pd.Series | None:
    """Numbers or dates. None for an undeclared column that is not clearly a measurement."""
    cells = text if rows is None else text.set_axis(rows)
    try:
        if kind == "date":
            parsed = values.dates(cells, source=contract.table, form=column.format)
        else:
            parsed = values.numbers(cells, source=contract.table)
    except InputError as error:
        if kind is None:
            return None
        faults.append(
            Fault("bad-value", str(error).removeprefix(f"{contract.table}, "), file=contract.table)
        )
        return pd.Series(index=text.index, dtype="datetime64[us]" if kind == "date" else float)
    if kind is None:
        few_codes = parsed.nunique() <= 10 and (parsed.dropna() % 1 == 0).all()
        if few_codes or text.str.match(r"0\d").any():
            return None
    return parsed.set_axis(text.index)


def _unlabelled(table: pd.DataFrame, name: str, labels: pd.Series) -> list[Fault]:
    """The rows without a label, in the modalities that have that label at all."""
    modalities = table.get("modality", pd.Series("", table.index)).fillna("")
    lacking = labels.isna() & labels.notna().groupby(modalities).transform("any")
    typed = table.loc[lacking, name].str.strip().map(repr).replace("nan", "blank")
    counts = typed.value_counts()
    return [
        Fault("unlabelled", f"{name} is {cell} in {counts[cell]} of the rows", str(image))
        for image, cell in typed.items()
    ]


def _respelt(name: str, typed: pd.Series, merged: pd.Series) -> list[Fault]:
    changed = pd.DataFrame({"typed": typed, "merged": merged}).dropna().drop_duplicates()
    return [
        Fault("spellings", f"{name} {old!r} is read as {new!r}")
        for old, new in changed.sort_values("typed").itertuples(index=False)
        if old != new
    ]
