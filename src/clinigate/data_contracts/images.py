"""The one image decoder, for checking, training and serving."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from pillow_heif import register_heif_opener

from clinigate.errors import InputError

MAX_PIXELS = 120_000_000
MAX_BYTES = 500_000_000
IMAGE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "jpg jpeg jpe jfif png tif tiff bmp gif webp heic heif avif dcm dicom".split()  # noqa: SIM905
)
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "HEIF", "AVIF")
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}

register_heif_opener()
# Pillow warns below MAX_PIXELS, which is the limit that holds here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Decoded:
    picture: Image.Image  # upright, in mode RGB or L
    size: tuple[int, int]  # upright width and height at full resolution
    orientation: int  # the EXIF orientation that was undone; 1 for none


def read_image(source: Path | bytes) -> np.ndarray:
    """Upright RGB pixels, (height, width, 3) uint8."""
    return np.array(decode(source).picture.convert("RGB"))


def decode(source: Path | bytes, *, at_least: int | None = None) -> Decoded:
    """Decode a file. With `at_least`, a JPEG may come smaller, down to that longest side."""
    data = _read_bytes(source)
    if data[128:132] == b"DICM":
        with _explained(source):
            picture = _dicom(data)
        return Decoded(picture, picture.size, 1)
    with opened(source, data) as picture:
        width, height = picture.size
        if at_least:
            scale = at_least / max(width, height)
            picture.draft(None, (max(1, int(width * scale)), max(1, int(height * scale))))
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
        drafted = picture.size != (width, height)
        ImageOps.exif_transpose(picture, in_place=True)
        if not drafted:
            width, height = picture.size
        elif orientation in (5, 6, 7, 8):
            width, height = height, width
        if picture.mode.startswith(("I", "F")):
            upright = Image.fromarray(_eight_bits(np.asarray(picture)))
        else:
            upright = picture.convert("L" if picture.mode in ("1", "L", "LA") else "RGB")
        return Decoded(upright, (width, height), orientation if orientation in range(9) else 1)


@contextmanager
def opened(source: Path | bytes, data: bytes | None = None) -> Iterator[Image.Image]:
    """A picture within the limits. Faults in decoding it become errors that name the file."""
    content = io.BytesIO(data or _read_bytes(source))
    with _explained(source), Image.open(content, formats=_FORMATS) as picture:
        _refuse_oversize(*picture.size)
        yield picture


def find_files(folder: Path) -> list[str]:
    """Sorted POSIX paths of the files below `folder`, without hidden and system files."""
    found: list[str] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(filter(_is_data, folders))
        prefix = Path(parent).relative_to(folder).as_posix() + "/"
        found += [prefix.removeprefix("./") + name for name in names if _is_data(name)]
    return sorted(found)


def find_images(folder: Path) -> list[Path]:
    return [folder / name for name in find_files(folder) if is_image(name)]


def is_image(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def _is_data(name: str) -> bool:
    return not name.startswith((".", "~$")) and name.lower() not in _SYSTEM_NAMES


def _read_bytes(source: Path | bytes) -> bytes:
    with _explained(source):
        size = len(source) if isinstance(source, bytes) else source.stat().st_size
        if size > MAX_BYTES:
            raise ValueError(f"{size / 1e6:,.0f} MB is past the limit of {MAX_BYTES / 1e6:.0f} MB")
        if not size:
            raise ValueError("the file is empty")
        return source if isinstance(source, bytes) else source.read_bytes()


def _refuse_oversize(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


@contextmanager
def _explained(source: Path | bytes) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the codecs raise every kind of error on a damaged file
        if isinstance(error, Image.DecompressionBombError):
            cause = f"it is past the limit of {MAX_PIXELS // 10**6} megapixels"
        elif isinstance(error, Image.UnidentifiedImageError):
            cause = "it is damaged, or not in a known image format"
        else:
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        name = "The image" if isinstance(source, bytes) else source
        raise InputError(f"{name} cannot be read: {cause}.") from error


def _eight_bits(values: np.ndarray) -> np.ndarray:
    """Scale by the sensor's depth: 10-, 12- and 14-bit images are all stored in 16 bits."""
    values = np.nan_to_num(values.astype(np.float32))
    low, high = min(float(values.min()), 0), float(values.max())
    white = next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if high < 2**bits - 0.5), high)
    white = max(white, high)
    return np.rint((values - low) * (255 / (white - low))).astype(np.uint8)


def _dicom(data: bytes) -> Image.Image:
    from pydicom import dcmread, pixels

    dataset = dcmread(io.BytesIO(data))
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise ValueError("it has several frames, and only 2-D DICOM is read")
    _refuse_oversize(dataset.Columns, dataset.Rows)
    values = dataset.pixel_array
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, dataset)
    if values.dtype != np.uint8:
        values = _eight_bits(values)
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
    return Image.fromarray(255 - values if inverted else values)
