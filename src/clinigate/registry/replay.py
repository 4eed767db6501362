"""A drawn picture and a model's answer to it, kept to show that a load still behaves the same."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from clinigate.data_contracts.images import read_image
from clinigate.errors import ClinigateError
from clinigate.models.backend import Case, Photo
from clinigate.models.predictor import Chain, Predictor
from clinigate.storage import write_json

PICTURE = "input.png"
_ANSWER = "answer.json"
_TOLERANCE = 0.05  # in probability: room for another device's arithmetic


def store(predictor: Predictor, folder: Path, modalities: Sequence[str | None]) -> None:
    folder.mkdir(parents=True)
    y, x = np.mgrid[-1:1:160j, -1:1:192j]
    blob = np.exp(-3 * (x**2 + y**2)) * (1 + 0.2 * np.sin(40 * x) * np.sin(30 * y))
    Image.fromarray((30 + blob[..., None] * [180, 90, 100]).astype(np.uint8)).save(folder / PICTURE)
    answer = _answer(predictor, read_image(folder / PICTURE), modalities)
    if not np.isfinite(answer).all():
        raise ClinigateError("The model's scores are not numbers. Train it again.")
    write_json(folder / _ANSWER, {"modalities": modalities, "answer": answer})


def check(predictor: Predictor, folder: Path) -> None:
    stored = json.loads((folder / _ANSWER).read_bytes())
    expected = stored["answer"]
    found = _answer(predictor, read_image(folder / PICTURE), stored["modalities"])
    if len(found) != len(expected) or not np.allclose(found, expected, rtol=0, atol=_TOLERANCE):
        raise ClinigateError(
            f"The model answers its stored picture with {np.round(found, 3)}, and did with "
            f"{np.round(expected, 3)} when it was registered. Load it in an environment that has "
            "its requirements.txt and no clinigate, so that it runs the code it came with."
        )


def _answer(
    predictor: Predictor, pixels: np.ndarray, modalities: Sequence[str | None]
) -> list[float]:
    """Each model of the chain runs alone, so that no threshold can hide or flip its answer."""
    spec = predictor.bundle.spec
    region = np.ones(pixels.shape[:2], bool) if predictor.upstream else None
    photos = tuple(Photo("replay", pixels, "", modality, region, 1.0) for modality in modalities)
    case = Case("replay", photos if spec.case else photos[:1])
    (found,) = Chain(spec.task, spec.config, None).run(predictor.networks, [case], spec.threshold)
    answer = _answer(predictor.upstream.predictor, pixels, modalities) if predictor.upstream else []
    if found.scores is not None:
        answer += found.scores.tolist()
    if found.probabilities is not None:
        answer += found.probabilities.mean(axis=(1, 2), dtype=float).tolist()
    if found.objects is not None and found.objects.scores is not None:
        answer.append(float(found.objects.scores.max(initial=0)))
    return answer
