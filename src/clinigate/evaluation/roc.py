"""ROC curves and AUROC tests on plain arrays. `positive` is true for the positive cases."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from clinigate.evaluation.catalog import METRICS
from clinigate.evaluation.intervals import Estimate, difference, estimate
from clinigate.evaluation.measures import Cohort, Measure
from clinigate.evaluation.ranking import counts_above, delong, thinned


def auroc(positive: ArrayLike, scores: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """AUROC and its 95% interval, in which the rows of one patient are one cluster."""
    return estimate(_measure(positive, scores, patients), METRICS["auroc"])


def compare_aurocs(
    positive: ArrayLike, scores: ArrayLike, baseline: ArrayLike, patients: ArrayLike | None = None
) -> Estimate:
    """The AUROC of `scores` minus that of `baseline` on the same rows, with the paired test's p."""
    new, old = (_measure(positive, each, patients) for each in (scores, baseline))
    return difference(new, old, METRICS["auroc"], identical=np.array_equal(scores, baseline))


def roc_curve(positive: ArrayLike, scores: ArrayLike) -> pd.DataFrame:
    """At most 200 points, as columns `fpr` and `tpr`; none unless both classes occur."""
    _, hits, misses = counts_above(np.asarray(scores, float), np.asarray(positive, bool))
    if not (hits.any() and misses.any()):
        return pd.DataFrame({"fpr": [], "tpr": []})
    curve = pd.DataFrame({"fpr": np.r_[0, misses / misses[-1]], "tpr": np.r_[0, hits / hits[-1]]})
    return curve.iloc[thinned(len(curve))].reset_index(drop=True)


def _measure(positive: ArrayLike, scores: ArrayLike, patients: ArrayLike | None) -> Measure:
    values = np.asarray(scores, float)
    if np.isnan(values).any():
        raise ValueError("A score is NaN. Leave out cases without an answer, and count them.")
    cohort = Cohort.of(np.arange(len(values)) if patients is None else np.asarray(patients))
    return delong(values, np.asarray(positive, bool), cohort)
