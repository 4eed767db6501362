"""Mask files, however they were saved, and COCO run-length encodings."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from hotcoco import mask as coco_mask
from PIL import Image, ImageOps

from clinigate.data_contracts.images import opened
from clinigate.errors import InputError

COLOUR = 1 << 24  # a colour's value is this plus 0xRRGGBB, so that it is never taken for an index
WHITES = (1, 255, 65_535)  # what a binary mask marks with
Rle = dict[str, Any]


def _voc_colour(index: int) -> int:
    """The colour that Pascal VOC, and LabelMe after it, give to a class index."""
    return COLOUR + sum(
        (index >> (3 * bit + channel) & 1) << (7 - bit + 8 * (2 - channel))
        for bit in range(3)
        for channel in range(3)
    )


_VOC_INDEX = {_voc_colour(index): index for index in range(1, 255)} | {_voc_colour(255): 0}
_VOC_BORDER = [224, 224, 192]
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_mask(path: Path, legend: Mapping[int, int] | None = None) -> np.ndarray:
    """Class indices, (height, width) uint8, with 0 for the background.

    `legend` maps stored values to indices; get it from `legend_of` when masks may hold several
    classes. Without it, the file's own values are numbered from 1.
    """
    return class_indices(read_values(path), legend, path)


def class_indices(values: np.ndarray, legend: Mapping[int, int] | None, path: Path) -> np.ndarray:
    present = distinct(values)
    legend = legend or legend_of([present])
    mask = np.zeros(values.shape, np.uint8)
    for value in present:
        if not 0 <= legend.get(value, -1) <= 255:
            raise InputError(f"{path} has the value {value_name(value)}, which is no known class.")
        mask[values == value] = legend[value]
    return mask


def read_values(path: Path) -> np.ndarray:
    """The stored values: grey levels, palette indices, or colours (see `COLOUR`)."""
    with opened(path) as picture:
        lossy = picture.format in ("JPEG", "MPO")
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode == "P":
            indices = np.array(picture)
            if (picture.getpalette() or [])[765:768] == _VOC_BORDER:
                indices[indices == 255] = 0
            return indices
        if picture.mode == "1":
            return np.asarray(picture.convert("L"))
        if picture.mode.startswith(("I", "F")):
            return np.rint(np.asarray(picture)).astype(np.int32)
        pixels = np.asarray(picture) if picture.mode == "L" else _flattened(picture)
    if lossy or (pixels.ndim == 2 and pixels.max() == 255 and len(distinct(pixels)) > 8):
        binary = _two_levels(pixels)
        if binary is not None:
            return binary
        if lossy:
            raise InputError(
                f"{path} is a JPEG mask with several classes, whose values JPEG has mixed up. "
                "Export it again as PNG."
            )
    return pixels if pixels.ndim == 2 else _colour_values(pixels)


def distinct(values: np.ndarray) -> list[int]:
    """The values of a mask other than 0, in order."""
    if values.dtype == np.uint8:
        found = np.flatnonzero(cv2.calcHist([values], [0], None, [256], [0, 256]))
    else:
        found = np.unique(values[values != 0])
    return [int(value) for value in found if value]


def legend_of(masks: Iterable[Sequence[int]]) -> dict[int, int]:
    """Class indices for a set of masks, from the `distinct` values of each."""
    each = list(masks)
    values = sorted({value for mask in each for value in mask})
    others = [value for value in values if value not in WHITES]
    one_class = not others or (len(others) == 1 and others[0] > COLOUR)
    if one_class and all(len(mask) <= 1 for mask in each):
        return dict.fromkeys(values, 1)
    return {value: index for index, value in enumerate(values, 1)}


def value_name(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def parse_value(name: str) -> int:
    """The stored value for a grey level or `#rrggbb`, as `read_values` would give it."""
    if not name.startswith("#"):
        return int(name)
    red, green, blue = bytes.fromhex(name[1:])
    colour = COLOUR + int(name[1:], 16)
    return red if red == green == blue else _VOC_INDEX.get(colour, colour)


def turned(mask: np.ndarray, orientation: int) -> np.ndarray:
    """A mask drawn on a photo's stored pixels, set upright as the photo's EXIF tag says."""
    if orientation not in _TURNS:
        return mask
    return np.array(Image.fromarray(mask).transpose(_TURNS[orientation]))


def encode_rle(mask: np.ndarray) -> Rle:
    return _as_json(coco_mask.encode(np.asfortranarray(mask, dtype=np.uint8)))


def decode_rle(rle: Rle) -> np.ndarray:
    """A (height, width) bool mask."""
    return np.asarray(coco_mask.decode(rle), dtype=bool)


def paint(canvas: np.ndarray, rle: Rle, value: int) -> None:
    """Set an object's pixels in a column-major array, in time that follows the object's size."""
    # The coding is that of rleFrString in the COCO API's maskApi.c.
    codes = np.frombuffer(rle["counts"].encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes < 32)
    starts = np.append(0, ends[:-1] + 1)
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, ends - starts + 1))
    runs = np.add.reduceat((codes & 31) << shifts, starts) - (
        (codes[ends] & 16) << shifts[ends] + 1
    )
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    lengths = runs[1::2]
    skipped = runs[::2].cumsum()[: len(lengths)]
    canvas.reshape(-1, order="F")[np.arange(lengths.sum()) + np.repeat(skipped, lengths)] = value


def window_rle(patch: np.ndarray, left: int, top: int, width: int, height: int) -> Rle:
    """The run lengths of an object that lies in a small window of a large image."""
    columns, rows = np.nonzero(np.diff(patch.T.astype(bool), prepend=False, append=False))
    edges, times = np.unique((columns + left) * height + rows + top, return_counts=True)
    runs = np.diff(edges[(times == 1) & (edges < width * height)], prepend=0, append=width * height)
    return outline_rle({"size": [height, width], "counts": runs.tolist()}, width, height)


def outline_rle(outline: Rle | list[list[float]], width: int, height: int) -> Rle:
    """A COCO `segmentation` (polygons, or run lengths in either form) as compressed run lengths."""
    if isinstance(outline, list):
        return _as_json(coco_mask.merge(coco_mask.frPyObjects(outline, height, width)))
    if isinstance(outline["counts"], list):
        return _as_json(coco_mask.frPyObjects([outline], *outline["size"])[0])
    return outline


def _as_json(rle: Any) -> Rle:
    counts = rle["counts"]
    text = counts.decode() if isinstance(counts, bytes) else counts
    return {"size": [int(side) for side in rle["size"]], "counts": text}


def _flattened(picture: Image.Image) -> np.ndarray:
    """RGB values, or grey levels if there is no colour. What is transparent is background."""
    pixels = np.asarray(picture.convert("RGBA"))
    colours, opaque = pixels[..., :3], pixels[..., 3] >= 128
    if not opaque.all():
        colours = colours * opaque[..., None]
        if not colours.any():
            return opaque.astype(np.uint8) * 255
    grey = np.ascontiguousarray(colours[..., 0])
    return grey if (colours == grey[..., None]).all() else np.ascontiguousarray(colours)


def _two_levels(pixels: np.ndarray) -> np.ndarray | None:
    """0 and 255 for a mask whose in-between values lie only along edges; otherwise None."""
    channels = pixels.reshape(*pixels.shape[:2], -1)
    level = channels.max(axis=2)
    top = int(level.max())
    if top < 16:
        return (level > 0).astype(np.uint8) * 255 if top <= 1 else None
    marked, block = level > top // 2, np.ones((5, 5), np.uint8)
    usual = np.median(channels[marked], axis=0)
    unusual = (level > top // 10) & (np.abs(channels - usual).max(axis=2) > top / 5)
    if cv2.erode(unusual.astype(np.uint8), block).any():
        return None
    return marked.astype(np.uint8) * 255


def _colour_values(pixels: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(pixels.astype(np.int32), 2, 0)
    packed = red << 16 | green << 8 | blue
    colours, inverse = np.unique(packed, return_inverse=True)
    values = np.array([parse_value(f"#{colour:06x}") for colour in colours], np.int32)
    return values[inverse].reshape(packed.shape)
