import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

from clinigate.pipelines.pharynx.features import FEATURES
from clinigate.pipelines.pharynx.interpretation import compare_classes, ranking


def features(classes):
    index = pd.MultiIndex.from_product(
        [["uvula"], classes, range(20)], names=["organ", "predicted", "patient"]
    )
    return pd.DataFrame(np.random.default_rng(0).random((len(index), 8)), index, FEATURES)


def test_a_planted_difference_is_the_only_discovery():
    table = features(["F", "M"]).assign(solidity=1.0)
    table.loc[("uvula", "M"), "area"] = table.loc[("uvula", "M"), "area"].to_numpy() + 1
    found = compare_classes(table).set_index("Feature")
    assert list(found.index[found["q"] < 0.05]) == ["Area"]
    assert pd.isna(found.at["Solidity", "p"])
    samples = [table["redness"]["uvula"][name] for name in "FM"]
    expected = mannwhitneyu(*samples, use_continuity=False, method="asymptotic").pvalue
    assert found.at["Redness", "p"] == pytest.approx(expected)


def test_one_predicted_class_is_described_without_a_test():
    found = compare_classes(features(["M"]))
    assert found["Predicted M"].notna().all() and found[["p", "q"]].isna().all(axis=None)


def test_trained_and_random_weights_are_ranked_separately():
    index = pd.MultiIndex.from_product([["tonsil", "uvula"], [1, 2]], names=["organ", "patient"])
    saliency = {"saliency": [0.1, 0.3, 0.6, 0.8], "saliency_random": [0.5, 0.5, 0.4, 0.2]}
    table = ranking(pd.DataFrame(saliency, index))
    assert list(table["Organ"]) == ["uvula", "tonsil"]
    assert list(table["Rank, random weights"]) == [2, 1]
