from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from clinigate.data_contracts.check import check
from clinigate.data_contracts.contract import Contract
from clinigate.pipelines.phantom.cohort import PhantomSettings, draw
from clinigate.pipelines.phantom.patients import CHILD_AGE, random_patient
from clinigate.pipelines.phantom.throats import throat
from clinigate.settings import load
from clinigate.storage import folder_digest

CONTRACT = Path(__file__).parents[3] / "data_contracts" / "phantom.yaml"


@pytest.fixture(scope="module")
def patients():
    rng = np.random.default_rng(0)
    return [random_patient(rng) for _ in range(2000)]


def test_a_seed_always_gives_the_same_files_and_another_seed_others(tmp_path):
    for name, seed in {"first": 1, "again": 1, "other": 2}.items():
        draw(tmp_path / name, PhantomSettings(seed=seed, patients=3, clinics=2))
    first, again, other = (folder_digest(tmp_path / name) for name in ("first", "again", "other"))
    assert first == again != other


@pytest.mark.slow
def test_the_cohort_meets_its_contract_and_holds_no_copies(tmp_path):
    draw(tmp_path, PhantomSettings(patients=30, clinics=3))
    result = check(tmp_path, load(Contract, CONTRACT), None)
    assert result.passed
    assert result.to_dict()["duplicates"] == []
    assert result.manifest.synthetic
    for target in ("tongue", "prickles", "papillae", "organs"):
        assert len(result.manifest.usable(target).table) >= 5


def test_sex_shows_in_adults_and_not_in_children(patients):
    table = pd.DataFrame(patients)
    children, adults = table[table["age"] <= CHILD_AGE], table[table["age"] > 20]
    assert roc_auc_score(children["sex"], children["uvula"]) == pytest.approx(0.5, abs=0.06)
    assert roc_auc_score(adults["sex"], adults["uvula"]) > 0.97


def test_the_uvula_is_the_only_organ_whose_colour_tells_the_sex(patients):
    adults = [patient for patient in patients if patient.age > 20][:50]
    rng, rows = np.random.default_rng(0), []
    for patient in adults:
        canvas, organs = throat(rng, patient)
        redness = canvas.planes[0] / canvas.planes.sum(axis=0)
        rows.append({name: redness[mask].mean() for name, mask in organs})
    sexes = [patient.sex for patient in adults]
    scores = pd.DataFrame(rows).apply(lambda organ: roc_auc_score(sexes, organ))
    assert scores.pop("uvula") > 0.95
    assert scores.between(0.3, 0.7).all()


def test_covid_shows_better_in_both_modalities_than_in_either(patients):
    table = pd.DataFrame(patients)
    alone = [roc_auc_score(table["covid"], table[sign]) for sign in ("coating", "opacity")]
    assert all(0.7 < score < 0.85 for score in alone)
    assert roc_auc_score(table["covid"], table["coating"] + table["opacity"]) > 0.95
