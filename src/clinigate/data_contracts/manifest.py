"""The manifest: all that later stages know of a dataset."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Objects:
    """The objects in one image, true or predicted."""

    boxes: np.ndarray  # (n, 4) float: x1, y1, x2, y2 in pixels of the upright image
    labels: np.ndarray  # (n,) int: index into the classes
    scores: np.ndarray | None = None  # (n,) float, for predictions
    masks: list[dict[str, Any]] | None = None  # COCO run-length encodings at full size


@dataclass(frozen=True)
class Annotation:
    kind: Literal["mask", "boxes", "instances"]
    classes: tuple[str, ...]  # without the background


@dataclass(frozen=True)
class Manifest:
    """A row per image, indexed by `id`: the image's POSIX path below `root`.

    Every table has `sha256` (of the file), `width`, `height`, `patient_id` (null if unknown),
    `group` (a patient together with all copies of their images; never null) and `excluded`
    (the reason, or null). A split adds `subset` (`train`, `validation`, `test`; null if excluded)
    and `fold` (of training and validation rows). `clinic`, `modality`, `taken_at`, `mm_per_pixel`
    and the user's own columns are there when known. Each annotation has a column of its name,
    null where the image is unlabelled.
    """

    root: Path
    table: pd.DataFrame
    annotations: Mapping[str, Annotation] = field(default_factory=dict)
    synthetic: bool = False
    notes: tuple[str, ...] = ()  # waivers and what cannot be promised, for the model card

    def take(self, rows: "pd.Series | pd.Index | list[str]") -> Self:
        """The manifest of some rows, given by ids or a boolean series."""
        return replace(self, table=self.table.loc[rows])

    def usable(self, target: str, where: Mapping[str, list[str]] | None = None) -> Self:
        """Rows that are not excluded, have a label for `target` and match `where`."""
        raise NotImplementedError

    def classes(self, target: str) -> tuple[str, ...]:
        """An annotation's classes, or a label column's. Of two labels, the second is positive."""
        raise NotImplementedError

    def image(self, image_id: str) -> np.ndarray:
        """Upright RGB pixels, (height, width, 3) uint8."""
        raise NotImplementedError

    def mask(self, image_id: str, target: str) -> np.ndarray:
        """(height, width) uint8: 0 for background, and i + 1 for `classes(target)[i]`."""
        raise NotImplementedError

    def objects(self, image_id: str, target: str, *, masks: bool = False) -> Objects:
        raise NotImplementedError

    def digest(self, columns: list[str] | None = None) -> str:
        """A hash of the rows' images and of `columns` (all by default), annotation files included."""
        raise NotImplementedError

    def save(self, path: Path) -> None:
        raise NotImplementedError

    @classmethod
    def load(cls, path: Path) -> Self:
        raise NotImplementedError
