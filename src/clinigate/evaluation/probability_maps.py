"""One class's probabilities for each pixel, as NumPy arrays or grey pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ImageOps

from clinigate.data_contracts.images import opened
from clinigate.errors import InputError

_WHITE = {"I;16": 65_535, "I;16B": 65_535, "F": 1}  # by Pillow's mode; the others have 8 bits
_ROUNDING = 1e-5


def is_array(name: str) -> bool:
    return name.lower().endswith(".npy")


def read_array(path: Path) -> np.ndarray:
    try:
        values = np.load(path).squeeze()
    except (ValueError, EOFError, AttributeError) as error:
        raise InputError(f"{path} is not a NumPy array of numbers: {error}") from error
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError(
            f"{path} holds {values.dtype} in the shape {values.shape}. Save height × width "
            "numbers: a mask, or the probabilities of one class."
        )
    return values


def hold_probabilities(paths: Sequence[Path], *, pictures_may: bool) -> bool:
    """Judged for a whole folder: by itself, a nearly black map looks like a mask of 0 and 1."""
    if is_array(paths[0].name):
        return any(read_array(path).dtype.kind == "f" for path in paths)
    return pictures_may and any(map(_has_shades, paths))


def read_probabilities(path: Path) -> np.ndarray:
    values = read_array(path).astype(float) if is_array(path.name) else _grey(path)
    low, high = values.min(), values.max()
    if not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
        found = "NaN" if np.isnan(low) else f"values from {low:g} to {high:g}"
        raise InputError(f"{path} holds {found}. Save probabilities from 0 to 1, and not logits.")
    return values.clip(0, 1, out=values)


def _has_shades(path: Path) -> bool:
    with opened(path) as picture:
        return (picture.convert("F") if picture.mode in _WHITE else picture).getcolors(2) is None


def _grey(path: Path) -> np.ndarray:
    with opened(path) as picture:
        ImageOps.exif_transpose(picture, in_place=True)
        white = _WHITE.get(picture.mode, 255)
        pixels = np.asarray(picture if picture.mode in (*_WHITE, "L") else picture.convert("RGB"))
    if pixels.ndim == 3 and (pixels != pixels[..., :1]).any():
        raise InputError(f"{path} is in colour, and --threshold is for probabilities in grey.")
    return np.atleast_3d(pixels)[..., 0] / float(white)
