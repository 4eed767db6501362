"""Joining one annotation's files to their images."""

import json
import posixpath
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from clinigate.data_contracts import formats
from clinigate.data_contracts.contract import Contract, Source
from clinigate.data_contracts.findings import Fault, some
from clinigate.data_contracts.manifest import Annotation, matching
from clinigate.data_contracts.mask_checks import mask_cells
from clinigate.data_contracts.measures import measure_mask
from clinigate.data_contracts.names import Finder, below, tidy
from clinigate.data_contracts.rows import locate, picture_files
from clinigate.data_contracts.scan import Facts, Scanner
from clinigate.data_contracts.shape_checks import shape_cells
from clinigate.errors import InputError


@dataclass(frozen=True)
class Attached:
    annotation: Annotation
    columns: pd.DataFrame  # the annotation's own, and its measured `_area` and `_count`
    files: dict[str, str]  # the image of each file that annotates just one
    faults: list[Fault]


@dataclass(frozen=True)
class Dataset:
    """What has been read before the annotations."""

    root: Path
    contract: Contract
    files: list[str]
    finder: Finder
    table: pd.DataFrame
    photos: dict[str, Facts]  # those that can be read


@dataclass(frozen=True)
class _Entry:
    images: list[str]  # that it may be for
    file: str | None  # its own, unless it shares one with other images
    name: str
    content: Any  # a mask's facts, a LabelledImage, or the error as text


def attach(name: str, dataset: Dataset, scanner: Scanner) -> Attached:
    source = dataset.contract.annotations[name]
    for path in source.path:
        if not below(dataset.files, [path]):
            raise InputError(f"The annotation {name}: {dataset.root} has no file at {path}.")
    entries = _masks(source, dataset, scanner) if source.is_pictures else _shapes(source, dataset)
    wanted = dataset.table.index[matching(dataset.table, source.where)]
    faults: list[Fault] = []
    claims = _claims(entries, faults)
    usable, turns = {}, {}
    for image in filter(dataset.photos.__contains__, wanted):
        found = claims.get(image, [])
        if not found and source.format == "yolo" and not source.partial:
            found = [_Entry([image], None, image, formats.LabelledImage(image))]  # YOLO's custom
        turn = _turn(name, image, found, dataset.photos[image], faults)
        if turn:
            usable[image], turns[image] = found[0], turn
        elif not found and not source.partial:
            faults.append(Fault("missing-annotation", f"no {name}", image))
    contents = {image: entry.content for image, entry in usable.items()}
    files = {image: entry.file for image, entry in usable.items()}
    if source.is_pictures:
        annotation, rows, more = mask_cells(name, source, contents, files, turns)
    else:
        annotation, rows, more = shape_cells(source, contents, files, turns, dataset.photos)
    cells = [(json.dumps(cell, ensure_ascii=False), *rest) for cell, *rest in rows.values()]
    types = {name: "str", f"{name}_area": "float", f"{name}_count": "float"}
    columns = pd.DataFrame(cells, list(rows), list(types)).astype(types)
    owners = {e.file: image for image, found in claims.items() for e in found if e.file}
    return Attached(annotation, columns, owners, faults + more)


def _masks(source: Source, dataset: Dataset, scanner: Scanner) -> list[_Entry]:
    if source.column:
        finder, folder = Finder(dataset.files), posixpath.dirname(dataset.contract.table or "")
        named = [
            (file, [image])
            for image, cell in dataset.table[source.column].dropna().items()
            for file in locate(cell.strip(), dataset.root, folder, finder) or [tidy(cell)]
        ]
    else:
        named = [
            (file, dataset.finder.annotated(_without_suffix(file, source.suffix)))
            for file in picture_files(source, dataset.files)
        ]
    facts = scanner.scan(dataset.root, [file for file, _ in named], measure_mask)
    return [_Entry(images, f, f, facts[f].get("error") or facts[f]) for f, images in named]


def _without_suffix(file: str, suffix: str) -> str:
    base = file.rpartition(".")[0]
    return base[: len(base) - len(suffix)] if base.lower().endswith(suffix.lower()) else base


def _shapes(source: Source, dataset: Dataset) -> list[_Entry]:
    root, entries = dataset.root, []
    files = formats.files_of(source.format, below(dataset.files, source.path))
    if source.format in ("coco", "cvat"):
        for file in files:
            for image in formats.read_labelled(source.format, root / file):
                found = dataset.finder.annotated(f"{posixpath.dirname(file) or '.'}/{image.name}")
                entries.append(_Entry(found, None, image.name, image))
        return entries
    names = formats.yolo_names(root / files[0]) if files and source.format == "yolo" else []
    for file in files:
        found = dataset.finder.annotated(file.rpartition(".")[0])
        if not found and formats.format_of(root / file) != source.format:
            continue
        try:
            content: Any = formats.read_labelled(source.format, root / file, names)[0]
        except InputError as error:
            content = str(error).removeprefix(f"{root / file} ")
        entries.append(_Entry(found, file, file, content))
    return entries


def _claims(entries: list[_Entry], faults: list[Fault]) -> dict[str, list[_Entry]]:
    claims = defaultdict(list)
    for entry in entries:
        if not entry.images:
            faults.append(Fault("missing-image", "an annotation is for no image", file=entry.name))
        for image in entry.images:
            claims[image].append(entry)
    return claims


def _turn(name: str, image: str, found: list[_Entry], photo: Facts, faults: list[Fault]) -> int:
    """The EXIF orientation that sets the annotation upright, or 0 if it cannot be used."""
    if not found:
        return 0
    entry = found[0]
    if len(found) > 1 or len(entry.images) > 1:
        rivals = some([other.name for other in found] if len(found) > 1 else entry.images)
        faults.append(Fault("ambiguous-annotation", f"{name}: {rivals}", image, entry.file))
        return 0
    if isinstance(entry.content, str):
        faults.append(Fault("unreadable-annotation", entry.content, image, entry.file))
        return 0
    content, upright = entry.content, (photo["width"], photo["height"])
    size = (content["width"], content["height"]) if isinstance(content, dict) else content.size
    sideways = photo["orientation"] >= 5 and upright[0] != upright[1]
    if size in (upright, None, (1, 1)):
        if photo["orientation"] > 1 and not (sideways and size == upright):
            faults.append(Fault("rotated-photo", image=image))
        return 1
    if sideways and size == upright[::-1]:
        return photo["orientation"]
    detail = "{}×{}, but the image is {}×{}".format(*size, *upright)
    faults.append(Fault("annotation-size", detail, image, entry.file))
    return 0
