"""Draws the cohort and writes it as a user would have it: JPEG, PNG masks, COCO and a CSV."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from hotcoco import mask as rle
from PIL import Image
from pydantic import Field

from clinigate.pipelines.phantom import throats, tongues
from clinigate.pipelines.phantom.canvas import Camera, Canvas
from clinigate.pipelines.phantom.patients import Patient, random_patient
from clinigate.pipelines.phantom.xrays import xray
from clinigate.settings import Settings

_CLASSES = {"prickles": ("prickle",), "papillae": ("papilla",), "organs": throats.ORGANS}
_FIRST_DAY = datetime(2024, 1, 8, 8)


class PhantomSettings(Settings):
    seed: int = Field(default=0, ge=0)
    patients: int = Field(default=500, ge=1, le=20_000)
    clinics: int = Field(default=10, ge=1, le=99)


@dataclass(frozen=True)
class _Photo:
    row: dict[str, Any]
    side: int
    objects: dict[str, list[dict[str, Any]]]  # COCO annotations, by the file that they go in


@dataclass
class _Sitting:
    """One patient before one clinic's camera."""

    folder: Path
    rng: np.random.Generator
    patient: Patient
    camera: Camera
    facts: dict[str, Any]
    photos: list[_Photo] = field(default_factory=list)

    def save(self, canvas: Canvas, row: dict[str, Any], **objects: list[dict[str, Any]]) -> Path:
        image = f"images/{self.facts['patient_id']}_{len(self.photos) + 1}_{row['modality']}.jpg"
        picture = Image.fromarray(self.camera.photograph(canvas))
        picture = picture.convert("L") if row["modality"] == "xray" else picture
        picture.save(self.folder / image, quality=self.camera.jpeg_quality)
        self.photos.append(_Photo({"image": image, **self.facts, **row}, canvas.side, objects))
        return Path(image)

    def save_tongue(
        self, tongue: tongues.Tongue, row: dict[str, Any], **objects: list[dict[str, Any]]
    ) -> None:
        row = row | {"mm_per_pixel": round(1 / tongue.canvas.scale, 5)}
        image = self.save(tongue.canvas, row, **objects)
        Image.fromarray(tongue.mask * 255).save(self.folder / "masks" / f"{image.stem}.png")


def draw(folder: Path, settings: PhantomSettings) -> None:
    """Write the cohort into `folder`. The same settings give the same files."""
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(settings.seed)
    cameras = [Camera.random(rng) for _ in range(settings.clinics)]

    def photograph(number: int) -> list[_Photo]:
        own = np.random.default_rng([settings.seed, number + 1])
        patient, clinic = random_patient(own), number % settings.clinics
        facts = {
            "patient_id": f"P{number + 1:04d}",
            "clinic": f"clinic_{clinic + 1:02d}",
            "age": patient.age if own.random() < 0.96 else None,
            "sex": patient.sex,
            "history": patient.history,
            "covid": "positive" if patient.covid else "negative",
        }
        return _visits(_Sitting(folder, own, patient, cameras[clinic], facts))

    with ThreadPoolExecutor(2) as pool:
        photos = [photo for own in pool.map(photograph, range(settings.patients)) for photo in own]
    table = pd.DataFrame([photo.row for photo in photos], dtype=object)
    table.to_csv(folder / "manifest.csv", index=False, lineterminator="\n")
    for name in _CLASSES:
        (folder / f"{name}.json").write_text(json.dumps(_coco(name, photos)))


def _visits(sitting: _Sitting) -> list[_Photo]:
    rng = sitting.rng
    time = _FIRST_DAY + timedelta(days=int(rng.integers(360)), minutes=int(rng.integers(480)))
    _throats(sitting, {"visit": 1, "taken_at": time})
    if sitting.patient.age >= 18 and rng.random() < 0.6:
        _stained(sitting, {"visit": 1, "taken_at": time + timedelta(minutes=20)})
    for visit in range(1, 1 + rng.choice(3, p=[0.12, 0.83, 0.05])):
        _pair(sitting, visit, time + timedelta(minutes=10))
        time += timedelta(days=int(rng.integers(4, 15)))
    return sitting.photos


