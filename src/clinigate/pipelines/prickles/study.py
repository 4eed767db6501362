"""The prickle study's page."""

import numpy as np
import pandas as pd

from clinigate.data_contracts.manifest import Manifest, Objects
from clinigate.errors import InputError
from clinigate.evaluation.detection import NOTHING
from clinigate.evaluation.matching import pairs
from clinigate.evaluation.policy import Matching, Policy
from clinigate.evaluation.predictions import Prediction
from clinigate.models.bundle import Bundle
from clinigate.models.classification.saliency import overlay
from clinigate.models.detection import attention_map
from clinigate.models.entry import NO_UPSTREAM
from clinigate.models.predictor import Predictor
from clinigate.pipelines.evidence import evidence, manifest_of
from clinigate.pipelines.prickles import blobs
from clinigate.pipelines.prickles.blobs import AREAS, PrelabelSettings
from clinigate.pipelines.prickles.recall import Scored, recall_table
from clinigate.pipelines.project import Model, Project
from clinigate.pipelines.studies import Block, Gallery, Table, study_settings, write_page
from clinigate.pipelines.tongue.geometry import Partition, Pointing, Tongue
from clinigate.pipelines.tongue.measure import MeasureSettings, is_tongue
from clinigate.pipelines.tongue.overlay import (
    AGREED,
    MODEL_ONLY,
    TRUTH_ONLY,
    draw_regions,
    resized,
    with_boxes,
)
from clinigate.pipelines.tongue.scores import scores_table
from clinigate.settings import Settings

_EXAMPLES = 3
_PRELABELLED_PHOTOS = 50


class PrickleSettings(Settings):
    model: str = "prickles"
    ablations: dict[str, str] = {}  # a model, and its row's title
    partition: Partition = Partition()
    pointing: Pointing = "down"


def run(project: Project) -> None:
    settings = study_settings(project, "prickles", PrickleSettings)
    model = project.model(settings.model)
    if model.entry.task != "detection" or model.entry.upstream == NO_UPSTREAM:
        raise InputError(f"{model.name} must be a detector with a tongue model as its upstream.")
    tongue, whole = project.model(model.entry.upstream), manifest_of(model)
    photos, rule = evidence(model, whole), Policy.read(model.policy).matching

    results = {}
    for name, title in ({model.name: "Full model"} | settings.ablations).items():
        variant = project.model(name)
        if (variant.dataset, variant.entry.target) != (model.dataset, model.entry.target):
            raise InputError(f"The ablation {name} must share {model.name}'s dataset and target.")
        results[f"{title} ({name})"] = _score(variant, photos, whole, rule, settings.pointing)

    predictor, full = Predictor(Bundle.open(model.bundle)), next(iter(results.values()))
    sections: dict[str, list[Block]] = {
        "Tongue segmentation": [scores_table([tongue], ["iou", "precision", "accuracy"])],
        "Detection": [recall_table(results, settings.partition, rule)],
        "Examples": [_examples(predictor, photos, full, settings)],
        "Pre-labelling": _prelabelling(predictor, model, photos, whole, settings),
    }
    write_page(project, "prickles", "Prickle detection", sections, synthetic=whole.synthetic)


def _score(
    model: Model, photos: Manifest, whole: Manifest, rule: Matching, pointing: Pointing
) -> dict[str, Scored]:
    predictor, scored = Predictor(Bundle.open(model.bundle)), {}
    for prediction in predictor.predict_held_out(photos, whole):
        found, region = prediction.objects or NOTHING, prediction.region
        assert found.scores is not None
        kept = found.scores >= predictor.bundle.spec.threshold
        found = Objects(found.boxes[kept], found.labels[kept], found.scores[kept])
        truth = photos.objects(prediction.id, model.entry.target)
        hits, recalled = pairs(found, truth, rule)
        tongue = Tongue.of(region, pointing) if region is not None and is_tongue(region) else None
        scored[prediction.id] = Scored(found.boxes, hits, truth.boxes, recalled, tongue)
    return scored


