"""What is measured of each photo and mask."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from clinigate.data_contracts.fingerprints import features_of, look_of
from clinigate.data_contracts.images import decode, opened
from clinigate.data_contracts.masks import distinct, read_values
from clinigate.data_contracts.scan import Measured

_SIDE = 192  # of the grey copy that is measured and compared
_SPECK = 0.02  # of the largest region's area


def measure_photo(path: Path) -> Measured:
    decoded = decode(path, at_least=_SIDE)
    size = [max(1, round(side * _SIDE / max(decoded.size))) for side in decoded.size]
    grey = cv2.resize(np.asarray(decoded.picture.convert("L")), size, interpolation=cv2.INTER_AREA)
    brightness, contrast = (float(value.item()) for value in cv2.meanStdDev(grey))
    detail = cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item()
    facts = {
        "width": decoded.size[0],
        "height": decoded.size[1],
        "orientation": decoded.orientation,
        "brightness": round(brightness / 255, 4),
        "contrast": round(contrast / 255, 4),
        "sharpness": round(detail / max(contrast, 1), 4),  # so that it does not follow exposure
        "look": look_of(grey),
    }
    picture = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 97])[1]
    return Measured(facts, features_of(grey).tobytes(), picture.tobytes())


def measure_mask(path: Path) -> Measured:
    values = read_values(path)
    marked, present = (values != 0).view(np.uint8), distinct(values)
    edge = np.concatenate([marked[0], marked[-1], marked[:, 0], marked[:, -1]])
    stats = cv2.connectedComponentsWithStats(marked, connectivity=4)[2][1:]
    regions = stats[:, cv2.CC_STAT_AREA]
    facts = {
        "width": values.shape[1],
        "height": values.shape[0],
        "values": present,
        "colours": _palette_colours(path, present),
        "area": round(float(regions.sum() / marked.size), 6),
        "edge": float(edge.mean()),
        "regions": len(regions),
        "specks": stats[regions < _SPECK * regions.max(initial=0), :2][:3].tolist(),
    }
    return Measured(facts)


def _palette_colours(path: Path, values: list[int]) -> list[str]:
    """How each value is shown, in a mask that has a palette."""
    with opened(path) as picture:
        palette = picture.getpalette() if picture.mode == "P" else None
    return [bytes(palette[3 * value :][:3]).hex() for value in values] if palette else []


def outlying(measures: pd.Series, *, factor: float) -> pd.Series:
    """Each measure as a multiple of the median, where it is both rare and `factor` times off.

    Rare is a modified z-score above 3.5 (Iglewicz and Hoaglin 1993), on the logarithms.
    """
    logs = np.log(measures.dropna().clip(lower=1e-6))
    offset = logs - logs.median()
    limit = max(3.5 * 1.4826 * offset.abs().median(), np.log(factor))
    return np.exp(offset[offset.abs() > limit]) if len(logs) >= 8 else logs[:0]
