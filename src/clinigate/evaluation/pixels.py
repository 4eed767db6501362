"""Pixel probabilities as 16-bit levels, and their AUC in constant memory."""

import tempfile
import weakref

import cv2
import numpy as np
from scipy.sparse import csr_array

from clinigate.evaluation.ranking import placements

LEVELS = 1 << 16
_HALF = LEVELS // 2


def to_levels(probabilities: np.ndarray) -> np.ndarray:
    """Equal steps of the logit's square root, outwards from a probability of ½.

    Equal steps of probability would put all of a confident network's pixels into two levels.
    """
    logits = _rough_logits(probabilities)
    below_half = logits < 0
    levels = np.sqrt(np.abs(logits, out=logits), dtype="f4", casting="unsafe").astype(np.uint16)
    levels ^= np.uint16(_HALF) - below_half  # _HALF + root, or _HALF − 1 − root
    return levels


def from_levels(levels: np.ndarray) -> np.ndarray:
    """The probability in the middle of each level."""
    roots = levels + 0.5 - _HALF
    corners = np.append(0, 2.0 ** np.arange(-126, 0))  # `_rough_logits` is straight between these
    lesser = np.interp(-(roots**2), _rough_logits(corners), corners)
    return np.where(roots < 0, lesser, 1 - lesser)


def _rough_logits(probabilities: np.ndarray) -> np.ndarray:
    """log₂ p − log₂ (1 − p) to within 0.09, times 2²³. It rises with p, and its root fits 15 bits.

    A float32's bits, read as an integer, are its logarithm with straight lines between the powers
    of two. That ranks as well as the true one, which would take half of the time of scoring.
    """
    values = probabilities if probabilities.dtype == np.float64 else np.asarray(probabilities, "f4")
    logits = np.abs(values, dtype="f4").view(np.int32)  # −0.0 has the sign bit
    logits -= np.asarray(1 - values, "f4").view(np.int32)
    return logits


def histogram(levels: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """(2, LEVELS): the numbers of unmarked and of marked pixels at each level."""
    halves = cv2.merge([np.asarray(levels, np.uint16), marked.astype(np.uint16)])
    bins = halves.view("<i4").ravel()  # level + LEVELS × marked
    # A sparse row adds up its repeated entries. `bincount` would need 64 bits, and a second pass.
    row = csr_array((np.ones_like(bins), bins, np.int32([0, bins.size])), shape=(1, 2 * LEVELS))
    return row.toarray().reshape(2, LEVELS)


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
