from pathlib import Path

import numpy as np
import pytest

from clinigate import evaluate
from clinigate.data_contracts.manifest import Manifest
from clinigate.errors import InputError
from clinigate.evaluation import roc
from clinigate.evaluation.catalog import METRICS
from clinigate.evaluation.draft import draft_policy
from clinigate.evaluation.intervals import estimate
from clinigate.evaluation.measures import ratio
from clinigate.evaluation.policy import Policy

EASY = {"metric": "auroc", "at_least": 0.6}


def judged(table, *rules, baseline=None, **more):
    return evaluate(table, baseline=baseline, policy={"rules": list(rules), **more})


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ({"metric": "auroc", "at_least": 0.75}, "pass"),
        ({"metric": "auroc", "at_least": 0.85}, "insufficient"),
        ({"metric": "auroc", "at_least": 0.85, "judge": "estimate"}, "pass"),
        ({"metric": "auroc", "at_least": 0.97}, "fail"),
        ({"metric": "brier", "at_most": 0.25}, "pass"),
        ({"metric": "brier", "at_most": 0.05}, "fail"),
        ({"metric": "auroc", "at_least": 0.5, "judge": "new_clinic"}, "insufficient"),
    ],
)
def test_the_whole_interval_must_be_on_the_right_side(cohort, rule, verdict):
    assert judged(cohort(), EASY, rule).verdict == verdict


def test_the_patients_said_to_settle_a_rule_about_do(cohort):
    table = cohort()
    rule = {"metric": "auroc", "at_least": evaluate(table).metrics["auroc"].value - 0.02}
    times = 1 + judged(table, rule).rules[0].more_patients / 120

    def repeated(times):
        rows = table.loc[np.tile(table.index, int(times))].reset_index(drop=True)
        return rows.assign(id=rows.index, patient_id=rows.index // 2)

    assert judged(repeated(times + 1), rule).verdict == "pass"
    assert judged(repeated(times / 2), rule).verdict == "insufficient"


def test_one_bad_clinic_fails_a_good_average(cohort):
    table = cohort(360, 0.95, tuple("abcdef"))
    table.loc[table["clinic"] == "c", "score"] = 1 - table["score"]
    result = judged(table, EASY, EASY | {"each": "Clinic"}, EASY | {"judge": "new_clinic"})
    assert [rule.verdict for rule in result.rules] == ["pass", "fail", "insufficient"]
    assert result.rules[1].slices["c"] == "fail"
    assert result.clinics["auroc"].worst == "c"
    assert (
        judged(cohort(360, 0.95, tuple("abcdef")), EASY | {"judge": "new_clinic"}).verdict == "pass"
    )


def test_small_slices_are_pooled_and_a_small_pool_is_insufficient(cohort):
    table, rule = cohort(), EASY | {"each": "clinic", "judge": "estimate"}
    table.loc[:5, "clinic"] = "hamlet"
    result = judged(table, rule)
    pool = result.to_dict()["slices"]["clinic"]["(small groups)"]
    assert (result.verdict, pool["patients"], pool["pooled"]) == ("insufficient", 3, ["hamlet"])
    assert pool["metrics"]["accuracy"]["value"] is None
    table.loc[6:23, "clinic"] = "village"
    assert judged(table, rule).verdict == "pass"


@pytest.mark.parametrize("positives", [0, 1])
def test_a_slice_with_one_class_or_one_positive_is_insufficient(cohort, positives):
    table = cohort()
    south = table.index[table["clinic"] == "south"]
    table.loc[south, "label"] = 0
    table.loc[south[:positives], ["label", "score"]] = 1
    assert judged(table, EASY | {"each": "clinic", "judge": "estimate"}).verdict == "insufficient"


def test_bins_hold_their_upper_edge_and_blanks_are_a_slice(cohort):
    table = cohort().assign(age=np.repeat([10, 10.5, 41, np.nan], 60))
    groups = judged(table, EASY, slices={"age": {"bins": [10, 20, 40]}}).slices["age"]
    assert list(groups) == ["≤ 10", "> 10 to 20", "> 40", "(blank)"]


def test_the_champion_rule(cohort):
    good, poor = cohort(160, 0.9), cohort(160, 0.6)
    rules = [{"metric": name, "not_worse_than_champion_by": 0.02} for name in ("auroc", "brier")]
    rules.append(rules[0] | {"each": "clinic"})

    def verdicts(model, champion):
        return {rule.verdict for rule in judged(model, EASY, *rules, baseline=champion).rules[1:]}

    assert verdicts(good, poor) == verdicts(good, good.copy()) == {"pass"}
    assert verdicts(poor, good) == {"fail"}
    assert verdicts(good, None) == {"not_applicable"}
    assert judged(good, EASY, *rules).verdict == "pass"


def test_declining_to_answer_passes_only_within_a_stated_limit(cohort):
    table = cohort(auroc=0.7)
    hard = abs(table["label"] - table["score"]) > 0.65
    table = table.assign(score=table["score"].mask(hard), no_answer=np.where(hard, "blurred", ""))
    assert judged(table, EASY).verdict == "insufficient"
    assert judged(table, EASY, {"metric": "no_answer_rate", "at_most": 0.05}).verdict == "fail"
    result = judged(table, EASY, {"metric": "no_answer_rate", "at_most": 0.5, "each": "clinic"})
    assert result.verdict == "pass"
    assert result.metrics["no_answer_rate"].value == pytest.approx(hard.mean())


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({}, "rules"),
        ({"rules": []}, "needs an at_least"),
        ({"rules": [{"metric": "auroc", "not_worse_than_champion_by": 0.1}]}, "needs an at_least"),
        ({"rules": [{"metric": "auc", "at_least": 0.5}]}, "unknown metric"),
        ({"rules": [{"metric": "iou", "at_least": 0.5}]}, "no metric of this classification"),
        ({"rules": [{"metric": "auroc", "at_least": 80}]}, "percentage"),
        ({"rules": [EASY, {"metric": "brier", "at_least": 0.05}]}, "use at_most"),
        ({"rules": [{"metric": "auroc", "at_most": 0.9}]}, "use at_least"),
        ({"rules": [{"metric": "auroc", "at_least": float("nan")}]}, "finite"),
        ({"rules": [{"metric": "auroc"}]}, "give one of"),
        ({"rules": [EASY | {"eech": "clinic"}]}, "unknown key"),
        ({"rules": [EASY | {"each": "camera"}]}, "no such column"),
        ({"rules": [EASY], "slices": {"clinic": {"bins": [1]}}}, "not a number"),
    ],
)
def test_a_faulty_policy_is_an_error(cohort, policy, message):
    with pytest.raises(InputError, match=message):
        evaluate(cohort(20), policy=policy)


