"""Predictions drawn on their photos."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from clinigate.data_contracts.manifest import Manifest, Objects
from clinigate.data_contracts.masks import decode_rle
from clinigate.evaluation.answers import Answers
from clinigate.evaluation.classification import Classification, decide
from clinigate.evaluation.detection import Detection
from clinigate.evaluation.policy import Matching
from clinigate.evaluation.predictions import Prediction
from clinigate.evaluation.scoring import Scorer, mask_pairs, object_pairs

_CASES, _SIDE = 12, 480
_TRUE, _PREDICTED = [(0, 230, 255)], [(255, 220, 0)]
_BY_CLASS = [*_PREDICTED, *_TRUE, (80, 255, 80), (255, 255, 255), (90, 90, 255), (255, 0, 255)]

Colours = Sequence[tuple[int, int, int]]


def draw_prediction(
    pixels: np.ndarray,
    prediction: Prediction,
    *,
    classes: Sequence[str],
    threshold: float,
    longest_side: int,
) -> np.ndarray:
    """The photo at that size, with outlines or boxes, and a caption."""
    picture, scale = _resized(pixels, longest_side)
    caption = ""
    if prediction.no_answer:
        caption = f"No answer: {prediction.no_answer}"
    elif prediction.scores is not None:
        called = decide(prediction.scores[None], threshold)[0]
        about = 1 if len(classes) == 2 else called
        caption = f"{classes[called]} (score of {classes[about]}: {prediction.scores[about]:.2f})"
    elif prediction.objects is not None:
        caption = f"{_draw_objects(picture, prediction.objects, scale, threshold, _BY_CLASS)} found"
    elif prediction.instances is not None:
        _draw_outlines(picture, prediction.instances, _PREDICTED)
    elif prediction.mask is not None:
        _draw_outlines(picture, prediction.mask, _BY_CLASS)
    canvas, font = Image.fromarray(picture), ImageFont.load_default(max(12, longest_side // 32))
    ImageDraw.Draw(canvas).text((6, 4), caption, "white", font, stroke_width=2, stroke_fill="black")
    return np.asarray(canvas)


def worst_cases(
    scorer: Scorer, answers: Answers, truth: Manifest, target: str
) -> list[tuple[np.ndarray | None, str]]:
    """Pictures and captions of the cases most wrong. Without its photo, a case has no picture."""
    errors, cases = np.nan_to_num(scorer.errors), []
    for row in np.argsort(-errors, kind="stable")[: min(_CASES, np.count_nonzero(errors))]:
        image = truth.table.index[row]
        one, at_hand = (
            truth.take([image]),
            "sha256" in truth.table and (truth.root / image).exists(),
        )
        picture, scale = _resized(truth.image(image), _SIDE) if at_hand else (None, 1.0)
        if isinstance(scorer, Classification):
            note = f"{scorer.classes[scorer.labels[row]]}, given {1 - errors[row]:.2f}"
        elif isinstance(scorer, Detection):
            hits, true, called = (int(counts[row].sum()) for counts in scorer.counts)
            note = f"{hits} of {true} found, {called - hits} false"
            if picture is not None:
                found, real = next(object_pairs(answers, one, target, Matching()))
                _draw_objects(picture, real, scale, 0, _TRUE)
                _draw_objects(picture, found, scale, scorer.threshold, _PREDICTED)
        else:
            pair, note = next(mask_pairs(answers, one, target)), f"IoU {1 - errors[row]:.3f}"
            if picture is None:
                picture, _ = _resized(np.full((*pair.true.shape, 3), 60, np.uint8), _SIDE)
            _draw_outlines(picture, pair.true, _TRUE)
            _draw_outlines(picture, pair.called, _PREDICTED)
        cases.append((picture, f"{image}: {answers.no_answers.get(image, note)}"))
    return cases


def _resized(pixels: np.ndarray, longest_side: int) -> tuple[np.ndarray, float]:
    scale = longest_side / max(pixels.shape[:2])
    size = [max(round(side * scale), 1) for side in pixels.shape[1::-1]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cv2.resize(pixels, size, interpolation=method), scale


def _draw_objects(
    picture: np.ndarray, objects: Objects, scale: float, threshold: float, colours: Colours
) -> int:
    scores = np.full(len(objects.labels), np.inf) if objects.scores is None else objects.scores
    kept = np.flatnonzero(scores >= threshold)
    for at in kept:
        colour = colours[objects.labels[at] % len(colours)]
        if objects.masks:
            _draw_outlines(picture, decode_rle(objects.masks[at]), [colour])
        else:
            x1, y1, x2, y2 = (round(float(side) * scale) for side in objects.boxes[at])
            cv2.rectangle(picture, (x1, y1), (x2, y2), colour)
    return len(kept)


def _draw_outlines(picture: np.ndarray, numbers: np.ndarray, colours: Colours) -> None:
    size = picture.shape[1::-1]
    small = cv2.resize(numbers.astype(np.uint16), size, interpolation=cv2.INTER_NEAREST_EXACT)
    edge = small > cv2.erode(small, np.ones((3, 3), np.uint8))
    picture[edge] = np.array(colours)[(small[edge].astype(int) - 1) % len(colours)]
