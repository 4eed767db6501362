"""Candidate prickles from OpenCV's blob detector, and the search for its settings."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Self

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, ValidationError, model_validator

from clinigate.errors import InputError
from clinigate.evaluation.matching import pairs
from clinigate.evaluation.policy import Matching
from clinigate.pipelines.tongue.geometry import Partition, Pointing, Tongue
from clinigate.pipelines.tongue.objects import as_objects, centres_of
from clinigate.settings import Settings

Level = Annotated[int, Field(ge=0, le=255)]
Share = Annotated[float, Field(gt=0, le=1)]

# The paper's tables merge the root and the centre.
AREA_OF_ZONE = {"root": "root_centre", "centre": "root_centre", "tip": "tip", "margin": "margin"}
AREAS = {"root_centre": "Root and centre", "tip": "Tip", "margin": "Margin"}
_FACTORS = [factor / 10 for factor in range(5, 16) if factor != 10]
SEARCH_PHOTOS = 10
_COLOUR_SAMPLES = 8
_CONTEXT_PIXELS = 8
_RIM = np.ones((5, 5), np.uint8)  # the shadow along the tongue's edge breaks up into false spots


class BlobSettings(Settings):
    """The defaults are those of the paper's Table 3 for the tip and the margin."""

    min_threshold: NonNegativeFloat = 60
    max_threshold: float = Field(default=100, le=255)
    threshold_step: float = Field(default=2, ge=0.5)
    min_repeatability: int = Field(default=4, ge=1)
    min_area: PositiveFloat = 2
    max_area: PositiveFloat = 40
    min_circularity: Share = 0.4
    min_convexity: Share = 0.4
    min_inertia_ratio: Share = 0.4
    max_aberration: PositiveFloat = 100

    @model_validator(mode="after")
    def _ranges_are_in_order(self) -> Self:
        if self.min_threshold >= self.max_threshold or self.min_area >= self.max_area:
            raise ValueError("each minimum must be under its maximum")
        # OpenCV stops short of `max_threshold`, and compares in single precision.
        span = self.threshold_step * (self.min_repeatability - 1) + 1e-3
        if self.min_threshold + span > self.max_threshold:
            raise ValueError(
                "fewer than `min_repeatability` thresholds lie between `min_threshold` and "
                "`max_threshold`, so nothing could be found"
            )
        return self


class CentreBlobSettings(BlobSettings):
    """Stricter, as cracks and petechiae lie in the root and the centre."""

    min_repeatability: int = Field(default=8, ge=1)
    min_area: PositiveFloat = 4
    max_area: PositiveFloat = 25
    min_circularity: Share = 0.8
    min_convexity: Share = 0.8
    min_inertia_ratio: Share = 0.5
    max_aberration: PositiveFloat = 85


class PrelabelSettings(Settings):
    root_centre: CentreBlobSettings = CentreBlobSettings()
    tip: BlobSettings = BlobSettings()
    margin: BlobSettings = BlobSettings()
    partition: Partition = Partition()
    pointing: Pointing = "down"
    # Table 3 is in the grey levels and pixels of BioHit's photos. Other photos are brought to the
    # median colour of its tongues (null keeps their own), and larger tongues shrunk to its size.
    tongue_colour: tuple[Level, Level, Level] | None = (133, 93, 92)
    widest_tongue: int = Field(default=480, ge=32)
    local_contrast: bool = True  # false gives the paper's plain grey levels
    prickle_colours: list[tuple[Level, Level, Level]] = Field(
        default=[(118, 58, 62), (122, 76, 76)], min_length=1
    )


@dataclass(frozen=True)
class Patch:
    """One area of a tongue, ready for the detector."""

    colours: np.ndarray
    grey: np.ndarray  # white away from the area, which saves the detector work
    area: np.ndarray
    corner: np.ndarray
    zoom: float

    def at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For points of the photo: whether each is in the area, and its colour."""
        places = np.floor(points * self.zoom - self.corner).astype(int)
        kept = places.clip(0, np.subtract(self.area.shape[::-1], 1))
        x, y = kept.T
        return self.area[y, x] & (places == kept).all(axis=1), self.colours[y, x]


Example = tuple[dict[str, Patch], np.ndarray]  # a tongue's patches, and its true boxes


def patches(pixels: np.ndarray, region: np.ndarray, settings: PrelabelSettings) -> dict[str, Patch]:
    tongue = Tongue.of(region, settings.pointing)
    zoom = min(1, settings.widest_tongue / tongue.width)
    pixels, region = (
        cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        for image in (pixels, region.astype(np.uint8))
    )
    y, x = np.nonzero(cv2.erode(region, _RIM))
    if not len(x):
        raise InputError("the tongue is only a few pixels wide.")
    if settings.tongue_colour:
        gains = settings.tongue_colour / np.median(pixels[y, x], axis=0).clip(1)
        pixels = cv2.transform(pixels, np.diag(gains))
    zones = tongue.zones((np.column_stack([x, y]) + 0.5) / zoom, settings.partition)
    levels = (
        _contrast(pixels) if settings.local_contrast else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    )
    found = {}
    for name in AREAS:
        area = np.zeros_like(region)
        area[y, x] = np.isin(zones, [zone for zone, of in AREA_OF_ZONE.items() if of == name])
        near = cv2.dilate(area, np.ones((2 * _CONTEXT_PIXELS + 1,) * 2, np.uint8))
        left, top, width, height = cv2.boundingRect(near)
        if width:
            window = np.s_[top : top + height, left : left + width]
            grey = np.where(near[window], levels[window], 255)
            found[name] = Patch(pixels[window], grey, area[window] > 0, np.array([left, top]), zoom)
    return found


def detect(tongue: dict[str, Patch], settings: PrelabelSettings) -> np.ndarray:
    """(n, 4) boxes in the photo's pixels."""
    return np.concatenate(
        [
            _blobs(patch, getattr(settings, name), settings.prickle_colours)
            for name, patch in tongue.items()
        ]
    )


