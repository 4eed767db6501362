"""Pixel probabilities as 16-bit levels, and their AUC in constant memory."""

import tempfile
import weakref

import cv2
import numpy as np

from clinigate.evaluation.ranking import placements

LEVELS = 1 << 16
# A level is the top bits of the odds as a float32: 512 steps for each doubling from 2⁻⁸⁸ to 2⁴⁰.
# Equal steps in probability would put all of a confident network's pixels into two levels.
_SHIFT = 14
_FIRST = (127 - 88) << (23 - _SHIFT)


def to_levels(probabilities: np.ndarray) -> np.ndarray:
    values = probabilities if probabilities.dtype == np.float64 else np.asarray(probabilities, "f4")
    odds = 1 - values
    with np.errstate(divide="ignore"):
        bits = np.divide(values, odds, out=odds).astype(np.float32, copy=False).view(np.int32)
    bits >>= _SHIFT
    bits -= _FIRST
    return bits.clip(0, LEVELS - 1, out=bits).astype(np.uint16)


def from_levels(levels: np.ndarray) -> np.ndarray:
    """The probability in the middle of each level."""
    bits = (levels.astype(np.int32) + _FIRST << _SHIFT) + (1 << _SHIFT - 1)
    odds = bits.view(np.float32).astype(float)
    return odds / (1 + odds)


def histogram(levels: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """(2, LEVELS): the numbers of marked and of unmarked pixels at each level."""
    counts = np.zeros((2, LEVELS))
    band = max(1, (1 << 24) // levels.shape[1])  # OpenCV gives float32, which is exact up to 2²⁴
    for top in range(0, len(levels), band):
        part, inside = levels[top : top + band], marked[top : top + band]
        for side, mask in zip(counts, (inside, ~inside), strict=True):
            side += cv2.calcHist([part], [0], mask.view(np.uint8), [LEVELS], [0, LEVELS]).ravel()
    return counts


class Histograms:
    """One class's histogram for each image, kept in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = [0]
        self.aucs: list[float] = []  # of each image by itself

    def append(self, counts: np.ndarray) -> None:
        levels = np.flatnonzero((counts[0] + counts[1]) > 0)
        marked, unmarked = counts[0][levels], counts[1][levels]
        with np.errstate(invalid="ignore"):
            self.aucs.append(marked @ placements(marked, unmarked)[0] / marked.sum())
        packed = np.array([levels, marked, unmarked], np.uint32)
        self._ends.append(self._ends[-1] + self._file.write(packed.data))

    def pooled(self, rows: np.ndarray) -> np.ndarray:
        total = np.zeros((2, LEVELS))
        for levels, *sides in map(self._read, rows):
            for pooled, side in zip(total, sides, strict=True):
                pooled += np.bincount(levels, side, LEVELS)
        return total

    def placed(self, rows: np.ndarray) -> np.ndarray:
        """(rows, 2): the summed placements, among all pixels of `rows`, of each image's sides."""
        beaten, beating = placements(*self.pooled(rows))
        images = map(self._read, rows)
        return np.array([(a @ beaten.take(at), b @ beating.take(at)) for at, a, b in images])

    def _read(self, row: int) -> np.ndarray:
        self._file.seek(self._ends[row])
        stored = self._file.read(self._ends[row + 1] - self._ends[row])
        return np.frombuffer(stored, np.uint32).reshape(3, -1)
