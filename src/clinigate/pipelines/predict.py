"""Run a bundle on new photos: predictions that `evaluate` reads, pictures, and counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from rich.progress import track

from clinigate.console import err, out
from clinigate.data_contracts.manifest import Manifest
from clinigate.data_contracts.reading import manifest_of_files, readable
from clinigate.data_contracts.tables import write_table
from clinigate.errors import InputError
from clinigate.evaluation.files import is_written, write_predictions
from clinigate.evaluation.pictures import draw_prediction
from clinigate.evaluation.predictions import Prediction
from clinigate.models.bundle import Bundle
from clinigate.models.cases import group_cases, read_cases
from clinigate.models.predictor import Predictor
from clinigate.pipelines.tongue.measure import MeasureSettings, measure
from clinigate.pipelines.tongue.overlay import draw_regions
from clinigate.storage import private_folder

_PICTURES, _SALIENCY, _COUNTS, _OBJECTS = "pictures", "saliency", "counts.csv", "objects.csv"
_PICTURE_SIDES = (512, 2048)


def predict(
    bundle: Bundle,
    paths: Sequence[Path],
    folder: Path,
    *,
    version: str,
    table: Path | None = None,
    regions: MeasureSettings,
    saliency: bool = False,
) -> None:
    spec = bundle.spec
    if saliency and spec.task != "classification":
        raise InputError(f"--saliency is for classifiers, and this model does {spec.task}.")
    _check_folder(folder, paths)
    files = manifest_of_files(paths, table)
    images = readable(files)
    cases = group_cases(images.table, spec.case)
    if spec.synthetic:
        err.print("This model was trained on synthetic data.", style="yellow")
    if lacking := [c for c in spec.case if c not in images.table or images.table[c].isna().any()]:
        err.print(
            f"The model combines images by {', '.join(spec.case)}. Those without a value for "
            f"{', '.join(lacking)} in --manifest are judged one at a time.",
            style="yellow",
        )

    predictor, counts = Predictor(bundle), _Counts(bundle, files, regions)

    def predictions() -> Iterator[Prediction]:
        stream = predictor.predict(images)
        for prediction in track(stream, "", len(cases), console=err, disable=not err.is_terminal):
            counts.add(prediction)
            for image_id in cases[prediction.id]:
                _save(counts.picture(image_id, prediction), folder / _PICTURES, image_id)
            if saliency:
                _save_saliency(predictor, images, cases[prediction.id], folder / _SALIENCY)
            yield prediction
        for image_id, cause in files.table["excluded"].dropna().items():
            counts.add(unread := Prediction(str(image_id), no_answer=cause))
            yield unread

    _clear(folder)
    write_predictions(
        predictions(),
        folder,
        task=spec.task,
        classes=spec.classes,
        threshold=spec.threshold,
        case=spec.case,
        model={"version": version, "bundle": bundle.digest},
    )
    counts.write(folder)
    out.print(
        f"Wrote {len(cases)} predictions of {version} to {folder}, "
        f"at a threshold of {spec.threshold:.3g}."
    )


def _check_folder(folder: Path, paths: Sequence[Path]) -> None:
    for path in paths:
        if folder.resolve().is_relative_to(path.resolve()):
            raise InputError(f"--out {folder} lies among the images in {path}. Choose another.")
    own = [folder / name for name in (_PICTURES, _SALIENCY, _COUNTS, _OBJECTS)]
    if not is_written(folder) and (taken := next(filter(Path.exists, own), None)):
        raise InputError(f"{taken} would be overwritten. Move it, or write to another folder.")


def _clear(folder: Path) -> None:
    """An earlier run's pictures and counts would pass for this one's."""
    private_folder(folder)
    pictures = [file for name in (_PICTURES, _SALIENCY) for file in (folder / name).rglob("*.jpg")]
    for file in [*pictures, folder / _COUNTS, folder / _OBJECTS]:
        file.unlink(missing_ok=True)


@dataclass
class _Counts:
    """For models that find objects: a row for each photo, and one for each object."""

    bundle: Bundle
    images: Manifest
    regions: MeasureSettings
    photos: list[dict[str, Any]] = field(default_factory=list)
    objects: list[pd.DataFrame] = field(default_factory=list)
    finds_objects: bool = False

    def add(self, prediction: Prediction) -> None:
        spec = self.bundle.spec
        countable = prediction.objects is not None or prediction.instances is not None
        if not countable and not (prediction.no_answer and spec.task != "classification"):
            return
        self.finds_objects |= countable or self.bundle.upstream is not None
        row, objects = measure(
            prediction,
            mm_per_pixel=self._scale(prediction.id),
            threshold=spec.threshold,
            settings=self.regions,
        )
        if (found := prediction.objects) is not None and found.scores is not None and len(objects):
            labels = found.labels[found.scores >= spec.threshold]
            objects.insert(2, "class", np.array(spec.classes)[labels])
        self.photos.append(row)
        self.objects.append(objects)

    def picture(self, image_id: str, prediction: Prediction) -> np.ndarray:
        spec, pixels = self.bundle.spec, self.images.image(image_id)
        picture = draw_prediction(
            pixels,
            prediction,
            classes=spec.classes,
            threshold=spec.threshold,
            longest_side=int(np.clip(max(pixels.shape), *_PICTURE_SIDES)),
        )
        if prediction.objects is None and prediction.instances is None:
            return picture
        scale = self._scale(image_id)
        return draw_regions(picture, prediction, mm_per_pixel=scale, settings=self.regions)

    def write(self, folder: Path) -> None:
        if not self.finds_objects:
            return
        photos = pd.DataFrame(self.photos).convert_dtypes()
        if self.bundle.upstream is None:  # without a tongue there are no regions
            photos = photos[["image", "count", "note"]]
        write_table(photos, folder / _COUNTS)
        write_table(pd.concat(self.objects).convert_dtypes(), folder / _OBJECTS)

    def _scale(self, image_id: str) -> float | None:
        return self.images.table.loc[image_id].get("mm_per_pixel")


def _save_saliency(predictor: Predictor, images: Manifest, ids: list[str], folder: Path) -> None:
    from clinigate.models.classification.saliency import grad_cam, overlay

    (case,) = read_cases(images, {ids[0]: ids})
    heat = grad_cam(predictor, case)
    for photo in case.photos:
        if photo.id in heat:
            _save(overlay(photo.pixels, heat[photo.id]), folder, photo.id)


def _save(picture: np.ndarray, folder: Path, image_id: str) -> None:
    path = folder / (image_id if image_id.endswith(".jpg") else f"{image_id}.jpg")
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture).save(path, quality=90)
