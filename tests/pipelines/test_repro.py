"""A user's own project, through DVC itself. The tests share it and run in order."""

import json
import shutil

import pandas as pd
import pytest

from clinigate.registry.client import Registry
from tests.projects import (
    REPOSITORY,
    TINY_CLASSIFIER,
    append,
    edit_params,
    repro,
    run,
    tinted_photos,
)

pytestmark = pytest.mark.slow
PREPARE, TRAIN, EVALUATE = "prepare@throats", "train@throats", "evaluate@throats"


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    """A copy of the package outside the project, as an installed one is."""
    site = tmp_path_factory.mktemp("site")
    with pytest.MonkeyPatch.context() as patch:
        yield patch, shutil.copytree(REPOSITORY / "src" / "clinigate", site / "clinigate")


@pytest.fixture(scope="module")
def project(tmp_path_factory, engine):
    top = tmp_path_factory.mktemp("user")
    photos, project = tinted_photos(top / "my photos", range(160)), top / "project"
    (photos / "sore" / "cut short.png").write_bytes(b"\x89PNG")
    run(top, "clinigate", "init", project)
    engine[0].setenv("PYTHONPATH", str(engine[1].parent))
    run(project, "clinigate", "add", "throats", photos, "--task", "classification")
    edit_params(project, lambda params: params["models"]["throats"].update(hyper=TINY_CLASSIFIER))
    return project


def champion(project):
    return Registry(project).journal("throats").champion


def versions(project):
    return Registry(project).journal("throats").resolve("challenger")


def test_a_broken_contract_stops_the_pipeline_before_training(project):
    output = run(project, "dvc", "repro", code=255)
    assert "cut short.png" in output
    assert not (project / "build" / "bundles" / "throats").exists()


def test_accepting_the_exclusions_is_the_only_step_to_a_champion(project):
    add = ["add", "throats", "../my photos", "--task", "classification", "--accept-exclusions"]
    run(project, "clinigate", *add)
    assert repro(project) == {PREPARE, TRAIN, EVALUATE}
    assert champion(project) == 1
    run(project, "clinigate", "gate")


def test_a_second_run_trains_and_registers_nothing(project):
    assert repro(project) == set()
    assert versions(project) == 1


def test_dvc_shows_the_metrics_and_plots(project):
    assert "auroc" in run(project, "dvc", "metrics", "show")
    plots = json.loads(run(project, "dvc", "plots", "show", "--json"))
    assert not plots.get("errors")
    assert {"build/curves/throats.csv", "build/plots/throats/curve.csv"} <= set(plots["data"])


def test_predicted_scores_equal_the_evaluated_ones(project):
    run(project, "clinigate", "predict", "throats", "data/throats/healthy", "--out", "../out")
    predicted = pd.read_csv(project / "../out/predictions.csv", index_col="id")["score"]
    evaluated = pd.read_csv(project / "build/predictions/throats/predictions.csv", index_col="id")
    healthy = evaluated["score"].filter(like="healthy/")
    names = healthy.index.str.removeprefix("healthy/")
    assert len(names) > 10
    assert list(predicted[names]) == pytest.approx(list(healthy), abs=1e-4)
    assert len(list((project / "../out/pictures").iterdir())) == 80


def test_predicting_again_answers_for_a_damaged_file_and_leaves_nothing_old(project):
    photos, out = project.parent / "photos", project / "results"
    first, second = sorted((project / "data/throats/healthy").iterdir())[:2]
    photos.mkdir()
    run(project, "clinigate", "predict", "throats", first, "--out", out, "--saliency")
    (photos / "whole.jpg").write_bytes(second.read_bytes())
    (photos / "cut.jpg").write_bytes(second.read_bytes()[:900])
    said = run(project, "clinigate", "predict", "throats", photos, "--out", out)
    table = pd.read_csv(out / "predictions.csv", index_col="id")
    assert table["score"].notna().to_dict() == {"whole.jpg": True, "cut.jpg": False}
    assert table.loc["cut.jpg", "no_answer"].startswith("cut.jpg cannot be read")
    assert "cut.jpg cannot be read" in said
    assert [file.name for file in out.rglob("*.jpg")] == ["whole.jpg"]
    assert "results" not in run(project, "git", "status", "--short")


def test_a_mistyped_model_name_gets_the_list_of_models(project):
    command = ["predict", "throat", "data/throats", "--out", "../none"]
    assert "The project has: throats" in run(project, "clinigate", *command, code=2)


def test_a_changed_policy_only_evaluates(project):
    append(project / "evaluation/throats.yaml", "limits: Drawn photos only.\n")
    run(project, "clinigate", "gate", code=1)
    assert repro(project) == {EVALUATE}
    run(project, "clinigate", "gate")
    assert versions(project) == 1


def test_changed_scoring_code_only_evaluates(project, engine):
    append(engine[1] / "evaluation" / "result.py", "\nREVISED = True\n")
    assert repro(project) == {EVALUATE}


def test_changed_training_code_trains_and_does_not_check_the_data(project, engine):
    append(engine[1] / "models" / "runner.py", "\nREVISED = True\n")
    # Training is seeded, so the predictions are the same and are not evaluated again.
    assert repro(project) == {TRAIN}
    assert versions(project) == 1


def test_a_changed_recipe_trains_and_does_not_check_the_data(project):
    append(project / "models" / "classifier.py", "head_penalty = 0.3\n")
    assert repro(project) == {TRAIN, EVALUATE}
    assert versions(project) == 2


def test_new_data_runs_every_stage_and_moves_nobody(project):
    manifest = project / "build/manifests/throats.parquet"
    before = pd.read_parquet(manifest)["subset"]
    tinted_photos(project / "data" / "throats", range(160, 180))
    assert repro(project) == {PREPARE, TRAIN, EVALUATE}
    assert pd.read_parquet(manifest)["subset"][before.index].equals(before)


def test_a_clone_pulls_the_results_and_trains_nothing(project):
    run(project, "dvc", "remote", "add", "--default", "store", project.parent / "store")
    run(project, "git", "add", "--all")
    run(project, "git", "commit", "--message", "Train")
    run(project, "dvc", "push")
    run(project, "git", "clone", ".", clone := project.parent / "clone")
    run(clone, "clinigate", "gate")
    run(clone, "dvc", "pull")
    assert len(list((clone / "data/throats/sore").iterdir())) == 91
    assert repro(clone) == set()
    assert champion(clone) == 1


def test_an_experiment_trains_and_is_never_promoted(project):
    before = champion(project), versions(project)
    output = run(project, "dvc", "exp", "run", "--temp", "-S", "models.throats.seed=1")
    assert f"Running stage '{TRAIN}'" in output
    assert (champion(project), versions(project)) == (before[0], before[1] + 1)


def test_a_bad_model_is_registered_but_not_promoted(project):
    before = champion(project), versions(project)
    edit_params(
        project, lambda params: params["models"]["throats"]["hyper"].update(label_noise=0.5)
    )
    assert repro(project) == {TRAIN, EVALUATE}
    assert (champion(project), versions(project)) == (before[0], before[1] + 1)
    run(project, "clinigate", "gate", code=1)


def test_a_lost_ledger_is_an_error_and_not_a_new_shuffle(project):
    (project / "splits" / "throats.csv").unlink()
    assert "dvc checkout splits/throats.csv" in run(project, "dvc", "repro", code=255)