def test_a_clinic_that_gives_the_label_away_is_reported(cohort):
    table = cohort(auroc=0.8)
    assert not evaluate(table).warnings
    table["clinic"] = np.where(table["label"] ^ (table.index < 24), "ward", "screening")
    assert "clinic alone" in evaluate(table).warnings[0]


def drafted(task, table, tmp_path):
    rows = table.assign(group=table["patient_id"], excluded=None, label=table["label"].astype(str))
    text = draft_policy(task, Manifest(Path(), rows), "label")
    (tmp_path / "policy.yaml").write_text(text, encoding="utf-8")
    return Policy.read(tmp_path / "policy.yaml"), text


@pytest.mark.parametrize("patients", [60, 400])
def test_a_drafted_policy_passes_good_models_and_not_bad_ones(cohort, tmp_path, patients):
    policy, _ = drafted("classification", cohort(patients), tmp_path)

    def passes(auroc):
        tables = (cohort(patients, auroc, seed=seed) for seed in range(25))
        lows = [roc.auroc(t["label"], t["score"], t["patient_id"]).low for t in tables]
        return np.mean(np.array(lows) >= policy.rules[0].at_least)

    assert passes(0.87) >= 0.85 and passes(0.55) == 0
    assert evaluate(cohort(patients), policy=policy).verdict == "pass"
    assert evaluate(cohort(patients, 0.4), policy=policy).verdict == "fail"


@pytest.mark.parametrize("patients", [15, 100])
@pytest.mark.parametrize(
    ("task", "good", "bad"), [("segmentation", 0.8, 0.45), ("detection", 0.7, 0.25)]
)
def test_drafts_for_masks_and_objects_fit_too(cohort, tmp_path, patients, task, good, bad):
    rule, random = drafted(task, cohort(patients), tmp_path)[0].rules[0], np.random.default_rng(0)

    def passes(truth):
        trials = random.beta(12 * truth, 12 * (1 - truth), (100, patients))
        lows = [estimate(ratio(t, np.ones(patients)), METRICS[rule.metric]).low for t in trials]
        return np.mean(np.array(lows) >= rule.at_least)

    assert passes(good) >= 0.85 and passes(bad) == 0


@pytest.mark.parametrize("task", ["classification", "segmentation", "detection"])
def test_a_draft_for_too_few_patients_says_how_many_it_takes(cohort, tmp_path, task):
    _, text = drafted(task, cohort(4), tmp_path)
    assert "too few" in text
