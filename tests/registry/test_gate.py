import json
import shutil
import subprocess
from importlib.resources import files

import pytest
from mlflow import MlflowClient

from clinigate.pipelines import engine
from clinigate.registry import embedded
from tests.registry.servers import program
from tests.registry.workspace import NAME, Workspace

pytestmark = pytest.mark.slow


@pytest.fixture
def clone(released, tmp_path):
    """What CI has: no images, no build folder and no registry."""
    released.tool("git", "clone", "--quiet", ".", tmp_path / "clone")
    return Workspace(tmp_path / "clone")


def test_a_bare_clone_passes_and_says_what_it_could_not_check(clone, tmp_path, capsys):
    assert clone.run("gate --summary", str(tmp_path / "summary.md")) == 0
    assert "the champion was not checked" in capsys.readouterr().out
    summary = (tmp_path / "summary.md").read_text()
    assert f"| {NAME} | v1 | auroc |" in summary
    assert "St. Mary's (北京)" in summary
    assert "<b>" not in summary
    assert clone.tool("git", "status", "--porcelain", "--ignored") == ""


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        (f"evaluation/{NAME}.yaml", "0.7", "0.6", f"evaluation/{NAME}.yaml has changed"),
        ("params.yaml", "seed: 0", "seed: 1", f"models.{NAME} in params.yaml"),
        ("params.yaml", "test: 0.5", "test: 0.4", "datasets.discs in params.yaml"),
        ("data_contracts/discs.yaml", "true", "false", "data_contracts/discs.yaml has changed"),
        ("models/classifier.py", "batch_size=", "batch_size=1", "models/classifier.py has changed"),
        ("data/discs.dvc", "md5: ", "md5: 0", "data/discs has changed"),
        ("dvc.lock", "md5: ", "md5: 0", "another bundle"),
        (f"decisions/{NAME}.json", '"patients": ', '"patients": 1', "was edited"),
        (f"decisions/{NAME}.json", "{", "<<<<<<< HEAD", "is not a decision file"),
    ],
)
def test_any_change_to_what_the_evidence_rests_on_fails(clone, capsys, file, old, new, reason):
    clone.edit(file, old, new)
    assert clone.run("gate --json") == 1
    assert reason in json.loads(capsys.readouterr().out)["models"][NAME]["notes"][0]


@pytest.mark.parametrize("library", ["torch", "scipy"])
def test_another_release_of_a_library_makes_the_evidence_stale(clone, monkeypatch, library):
    installed = engine._version
    monkeypatch.setattr(
        engine, "_version", lambda name: "0" if name == library else installed(name)
    )
    assert clone.run("gate") == 1


def test_missing_evidence_fails_and_an_unknown_model_is_an_error(clone):
    clone.model.decision.unlink()
    assert (clone.run("gate"), clone.run("gate unknown")) == (1, 2)


def test_running_release_alone_does_not_freshen_an_old_bundle(project):
    project.edit("params.yaml", "seed: 0", "seed: 1")
    project.model.report.unlink()
    project.release()
    assert project.run("gate") == 1


def relabel(project):
    project.edit("data/discs/manifest.csv", ",0\n", ",1\n")


def test_data_that_was_edited_and_not_recorded_is_stale(project, capsys):
    project.edit(f"evaluation/{NAME}.yaml", "auto", "manual")
    project.release(1.5)
    assert project.run("gate") == 0
    relabel(project)
    assert (project.run("gate"), project.run(f"promote {NAME}")) == (1, 1)
    assert "data/discs has changed" in capsys.readouterr().err


@pytest.mark.parametrize("edit", [relabel, lambda p: p.edit("params.yaml", "seed: 0", "seed: 1")])
def test_dvc_commit_freshens_no_evidence(project, tmp_path, capsys, edit):
    edit(project)
    project.lock()
    project.commit()
    project.tool("git", "clone", "--quiet", ".", tmp_path / "clone")
    assert Workspace(tmp_path / "clone").run("gate") == 1
    assert (project.run("gate"), project.run("stage release")) == (1, 2)
    assert "dvc repro --force" in capsys.readouterr().err


@pytest.mark.parametrize("left_out", [[".git"], [".git", ".dvc"]])
def test_a_copy_with_the_data_and_without_git_passes(project, left_out):
    for name in left_out:
        shutil.rmtree(project.root / name)
    assert project.run("gate") == 0


def test_a_deleted_version_is_stale_until_it_is_registered_again(project):
    project.edit(f"evaluation/{NAME}.yaml", "auto", "manual")
    project.release(1.5)
    uri = embedded.uri(project.root / "mlflow.db")
    MlflowClient(uri, uri).delete_model_version(NAME, "2")
    assert project.run("gate") == 1
    project.release()
    assert (project.run("gate"), list(project.journal.versions)) == (0, [1, 3])


def test_a_mistyped_registry_is_an_error(project, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///typo.db")
    assert [project.run(command) for command in ("gate", "audit", "history")] == [2, 2, 2]


def test_with_a_registry_a_new_champion_makes_the_evidence_stale(project, clone, monkeypatch):
    project.release(1.5)
    assert clone.run("gate") == 0
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{project.root}/mlflow.db")
    assert (project.run("gate"), clone.run("gate")) == (0, 1)


def test_the_workflow_passes_actionlint():
    workflow = files("clinigate") / "templates" / "github-workflow.yml"
    subprocess.run([program("actionlint"), str(workflow)], check=True)
