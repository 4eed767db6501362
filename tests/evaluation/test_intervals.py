from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

from clinigate import evaluate
from clinigate.evaluation import roc
from clinigate.evaluation.catalog import METRICS
from clinigate.evaluation.clinics import across_clinics
from clinigate.evaluation.intervals import Estimate, difference, estimate
from clinigate.evaluation.measures import Cohort, bootstrap, ratio
from clinigate.evaluation.ranking import Ranking


def share(right, of):
    return ratio((np.arange(of) < right) * 1.0, np.ones(of), counted=True)


@given(st.integers(2, 300).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_a_share_of_independent_patients_gets_clopper_and_pearsons_interval(counts):
    found, exact = (
        estimate(share(*counts), METRICS["accuracy"]),
        stats.binomtest(*counts).proportion_ci(),
    )
    assert (found.low, found.high) == pytest.approx(tuple(exact), abs=1e-6)


def test_copies_of_an_image_are_no_further_evidence(cohort):
    once = cohort().drop_duplicates("patient_id")
    copies = once.loc[once.index.repeat(4)].assign(id=range(4 * len(once)))
    few, many = evaluate(once).metrics, evaluate(copies).metrics
    for name, expected in few.items():
        assert (many[name].low, many[name].high) == pytest.approx(
            (expected.low, expected.high), abs=1e-5
        )
    assert evaluate(copies.drop(columns="patient_id")).metrics["auroc"].se < 0.55 * few["auroc"].se


def test_the_order_of_rows_changes_nothing(cohort):
    table = cohort(40)
    first, second = (
        evaluate(each).metrics for each in (table, table.sample(frac=1, random_state=0))
    )
    assert [e.low for e in first.values()] == pytest.approx([e.low for e in second.values()])


def test_the_bootstrap_agrees_with_obuchowskis_standard_error(cohort):
    table = cohort(300)
    patients, positive = Cohort.of(table["patient_id"]), table["label"].to_numpy(bool)
    ranking = Ranking(table["score"].to_numpy(), positive, patients.patients, patients.size)
    resampled = bootstrap(lambda w: {"auroc": ranking.auroc(w)}, {"auroc": 1 / 300}, 300)["auroc"]
    exact = roc.auroc(positive, table["score"], table["patient_id"])
    assert resampled.value == pytest.approx(exact.value)
    assert resampled.se == pytest.approx(exact.se, rel=0.08)


def test_a_perfect_auroc_and_a_single_positive_case_have_intervals_with_width():
    perfect = roc.auroc(np.arange(40) >= 20, np.arange(40))
    assert 0.8 < perfect.low < 0.95 < perfect.high == 1
    lone = roc.auroc(np.arange(40) == 39, np.arange(40))
    assert 0 < lone.low < 0.5
    assert lone.to_dict()["se"] is None and "more patients" in lone.reason


def test_150000_rows_overflow_nothing():
    random = np.random.default_rng(0)
    positive = random.random(150_000) < 0.5
    found = roc.auroc(positive, random.random(150_000))
    assert found.se == pytest.approx(np.sqrt(150_001 / 12 / 75_000**2), rel=0.01)


def test_no_disagreement_among_few_patients_does_not_show_that_two_models_are_equal():
    gap = difference(share(30, 40), share(30, 40), METRICS["accuracy"])
    assert gap.low < -3 / 40 and gap.p == 1


def test_a_calibrated_model_is_not_said_to_be_miscalibrated(cohort):
    table = cohort(75).drop(columns="patient_id")
    table["label"] = np.random.default_rng(1).random(150) < table["score"]
    ece = evaluate(table).metrics["ece"]
    assert ece.low == 0 < 0.03 < ece.value


def test_the_range_at_a_new_clinic_holds_a_new_clinics_value():
    random, held = np.random.default_rng(0), []
    for _ in range(100):
        *known, new = expit(random.normal(1.5, 0.6, 9))
        clinics = {
            str(at): estimate(share(random.binomial(150, value), 150), METRICS["accuracy"])
            for at, value in enumerate(known)
        }
        across = across_clinics(clinics | {"one class only": Estimate()}, METRICS["accuracy"])
        assert across.new_clinic.low < across.summary.low and across.clinics == 8
        held.append(across.new_clinic.low < new < across.new_clinic.high)
    assert 0.88 <= np.mean(held) < 1


@pytest.mark.parametrize("name", METRICS)
def test_every_metric_has_a_paired_interval_when_the_models_agree_on_it(name):
    gap = difference(*[replace(share(30, 40), counted=False)] * 2, METRICS[name])
    assert gap.low < gap.value == 0 < gap.high


def test_p_is_small_just_when_the_interval_leaves_out_no_difference():
    random = np.random.default_rng(0)
    for _ in range(200):
        new, old = (ratio(random.beta(a, 0.4, 30), np.ones(30)) for a in (9, 4))
        gap = difference(new, old, METRICS["iou"])
        assert (gap.p < 0.05) == (gap.low * gap.high > 0)