def _examples(
    predictor: Predictor, photos: Manifest, scored: dict[str, Scored], settings: PrickleSettings
) -> Gallery:
    """The photos at the quartiles of the number of errors."""
    answered = [image for image in scored if scored[image].tongue]
    answered.sort(
        key=lambda i: len(scored[i].boxes) + len(scored[i].truth) - 2 * len(scored[i].hits)
    )
    steps = range(1, _EXAMPLES + 1) if answered else []
    chosen = sorted({answered[len(answered) * step // (_EXAMPLES + 1)] for step in steps})
    layout = MeasureSettings(partition=settings.partition, pointing=settings.pointing)
    pictures = []
    for case in filter(None, map(predictor.prepare, predictor.cases(photos.take(chosen)))):
        (photo,), result = case.photos, scored[case.id]
        assert photo.region is not None
        matted = resized(photo.pixels * photo.region[..., None])[0]
        marks = {
            AGREED: result.boxes[result.hits],
            MODEL_ONLY: np.delete(result.boxes, result.hits, axis=0),
            TRUTH_ONLY: np.delete(result.truth, result.recalled, axis=0),
        }
        heat = attention_map(predictor.bundle.spec.config, predictor.networks, photo)
        zones = Prediction(case.id, region=photo.region)
        pictures += [
            (photo.pixels, case.id),
            (draw_regions(matted, zones, mm_per_pixel=None, settings=layout), "Tongue and zones"),
            (with_boxes(photo.pixels, marks), "Detections"),
            (overlay(photo.pixels, heat), "Attention"),
        ]
    return Gallery(pictures, "Green: found. Cyan: a false detection. Pink: missed.")


def _prelabelling(
    predictor: Predictor, model: Model, photos: Manifest, whole: Manifest, settings: PrickleSettings
) -> list[Block]:
    """Search on training photos, and score the settings on other patients' photos."""
    start = PrelabelSettings(partition=settings.partition, pointing=settings.pointing)

    def examples(rows: pd.DataFrame, most: int, using: PrelabelSettings) -> list[blobs.Example]:
        cases = predictor.cases(whole.take(rows.sort_values("sha256").index[:most]))
        return [
            (
                blobs.patches(photo.pixels, photo.region, using),
                whole.objects(photo.id, target).boxes,
            )
            for case in filter(None, map(predictor.prepare, cases))
            for photo in case.photos
            if photo.region is not None and is_tongue(photo.region)
        ]

    target = model.entry.target
    training = whole.usable(target, model.entry.where).table.query("subset == 'train'")
    training = training.sort_values("sha256")[: blobs.SEARCH_PHOTOS]
    others = photos.table[~photos.table["group"].isin(training["group"])]
    plain = start.model_copy(update={"local_contrast": False, "tongue_colour": None})
    judged = examples(others, _PRELABELLED_PHOTOS, start)
    if not judged:
        return [f"This needs more than {blobs.SEARCH_PHOTOS} labelled photos with a tongue."]
    tuned = blobs.search(examples(training, blobs.SEARCH_PHOTOS, start), start)
    trials = {
        "The paper's settings, on plain grey": (
            examples(others, _PRELABELLED_PHOTOS, plain),
            plain,
        ),
        "The paper's settings, on local contrast (the default)": (judged, start),
        "The same without partition": (judged, start.model_copy(update={"root_centre": start.tip})),
        "After the search": (judged, tuned),
    }
    scores = [(title, *blobs.precision_recall(*trial)) for title, trial in trials.items()]
    values = {name: getattr(tuned, area).model_dump() for area, name in AREAS.items()}
    return [
        Table(
            pd.DataFrame(scores, columns=["", "Precision", "Recall"]),
            f"{len(judged)} photos. A candidate is right when its centre is on a labelled prickle.",
        ),
        Table(
            pd.DataFrame(values).map("{:g}".format).reset_index(names="Setting"),
            f"The settings found on {len(training)} training photos.",
        ),
    ]
