"""Metrics of a ranking. It is sorted once, and then scored under any patient weights."""

import numpy as np

from clinigate.evaluation.measures import Cohort, Measure, grain_of, incidence

_COCO_RECALLS = np.linspace(0, 1, 101)


class Ranking:
    """Scored items, each a hit or a miss. `weights` are (patients, resamples) arrays.

    Only the scores of hits are steps on a curve, so the misses between two of them are merged.
    `steps` merges further, into a curve that is still fine enough to show its spread.
    """

    def __init__(
        self,
        scores: np.ndarray,
        hits: np.ndarray,
        patients: np.ndarray,
        size: int,
        steps: int | None = None,
    ) -> None:
        cuts = np.unique(-scores[hits])
        cuts = cuts[thinned(len(cuts), steps)] if steps else cuts
        step = np.searchsorted(cuts, -scores)
        tied = ~hits & (np.append(cuts, np.nan)[step] == -scores)
        self._hits = incidence(step[hits], patients[hits], (len(cuts), size))
        self._misses = incidence(step[~hits], patients[~hits], (len(cuts) + 1, size))
        self._tied = incidence(step[tied], patients[tied], (len(cuts), size))

    def auroc(self, weights: np.ndarray) -> np.ndarray:
        hits, misses = self._hits @ weights, _running(self._misses @ weights)
        inverted = _dot(hits, misses[:-1]) - _dot(hits, self._tied @ weights) / 2
        return 1 - inverted / (hits.sum(axis=0) * misses[-1])

    def average_precision(self, weights: np.ndarray) -> np.ndarray:
        """Without interpolation, as scikit-learn defines it."""
        hits, precision = self._precision(weights)
        return _dot(hits, precision) / hits.sum(axis=0)

    def envelope_area(self, weights: np.ndarray, truths: np.ndarray) -> np.ndarray:
        """Average precision, with each precision raised to the best at any higher recall."""
        hits, precision = self._precision(weights)
        return _dot(hits, _envelope(precision)) / truths

    def hits_within(self, weights: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """The hits above each of (limits, resamples) numbers of misses."""
        hits, misses = self._hits @ weights, _running(self._misses @ weights)[:-1]
        return np.array([_dot(hits, misses <= limit) for limit in allowed])

    def _precision(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hits = self._hits @ weights
        found, called = _running(hits.copy()), _running(self._misses @ weights)[:-1]
        called += found
        return hits, np.divide(found, called, out=found)


def coco_ap(hits: np.ndarray, truths: float) -> float:
    """COCO's average precision of ranked objects: the envelope, read at 101 recalls."""
    found = np.arange(1, np.count_nonzero(hits) + 1)
    envelope = _envelope(found / (np.flatnonzero(hits) + 1))
    return float(np.append(envelope, 0)[np.searchsorted(found / truths, _COCO_RECALLS)].mean())


def delong(scores: np.ndarray, positive: np.ndarray, cohort: Cohort) -> Measure:
    """AUROC with Obuchowski's (1997) variance, which is DeLong's when no patient has two rows."""
    _, levels = np.unique(scores, return_inverse=True)
    counts = [np.bincount(levels, side) for side in (positive, ~positive)]
    beaten, beating = placements(*counts)
    sides = np.column_stack([positive, ~positive])
    placed = np.where(positive, beaten[levels], beating[levels])
    measure = obuchowski(cohort.total(sides * placed[:, None]), cohort.total(sides))
    method = "delong" if cohort.size == len(scores) else "obuchowski"
    return Measure(measure.value, measure.deviations, measure.grain, method)


def placements(positives: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rising levels: the share of negatives below each, and of positives above. Ties are ½."""
    with np.errstate(all="ignore"):
        below = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
        return below, 1 - (np.cumsum(positives) - positives / 2) / positives.sum()


def obuchowski(placed: np.ndarray, counts: np.ndarray) -> Measure:
    """AUROC from each patient's summed placements and counts; columns: positives, negatives."""
    totals, patients = counts.sum(axis=0), np.count_nonzero(counts, axis=0)
    if not totals.all():
        return Measure()
    value = float(placed[:, 0].sum() / totals[0])
    if patients.min() < 2:
        return Measure(value, grain=grain_of(counts), method="obuchowski")
    a, b = ((placed - value * counts) / totals).T
    (of_a, of_b), of_both = patients / (patients - 1), len(counts) / (len(counts) - 1)
    # Her variance, of_a Σa² + of_b Σb² + 2 of_both Σab, written as a sum of squares.
    rest = np.sqrt(max(of_b - of_both**2 / of_a, 0))
    deviations = np.concatenate([(of_a * a + of_both * b) / np.sqrt(of_a), rest * b])
    return Measure(value, deviations, grain_of(counts), "obuchowski")


def counts_above(scores: np.ndarray, hits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct scores from the highest down, and the hits and misses at or above each."""
    cuts, levels = np.unique(-scores, return_inverse=True)
    return -cuts, np.cumsum(np.bincount(levels, hits)), np.cumsum(np.bincount(levels, ~hits))


def thinned(points: int, most: int = 200) -> np.ndarray:
    """Positions of enough points to draw a curve, both ends among them."""
    return np.linspace(0, points - 1, min(points, most)).round().astype(int)


def _running(values: np.ndarray) -> np.ndarray:
    return np.cumsum(values, axis=0, out=values)


def _envelope(precision: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(precision[::-1], axis=0)[::-1]


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", a, b)
