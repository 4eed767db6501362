"""Pixel probabilities as 16-bit levels, and their AUC in constant memory."""

import tempfile
import weakref
from functools import lru_cache

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from clinigate.evaluation.ranking import placements

LEVELS = 1 << 16
_STEP = 2.0**-63  # of `_rough_roots`, from one level to the next


def to_levels(probabilities: np.ndarray) -> np.ndarray:
    """About equal steps of the logit's square root, outwards from a probability of ½.

    Equal steps of probability would put all of a confident network's pixels into two levels.
    """
    roots = _rough_roots(probabilities)
    roots += (2**23 + LEVELS // 2) * _STEP  # here floats are a step apart: the low bits count them
    return roots.view(np.int32).astype(np.uint16)


def from_levels(levels: np.ndarray) -> np.ndarray:
    """The probability in the middle of each level."""
    roots = np.linspace(-10.2, 6.1, 4 * LEVELS)
    known = expit(roots * abs(roots))
    return np.interp((levels - LEVELS / 2) * _STEP, _rough_roots(known), known)


def _rough_roots(probabilities: np.ndarray) -> np.ndarray:
    """Roughly the logit's signed square root, scaled to within ±LEVELS / 2 steps. It rises with p.

    A float32's bits, read as an integer, are its logarithm with straight lines between the powers
    of two. That ranks as well as true logarithms and roots, which would take most of the time.
    """
    values = probabilities if probabilities.dtype == np.float64 else np.asarray(probabilities, "f4")
    logits = np.asarray(1 - values, "f4").view(np.int32)
    np.subtract(np.asarray(values, "f4").view(np.int32), logits, out=logits)
    logits += logits  # the sign of −0.0 overflows and is gone
    bits = logits.astype("f4").view(np.int32)
    bits >>= 1  # halves the logarithm
    bits &= ~(1 << 30)  # the copy of the sign that the shift made
    return bits.view("f4")


def histogram(levels: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """(2, LEVELS): the numbers of unmarked and of marked pixels at each level."""
    halves = cv2.merge([np.asarray(levels, np.uint16), marked.astype(np.uint16)])
    bins = halves.view("<i4").ravel()  # level + LEVELS × marked
    # A sparse row adds up its repeated entries. `bincount` would need 64 bits, and a second pass.
    ends = np.array([0, bins.size], np.int32)
    row = csr_array((_ones(bins.size), bins, ends), shape=(1, 2 * LEVELS))
    return row.toarray().reshape(2, LEVELS)


@lru_cache(1)
def _ones(size: int) -> np.ndarray:
    return np.ones(size, np.int32)


class Histograms:
    """One class's histogram for each image. Its filled bins are kept in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = [0]
        self.aucs: list[float] = []  # of each image by itself

    def append(self, counts: np.ndarray) -> None:
        bins = np.flatnonzero(counts > 0)
        packed = np.array([bins, counts.take(bins)], np.int32)
        self._ends.append(self._ends[-1] + self._file.write(packed.data))

        first = bins.searchsorted(LEVELS)
        levels, marked = bins[first:] - LEVELS, packed[1, first:].astype(np.int64)
        up_to = np.cumsum(counts[0], dtype=np.int32)
        twice_won = 2 * int(marked @ up_to.take(levels)) - int(marked @ counts.take(levels))
        pairs = int(marked.sum()) * int(up_to[-1])
        self.aucs.append(twice_won / 2 / pairs if pairs else np.nan)

    def pooled(self, rows: np.ndarray) -> np.ndarray:
        """(2, LEVELS): the marked pixels of `rows`, then the unmarked ones."""
        total = np.zeros(2 * LEVELS)
        for bins, counts in map(self._read, rows):
            np.add.at(total, bins, counts.astype(float))
        return total.reshape(2, LEVELS)[::-1]

    def placed(self, rows: np.ndarray) -> np.ndarray:
        """(rows, 2): the summed placements, among all pixels of `rows`, of each image's sides."""
        shares, sums = np.concatenate(placements(*self.pooled(rows))[::-1]), []
        for bins, counts in map(self._read, rows):
            # Not `@`: BLAS would wake its threads for each image, and wait on a busy machine.
            each, first = shares.take(bins) * counts, bins.searchsorted(LEVELS)
            sums.append([each[first:].sum(), each[:first].sum()])
        return np.array(sums)

    def _read(self, row: int) -> np.ndarray:
        self._file.seek(self._ends[row])
        stored = self._file.read(self._ends[row + 1] - self._ends[row])
        return np.frombuffer(stored, np.int32).reshape(2, -1)
