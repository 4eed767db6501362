"""COCO results: a list of scored objects, each with its image and category."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from hotcoco import mask as coco_mask

from clinigate.data_contracts.formats import coco_id
from clinigate.data_contracts.manifest import Objects
from clinigate.errors import InputError
from clinigate.evaluation.matching import corner_and_size


class Listing(NamedTuple):
    """A COCO file's names of images and of classes, by id."""

    images: dict[str, str]
    classes: dict[str, str]


def listing_of(content: Any, source: Path) -> Listing:
    try:
        return Listing(
            {coco_id(i["id"]): i.get("file_name", coco_id(i["id"])) for i in content["images"]},
            {coco_id(c["id"]): str(c["name"]).strip() for c in content["categories"]},
        )
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{source} is not a COCO annotation file, which lists images and categories with ids."
        ) from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def result_entries(image_id: str, found: Objects) -> Iterator[dict[str, Any]]:
    assert found.scores is not None
    for at, box in enumerate(corner_and_size(found.boxes).tolist()):
        entry = {"image_id": image_id, "category_id": int(found.labels[at]) + 1, "bbox": box}
        entry["score"] = float(found.scores[at])
        yield entry | ({"segmentation": found.masks[at]} if found.masks else {})


def results_by_image(
    results: list[dict[str, Any]],
    images: Mapping[str, int],
    labels: Mapping[str, int],
    size: int,
    source: Path,
) -> list[Objects]:
    """The objects of `size` images. `images` and `labels` give the position of each id."""
    rows: list[float] = []
    masks: list[Any] = []
    for number, entry in enumerate(results, 1):
        try:
            outline = entry.get("segmentation")
            masks.append(outline if isinstance(outline, dict) else None)
            x, y, width, height = map(float, entry.get("bbox") or _box_around(outline))
            image = _position(images, "image_id", entry["image_id"])
            label = _position(labels, "category_id", entry["category_id"])
            rows += image, label, float(entry["score"]), x, y, x + width, y + height
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"{source}, result {number}: {cause}.") from error
    table = np.array(rows, float).reshape(-1, 7)
    if len(faulty := np.flatnonzero(~np.isfinite(table).all(axis=1))):
        raise InputError(f"{source}, result {faulty[0] + 1}: its score or box is not a number.")
    boxes = np.sort(table[:, 3:].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    order = np.argsort(table[:, 0], kind="stable")
    outlined = None not in masks
    return [
        Objects(
            boxes[some],
            table[some, 1].astype(int),
            table[some, 2],
            [masks[at] for at in some] if outlined else None,
        )
        for some in np.split(order, np.searchsorted(table[order, 0], np.arange(1, size)))
    ]


def _position(known: Mapping[str, int], key: str, value: object) -> int:
    if (name := coco_id(value)) in known:
        return known[name]
    raise ValueError(f"its {key}, {value!r}, is not in the truth")


def _box_around(outline: Any) -> list[float]:
    if not isinstance(outline, dict):
        raise ValueError("it has neither a bbox nor a run-length segmentation")
    return list(coco_mask.to_bbox(outline))
