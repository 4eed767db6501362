"""Folders of masks, true or predicted by anyone. Bare values stand for classes."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from clinigate.data_contracts.images import find_files, is_image
from clinigate.data_contracts.manifest import Annotation, Manifest
from clinigate.data_contracts.masks import (
    class_indices,
    distinct,
    legend_of,
    read_values,
    value_name,
)
from clinigate.errors import InputError
from clinigate.evaluation.answers import Answers, MaskAnswer
from clinigate.evaluation.pixels import to_levels
from clinigate.evaluation.probability_maps import (
    hold_probabilities,
    is_array,
    read_array,
    read_probabilities,
)
from clinigate.evaluation.scoring import DEFAULT_THRESHOLD

_FOREGROUND = "foreground"
_MOST_CLASSES = 24  # masks with more values number their objects, or hold probabilities
_MOST_PATCHES = 5


def mask_truth(folder: Path, files: list[str], target: str, classes: Sequence[str]) -> Manifest:
    """`classes` name the values 1, 2, … or, if they are as many, the values in order."""
    each = [distinct(read_values(folder / name)) for name in files]
    legend = legend_of(each)
    names = _names(legend)
    if len(legend) > _MOST_CLASSES or (len(classes) == 1 and len(set(names.values())) > 1):
        cells = [{"instances": name} for name in files]
        annotation = Annotation("instances", (_FOREGROUND,))
    else:
        if max(legend, default=0) <= len(classes):
            names = {value: classes[value - 1] for value in legend}
        elif len(set(legend.values())) == len(classes):
            names = {value: classes[index - 1] for value, index in legend.items()}
        cells = [{"mask": name, "legend": names} for name in files]  # type: ignore[dict-item]
        annotation = Annotation("mask", tuple(dict.fromkeys(names.values())))
    table = pd.DataFrame({target: list(map(json.dumps, cells))}, pd.Index(files, dtype="str"))
    notes = tuple(_doubts(each)) if len(annotation.classes) > max(len(classes), 1) else ()
    return Manifest(folder, table, {target: annotation}, notes=notes)


def _doubts(each: list[list[int]]) -> Iterator[str]:
    """Other readings of true masks' values."""
    *others, last = sorted(set(chain(*each)))
    if last == 255 and others[-1] <= _MOST_CLASSES:
        yield "The true masks' 255 counts as a class. If it marks pixels to ignore, set them to 0."
    if len(set(map(len, each))) > 3 and all(v == list(range(1, len(v) + 1)) for v in each):
        yield (
            f"The true masks' values 1 to {last} count as classes. If they number objects, give "
            "the truth as a dataset's folder, with these masks in `instances/`."
        )


def mask_answers(folder: Path, truth: Annotation, threshold: float | None) -> Answers:
    """Masks, or one class's probabilities: arrays of floats, or grey pictures given a threshold."""
    files = _files(folder)
    paths = [folder / name for name in files]
    ids = pd.Index([name[:-4] if is_array(name) else name for name in files], dtype="str")

    def probable(at: int) -> MaskAnswer:
        probabilities = read_probabilities(paths[at])
        return MaskAnswer((probabilities >= cut).view(np.uint8), to_levels(probabilities)[None])

    def numbered(at: int) -> MaskAnswer:
        numbers = _values(paths[at])
        return MaskAnswer((numbers > 0).view(np.uint8), objects=len(distinct(numbers)))

    def classed(at: int) -> MaskAnswer:
        return MaskAnswer(class_indices(_values(paths[at]), legend, paths[at]))

    if hold_probabilities(paths, pictures_may=threshold is not None):
        if len(truth.classes) > 1:
            raise InputError(
                f"The truth has several classes, and {folder} is read as the probabilities of "
                "one. Give masks of whole numbers, and no --threshold."
            )
        cut = DEFAULT_THRESHOLD if threshold is None else threshold
        return Answers(str(folder), "segmentation", (_FOREGROUND,), ids, cut, mask_of=probable)
    each = [distinct(_values(path)) for path in paths]
    legend = legend_of(each)
    classes = tuple(dict.fromkeys(_names(legend).values()))
    counts = len(classes) > 1 and truth.kind == "instances" and len(truth.classes) == 1
    if counts and _numbers_objects(_values(paths[each.index(max(each, key=len))])):
        return Answers(str(folder), "segmentation", (_FOREGROUND,), ids, mask_of=numbered)
    if len(classes) > (1 if len(truth.classes) == 1 else max(_MOST_CLASSES, len(truth.classes))):
        rarest = Counter(chain(*each)).most_common()[-1][0]
        holder = next(name for name, values in zip(files, each, strict=True) if rarest in values)
        raise InputError(
            f"The masks in {folder} have {len(legend)} values, such as {value_name(rarest)} in "
            f"{holder}, which is more than the truth has classes. If they are probabilities, give "
            "grey pictures and --threshold, or arrays of floats."
        )
    if len(truth.classes) > 1:  # even a lone value is then a class, and not the foreground
        by_place = not all(name.isdecimal() or name[0] == "#" for name in truth.classes)
        legend = {value: index for index, value in enumerate(legend, 1)}
        classes = tuple(
            truth.classes[value - 1]
            if by_place and value <= len(truth.classes)
            else value_name(value)
            for value in legend
        )
    return Answers(str(folder), "segmentation", classes, ids, mask_of=classed)


def _files(folder: Path) -> list[str]:
    names = find_files(folder)
    pictures, arrays = list(filter(is_image, names)), list(filter(is_array, names))
    if not pictures and not arrays:
        raise InputError(f"{folder} holds no masks, and no predictions of `clinigate predict`.")
    if pictures and arrays:
        raise InputError(
            f"{folder} holds both pictures ({pictures[0]}) and arrays ({arrays[0]}). "
            "Give a folder of the one kind that is to be scored."
        )
    return pictures or arrays


def _values(path: Path) -> np.ndarray:
    return read_array(path).astype(np.int32) if is_array(path.name) else read_values(path)


def _numbers_objects(values: np.ndarray) -> bool:
    """An object's number covers one patch or a few, and a shade of grey covers very many."""
    from skimage.measure import label

    return label(values).max() <= _MOST_PATCHES * len(distinct(values))


def _names(legend: dict[int, int]) -> dict[int, str]:
    several = len(set(legend.values())) > 1
    return {value: value_name(value) if several else _FOREGROUND for value in legend}
