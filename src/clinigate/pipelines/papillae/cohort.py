"""Runs the papillae model over a cohort, and keeps only what the analyses need of each photo."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from rich.progress import track

from clinigate.console import err
from clinigate.data_contracts.manifest import Manifest
from clinigate.evaluation.matching import pairs
from clinigate.evaluation.policy import Matching
from clinigate.evaluation.predictions import Prediction
from clinigate.models.predictor import Predictor
from clinigate.pipelines.papillae.heat_map import HeatMap
from clinigate.pipelines.tongue.geometry import Tongue
from clinigate.pipelines.tongue.measure import MeasureSettings, found_in, measure
from clinigate.pipelines.tongue.objects import Found, as_objects, of_instances


@dataclass(frozen=True)
class Dispute:
    """One photo's papillae as boxes, by who found them."""

    image: str
    agreed: np.ndarray
    model_only: np.ndarray
    annotation_only: np.ndarray

    @property
    def size(self) -> int:
        return len(self.model_only) + len(self.annotation_only)


@dataclass(frozen=True)
class Cohort:
    counts: pd.DataFrame  # `measure`'s row for each photo, and `held_out`
    annotated: pd.DataFrame  # the same from the annotations of held-out photos
    objects: pd.DataFrame
    heat_map: HeatMap
    disputes: list[Dispute]  # the most disputed first


def measure_cohort(
    predictor: Predictor, photos: Manifest, whole: Manifest, settings: MeasureSettings
) -> Cohort:
    spec, heat_map = predictor.bundle.spec, HeatMap()
    scales = photos.table.get("mm_per_pixel", pd.Series())
    counts, annotated, objects, disputes = [], [], [], []

    def measured(prediction: Prediction) -> tuple[dict[str, Any], pd.DataFrame]:
        scale = scales.get(prediction.id)
        return measure(prediction, mm_per_pixel=scale, threshold=spec.threshold, settings=settings)

    predictions = _predictions(predictor, photos, whole)
    for prediction, held_out in track(
        predictions, "Counting", len(photos.table), console=err, transient=True
    ):
        image, region = prediction.id, prediction.region
        row, table = measured(prediction)
        counts.append(row | {"held_out": held_out})
        if row["count"] is None:
            continue
        objects.append(table)
        found = found_in(prediction, spec.threshold)
        if region is not None and (tongue := Tongue.of(region, settings.pointing)).has_tip:
            heat_map.add(tongue, region, found)
        if held_out and pd.notna(photos.table.at[image, spec.target]):
            truth = photos.instances(image, spec.target)
            annotated.append(measured(Prediction(image, instances=truth, region=region))[0])
            disputes.append(_dispute(image, found, of_instances(truth)))
    return Cohort(
        counts=pd.DataFrame(counts).set_index("image").sort_index(),
        annotated=pd.DataFrame(annotated, columns=list(counts[0])).set_index("image"),
        objects=pd.concat(objects) if objects else pd.DataFrame(),
        heat_map=heat_map,
        disputes=sorted(disputes, key=lambda dispute: -dispute.size),
    )


def _predictions(
    predictor: Predictor, photos: Manifest, whole: Manifest
) -> Iterator[tuple[Prediction, bool]]:
    """Each photo's prediction, and whether it came from networks that never saw the patient."""
    held_out = set()
    for prediction in predictor.predict_held_out(photos, whole):
        held_out.add(prediction.id)
        yield prediction, True
    for prediction in predictor.predict(photos.take(~photos.table.index.isin(held_out))):
        yield prediction, False


def _dispute(image: str, found: Found, truth: Found) -> Dispute:
    ours, theirs = pairs(as_objects(found.boxes), as_objects(truth.boxes), Matching(by="centre"))
    alone = np.delete(found.boxes, ours, axis=0), np.delete(truth.boxes, theirs, axis=0)
    return Dispute(image, found.boxes[ours], *alone)
