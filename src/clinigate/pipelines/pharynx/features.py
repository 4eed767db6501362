"""The shape and colour of an organ, as the pharynx paper defines them."""

import cv2
import numpy as np
from skimage.measure import find_contours

FEATURES = [
    "area",
    "perimeter",
    "aspect_ratio",
    "solidity",
    "convexity",
    "circularity",
    "redness",
    "relative_redness",
]
_STAIRCASE = 0.75  # pixels; an outline that followed every step would be 5% too long


def shape_features(mask: np.ndarray) -> dict[str, float]:
    """Of the mask's largest connected part, in pixels."""
    _, parts, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    largest = 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
    left, top, width, height, area = statistics[largest].tolist()
    part = np.pad(parts[top : top + height, left : left + width] == largest, 1)
    edge = max(find_contours(part, 0.5, fully_connected="high"), key=len).astype(np.float32)
    outline = cv2.approxPolyDP(edge[:-1], _STAIRCASE, closed=True)
    if not cv2.contourArea(outline):  # a speck or a line
        outline = edge
    hull, perimeter = cv2.convexHull(outline), cv2.arcLength(outline, closed=True)
    return {
        "area": area,
        "perimeter": perimeter,
        "aspect_ratio": width / height,
        "solidity": cv2.contourArea(outline) / cv2.contourArea(hull),
        "convexity": cv2.arcLength(hull, closed=True) / perimeter,
        "circularity": area / perimeter**2,
    }


def redness(pixels: np.ndarray) -> np.ndarray:
    """R / (R + G + B) of each pixel. Black has no colour, and counts as grey."""
    total = pixels.sum(axis=-1, dtype=np.float32)
    return np.divide(pixels[..., 0], total, out=np.full_like(total, 1 / 3), where=total > 0)


def colour_features(red: np.ndarray, mask: np.ndarray) -> dict[str, float]:
    """From the `redness` of the whole image."""
    own, whole = float(red[mask].mean()), float(red.mean())
    return {"redness": own, "relative_redness": own / whole if whole else np.nan}
