"""The part of a photo that a detector sees, and the way between its pixels and the photo's."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from pydantic import PositiveFloat, PositiveInt

from clinigate.models.backend import Photo
from clinigate.models.pixels import resize
from clinigate.settings import Settings

# ImageNet's mean in BGR. It is zero once normalised, like the padding of a batch.
BLANK = (104, 116, 124)


class ViewSettings(Settings):
    """A recipe's `view`."""

    longest_side: PositiveInt | Literal["auto"] = "auto"
    object_size: PositiveFloat = 16  # pixels that `auto` gives to the small objects
    upsample: PositiveFloat | None = None  # the most by which a photo is enlarged
    matte: bool = True  # crop to the upstream model's region, and blank the rest

    def region_of(self, photo: Photo) -> np.ndarray | None:
        return photo.region if self.matte else None

    def window_of(self, photo: Photo) -> tuple[slice, slice]:
        left, top, width, height = 0, 0, *photo.pixels.shape[1::-1]
        if (region := self.region_of(photo)) is not None:
            left, top, width, height = cv2.boundingRect(region.astype(np.uint8))
        return slice(top, top + height), slice(left, left + width)

    def scale_for(self, side: float) -> float:
        return min(int(self.longest_side) / side, self.upsample or np.inf)


@dataclass(frozen=True)
class View:
    pixels: np.ndarray  # BGR, as mmdet's transforms and preprocessors expect
    photo_shape: tuple[int, ...]
    window: tuple[slice, slice]
    region: np.ndarray | None

    @classmethod
    def of(cls, photo: Photo, settings: ViewSettings) -> "View":
        window, region = settings.window_of(photo), settings.region_of(photo)
        height, width = photo.pixels[window].shape[:2]
        scale = settings.scale_for(max(height, width))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        pixels = cv2.cvtColor(resize(photo.pixels[window], size), cv2.COLOR_RGB2BGR)
        view = cls(pixels, photo.pixels.shape[:2], window, region)
        if region is not None:
            pixels[~view.mask_from_photo(region)] = BLANK
        return view

    def covers(self, boxes: np.ndarray) -> np.ndarray:
        """Which of the photo's boxes have their centre in the region."""
        if self.region is None:
            return np.ones(len(boxes), bool)
        columns, rows = ((boxes[:, :2] + boxes[:, 2:]) / 2).astype(int).T
        height, width = self.photo_shape
        return self.region[rows.clip(0, height - 1), columns.clip(0, width - 1)]

    def boxes_from_photo(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes - self._corner) * self._scale

    def boxes_to_photo(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes / self._scale + self._corner).clip(0, self.photo_shape[::-1] * 2)

    def mask_from_photo(self, mask: np.ndarray) -> np.ndarray:
        height, width = self.pixels.shape[:2]
        return resize(mask[self.window] * np.uint8(255), (width, height)) > 127

    def map_to_photo(self, values: np.ndarray) -> np.ndarray:
        """A map of the view's pixels at the photo's size, zero outside the window."""
        whole = np.zeros(self.photo_shape, values.dtype)
        height, width = whole[self.window].shape
        whole[self.window] = resize(values, (width, height))
        return whole

    @property
    def _corner(self) -> np.ndarray:
        return np.tile([self.window[1].start, self.window[0].start], 2)

    @property
    def _scale(self) -> np.ndarray:
        sides = [span.stop - span.start for span in self.window]
        return np.tile(np.divide(self.pixels.shape[:2], sides)[::-1], 2)