def _throats(sitting: _Sitting, row: dict[str, Any]) -> None:
    rng = sitting.rng
    restless = rng.random() < sitting.camera.shake
    for _ in range(1 + rng.choice(4, p=[0.32, 0.36, 0.22, 0.1])):
        canvas, organs = throats.throat(rng, sitting.patient)
        fault, poor = str(rng.choice(throats.FAULTS)), restless or rng.random() < 0.13
        # Usable photos have slight faults too, so that the screen has a line to draw.
        throats.spoil(canvas, fault, rng.uniform(0.45, 1) if poor else 0.35 * rng.random() ** 3)
        seen = row | {"modality": "throat"}
        if poor:
            sitting.save(canvas, seen | {"quality": "poor", "fault": fault})
        else:
            found = [_organ(name, mask) for name, mask in throats.traced(rng.spawn(1)[0], organs)]
            sitting.save(canvas, seen | {"quality": "usable"}, organs=found)


def _stained(sitting: _Sitting, row: dict[str, Any]) -> None:
    tongue = tongues.stained(sitting.rng, sitting.patient)
    papillae = [
        _box(outline) | {"segmentation": [outline.round(2).ravel().tolist()]}
        for outline in tongue.canvas.pixels(tongue.spots)
    ]
    taste = {"modality": "stained", "prop": sitting.patient.prop, "taster": sitting.patient.taster}
    counts = tongues.manual_counts(sitting.rng, tongue)
    sitting.save_tongue(tongue, row | taste | counts, papillae=papillae)


def _pair(sitting: _Sitting, visit: int, time: datetime) -> None:
    """A tongue, and mostly an X-ray of the same day."""
    rng = sitting.rng
    tongue = tongues.prickly(rng, sitting.patient)
    prickles = [_box(outline) for outline in tongue.canvas.pixels(tongue.spots)]
    row = {"visit": visit, "taken_at": time, "modality": "tongue"}
    sitting.save_tongue(tongue, row, prickles=prickles)
    if rng.random() < 0.97:
        later = time + timedelta(minutes=int(rng.integers(30, 420)))
        sitting.save(xray(rng, sitting.patient), row | {"taken_at": later, "modality": "xray"})


def _box(outline: np.ndarray) -> dict[str, Any]:
    x, y = outline.T.tolist()
    box = [round(value, 2) for value in (min(x), min(y), max(x) - min(x), max(y) - min(y))]
    return {"category_id": 1, "bbox": box, "area": round(box[2] * box[3], 2)}


def _organ(name: str, mask: np.ndarray) -> dict[str, Any]:
    runs = rle.encode(np.asfortranarray(mask, np.uint8))
    return {
        "category_id": throats.ORGANS.index(name) + 1,
        "bbox": [float(value) for value in rle.toBbox(runs)],
        "area": int(mask.sum()),
        "segmentation": {"size": list(mask.shape), "counts": runs["counts"].decode()},
    }


def _coco(name: str, photos: list[_Photo]) -> dict[str, Any]:
    labelled = list(enumerate((photo for photo in photos if name in photo.objects), 1))
    objects = [(number, found) for number, photo in labelled for found in photo.objects[name]]
    return {
        "categories": [{"id": i, "name": label} for i, label in enumerate(_CLASSES[name], 1)],
        "images": [
            {"id": i, "file_name": photo.row["image"], "width": photo.side, "height": photo.side}
            for i, photo in labelled
        ],
        "annotations": [
            {"id": i, "image_id": image, "iscrowd": 0, **found}
            for i, (image, found) in enumerate(objects, 1)
        ],
    }
