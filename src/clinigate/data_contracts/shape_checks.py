"""Boxes and outlines: their classes, and their geometry in the upright image."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from clinigate.data_contracts.contract import Source
from clinigate.data_contracts.findings import Fault
from clinigate.data_contracts.formats import LabelledImage, Shape
from clinigate.data_contracts.manifest import Annotation
from clinigate.data_contracts.mask_checks import Cells
from clinigate.data_contracts.masks import Rle, decode_rle, encode_rle, outline_rle, turned
from clinigate.data_contracts.scan import Facts
from clinigate.data_contracts.values import one_spelling, spelling_key

_ROUNDING = 1.5  # pixels that a box may overhang unreported: VOC counts from 1, and tools round


def shape_cells(
    source: Source,
    images: Mapping[str, LabelledImage],
    files: Mapping[str, str | None],
    turns: Mapping[str, int],
    photos: Mapping[str, Facts],
) -> tuple[Annotation, Cells, list[Fault]]:
    shapes = [shape for labelled in images.values() for shape in labelled.shapes]
    names = _class_names(source, [shape.label for shape in shapes])
    cells: Cells = {}
    faults = []
    for image, labelled in images.items():
        size = photos[image]["width"], photos[image]["height"]
        kept = []
        faults += [Fault("pre-label", "", image, files[image])] if labelled.draft else []
        for shape in labelled.shapes:
            if shape.label not in names:
                faults.append(Fault("unknown-class", repr(shape.label), image, files[image]))
            elif names[shape.label]:
                entry, code, detail = _placed(shape, labelled.size or size, size, turns[image])
                kept += [{"label": names[shape.label], **entry}] if entry else []
                faults += [Fault(code, detail, image, files[image])] if code else []
        area = sum((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (entry["box"] for entry in kept))
        cells[image] = {"shapes": kept}, round(area / (size[0] * size[1]), 6), len(kept)
    classes = tuple(source.classes or sorted(set(filter(None, names.values()))))
    outlined = any(shape.outline for shape in shapes)
    return Annotation("instances" if outlined else "boxes", classes), cells, faults


def _class_names(source: Source, labels: list[str]) -> dict[str, str | None]:
    """The class of each stored name: None if it is dropped, and absent if it is not allowed."""
    declared = {name: name for name in source.classes or []} | source.map
    by_key = {spelling_key(stored): name for stored, name in declared.items()}
    merged = dict(zip(labels, one_spelling(pd.Series(labels, dtype="str")), strict=True))
    names = {label: by_key.get(spelling_key(label), usual) for label, usual in merged.items()}
    allowed = [None, *(source.classes or names.values())]
    return {label: name for label, name in names.items() if name in allowed}


def _placed(
    shape: Shape, stated: tuple[int, int], size: tuple[int, int], turn: int
) -> tuple[dict[str, Any] | None, str | None, str]:
    """A shape in upright pixels, if it can be used, and the code and detail of any fault."""
    width, height = size if turn == 1 else size[::-1]
    scale = [width / stated[0], height / stated[1]]
    drawn = [side * factor for side, factor in zip(shape.box, scale * 2, strict=True)]
    box = [min(max(side, 0), end) for side, end in zip(drawn, [width, height] * 2, strict=True)]
    detail = "{} from ({:g}, {:g}) to ({:g}, {:g})".format(shape.label, *drawn)
    if box[2] <= box[0] or box[3] <= box[1]:
        return None, "bad-box", detail
    overhangs = max(abs(a - b) for a, b in zip(box, drawn, strict=True)) > _ROUNDING
    entry: dict[str, Any] = {"box": [round(side, 3) for side in _turned(box, width, height, turn)]}
    if shape.outline:
        rle = _rle(shape.outline, scale, width, height)
        if not rle:
            return None, "unreadable-annotation", f"the outline of {detail} does not fit the image"
        entry["rle"] = rle if turn == 1 else encode_rle(turned(decode_rle(rle).view("u1"), turn))
    if shape.crowd:
        entry["crowd"] = True
    return entry, "box-past-edge" if overhangs else None, detail


def _rle(
    outline: Rle | list[list[float]], scale: list[float], width: int, height: int
) -> Rle | None:
    try:
        if isinstance(outline, list):
            outline = [(np.reshape(xy, (-1, 2)) * scale).ravel().tolist() for xy in outline]
        rle = outline_rle(outline, width, height)
        return rle if list(rle["size"]) == [height, width] else None
    except (ValueError, TypeError, KeyError):
        return None


def _turned(box: list[float], width: int, height: int, orientation: int) -> list[float]:
    x1, y1, x2, y2 = box
    if orientation in (2, 3, 7, 8):
        x1, x2 = width - x2, width - x1
    if orientation in (3, 4, 6, 7):
        y1, y2 = height - y2, height - y1
    return [y1, x1, y2, x2] if orientation >= 5 else [x1, y1, x2, y2]
