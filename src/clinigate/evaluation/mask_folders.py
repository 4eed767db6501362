"""Folders of masks, true or predicted by anyone. Bare values stand for classes."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from clinigate.data_contracts.images import find_files, is_image, opened
from clinigate.data_contracts.manifest import Annotation, Manifest
from clinigate.data_contracts.masks import distinct, legend_of, read_mask, read_values, value_name
from clinigate.errors import InputError
from clinigate.evaluation.answers import Answers, MaskAnswer
from clinigate.evaluation.pixels import to_levels
from clinigate.evaluation.scoring import DEFAULT_THRESHOLD

_FOREGROUND = "foreground"
_MOST_CLASSES = 24  # masks with more values number their objects, or hold probabilities


def mask_truth(folder: Path, files: list[str], target: str, classes: Sequence[str]) -> Manifest:
    """`classes` name the values 1, 2, … or, if they are as many, the values in order."""
    legend = legend_of(distinct(read_values(folder / name)) for name in files)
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
    return Manifest(folder, table, {target: annotation})


def mask_answers(folder: Path, truth: Annotation, threshold: float | None) -> Answers:
    """Masks, or one class's probabilities: `.npy` files, or grey pictures given a threshold."""
    files = [name for name in find_files(folder) if is_image(name) or name.endswith(".npy")]
    if not files:
        raise InputError(f"{folder} holds no masks, and no predictions of `clinigate predict`.")
    ids = pd.Index([name.removesuffix(".npy") for name in files], dtype="str")

    def probable(at: int) -> MaskAnswer:
        probabilities = _probabilities(folder / files[at])
        return MaskAnswer((probabilities >= cut).view(np.uint8), to_levels(probabilities)[None])

    def numbered(at: int) -> MaskAnswer:
        numbers = read_values(folder / files[at])
        return MaskAnswer((numbers > 0).view(np.uint8), objects=len(distinct(numbers)))

    def classed(at: int) -> MaskAnswer:
        return MaskAnswer(read_mask(folder / files[at], legend))

    if threshold is not None or files[0].endswith(".npy"):
        cut = DEFAULT_THRESHOLD if threshold is None else threshold
        return Answers(str(folder), "segmentation", (_FOREGROUND,), ids, cut, mask_of=probable)
    legend = legend_of(distinct(read_values(folder / name)) for name in files)
    classes = tuple(dict.fromkeys(_names(legend).values()))
    if len(classes) > 1 and truth.kind == "instances" and len(truth.classes) == 1:
        return Answers(str(folder), "segmentation", (_FOREGROUND,), ids, mask_of=numbered)
    if len(classes) > max(_MOST_CLASSES, len(truth.classes)):
        raise InputError(
            f"The masks in {folder} have {len(legend)} values. If they are probabilities in "
            "shades of grey, give --threshold."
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


def _names(legend: dict[int, int]) -> dict[int, str]:
    several = len(set(legend.values())) > 1
    return {value: value_name(value) if several else _FOREGROUND for value in legend}


def _probabilities(path: Path) -> np.ndarray:
    if path.suffix != ".npy":
        with opened(path) as picture:
            full = {"L": 255, "I;16": 65_535, "F": 1}.get(picture.mode)
            levels = np.asarray(picture) if full else read_values(path)
        # A hard mask among them, in 0 and 1 or in a colour, is no map of small probabilities.
        hard = levels.max() == 1 if full else len(distinct(levels)) == 1
        values = levels / (levels.max() if hard else full or 255)
    else:
        try:
            values = np.load(path).squeeze().astype(float)
        except (ValueError, EOFError) as error:
            raise InputError(f"{path} is not a NumPy array of numbers: {error}") from error
    if values.ndim != 2 or not ((values >= 0) & (values <= 1)).all():
        raise InputError(f"{path} is not a height × width array of probabilities from 0 to 1.")
    return values
