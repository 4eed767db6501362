import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from clinigate import evaluate
from clinigate.evaluation.measures import Cohort
from clinigate.evaluation.pixels import from_levels, to_levels
from clinigate.evaluation.segmentation import MaskPair, Segmentation

EDGES = [0.0, 1e-45, 1e-38, 0.5 - 3e-8, 0.5, 0.5 + 6e-8, 1 - 6e-8, 1.0]


@pytest.mark.parametrize("kind", ["f2", "f4", "f8"])
def test_levels_never_fall_as_probability_rises(kind):
    chances = np.sort(np.append(expit(np.linspace(-110, 40, 300_001)), EDGES)).astype(kind)
    assert (np.diff(to_levels(chances).astype(int)) >= 0).all()


@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_minus_zero_is_zero(kind):
    assert np.ptp(to_levels(np.array([-0.0, 0.0], kind))) == 0


def test_a_level_decodes_to_the_logit_that_it_came_from():
    logits = np.linspace(-80, 20, 100_001)
    decoded = logit(from_levels(to_levels(expit(logits))))
    assert (abs(decoded - logits) < 6e-4 * np.sqrt(abs(logits)) + 1e-6).all()


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1).map(np.random.default_rng))
def test_pixel_auc_and_its_interval_are_those_of_a_table_of_the_pixels(random):
    true = (random.random((12, 9, 11)) < 0.3).astype(np.uint8)
    skill = random.uniform(0, 2, (12, 1, 1))
    chances = expit(random.normal(size=true.shape) + skill * true).round(2)  # with ties
    patients = np.arange(12) // 2
    scorer = Segmentation.of(map(MaskPair, true, true, to_levels(chances)[:, None]), ("tongue",))
    found = scorer.measure(Cohort.of(patients))

    table = pd.DataFrame(
        {"label": true.ravel(), "score": chances.ravel(), "patient_id": patients.repeat(99)}
    )
    expected = evaluate(table.reset_index(names="id")).metrics["auroc"]
    assert found["pixel_auc"].value == pytest.approx(expected.value)
    assert np.linalg.norm(found["pixel_auc"].deviations) == pytest.approx(expected.se)
    each = [roc_auc_score(t.ravel(), c.ravel()) for t, c in zip(true, chances, strict=True)]
    assert found["image_pixel_auc"].value == pytest.approx(np.mean(each))