def redmean(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance between RGB colours. The paper's equation 3 misprints the mean of the reds."""
    first, second = np.asarray(first, float), np.asarray(second, float)
    red = (first[..., 0] + second[..., 0]) / 2
    r, g, b = np.moveaxis(first - second, -1, 0)
    return np.sqrt((2 + red / 256) * r**2 + 4 * g**2 + (2 + (255 - red) / 256) * b**2)


def precision_recall(
    examples: Sequence[Example], settings: PrelabelSettings
) -> tuple[float, float]:
    """A candidate is right when its centre is on a true prickle: a box is easy to adjust."""
    tallies = (_tally(truth, detect(tongue, settings)) for tongue, truth in examples)
    hits, found, true = sum(tallies, np.zeros(3))
    return hits / max(found, 1), hits / max(true, 1)


def search(examples: Sequence[Example], start: PrelabelSettings) -> PrelabelSettings:
    """Sample the true prickles' colours, then tune each area's settings one at a time for F1."""
    areas: dict[str, list[tuple[Patch, np.ndarray]]] = {name: [] for name in AREAS}
    sampled = []
    for tongue, boxes in examples:
        for name, patch in tongue.items():
            within, colours = patch.at(centres_of(boxes))
            areas[name].append((patch, boxes[within]))
            sampled += colours[within].tolist()
    sampled.sort(key=sum)
    steps = range(1, 2 * _COLOUR_SAMPLES, 2) if sampled else []
    picked = [tuple(sampled[len(sampled) * step // (2 * _COLOUR_SAMPLES)]) for step in steps]
    palette = picked or start.prickle_colours

    tuned = {}
    with ThreadPoolExecutor() as pool:
        for name, labelled in areas.items():
            best = getattr(start, name)
            for setting in BlobSettings.model_fields:
                candidates = [best, *_variations(best, setting)]
                scores = list(pool.map(partial(_f1, labelled, palette), candidates))
                best = candidates[np.argmax(scores)]
            tuned[name] = best
    return start.model_copy(update=tuned | {"prickle_colours": palette})


def _contrast(pixels: np.ndarray) -> np.ndarray:
    """Green against its surroundings, as grey levels: 9% darker is 100, and 23% darker is 60.

    On plain grey levels Table 3 marks the grain of a dark margin and misses a pale centre's spots.
    """
    green = cv2.extractChannel(pixels, 1)
    ratio = cv2.GaussianBlur(green + np.float32(1), (0, 0), 1.3) / (cv2.medianBlur(green, 17) + 1.0)
    return (133 * ratio**3).clip(0, 255).astype(np.uint8)


def _variations(blobs: BlobSettings, setting: str) -> Iterator[BlobSettings]:
    """From 50% to 150% in steps of 10%, nearest first so that a tie changes least."""
    value = getattr(blobs, setting)
    digits = 0 if setting == "min_repeatability" else 3
    values = {round(value * factor, digits) for factor in _FACTORS} - {value}
    for new in sorted(values, key=lambda new: (abs(new - value), new)):
        with suppress(ValidationError):
            yield blobs.model_validate(blobs.model_dump() | {setting: new})


def _f1(labelled: list[tuple[Patch, np.ndarray]], palette: Sequence, blobs: BlobSettings) -> float:
    tallies = (_tally(truth, _blobs(patch, blobs, palette)) for patch, truth in labelled)
    hits, found, true = sum(tallies, np.zeros(3))
    return 2 * hits / (found + true) if found + true else 1


def _tally(truth: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    hits, _ = pairs(as_objects(boxes), as_objects(truth), Matching(by="centre"))
    return np.array([len(hits), len(boxes), len(truth)])


def _blobs(patch: Patch, blobs: BlobSettings, palette: Sequence) -> np.ndarray:
    options = cv2.SimpleBlobDetector.Params()
    options.minThreshold, options.maxThreshold = blobs.min_threshold, blobs.max_threshold
    options.thresholdStep, options.minRepeatability = blobs.threshold_step, blobs.min_repeatability
    options.minArea, options.maxArea = blobs.min_area, blobs.max_area
    options.filterByCircularity, options.minCircularity = True, blobs.min_circularity
    options.minConvexity, options.minInertiaRatio = blobs.min_convexity, blobs.min_inertia_ratio
    options.minDistBetweenBlobs = 3  # OpenCV's 10 would merge neighbouring prickles
    spots = cv2.SimpleBlobDetector.create(options).detect(patch.grey)

    centres = (np.reshape([spot.pt for spot in spots], (-1, 2)) + 0.5 + patch.corner) / patch.zoom
    radii = np.reshape([spot.size for spot in spots], (-1, 1)) / 2 / patch.zoom
    within, colours = patch.at(centres)
    alike = redmean(colours[:, None], np.array(palette)).min(axis=1) <= blobs.max_aberration
    return np.hstack([centres - radii, centres + radii])[within & alike]
