import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from skimage.draw import ellipse

from clinigate.pipelines.papillae.agreement import agreement, by_patient
from clinigate.pipelines.papillae.heat_map import ALONG, HeatMap
from clinigate.pipelines.papillae.statistics import (
    Shuffles,
    bland_altman,
    bootstrap_means,
    describe,
    is_supported,
    power_p_values,
    spearman,
)
from clinigate.pipelines.tongue.geometry import Tongue
from clinigate.pipelines.tongue.objects import of_boxes

counts = st.lists(st.integers(0, 6), min_size=2, max_size=5).map(np.array)


@given(counts, counts)
def test_p_values_match_scipys_exact_test_even_with_ties(first, second):
    exact = stats.permutation_test(
        (first, second),
        lambda a, b, axis: np.abs(a.mean(axis) - b.mean(axis)).round(9),
        alternative="greater",
        n_resamples=np.inf,
    )
    shuffles = Shuffles(10, 10_000, np.random.default_rng(0))
    shuffles.p_value(first[:1], second[:2])  # the shuffles must stay uniform as they grow
    assert shuffles.p_value(first, second) == pytest.approx(exact.pvalue, abs=0.02)


def test_power_matches_a_plain_bootstrap_of_t_tests():
    rng = np.random.default_rng(0)
    first, second = rng.normal(0.5, 1, 86), rng.normal(0, 1, 26)
    sizes = np.rint(np.outer(rng.uniform(0.4, 1, 1000), (86, 26))).astype(int)
    drawn = [(rng.choice(first, m), rng.choice(second, n)) for m, n in sizes]
    plain = [
        stats.ttest_ind_from_stats(
            *(v for g in two for v in (g.mean(), g.std(ddof=1), len(g)))
        ).pvalue
        for two in drawn
    ]
    assert stats.ks_2samp(power_p_values(first, second, rng), plain).statistic < 0.07


def test_equal_groups_are_not_supported_and_distant_ones_are():
    rng, values = np.random.default_rng(0), np.arange(30.0)
    assert not is_supported(power_p_values(values, values, rng, rounds=100, permutations=500))
    assert is_supported(power_p_values(values + 15, values, rng, rounds=100, permutations=500))


def test_support_allows_at_most_two_fifths_of_p_values_above_a_tenth():
    assert is_supported(np.array([0.01, 0.1, 0.1, 0.5, 0.9]))
    assert not is_supported(np.array([0.01, 0.1, 0.11, 0.5, 0.9]))


def test_bootstrapped_means_spread_by_the_standard_error():
    values = np.arange(50.0)
    means = bootstrap_means(values, np.random.default_rng(0))
    assert len(means) == 1000
    assert means.std() == pytest.approx(stats.sem(values, ddof=0), rel=0.07)


def test_bland_altman_shows_the_over_count_that_a_correlation_hides():
    manual, model = np.array([10.0, 20, 30, 40]), np.array([11.0, 23, 33, 45])
    found = bland_altman(manual, model)
    assert spearman(manual, model)[0] == 1
    # The differences are 1, 3, 3 and 5, whose variance is 8/3.
    assert (found.bias, found.upper_limit) == pytest.approx((3, 3 + 1.96 * np.sqrt(8 / 3)))
    interval = stats.ttest_rel(model, manual).confidence_interval()
    assert (found.bias_low, found.bias_high) == pytest.approx(tuple(interval))


def test_descriptives_include_shapiro_and_wilks_own_example():
    weights = np.array([148, 154, 158, 160, 161, 162, 166, 170, 182, 195, 236.0])
    row = describe(weights)
    assert (row["n"], row["mean"], row["median"]) == (11, 172, 162)
    assert row["Shapiro–Wilk W"] == pytest.approx(0.79, abs=0.005)


def test_constant_counts_have_no_correlation_or_normality_test():
    assert np.isnan(spearman(np.ones(5), np.arange(5.0))).all()
    assert "p" not in describe(np.ones(5))


def test_a_patient_counts_once_and_only_by_photos_counted_both_ways():
    table = pd.DataFrame(
        {"Manual ED1": [10, 20, None, 5, 7], "Model ED1": [12, 22, 90, 7, 9]}, index=list("aaabc")
    )
    assert by_patient(table, *table).tolist() == [[15, 5, 7], [17, 7, 9]]
    row = agreement(table, ["ED1"])[0].frame.iloc[0]
    assert (row["Patients"], row["Limits of agreement"]) == (3, "+2.0 to +2.0")


def test_an_even_spread_maps_evenly_whatever_the_size_and_framing():
    heat_map = HeatMap()
    for width, shown in [(200, 400), (300, 300)]:
        region = np.zeros((500, 400), bool)
        region[ellipse(480 - 0.7 * width, 200, 0.7 * width, width / 2)] = True
        region, step = region[-shown:], width // 50
        centres = np.argwhere(region[::step, ::step])[:, ::-1] * step + 0.5
        found = of_boxes(np.hstack([centres - step / 4, centres + step / 4]))
        heat_map.add(Tongue.of(region), region, found)
    density, covered = (each[ALONG[1:] < 1.3] for each in heat_map.maps())
    assert np.percentile(density, [2, 98]) == pytest.approx([25, 25], rel=0.15)
    assert np.median(covered) == pytest.approx(np.pi / 16, rel=0.03)
