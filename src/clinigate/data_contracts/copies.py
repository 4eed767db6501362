"""Whether two photos are copies: they can be aligned, and then agree in fine detail all over.

Keypoints alone would link two people on one chin rest. The detail of their tongues does not.
"""

import io
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from PIL import Image

_FURTHEST_CODE = 34  # bits of 128
_FEWEST_MATCHES = 6
_LEAST_OVERLAP = 0.4  # of the smaller photo
_TILES = 6  # along each side of the overlap
_FLAT = 0.35  # grey levels of detail that compression leaves on a plain background
# Correlations of detail. Copies mostly pass 0.9, and different people stay under 0.4.
_AGREEMENT = 0.65
_MIDDLE_AGREEMENT = 0.78  # two X-rays of one chest can reach 0.72


def are_copies(features: Sequence[np.ndarray], pictures: Iterable[bytes]) -> bool:
    """Compare two photos. Their small grey pictures are fetched only if their features align."""
    matrix = _alignment(features[0], features[1])
    if matrix is None:
        return False
    a, b = (np.asarray(Image.open(io.BytesIO(picture))) for picture in pictures)
    details = _overlapping_detail(a, b, matrix)
    return details is not None and _agree(*details)


def _alignment(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    """The affine map from the first photo to the second, mirrored or not."""
    if min(len(first), len(second)) < _FEWEST_MATCHES:
        return None
    even = np.bitwise_count(first["even"][:, None] ^ second["even"])
    odd = np.bitwise_count(first["odd"][:, None] ^ second["odd"])
    options = (_mutual_matches(distances) for distances in (even + odd, even + (64 - odd)))
    _, ours, theirs = max(options, key=lambda option: option[0])
    if len(ours) < _FEWEST_MATCHES:
        return None
    matrix, inliers = cv2.estimateAffine2D(
        first["at"][ours], second["at"][theirs], ransacReprojThreshold=2, maxIters=100
    )
    if matrix is None or inliers.sum() < _FEWEST_MATCHES:
        return None
    wide, narrow = np.linalg.svd(matrix[:, :2], compute_uv=False)
    return matrix if narrow > 0.2 and wide < min(5, 2.5 * narrow) else None


def _mutual_matches(distances: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """How close the matches are in all, and their features in each photo."""
    ours, theirs = np.arange(len(distances)), distances.argmin(axis=1)
    closeness = _FURTHEST_CODE + 1 - distances[ours, theirs].astype(int)
    kept = (distances.argmin(axis=0)[theirs] == ours) & (closeness > 0)
    return closeness[kept].sum(), ours[kept], theirs[kept]


def _overlapping_detail(
    a: np.ndarray, b: np.ndarray, matrix: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The fine detail of both where they overlap, at the coarser one's scale."""
    scale = np.sqrt(abs(np.linalg.det(matrix[:, :2])))
    if scale < 1:
        a, b, matrix, scale = b, a, cv2.invertAffineTransform(matrix), 1 / scale
    size, back = a.shape[::-1], cv2.WARP_INVERSE_MAP
    inside = cv2.warpAffine(np.ones_like(b), matrix, size, flags=back)
    overlap = inside.sum() / min(a.size, b.size / scale**2)
    inside = cv2.erode(inside, np.ones((7, 7), np.uint8), borderValue=0)
    x, y, width, height = cv2.boundingRect(inside)
    if overlap < _LEAST_OVERLAP or min(width, height) < 4 * _TILES:
        return None
    b = cv2.GaussianBlur(b.astype(np.float32), (0, 0), 0.4 * scale)
    b = cv2.warpAffine(b, matrix, size, None, back | cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)

    def detail(grey: np.ndarray) -> np.ndarray:
        band = cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 2)
        return (band * inside)[y : y + height, x : x + width]

    return detail(a.astype(np.float32)), detail(b)


def _agree(a: np.ndarray, b: np.ndarray) -> bool:
    """Most tiles must correlate, and so must every part of the middle, where the subject is.

    The rim may differ, since that is where captions and borders are added.
    """
    ab, aa, bb = (
        cv2.resize(product, (_TILES, _TILES), interpolation=cv2.INTER_AREA)
        for product in (a * b, a * a, b * b)
    )
    telling = np.maximum(aa, bb) > _FLAT**2
    correlation = np.where(telling, ab / np.sqrt(aa * bb + 1e-9), 1)
    blocks = np.lib.stride_tricks.sliding_window_view(correlation[1:-1, 1:-1], (2, 2))
    return bool(
        telling.sum() >= _TILES
        and np.median(correlation[telling]) >= _AGREEMENT
        and correlation[1:-1, 1:-1].mean() >= _MIDDLE_AGREEMENT
        and blocks.mean(axis=(2, 3)).min() >= _AGREEMENT
    )
