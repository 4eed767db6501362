"""Inferring how a folder is laid out, as a contract that sets no limits."""

import posixpath
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from clinigate.data_contracts.contract import Contract
from clinigate.data_contracts.formats import format_of
from clinigate.data_contracts.images import is_image
from clinigate.data_contracts.layout_sources import Found, annotation_files, mask_folders
from clinigate.data_contracts.names import Finder, stem, tidy
from clinigate.data_contracts.rows import SUBSETS, photo_files
from clinigate.data_contracts.tables import TABLE_SUFFIXES, read_table
from clinigate.data_contracts.values import labels
from clinigate.errors import InputError

# The headers that stand for each column, likeliest first.
_ROLES = {
    "patient_id": [
        r"(patient|subject|participant|person|pat|pt)_?(id|no|nr|number|code)",
        r"patient|subject|participant|person|pid|mrn|患者_?id|患者编号",
        r"case_?id",
    ],
    "clinic": [r"(clinic|site|hospital|cent(er|re)|institution)(_?(id|name|code))?", "location"],
    "sex": [r"(patient_?)?(sex|gender)"],
    "age": [r"(patient_?)?age(_years)?"],
    "taken_at": [r"((study|visit|exam|photo|image|capture)_?)?(date|datetime|timestamp)"],
    "split": [r"subset|set|partition"],
}
_IMAGE = r"(image|img|photo|picture|file)s?_?(name|path|file|id)?|path|name"
_LABEL = r"(\w+_)?(labels?|class|finding|diagnosis|dx|target|category|disease|outcome|grade)(_\w+)?"
_MASK = r"(\w+_)?(mask|segmentation)(_\w+)?"
_PATIENT_FOLDER = r"(patient|subject|sub|case|person|pt|pat|p|id)[-_ ]?\d+|\d{3,}"
_VISIT_FOLDER = r"(visit|session)[\W_\d].*|\d{4}[-_.]\d\d[-_.]\d\d"
_CLINIC_FOLDER = r"(clinic|site|hospital|cent(er|re))[\W_\d].*"


