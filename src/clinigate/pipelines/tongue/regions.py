"""Where papillae are counted, in millimetres: x across the midline, y from the tip to the root."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from clinigate.settings import Settings

_CIRCLE_POINTS = 48


class Circle(Settings):
    x: float
    y: float
    diameter: PositiveFloat

    @property
    def area(self) -> float:
        return np.pi * self.diameter**2 / 4

    def contains(self, points: np.ndarray) -> np.ndarray:
        return np.hypot(*(points - (self.x, self.y)).T) <= self.diameter / 2

    def outline(self) -> np.ndarray:
        turn = np.linspace(0, 2 * np.pi, _CIRCLE_POINTS, endpoint=False)
        return (self.x, self.y) + self.diameter / 2 * np.column_stack([np.cos(turn), np.sin(turn)])


class Square(Settings):
    x: float
    y: float
    side: PositiveFloat

    @property
    def area(self) -> float:
        return self.side**2

    def contains(self, points: np.ndarray) -> np.ndarray:
        return np.abs(points - (self.x, self.y)).max(axis=1) <= self.side / 2

    def outline(self) -> np.ndarray:
        return (self.x, self.y) + self.side / 2 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


Region = Annotated[Sequence[Circle | Square], Field(min_length=1)]

# After Nachtsheim and Schlich, Masi et al. and Essick et al. The paper does not place ED1 exactly.
PAPER_REGIONS: dict[str, Region] = {
    "ED1": [Circle(x=x, y=y, diameter=6) for x, y in [(-6.5, 8), (0, 4), (6.5, 8)]],
    "ED2": [Circle(x=x, y=5, diameter=6) for x in (-5, 5)],
    "ED3": [Square(x=0, y=5, side=10)],
}


def inside(region: Region, points: np.ndarray) -> np.ndarray:
    """Which of the (n, 2) points lie in one of the region's shapes."""
    return np.any([shape.contains(points) for shape in region], axis=0)
