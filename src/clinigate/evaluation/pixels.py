"""Pixel probabilities as 16-bit levels, and their AUC in constant memory."""

import tempfile
import weakref

import numpy as np
from scipy.special import expit

from clinigate.evaluation.ranking import placements

LEVELS = 1 << 16
# Levels are equal steps of the logit's square root, out to the least float32. Equal steps of
# probability would put all of a confident network's pixels into two levels.
_SCALE = 3200
_MOST = ((LEVELS // 2 - 0.5) / _SCALE) ** 2  # the logit in the middle of the last level


def to_levels(probabilities: np.ndarray) -> np.ndarray:
    values = probabilities if probabilities.dtype == np.float64 else np.asarray(probabilities, "f4")
    logits = 1 - values
    with np.errstate(divide="ignore"):
        np.log(np.divide(values, logits, out=logits), out=logits)
    # x / √|x| is the signed root, and much quicker than copysign.
    sizes = np.abs(logits.clip(-_MOST, _MOST, out=logits))
    roots = np.sqrt(sizes.clip(1e-30, None, out=sizes), out=sizes)
    levels = np.divide(logits, roots, out=logits)
    levels *= _SCALE
    levels += LEVELS // 2
    return levels.astype(np.uint16)


def from_levels(levels: np.ndarray) -> np.ndarray:
    """The probability in the middle of each level."""
    roots = (levels + 0.5 - LEVELS // 2) / _SCALE
    return expit(roots * abs(roots))


def histogram(levels: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """(2, LEVELS): the numbers of marked and of unmarked pixels at each level."""
    keys = levels.astype(np.intp)
    np.add(keys, LEVELS, out=keys, where=marked)
    return np.bincount(keys.ravel(), minlength=2 * LEVELS).reshape(2, LEVELS)[::-1]


class Histograms:
    """One class's histogram for each image, kept in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = [0]
        self.aucs: list[float] = []  # of each image by itself

    def append(self, counts: np.ndarray) -> None:
        levels = np.flatnonzero((counts[0] | counts[1]) > 0)
        marked, unmarked = counts[0].take(levels), counts[1].take(levels)
        pairs = float(marked.sum()) * float(unmarked.sum())
        twice_won = int(marked @ (2 * np.cumsum(unmarked) - unmarked))
        self.aucs.append(twice_won / 2 / pairs if pairs else np.nan)
        packed = np.array([levels, marked, unmarked], np.uint32)
        self._ends.append(self._ends[-1] + self._file.write(packed.data))

    def pooled(self, rows: np.ndarray) -> np.ndarray:
        total = np.zeros((2, LEVELS))
        for levels, *sides in map(self._read, rows):
            at = levels.astype(np.intp)
            for pooled, side in zip(total, sides, strict=True):
                pooled[at] += side
        return total

    def placed(self, rows: np.ndarray) -> np.ndarray:
        """(rows, 2): the summed placements, among all pixels of `rows`, of each image's sides."""
        shares = np.array(placements(*self.pooled(rows)))
        # Not `@`: BLAS would wake its threads for each image, and wait for them on a busy machine.
        images = map(self._read, rows)
        return np.array([(each[1:] * shares.take(each[0], axis=1)).sum(axis=1) for each in images])

    def _read(self, row: int) -> np.ndarray:
        self._file.seek(self._ends[row])
        stored = self._file.read(self._ends[row + 1] - self._ends[row])
        return np.frombuffer(stored, np.uint32).reshape(3, -1)
