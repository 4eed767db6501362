"""The label map that a network learns from.

All of it is in one map, so that every stock transform moves it with the image. With C classes:
0 is background, 1 to C the classes, C + 1 to 2C their cores when objects are to be split,
`HEAVY` is background that weighs more, and `IGNORED` lies outside the upstream's region.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.ndimage import find_objects

HEAVY, IGNORED = 254, 255
_CORE_DEPTH = 0.4  # of the distance from an object's edge to its innermost point

Window = tuple[slice, slice]


def each_object(numbers: np.ndarray, margin: int = 0) -> Iterator[tuple[Window, np.ndarray]]:
    """The window around each numbered object, and the object's mask within it."""
    for number, found in enumerate(find_objects(numbers), 1):
        if found:
            rows, columns = (slice(max(0, s.start - margin), s.stop + margin) for s in found)
            yield (rows, columns), numbers[rows, columns] == number


def depth(mask: np.ndarray) -> np.ndarray:
    """Each pixel's Euclidean distance to the nearest pixel outside the mask."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def between_objects(numbers: np.ndarray, reach: float) -> np.ndarray:
    """The pixels within `reach` of at least two objects."""
    near_one, near_two = np.zeros((2, *numbers.shape), bool)
    for window, mask in each_object(numbers, margin=int(reach)):
        near = depth(~mask) <= reach
        near_two[window] |= near & near_one[window]
        near_one[window] |= near
    return near_two


def cores(numbers: np.ndarray) -> np.ndarray:
    """The inner part of each object. The cores of touching objects lie apart."""
    found = np.zeros(numbers.shape, bool)
    for window, mask in each_object(numbers, margin=1):
        inside = depth(mask)
        found[window] |= inside >= min(max(_CORE_DEPTH * inside.max(), 1.5), inside.max())
    return found
