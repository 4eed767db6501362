"""A small painter in anatomical coordinates, and the cameras that photograph its work."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

Colour = Sequence[float] | np.ndarray
_SUPERSAMPLING = 4
_SHIFT = 4  # OpenCV takes sub-pixel positions as integers with this many fractional bits


class Canvas:
    """Anatomy's y points up. Pixel (0, 0) covers the square from 0 to 1, as in COCO."""

    def __init__(
        self, rng: np.random.Generator, side: int, origin: np.ndarray, scale: float, tilt: float
    ) -> None:
        self.rng, self.side, self.origin, self.scale = rng, side, origin, scale
        cos, sin = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
        self._axes = np.array([[cos, sin], [sin, -cos]])
        column, row = ((np.arange(side) + 0.5 - origin[:, None]) / scale).astype(np.float32)
        self.x, self.y = (a * column + b * row[:, None] for a, b in self._axes.tolist())
        self.planes = np.zeros((3, side, side), np.float32)

    def pixels(self, points: np.ndarray) -> np.ndarray:
        return self.origin + self.scale * points @ self._axes

    def polygon(self, outline: np.ndarray) -> np.ndarray:
        mask = np.zeros((self.side, self.side), np.uint8)
        return cv2.fillPoly(mask, [self._fixed(outline)], (1,), shift=_SHIFT)

    def strokes(self, lines: Sequence[np.ndarray], width: int) -> np.ndarray:
        mask = np.zeros((self.side, self.side), np.uint8)
        paths = [self._fixed(line) for line in lines]
        cv2.polylines(mask, paths, False, (255,), width, cv2.LINE_AA, _SHIFT)
        return mask / np.float32(255)

    def spots(self, outlines: np.ndarray, faintest: float) -> np.ndarray:
        """Shapes of a few pixels with exact edges, each of an opacity from `faintest` to 1."""
        fine = np.zeros((self.side * _SUPERSAMPLING,) * 2, np.uint8)
        opacities = 255 * self.rng.uniform(faintest, 1, len(outlines))
        for path, opacity in zip(self._fixed(outlines, _SUPERSAMPLING), opacities, strict=True):
            cv2.fillConvexPoly(fine, path, (opacity,), shift=_SHIFT)
        size = (self.side, self.side)
        return cv2.resize(fine, size, interpolation=cv2.INTER_AREA) / np.float32(255)

    def glow(self, x: float, y: float, width: float, height: float) -> np.ndarray:
        across, along = (self.x - float(x)) / float(width), (self.y - float(y)) / float(height)
        return np.exp(-np.minimum(across**2 + along**2, 20))

    def noise(self, cells: int) -> np.ndarray:
        """Smooth noise of about unit variance. It is new each time, so no two photos share any."""
        coarse = self.rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, (self.side, self.side), interpolation=cv2.INTER_CUBIC)

    def paint(self, colour: Colour, opacity: np.ndarray | float = 1.0, blur: float = 0) -> None:
        alpha: np.ndarray = np.clip(opacity, 0, 1).astype(np.float32, copy=False)
        if blur:
            alpha = cv2.GaussianBlur(alpha, (0, 0), blur)
        for plane, level in zip(self.planes, colour, strict=True):
            plane += alpha * (float(level) - plane)

    def shade(self, change: np.ndarray) -> None:
        self.planes *= 1 + change

    def _fixed(self, points: np.ndarray, zoom: int = 1) -> np.ndarray:
        return np.rint((self.pixels(points) * zoom - 0.5) * 2**_SHIFT).astype(np.int32)


def oval(
    rng: np.random.Generator, x: float, y: float, width: float, height: float, wobble: float = 0.02
) -> np.ndarray:
    """The outline of an uneven ellipse with these half-axes."""
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    waves = np.cos(np.outer(turn, [2, 3, 5]) + rng.uniform(0, 2 * np.pi, 3))
    radius = 1 + waves @ rng.normal(0, wobble, 3)
    return np.column_stack([x + width * radius * np.cos(turn), y + height * radius * np.sin(turn)])


def dots(rng: np.random.Generator, centres: np.ndarray, radii: tuple[float, float]) -> np.ndarray:
    """(n, 12, 2) outlines of nearly round spots."""
    turn = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    count = len(centres)
    axes = rng.uniform(*radii, (count, 1, 1)) * rng.uniform(0.9, 1.1, (count, 1, 2))
    return centres[:, None] + axes * np.column_stack([np.cos(turn), np.sin(turn)])


def wander(rng: np.random.Generator, start: np.ndarray, step: Colour, jitter: float) -> np.ndarray:
    """A crooked line, such as a vessel or a crack."""
    return start + np.cumsum(rng.normal(step, jitter, (7, 2)), axis=0)


@dataclass(frozen=True)
class Camera:
    gains: np.ndarray
    softness: float
    grain: float
    vignette: float
    jpeg_quality: int
    shake: float  # the share of patients whose throat photos are all spoilt

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Camera":
        return cls(
            gains=rng.uniform(0.95, 1.05, 3) * rng.uniform(0.9, 1.05),
            softness=rng.uniform(0.35, 0.7),
            grain=rng.uniform(1.5, 4),
            vignette=rng.uniform(0.05, 0.3),
            jpeg_quality=int(rng.integers(85, 96)),
            shake=rng.beta(1, 35),
        )

    def photograph(self, canvas: Canvas) -> np.ndarray:
        """RGB pixels."""
        rng = canvas.rng
        edge = np.linspace(-1, 1, canvas.side, dtype=np.float32) ** 2
        light = 1 - self.vignette * (edge + edge[:, None]) / 2
        gains = (self.gains * rng.normal(1, 0.04)).astype(np.float32)
        grain = self.grain * rng.standard_normal(light.shape, np.float32)
        planes = [
            cv2.GaussianBlur(plane * light * gain, (0, 0), self.softness) + grain
            for plane, gain in zip(canvas.planes, gains, strict=True)
        ]
        return cv2.merge([plane.clip(0, 255).astype(np.uint8) for plane in planes])
