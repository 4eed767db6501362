"""The manifest: all that later stages know of a dataset."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from clinigate.data_contracts.images import read_image
from clinigate.data_contracts.masks import (
    distinct,
    paint,
    read_mask,
    read_values,
    turned,
    window_rle,
)
from clinigate.data_contracts.values import order_classes, spelling_key
from clinigate.errors import InputError
from clinigate.storage import replacing, value_digest

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Objects:
    """The objects in one image, true or predicted."""

    boxes: np.ndarray  # (n, 4) float: x1, y1, x2, y2 in pixels of the upright image
    labels: np.ndarray  # (n,) int: index into the classes
    scores: np.ndarray | None = None  # (n,) float, for predictions
    masks: list[dict[str, Any]] | None = None  # COCO run-length encodings at full size
    crowd: np.ndarray | None = None  # (n,) bool: COCO's regions of many objects, if asked for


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
    and `fold` (of training and validation rows), and exchanges `look` (a perceptual hash) for
    `earlier` (the hashes of the photo's and its patient's former files). `clinic`, `modality`,
    `taken_at`, `mm_per_pixel` and the user's own columns are there when known. Each annotation has
    a column of its name, null where the image is unlabelled, and otherwise one of these as JSON:

        {"mask": path, "sha256": ..., "legend": {stored value: class}, "turn": EXIF orientation}
        {"instances": path, "sha256": ..., "turn": EXIF orientation}
        {"shapes": [{"label": class, "box": [x1, y1, x2, y2], "rle": ..., "crowd": ...}]}
    """

    root: Path
    table: pd.DataFrame
    annotations: Mapping[str, Annotation] = field(default_factory=dict)
    synthetic: bool = False
    notes: tuple[str, ...] = ()  # waivers and what cannot be promised, for the model card
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # classes of label columns

    def take(self, rows: "pd.Series | pd.Index | list[str]") -> Self:
        """The manifest of some rows, given by ids or a boolean series."""
        return replace(self, table=self.table.loc[rows])

    def usable(self, target: str, where: Mapping[str, list[str]] | None = None) -> Self:
        """Rows that are not excluded, have a label for `target` and match `where`."""
        labelled = column_of(self.table, target).notna()
        return self.take(self.table["excluded"].isna() & labelled & matching(self.table, where))

    def classes(self, target: str) -> tuple[str, ...]:
        """An annotation's classes, or a label column's. Of two labels, the second is positive."""
        if target in self.annotations:
            return self.annotations[target].classes
        if target in self.labels:
            return self.labels[target]
        return order_classes(column_of(self.table, target).dropna().astype(str))

    def image(self, image_id: str) -> np.ndarray:
        """Upright RGB pixels, (height, width, 3) uint8."""
        return read_image(self.root / image_id)

    def mask(self, image_id: str, target: str) -> np.ndarray:
        """(height, width) uint8: 0 for background, and i + 1 for `classes(target)[i]`."""
        cell = self._cell(image_id, target)
        if "instances" in cell:
            return (self._stored_instances(cell) > 0).astype(np.uint8)
        if "mask" in cell:
            classes = self.classes(target)
            legend = {
                int(value): classes.index(name) + 1 if name else 0
                for value, name in cell["legend"].items()
            }
            return turned(read_mask(self.root / cell["mask"], legend), cell.get("turn", 1))
        found = self.objects(image_id, target, masks=True, crowds=True)
        return self._painted(image_id, found, (found.labels + 1).astype(np.uint8))

    def instances(self, image_id: str, target: str) -> np.ndarray:
        """(height, width) int32: 0 for background, and i + 1 for the i-th of `objects`."""
        cell = self._cell(image_id, target)
        if "instances" in cell:
            stored = self._stored_instances(cell)
            return np.searchsorted([0, *distinct(stored)], stored).astype(np.int32)
        if "mask" in cell:
            from skimage.measure import label

            return label(self.mask(image_id, target)).astype(np.int32)
        found = self.objects(image_id, target, masks=True)
        return self._painted(image_id, found, np.arange(1, len(found.labels) + 1, dtype=np.int32))

    def objects(
        self, image_id: str, target: str, *, masks: bool = False, crowds: bool = False
    ) -> Objects:
        """The objects. Those of a mask are its connected parts; a box's mask is the filled box."""
        cell = self._cell(image_id, target)
        if "shapes" not in cell:
            numbers = self.instances(image_id, target)
            labels = self.mask(image_id, target) if "mask" in cell else numbers > 0
            return _numbered_objects(numbers, labels, masks)
        shapes = [shape for shape in cell["shapes"] if crowds or not shape.get("crowd")]
        classes, size = self.classes(target), self._shape(image_id)
        return Objects(
            boxes=np.array([shape["box"] for shape in shapes], float).reshape(-1, 4),
            labels=np.array([classes.index(shape["label"]) for shape in shapes], int),
            masks=[s.get("rle") or _filled(s["box"], size) for s in shapes] if masks else None,
            crowd=np.array([shape.get("crowd") for shape in shapes], bool) if crowds else None,
        )

    def digest(self, columns: list[str] | None = None) -> str:
        """A hash of the rows' images and of `columns` (all by default), annotations included."""
        names = sorted({"sha256", *(self.table.columns if columns is None else columns)})
        rows = self.table[names].sort_index().to_json(orient="split", date_format="iso")
        classes = {name: self.classes(name) for name in names if name in self.annotations}
        return value_digest([rows, classes])

    def save(self, path: Path) -> None:
        table = self.table.rename_axis("id")
        table.attrs = {
            "format_version": FORMAT_VERSION,
            "root": self.root.as_posix(),
            "annotations": {name: asdict(value) for name, value in self.annotations.items()},
            "synthetic": self.synthetic,
            "notes": self.notes,
            "labels": dict(self.labels),
        }
        with replacing(path) as scratch:
            table.to_parquet(scratch, compression="zstd")

    @classmethod
    def load(cls, path: Path, base: Path = Path()) -> Self:
        """Read a saved manifest. A relative `root` is taken to lie below `base`."""
        table = pd.read_parquet(path)
        stored, table.attrs = table.attrs, {}
        if stored.get("format_version") != FORMAT_VERSION:
            raise InputError(f"{path} is not a manifest of this version. Run `dvc repro` again.")
        return cls(
            root=base / stored["root"],
            table=table,
            annotations={
                name: Annotation(value["kind"], tuple(value["classes"]))
                for name, value in stored["annotations"].items()
            },
            synthetic=stored["synthetic"],
            notes=tuple(stored["notes"]),
            labels={name: tuple(classes) for name, classes in stored["labels"].items()},
        )

    def _cell(self, image_id: str, target: str) -> dict[str, Any]:
        if target not in self.annotations:
            known = ", ".join(self.annotations) or "none"
            raise InputError(f"There is no annotation called {target!r}. The dataset has: {known}.")
        cell = self.table.at[image_id, target]
        if not isinstance(cell, str):
            raise InputError(f"{image_id} has no {target} annotation.")
        return json.loads(cell)

    def _painted(self, image_id: str, objects: Objects, values: np.ndarray) -> np.ndarray:
        canvas = np.zeros(self._shape(image_id), values.dtype, order="F")
        for rle, value in zip(objects.masks or [], values, strict=True):
            paint(canvas, rle, value)
        return np.ascontiguousarray(canvas)

    def _stored_instances(self, cell: dict[str, Any]) -> np.ndarray:
        return turned(read_values(self.root / cell["instances"]), cell.get("turn", 1))

    def _shape(self, image_id: str) -> tuple[int, int]:
        return int(self.table.at[image_id, "height"]), int(self.table.at[image_id, "width"])


