"""The truth for `evaluate`, from a table, masks, annotations or a dataset, as a manifest."""

import json
import logging
from dataclasses import replace
from math import inf
from pathlib import Path

import pandas as pd

from clinigate.data_contracts.check import check
from clinigate.data_contracts.findings import some
from clinigate.data_contracts.formats import LabelledImage, format_of, read_labelled
from clinigate.data_contracts.images import find_files, is_image
from clinigate.data_contracts.layout import infer_contract
from clinigate.data_contracts.layout_sources import annotation_files, mask_folders
from clinigate.data_contracts.manifest import Annotation, Manifest
from clinigate.data_contracts.masks import outline_rle
from clinigate.data_contracts.rows import photo_files, read_rows
from clinigate.data_contracts.tables import header
from clinigate.errors import InputError
from clinigate.evaluation.answers import Answers
from clinigate.evaluation.mask_folders import mask_truth

TARGET = "truth"


def folder_labels(folder: Path) -> pd.DataFrame:
    """A row for each image of class folders, or of a folder with a table. No image is opened."""
    files = find_files(folder)
    contract = infer_contract(folder, files)
    rows, _ = read_rows(folder, contract, photo_files(contract, files))
    return rows.drop(columns="_row", errors="ignore").reset_index()


def annotated(
    path: Path, target: str | None, *, outlines: bool, model: Answers | None
) -> tuple[Manifest, str]:
    """Masks or objects. A `model` that names its classes lends the names to bare mask values."""
    files = find_files(path) if path.is_dir() else []
    pictures = list(filter(is_image, files))
    if pictures and (mask_folders(path, pictures) or annotation_files(path, files, pictures)):
        return _dataset(path, target, model)
    if pictures:
        return mask_truth(path, pictures, TARGET, model.classes if model else ()), TARGET
    candidates = [path / name for name in files] if path.is_dir() else [path]
    form = next(filter(None, map(format_of, candidates)), "")
    if form in ("", "yolo"):
        raise InputError(
            f"{path} holds no pictures of masks, and no COCO, VOC, CVAT or LabelMe annotations. "
            "For YOLO labels, give the folder that holds the images too."
        )
    return _shapes(read_labelled(form, path), path, outlines=outlines), TARGET


def _shapes(images: list[LabelledImage], source: Path, *, outlines: bool) -> Manifest:
    shapes = [shape for image in images for shape in image.shapes]
    outlined = any(shape.outline for shape in shapes)
    rows = []
    for image in images:
        if outlines and outlined and not image.size:
            raise InputError(f"{source} does not give the width and height of {image.name}.")
        width, height = image.size or (0, 0)
        cell = [
            {"label": s.label, "box": s.box, "crowd": s.crowd}
            | ({"rle": outline_rle(s.outline, width, height)} if outlines and s.outline else {})
            for s in image.shapes
        ]
        rows.append((image.name, json.dumps({"shapes": cell}), width, height))
    table = pd.DataFrame(rows, columns=["id", TARGET, "width", "height"]).set_index("id")
    if table.index.has_duplicates:
        raise InputError(
            f"{source} lists {some(list(table.index[table.index.duplicated()]))} twice."
        )
    notes = []
    if odd := [image.name for image in images if _has_odd_box(image)]:
        notes = [f"{len(odd)} images have a true box of no size or outside the frame. It counts."]
        # The names go to standard error alone, since a result may be shared.
        logging.getLogger(__name__).warning("%s: %s See %s.", source, notes[0], some(odd))
    names = tuple(sorted({shape.label for shape in shapes}))
    annotation = Annotation("instances" if outlined else "boxes", names)
    return Manifest(source.parent, table.sort_index(), {TARGET: annotation}, notes=tuple(notes))


def _has_odd_box(image: LabelledImage) -> bool:
    width, height = image.size or (inf, inf)
    boxes = (shape.box for shape in image.shapes)
    return not all(
        max(x1, 0) < min(x2, width) and max(y1, 0) < min(y2, height) for x1, y1, x2, y2 in boxes
    )


def _dataset(path: Path, target: str | None, model: Answers | None) -> tuple[Manifest, str]:
    manifest = check(path).manifest
    known = manifest.annotations
    named = [name for name in known if model and set(known[name].classes) == set(model.classes)]
    chosen = [header(target)] if target else named or list(known)
    if len(chosen) != 1 or chosen[0] not in known:
        raise InputError(f"Say with --target which annotation of {path}: {', '.join(known)}.")
    table = manifest.table
    if len(unusable := table.index[table["excluded"].notna()]):
        raise InputError(
            f"{path} has images that cannot be used: {some(list(unusable))}. "
            "`clinigate check` says why."
        )
    return replace(manifest, table=table[table[chosen[0]].notna()]), chosen[0]
