from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from clinigate.data_contracts.manifest import Manifest
from clinigate.evaluation.answers import Answers
from clinigate.evaluation.run import Baseline, evaluate_run
from clinigate.pipelines.fusion.study import paired_t
from clinigate.pipelines.fusion.trials import merged


def test_the_paired_t_test_is_scipys_on_each_patients_hit_or_miss():
    random, labels = np.random.default_rng(0), np.arange(80) % 2
    ids = pd.Index([f"{n}.png" for n in range(80)])
    table = pd.DataFrame({"label": labels.astype(str), "group": ids, "patient_id": ids}, ids)
    scores = [(labels + random.normal(0, noise, 80)).clip(0, 1) for noise in (0.4, 0.8)]
    fused, single = (
        Answers("", "classification", ("0", "1"), ids, 0.5, scores=np.c_[1 - s, s]) for s in scores
    )
    found = evaluate_run(
        fused, Manifest(Path(), table), "label", policy=None, baselines=[Baseline("single", single)]
    )
    expected = ttest_rel(*(1.0 * ((s >= 0.5) == labels) for s in scores)).pvalue
    assert paired_t(found.overall.comparisons[0]) == pytest.approx(expected)


def test_a_backbone_changes_only_the_keys_that_it_names():
    base = {"steps": 5, "model": {"size": 64, "encoder": "a"}}
    assert merged(base, {"model": {"encoder": "b"}}) == base | {
        "model": {"size": 64, "encoder": "b"}
    }
    assert base["model"]["encoder"] == "a"