def column_of(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table:
        known = ", ".join(table.columns)
        raise InputError(f"The dataset has no column or annotation called {name!r}, only: {known}.")
    return table[name]


def matching(table: pd.DataFrame, where: Mapping[str, list[str]] | None) -> pd.Series:
    """Which rows have one of the listed values, in any spelling, in every listed column."""
    match = pd.Series(True, table.index)
    for name, values in (where or {}).items():
        column, wanted = column_of(table, name), set(map(spelling_key, values))
        match &= column.isin(
            [value for value in column.dropna().unique() if spelling_key(str(value)) in wanted]
        )
    return match


def _numbered_objects(numbers: np.ndarray, classes: np.ndarray, masks: bool) -> Objects:
    from scipy.ndimage import find_objects

    height, width = numbers.shape
    found = [(y, x, numbers[y, x] == n) for n, (y, x) in enumerate(find_objects(numbers), 1)]
    rles = (window_rle(patch, x.start, y.start, width, height) for y, x, patch in found)
    return Objects(
        boxes=np.array([(x.start, y.start, x.stop, y.stop) for y, x, _ in found], float).reshape(
            -1, 4
        ),
        labels=np.array([int(classes[y, x][patch][0]) - 1 for y, x, patch in found], int),
        masks=list(rles) if masks else None,
    )


def _filled(box: list[float], shape: tuple[int, int]) -> dict[str, Any]:
    left, top, right, bottom = map(round, box)
    return window_rle(np.ones((bottom - top, right - left)), left, top, shape[1], shape[0])
