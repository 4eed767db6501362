"""One photo's counts and densities. What cannot be measured is blank, with the reason."""

from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from clinigate.errors import InputError
from clinigate.evaluation.predictions import Prediction
from clinigate.pipelines.tongue.geometry import ZONES, Partition, Pointing, Tongue
from clinigate.pipelines.tongue.objects import Found, of_boxes, of_instances
from clinigate.pipelines.tongue.regions import PAPER_REGIONS, Region, inside
from clinigate.settings import Settings

_SMALLEST_TONGUE = 0.005  # share of the photo
_TONGUE_WIDTHS_MM = (10, 120)


class MeasureSettings(Settings):
    regions: dict[Annotated[str, Field(pattern=r"^\w+$")], Region] = PAPER_REGIONS
    rule: Literal["centre", "whole"] = "centre"  # what of an object must lie in a region
    partition: Partition = Partition()
    pointing: Pointing = "down"  # where the tip points in the photos, to within 45 degrees


def measure(
    prediction: Prediction,
    *,
    mm_per_pixel: float | None,
    threshold: float,
    settings: MeasureSettings = MeasureSettings(),
) -> tuple[dict[str, Any], pd.DataFrame]:
    """A row for the photo, which always has the same keys, and a table of its objects."""
    scale = checked_scale(mm_per_pixel, prediction.id)
    row: dict[str, Any] = {"image": prediction.id} | dict.fromkeys(_columns(settings))
    region = prediction.region
    if prediction.no_answer or (region is not None and not is_tongue(region)):
        return row | {"note": prediction.no_answer or "no tongue was found"}, pd.DataFrame()

    found = found_in(prediction, threshold)
    row["count"] = len(found.table)
    objects = found.table.rename(columns={"area": "area_px", "diameter": "diameter_px"})
    objects.insert(0, "image", prediction.id)
    objects.insert(1, "object", range(1, len(objects) + 1))
    notes = []
    if region is not None:
        tongue = Tongue.of(region, settings.pointing)
        if scale and not _TONGUE_WIDTHS_MM[0] <= tongue.width * scale <= _TONGUE_WIDTHS_MM[1]:
            notes.append(f"mm_per_pixel would make the tongue {tongue.width * scale:.0f} mm wide")
            scale = None
        if scale:
            row["tongue_cm2"] = np.count_nonzero(region) * scale**2 / 100
            row["per_cm2"] = row["count"] / row["tongue_cm2"]
        notes += _place(found, tongue, scale, settings, row, objects)
    if scale:
        objects["area_mm2"] = objects["area_px"] * scale**2
        objects["diameter_mm"] = objects["diameter_px"] * scale
    return row | {"note": "; ".join(notes) or None}, objects


def found_in(prediction: Prediction, threshold: float) -> Found:
    """A counting segmenter's objects, or a detector's that reach the threshold."""
    if prediction.instances is not None:
        return of_instances(prediction.instances)
    objects = prediction.objects
    if objects is None:
        raise InputError(
            "This model gives no objects to count. Use models/papillae.py to train one."
        )
    scores = np.ones(len(objects.boxes)) if objects.scores is None else objects.scores
    found = of_boxes(objects.boxes[scores >= threshold])
    return Found(found.table.assign(score=scores[scores >= threshold]), found.outlines)


def is_tongue(region: np.ndarray) -> bool:
    """A speck that a segmenter found in a photo of something else is not a tongue."""
    return bool(np.count_nonzero(region) > _SMALLEST_TONGUE * region.size)


def checked_scale(mm_per_pixel: float | None, image: str) -> float | None:
    if mm_per_pixel is None or pd.isna(mm_per_pixel):
        return None
    if not 0 < mm_per_pixel < np.inf:
        raise InputError(
            f"{image}: mm_per_pixel is {mm_per_pixel}. Give a positive number or none."
        )
    return mm_per_pixel


def _columns(settings: MeasureSettings) -> list[str]:
    regions = [column for name in settings.regions for column in (name, f"{name}_per_cm2")]
    return ["count", "per_cm2", "tongue_cm2", *regions, *ZONES, "note"]


def _place(
    found: Found,
    tongue: Tongue,
    scale: float | None,
    settings: MeasureSettings,
    row: dict[str, Any],
    objects: pd.DataFrame,
) -> list[str]:
    """Fill in all that depends on the tongue's midline, and say what could not be."""
    if not tongue.has_tip:
        return [f"the tip is not in the photo, or does not point {settings.pointing}"]
    notes = []
    objects["across"], objects["along"] = tongue.normalised(found.centres)
    if tongue.is_whole:
        objects["zone"] = tongue.zones(found.centres, settings.partition)
        row |= {zone: int((objects["zone"] == zone).sum()) for zone in ZONES}
    else:
        notes.append("no zones, as part of the tongue is outside the photo")
    if not scale:
        return [*notes, "no regional counts or density without mm_per_pixel"]

    objects[["x_mm", "y_mm"]] = tongue.from_photo(found.centres) * scale
    for name, region in settings.regions.items():
        if not all(tongue.shows(shape.outline() / scale) for shape in region):
            notes.append(f"{name} reaches outside the photo")
            continue
        counted = inside(region, objects[["x_mm", "y_mm"]].to_numpy())
        if settings.rule == "whole":
            for index in np.flatnonzero(counted):
                outline = tongue.from_photo(found.outlines[index]) * scale
                counted[index] = any(shape.contains(outline).all() for shape in region)
        objects[f"in_{name}"], row[name] = counted, int(counted.sum())
        row[f"{name}_per_cm2"] = 100 * row[name] / sum(shape.area for shape in region)
    return notes
