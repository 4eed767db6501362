"""Codes that tell a photo again: of the whole, and of local features, which survive a crop."""

from functools import cache

import cv2
import numpy as np

_FEATURE_PIXELS = 8_000  # SIFT's time follows the area that it searches
_MOST_FEATURES = 100

# Mirroring a photo leaves the `even` bits of a code as they are, and inverts the `odd` bits.
FEATURE = np.dtype([("even", "<u8"), ("odd", "<u8"), ("at", "<f4", 2)])


def look_of(grey: np.ndarray) -> str:
    """The signs of 256 coarse cosine waves, which survive re-saving and resizing."""
    small = cv2.resize(grey.astype(np.float32), (64, 64), interpolation=cv2.INTER_AREA)
    return np.packbits(cv2.dct(small)[1:17, 1:17] > 0).tobytes().hex()


def features_of(grey: np.ndarray) -> np.ndarray:
    scale = np.sqrt(_FEATURE_PIXELS / grey.size)
    size = np.ceil(np.multiply(grey.shape[::-1], scale)).astype(int)
    small = cv2.resize(grey.astype(np.float32), size.tolist(), interpolation=cv2.INTER_AREA)
    points, descriptors = _describe(small, _MOST_FEATURES)
    features = np.zeros(len(points), FEATURE)
    features["at"] = (points + 0.5) * grey.shape[::-1] / size - 0.5
    centre, planes = _hyperplanes()
    bits = np.packbits((descriptors - centre) @ planes > 0, axis=1).view("<u8")
    features["even"], features["odd"] = bits.T
    return features


def _describe(values: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Keypoints and their RootSIFT descriptors (Arandjelović and Zisserman 2012)."""
    stretched = cv2.normalize(values, values, 0, 255, cv2.NORM_MINMAX).round().astype(np.uint8)
    sift = cv2.SIFT.create(most, 3, 0.004, 15, 1.6, True)
    keypoints, descriptors = sift.detectAndCompute(stretched, None)
    if not keypoints:
        return np.zeros((0, 2)), np.zeros((0, 128))
    descriptors = np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))
    return np.asarray(cv2.KeyPoint.convert(keypoints))[:most], descriptors[:most]


@cache
def _hyperplanes() -> tuple[np.ndarray, np.ndarray]:
    """Random planes through the mean descriptor (Charikar 2002), 64 even and 64 odd.

    The mean is taken from noise, so that a fingerprint depends on no other photo.
    """
    random = np.random.default_rng(0)
    noise = cv2.GaussianBlur(random.random((160, 160), np.float32), (0, 0), 2)
    mean = _describe(noise, 1000)[1].mean(axis=0)
    # SIFT has 4 × 4 cells of 8 directions. A mirror reverses the rows and the directions.
    mirror = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()
    planes = random.standard_normal((128, 64))
    even, odd = (np.linalg.qr(planes + sign * planes[mirror])[0] for sign in (1, -1))
    return ((mean + mean[mirror]) / 2).astype(np.float32), np.hstack([even, odd]).astype(np.float32)