def root_of(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    return path if path.is_dir() else path.parent


def infer_contract(path: Path, files: list[str]) -> Contract:
    """`path` is a folder, or a table or annotation file in one; `files` are that folder's."""
    root = root_of(path)
    if path.is_file() and is_image(path.name):
        raise InputError(f"{path} is one image. Give its folder, or a table that lists images.")
    named = path.name if path.is_file() else None
    is_table = named is not None and format_of(path) is None
    sources = mask_folders(root, list(filter(is_image, files)))
    photos = photo_files(Contract.model_validate({"annotations": _named(sources)}), files)
    sources += annotation_files(root, [named] if named and not is_table else files, photos)
    settings: dict[str, Any] = {"columns": {}}
    tables = [str(named)] if is_table else _table_files(files, photos)
    if found := _best_table(root, tables, Finder(photos), required=is_table):
        settings["table"], table, image = found
        settings["columns"] = infer_columns(table, image)
        photos = _with_mask_columns(table, image, sources, photos)
    settings["folders"] = _folder_levels(photos, settings["columns"])
    if "label" in settings["folders"]:
        settings["columns"]["label"] = {"type": "label"}
    settings["annotations"] = _named(sources, photos, set(settings["columns"]))
    return Contract.model_validate(settings)


def image_column(table: pd.DataFrame, finder: Finder) -> tuple[float, str]:
    """The column that names the images, after the number of images that it is seen to name."""

    def score(name: str) -> tuple[float, bool, str]:
        cells = table[name].dropna().drop_duplicates()
        sample = cells.iloc[:: max(1, len(cells) // 200)]
        found = sum(len(finder.listed(cell)) == 1 for cell in sample) / max(1, len(sample))
        titled = bool(re.fullmatch(_IMAGE, name))
        files = titled and any(map(is_image, sample))
        # A column of counts or ages can match numbered files by chance.
        plausible = files or (len(cells) > 0.9 * len(table) and found > (0 if titled else 0.5))
        return (found * len(cells) + files if plausible else 0), titled, name

    scores = (score(name) for name in table if not re.fullmatch(_MASK, name))
    count, _, name = max(scores, default=(0, False, ""))
    return count, name


def infer_columns(table: pd.DataFrame, image: str) -> dict[str, dict[str, str]]:
    """The contract's entries for the columns that are recognised by their headers."""
    columns: dict[str, dict[str, str]] = {} if image == "image" else {"image": {"from": image}}
    for role, patterns in _ROLES.items():
        names = [name for p in (role, *patterns) for name in table if re.fullmatch(p, name)]
        names = [name for name in names if table[name].notna().any()]
        if role == "split":
            names = [
                name
                for name in names
                if table[name].dropna().str.lower().isin(SUBSETS).mean() > 0.5
            ]
        if names:
            columns[role] = {} if names[0] == role else {"from": names[0]}
    taken = {image, *columns, *(entry.get("from") for entry in columns.values())}
    few = [
        name
        for name in table
        if name not in taken and name not in ("modality", "fold") and not re.fullmatch(_MASK, name)
        if 0 < labels(table[name]).nunique() <= max(10, min(50, len(table) // 3))
    ]
    titled = [name for name in few if re.fullmatch(_LABEL, name)]
    only = few if len(few) == 1 and few[0] != "mm_per_pixel" else []
    return columns | {name: {"type": "label"} for name in titled or only}


def _table_files(files: list[str], photos: list[str]) -> list[str]:
    stems = set(map(stem, photos))
    tables = [
        name
        for name in files
        if name.lower().endswith((*TABLE_SUFFIXES, ".xls", ".ods"))
        and stem(name.rpartition(".")[0]) not in stems
    ]
    return sorted(tables, key=lambda name: (name.count("/"), name.endswith(".txt")))[:20]


def _best_table(
    root: Path, files: list[str], finder: Finder, *, required: bool
) -> tuple[str, pd.DataFrame, str] | None:
    """The table that lists the images. One that cannot be used must not be passed over."""
    ranked, errors = [], []
    for file in files:
        is_manifest = required or stem(file).startswith("manifest.")
        try:
            table = read_table(root / file)
            if table.empty:
                raise InputError(f"{root / file} has a header and no rows.")
            count, column = image_column(table, finder)
            if not count and (is_manifest or "patient_id" in table):
                raise InputError(
                    f"{root / file} has no column that names the images, only: "
                    f"{', '.join(table.columns)}. Add a column `image` with each file's path."
                )
        except InputError as error:
            if is_manifest:
                raise
            errors += [] if file.lower().endswith(".txt") else [error]
            continue
        if count and (is_manifest or table.shape[1] > 1):
            has_patients = "patient_id" in infer_columns(table, column)
            ranked.append(((is_manifest, has_patients, count), (file, table, column)))
    if errors and not ranked:
        raise errors[0]
    if not ranked:
        return None
    (is_manifest, *_), (file, table, column) = max(ranked, key=lambda entry: entry[0])
    for _, (other, rows, _) in [] if is_manifest else ranked:
        if list(rows) == list(table) and rows[column].isin(table[column]).mean() < 0.5:
            raise InputError(
                f"{root} lists its images in both {file} and {other}. Join them in manifest.csv, "
                "with a column `split` if they are the training and the test set; or give that "
                "name to the one that is to be read."
            )
    return file, table, column


def _with_mask_columns(
    table: pd.DataFrame, image: str, sources: list[Found], photos: list[str]
) -> list[str]:
    """Take the masks that the table names, in place of their folders. Return the listed photos."""
    for name in table:
        cells = table[name].dropna()
        if re.fullmatch(_MASK, name) and len(cells) and cells.map(is_image).all():
            folders = {posixpath.dirname(tidy(cell)) or "." for cell in cells}
            same = [s for s in sources if s.entry["format"] in ("masks", "instances")]
            same = [s for s in same if folders & {*s.entry["path"], "."}]
            form = same[0].entry["format"] if same else "masks"
            sources[:] = [source for source in sources if source not in same]
            sources.append(Found(name, {"format": form, "column": name}, set()))
    finder = Finder(photos)
    return [photo for cell in table[image].dropna() for photo in finder.listed(cell)[:1]]


def _named(
    sources: list[Found], listed: list[str] | None = None, taken: set[str] | None = None
) -> dict[str, dict[str, Any]]:
    """The sources under distinct names. Of several, each may be for just some of the images."""
    named: dict[str, dict[str, Any]] = {}
    for source in sources:
        name = source.name
        while name in named or name in (taken or ()):
            name += "_2"
        partial = (
            len(sources) > 1 and source.images and len(source.images) < 0.9 * len(listed or ())
        )
        named[name] = source.entry | ({"partial": True} if partial else {})
    return named


def _folder_levels(photos: list[str], columns: dict[str, Any]) -> list[str]:
    levels = defaultdict(set)
    for photo in photos:
        for level, folder in enumerate(photo.casefold().split("/")[:-1]):
            levels[level].add(folder)
    has_labels = any(entry.get("type") == "label" for entry in columns.values())
    roles: list[str] = []
    for names in reversed(levels.values()):
        if len(names) == 1 or all(re.fullmatch(_VISIT_FOLDER, name) for name in names):
            role = "_"
        elif len(names & set(SUBSETS)) > len(names) / 2:
            role = "split"
        elif all(re.fullmatch(_CLINIC_FOLDER, name) for name in names):
            role = "clinic"
        elif all(re.fullmatch(_PATIENT_FOLDER, name) for name in names) or (
            len(names) > max(30, len(photos) / 20) and all(re.search(r"\d", n) for n in names)
        ):
            role = "patient_id"
        else:
            role = "_" if has_labels else "label"
        roles.insert(0, "_" if role in roles or role in columns else role)
    while roles and roles[-1] == "_":
        roles.pop()
    return roles
