"""A tongue's midline, tip and coordinates, and its partition into zones."""

from dataclasses import dataclass
from typing import Literal, Self

import cv2
import numpy as np
from pydantic import Field, model_validator

from clinigate.settings import Settings

Pointing = Literal["down", "right", "up", "left"]
ZONES = ("root", "centre", "tip", "margin")

_DEGREES: dict[Pointing, int] = {"down": 0, "right": 90, "up": 180, "left": 270}
_TILTS = np.radians(np.arange(-45, 46))
_CHORDS = np.linspace(0.05, 0.9, 24)  # as shares of the length; the lips shape the rest
_FEWEST_CHORDS = 6
# Every axis of a round tongue fits equally well. This small cost of a tilt picks the upright one.
_TILT_COST = 3e-4
_EDGE_PIXELS = 2


class Partition(Settings):
    """The zones' proportions, which the prickle paper does not give."""

    tip: float = Field(default=0.2, gt=0, lt=1)  # share of the length
    root: float = Field(default=0.25, gt=0, lt=1)  # share of the length
    margin: float = Field(default=0.2, gt=0, lt=0.5)  # share of the width, on each side

    @model_validator(mode="after")
    def _leave_a_centre(self) -> Self:
        if self.tip + self.root >= 1:
            raise ValueError("tip and root together must be under 1, to leave a centre")
        return self


@dataclass(frozen=True)
class Tongue:
    """Points are (n, 2) arrays of x and y, and pixel (0, 0) covers the square from 0 to 1.

    Tongue coordinates are pixels from the tip: x across the midline, y towards the root.
    """

    tip: np.ndarray
    tilt: float  # radians anticlockwise from pointing down
    hull: np.ndarray  # the convex outline, in tongue coordinates
    photo_size: tuple[int, int]  # width and height

    @classmethod
    def of(cls, mask: np.ndarray, pointing: Pointing = "down") -> Self:
        """Find the midline of a mask that is not empty, by the parallel-line method.

        Parallel chords are laid across the tongue at each tilt. The midline is the one
        perpendicular to them on which their midpoints lie best.
        """
        size = (mask.shape[1], mask.shape[0])
        hull = _hull(mask)
        tilts = _TILTS + np.radians(_DEGREES[pointing])
        axes = np.stack([_axes(tilt) for tilt in tilts])
        turned = hull @ axes
        front, length = turned[..., 1].min(axis=1), np.ptp(turned[..., 1], axis=1)
        levels = front[:, None] + length[:, None] * _CHORDS
        left, right = _chords(turned, levels)

        # A chord that ends at the photo's edge says nothing about the tongue's middle.
        ends = [np.stack([side, levels], axis=-1) @ axes for side in (left, right)]
        whole = ~_at_edge(ends[0], size) & ~_at_edge(ends[1], size)
        middles = np.ma.masked_array((left + right) / 2, ~whole)
        spread = middles.var(axis=1).filled(0) / cv2.contourArea(hull.astype(np.float32))
        best = np.argmin(spread + _TILT_COST * _TILTS**2 + (whole.sum(axis=1) < _FEWEST_CHORDS))
        middle = (
            middles[best].mean() if whole[best].any() else left[best, 0] / 2 + right[best, 0] / 2
        )

        nearest, _ = _chords(turned[best, :, ::-1], np.array([middle]))
        tip = np.array([middle, nearest[0]])
        return cls(tip @ axes[best], float(tilts[best]), turned[best] - tip, size)

    @property
    def length(self) -> float:
        return float(self.hull[:, 1].max())

    @property
    def width(self) -> float:
        return float(np.ptp(self.hull[:, 0]))

    @property
    def has_tip(self) -> bool:
        return self.shows(np.zeros((1, 2)))

    @property
    def is_whole(self) -> bool:
        return self.shows(self.hull)

    def shows(self, points: np.ndarray) -> bool:
        """Whether the photo holds all of these points, given in tongue coordinates."""
        return not _at_edge(self.to_photo(points), self.photo_size).any()

    def from_photo(self, points: np.ndarray) -> np.ndarray:
        return (points - self.tip) @ _axes(self.tilt)

    def to_photo(self, points: np.ndarray) -> np.ndarray:
        return self.tip + points @ _axes(self.tilt)

    def sides(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The x of the left and right edge at each distance from the tip."""
        levels = np.linspace(self.hull[:, 1].min(), self.length, 202)[1:-1]
        left, right = _chords(self.hull, levels)
        return np.interp(y, levels, left), np.interp(y, levels, right)

    def normalised(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Photo points as `across` (-1 to 1, edge to edge) and `along` (in widths from the tip).

        The width is the unit because the length depends on the framing and the protrusion.
        """
        x, y = self.from_photo(points).T
        left, right = self.sides(y)
        return np.clip((2 * x - left - right) / (right - left), -1, 1), y.clip(0) / self.width

    def zones(self, points: np.ndarray, partition: Partition) -> np.ndarray:
        """The name of each photo point's zone."""
        across, along = self.normalised(points)
        share = along * self.width / self.length
        outer = np.abs(across) > 1 - 2 * partition.margin
        tests = [share < partition.tip, share > 1 - partition.root, outer]
        return np.select(tests, ["tip", "root", "margin"], "centre")


def _axes(tilt: float) -> np.ndarray:
    """Turns photo offsets into tongue coordinates and, being a reflection, back again."""
    return np.array([[np.cos(tilt), -np.sin(tilt)], [-np.sin(tilt), -np.cos(tilt)]])


def _hull(mask: np.ndarray) -> np.ndarray:
    """The convex outline of the largest part, along its pixels' outer edges."""
    parts, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    corners = max(parts, key=cv2.contourArea) + np.array([(0, 0), (1, 0), (0, 1), (1, 1)], np.int32)
    return cv2.convexHull(corners.reshape(-1, 2))[:, 0].astype(float)


def _chords(outline: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest x at which each level of y crosses a closed outline."""
    x, y = outline[..., None, :, 0], outline[..., None, :, 1]
    rise = np.roll(y, -1, axis=-1) - y
    share = (levels[..., None] - y) / np.where(rise == 0, np.nan, rise)
    crossings, crossed = x + share * (np.roll(x, -1, axis=-1) - x), (share >= 0) & (share <= 1)
    return (
        crossings.min(axis=-1, where=crossed, initial=np.inf),
        crossings.max(axis=-1, where=crossed, initial=-np.inf),
    )


def _at_edge(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    outside = (points < _EDGE_PIXELS) | (points > np.subtract(size, _EDGE_PIXELS))
    return np.asarray(outside.any(axis=-1))
