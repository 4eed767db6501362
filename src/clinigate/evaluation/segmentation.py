"""Predicted masks against true ones, an image at a time and at full size."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import hypot, nan
from typing import Self

import cv2
import numpy as np
import pandas as pd

from clinigate.evaluation.catalog import class_key
from clinigate.evaluation.confusion import RATIOS, Counts, accuracy, agreement, class_ratios, kappa
from clinigate.evaluation.counts import count_agreement
from clinigate.evaluation.measures import Cohort, Measure, average, mean
from clinigate.evaluation.pixels import Histograms, histogram
from clinigate.evaluation.ranking import obuchowski, thinned

_RATIOS = ("iou", "f1", "recall", "precision")


@dataclass(frozen=True)
class MaskPair:
    """One image. Masks are uint8, with 0 for the background."""

    true: np.ndarray
    called: np.ndarray
    levels: np.ndarray | None = None  # (classes, height, width), as `pixels.to_levels` gives
    objects: tuple[int, int] | None = None  # the true and the predicted number


@dataclass(frozen=True)
class Segmentation:
    classes: tuple[str, ...]
    matrices: np.ndarray  # (rows, true, predicted): pixels, with the background first
    distances: np.ndarray  # (rows, classes)
    histograms: list[Histograms]  # for each class; none unless every image has probabilities
    objects: np.ndarray | None  # (rows, 2)

    @classmethod
    def of(
        cls, images: Iterable[MaskPair], classes: tuple[str, ...], *, boundaries: bool = True
    ) -> Self:
        size = len(classes) + 1
        matrices, distances, objects = [], [], []
        histograms = [Histograms() for _ in classes]
        for image in images:
            matrices.append(_confusion(image.true, image.called, size))
            distances.append(
                [
                    _hd95(image.true == c, image.called == c) if boundaries else nan
                    for c in range(1, size)
                ]
            )
            objects.append(image.objects)
            if image.levels is None:
                histograms = []
                continue
            for label, kept in enumerate(histograms):
                kept.append(histogram(image.levels[label], image.true == label + 1))
        counted = None if None in objects else np.array(objects)
        return cls(classes, np.array(matrices), np.array(distances), histograms, counted)

    @property
    def scored(self) -> np.ndarray:
        return np.ones(len(self.matrices), bool)

    @property
    def errors(self) -> np.ndarray:
        return np.nan_to_num(1 - _image_ratio("iou", self.counts))

    @property
    def counts(self) -> Counts:
        hits = self.matrices.diagonal(axis1=1, axis2=2)
        return Counts(hits, self.matrices.sum(axis=2), self.matrices.sum(axis=1))

    @property
    def empty(self) -> np.ndarray:
        """The images whose true mask marks nothing."""
        return self.matrices[:, 1:].sum(axis=(1, 2)) == 0

    def measure(self, cohort: Cohort) -> dict[str, Measure]:
        rows = cohort.rows
        images = self.counts.map(lambda counts: counts[rows])
        patients = images.map(cohort.total)
        marked = images.called[:, 1:].any(axis=1)
        with np.errstate(invalid="ignore"):
            by_image = {f"image_{name}": _image_ratio(name, images) for name in _RATIOS} | {
                "image_kappa": kappa(*images),
                "image_accuracy": accuracy(*images),
                "hd95": _class_mean(self.distances[rows]),
                "empty_fp_rate": np.where(self.empty[rows], marked, nan),
            }
        measures = {name: mean(values, cohort) for name, values in by_image.items()}
        if self.objects is not None:
            measures |= count_agreement(self.objects[rows, 0], self.objects[rows, 1], cohort)
        measures |= class_ratios(patients, _RATIOS, self.classes, counted=False)
        return measures | agreement(patients, counted=False) | self._pixel_aucs(cohort, patients)

    def curves(self, rows: np.ndarray) -> dict[str, pd.DataFrame]:
        rocs = []
        for name, histograms in zip(self.classes, self.histograms, strict=False):
            above = np.cumsum(histograms.pooled(rows)[:, ::-1], axis=1)
            if above[:, -1].all():
                tpr, fpr = np.pad(above / above[:, -1:], ((0, 0), (1, 0)))
                steps = np.unique(np.searchsorted(tpr + fpr, thinned(200) / 199 * 2))
                rocs.append(pd.DataFrame({"fpr": fpr[steps], "tpr": tpr[steps], "of": name}))
        return {"roc": pd.concat(rocs, ignore_index=True)} if rocs else {}

    def confusion(self, rows: np.ndarray) -> np.ndarray:
        return self.matrices[rows].sum(axis=0).astype(int)

    def _pixel_aucs(self, cohort: Cohort, patients: Counts) -> dict[str, Measure]:
        if not self.histograms:
            return dict.fromkeys(("pixel_auc", "image_pixel_auc"), Measure())
        each = {}
        for label, (name, kept) in enumerate(zip(self.classes, self.histograms, strict=True), 1):
            marked = patients.true[:, label]
            sides = np.column_stack([marked, patients.total[:, 0] - marked])
            placed = cohort.total(kept.placed(cohort.rows))
            each[class_key("pixel_auc", name)] = obuchowski(placed, sides)
        aucs = np.column_stack([kept.aucs for kept in self.histograms])[cohort.rows]
        return (each if len(each) > 1 else {}) | {
            "pixel_auc": average(list(each.values())),
            "image_pixel_auc": mean(_class_mean(aucs), cohort),
        }


def _confusion(true: np.ndarray, called: np.ndarray, size: int) -> np.ndarray:
    if size == 2:
        both, marked, claimed = map(np.count_nonzero, (true & called, true, called))
        rest = true.size - marked - claimed + both
        return np.array([[rest, claimed - both], [marked - both, both]], float)
    pairs = true.astype(np.uint16) * size + called
    return np.bincount(pairs.ravel(), minlength=size**2).reshape(size, size).astype(float)


def _image_ratio(name: str, images: Counts) -> np.ndarray:
    """A class in either mask counts, so an image that was missed whole has a precision of 0."""
    part, whole = RATIOS[name](images)
    ratios = np.where(images.true + images.called > 0, part / np.maximum(whole, 1), nan)
    return _class_mean(ratios[:, 1:])


def _class_mean(values: np.ndarray) -> np.ndarray:
    """For each image, the mean over the classes that have a value."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1)


def _hd95(true: np.ndarray, called: np.ndarray) -> float:
    """The larger of the two outlines' 95th percentiles of distance to the other.

    If just one mask is empty it is the image's diagonal, so that finding nothing is never good.
    """
    if not (true.any() and called.any()):
        return hypot(*true.shape) if true.any() or called.any() else nan
    left, top, width, height = cv2.boundingRect((true | called).view(np.uint8))
    first, second = (_outline(m[top : top + height, left : left + width]) for m in (true, called))
    distances = (
        cv2.distanceTransform((~other).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[one]
        for one, other in ((first, second), (second, first))
    )
    return float(max(np.percentile(each, 95) for each in distances))


def _outline(mask: np.ndarray) -> np.ndarray:
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    inner = cv2.erode(mask.astype(np.uint8), cross, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    return mask & (inner == 0)
