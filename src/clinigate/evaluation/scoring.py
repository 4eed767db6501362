"""Predictions set against the truth, as a scorer that can measure any cohort of the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from clinigate.data_contracts.findings import some
from clinigate.data_contracts.manifest import Manifest, Objects
from clinigate.data_contracts.values import spelling_key
from clinigate.errors import InputError
from clinigate.evaluation.answers import Answers, MaskAnswer
from clinigate.evaluation.classification import Classification
from clinigate.evaluation.detection import NOTHING, Detection
from clinigate.evaluation.pixels import to_levels
from clinigate.evaluation.policy import Matching
from clinigate.evaluation.segmentation import MaskPair, Segmentation
from clinigate.threads import ahead

DEFAULT_THRESHOLD = 0.5
Scorer = Classification | Segmentation | Detection


def scorer_of(answers: Answers, truth: Manifest, target: str, matching: Matching) -> Scorer:
    """Score every row of `truth`."""
    at = positions(answers, truth.table.index)
    threshold = DEFAULT_THRESHOLD if answers.threshold is None else answers.threshold
    if answers.scores is not None:
        labels = label_indices(truth.table[target], answers.classes)
        return Classification(answers.classes, labels, answers.scores[at], threshold)
    if answers.objects is None:
        classes, _ = aligned_classes(answers, truth.classes(target))
        return Segmentation.of(mask_pairs(answers, truth, target), classes)
    classes, _ = aligned_classes(answers, truth.classes(target))
    return Detection.of(
        object_pairs(answers, truth, target, matching), classes, threshold, matching
    )


def positions(answers: Answers, ids: pd.Index) -> np.ndarray:
    if answers.ids.has_duplicates:
        repeated = answers.ids[answers.ids.duplicated()]
        raise InputError(
            f"{answers.source} has more than one prediction for {some(list(repeated))}."
        )
    at = answers.ids.get_indexer(ids)
    if (at < 0).any():
        others = list(answers.ids[~answers.ids.isin(ids)])
        raise InputError(
            f"{answers.source} has no prediction for {(at < 0).sum()} of {len(ids)} cases: "
            f"{some(list(ids[at < 0]))}. Every case needs one, since leaving out hard cases "
            "would raise the result." + (f" Its {some(others)} fit no case." if others else "")
        )
    return at


def label_indices(labels: pd.Series, classes: Sequence[str]) -> np.ndarray:
    index = {spelling_key(name): at for at, name in enumerate(classes)}
    codes, names = pd.factorize(labels.astype("str"))
    found = [index.get(spelling_key(name)) for name in names]
    if None in found:
        raise InputError(
            f"The label {names[found.index(None)]!r} is none of the classes that were predicted: "
            f"{', '.join(classes)}."
        )
    return np.array(found, int)[codes]


def aligned_classes(answers: Answers, true: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """The true classes, then any that only the model has; and where each of the model's lies."""
    if len(true) <= 1 and len(answers.classes) == 1:
        return tuple(true) or answers.classes, np.zeros(1, int)
    index = {spelling_key(name): at for at, name in enumerate(true)}
    extra = [name for name in answers.classes if spelling_key(name) not in index]
    if true and extra and len(extra) == len(answers.classes):
        raise InputError(
            f"{answers.source} has the classes {some(extra)}, and the truth {some(list(true))}. "
            "Classes are matched by name, or in masks by value."
        )
    index |= {spelling_key(name): at for at, name in enumerate(extra, len(true))}
    return (*true, *extra), np.array([index[spelling_key(name)] for name in answers.classes], int)


def mask_pairs(answers: Answers, truth: Manifest, target: str) -> Iterator[MaskPair]:
    classes, places = aligned_classes(answers, truth.classes(target))
    same = list(places) == list(range(len(classes)))

    def read(row: tuple[str, int]) -> MaskPair:
        image, at = row
        assert answers.mask_of is not None
        answer = None if image in answers.no_answers else answers.mask_of(at)
        if answer and not same:
            mask = np.r_[0, places + 1].astype(np.uint8)[answer.mask]
            whole = answer.levels is not None and len(places) == len(classes)
            levels = answer.levels[np.argsort(places)] if whole else None  # type: ignore[index]
            answer = MaskAnswer(mask, levels, answer.objects)
        return mask_pair(answer, truth, image, target, len(classes), answers.source)

    rows = zip(truth.table.index, positions(answers, truth.table.index), strict=True)
    return ahead(read, rows, most=3)  # reading takes about twice as long as scoring


def mask_pair(
    answer: MaskAnswer | None,
    truth: Manifest,
    image: str,
    target: str,
    classes: int,
    source: str = "the model",
) -> MaskPair:
    """No answer counts as an empty mask."""
    true = truth.mask(image, target)
    if answer is None:
        answer = MaskAnswer(
            np.zeros_like(true), to_levels(np.zeros((classes, *true.shape), "f4")), 0
        )
    if answer.mask.shape != true.shape:
        sizes = [" × ".join(map(str, mask.shape[::-1])) for mask in (answer.mask, true)]
        raise InputError(
            f"{image}: the mask of {source} is {sizes[0]} and the true one {sizes[1]}. "
            "Save predictions at the image's full size."
        )
    if answer.objects is None:
        return MaskPair(true, answer.mask, answer.levels)
    objects = len(truth.objects(image, target).labels), answer.objects
    return MaskPair(true, answer.mask, answer.levels, objects)


def uses_masks(has_outlines: bool, truth: Manifest, target: str, matching: Matching) -> bool:
    return has_outlines and matching.by != "box" and truth.annotations[target].kind != "boxes"


def object_pairs(
    answers: Answers, truth: Manifest, target: str, matching: Matching
) -> Iterator[tuple[Objects, Objects]]:
    assert answers.objects is not None
    _, places = aligned_classes(answers, truth.classes(target))
    masks = uses_masks(answers.has_outlines, truth, target, matching)
    for image, at in zip(truth.table.index, positions(answers, truth.table.index), strict=True):
        found = NOTHING if image in answers.no_answers else answers.objects[at]
        true = truth.objects(image, target, masks=masks, crowds=True)
        if (
            found.masks
            and true.masks
            and any(m["size"] != true.masks[0]["size"] for m in found.masks)
        ):
            raise InputError(f"{answers.source}: a mask for {image} is not of the image's size.")
        yield replace(found, labels=places[found.labels]), true
