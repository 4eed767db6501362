import json
import shutil
import sys

import pytest
from mlflow import MlflowClient

from clinigate.data_contracts.manifest import Manifest
from clinigate.models.bundle import SPEC_FILE, seen_keys
from clinigate.pipelines.decisions import read_record
from clinigate.registry import embedded
from clinigate.storage import write_json
from tests.registry.workspace import NAME

pytestmark = pytest.mark.slow
POLICY = f"evaluation/{NAME}.yaml"


def client_of(project):
    uri = embedded.uri(project.root / "mlflow.db")
    return MlflowClient(uri, uri)


def history(project, capsys):
    capsys.readouterr()
    assert project.run("history --json") == 0
    changes = json.loads(capsys.readouterr().out)
    return [(change["action"], change["from"], change["to"]) for change in changes]


def mark_as_seen(project, cases):
    """Make the workspace's bundle one that was trained on some test cases."""
    table = Manifest.load(project.model.dataset.manifest).table
    spec = json.loads((project.model.bundle / SPEC_FILE).read_text())
    spec["members"][0]["seen"] += seen_keys(table[table["subset"] == "test"].head(cases))
    write_json(project.model.bundle / SPEC_FILE, spec)


def test_the_run_tells_how_the_champion_was_made(project):
    client = client_of(project)
    version = client.get_model_version_by_alias(NAME, "champion")
    run = client.get_run(version.run_id).data
    assert version.tags == {"verdict": "pass", "synthetic": "true"}
    assert "Verdict: pass. AUROC" in version.description
    assert run.tags["mlflow.source.git.commit"] == project.tool("git", "rev-parse", "HEAD~").strip()
    assert run.params["dataset_hash"] == Manifest.load(project.model.dataset.manifest).digest()
    assert (run.params["hyper.steps"], run.params["gate.verdict"]) == ("1", "pass")
    assert {"loss", "validation", "auroc", "auroc_low", "auroc_worst_clinic"} <= set(run.metrics)


def test_no_patient_reaches_the_registry_or_git(project):
    tracked = project.tool("git", "ls-files").splitlines()
    stored = [path for path in (project.root / "mlartifacts").rglob("*") if path.is_file()]
    for path in [*(project.root / name for name in tracked), *stored, project.root / "mlflow.db"]:
        content = path.read_bytes()
        assert not any(mark in content for mark in (b"MRN-", b"photo-1", b"image/jpeg;")), path
    assert {path.suffix for path in stored} <= {
        "", ".safetensors", ".json", ".yaml", ".txt", ".html", ".zip", ".png", ".lock",
    }  # fmt: skip
    assert b"photo-" in project.model.report.read_bytes()


def test_a_second_release_changes_nothing_and_imports_nothing_heavy(project):
    before = (project.root / "mlflow.db").read_bytes()
    imports = project.tool(
        sys.executable, "-X", "importtime", "-m", "clinigate", "stage", "release"
    )
    assert not {"torch", "mlflow", "pandas"} & set(imports.split())
    assert (project.root / "mlflow.db").read_bytes() == before
    project.model.report.unlink()
    project.release()
    assert len(project.journal.entries) == 3
    assert project.tool("git", "status", "--porcelain") == ""


def test_a_deleted_registry_is_refilled(project):
    (project.root / "mlflow.db").unlink()
    shutil.rmtree(project.root / "mlartifacts")
    project.release()
    assert project.journal.aliases == {"champion": 1, "challenger": 1}
    assert project.tool("git", "status", "--porcelain") == ""


def test_a_bad_model_is_registered_but_not_promoted(project, capsys):
    project.release(-1)
    assert project.journal.aliases == {"champion": 1, "challenger": 2}
    assert (project.run("gate"), project.run(f"promote {NAME}")) == (1, 1)
    assert project.run(f"promote {NAME} --override") == 2
    assert project.run(f"promote {NAME}/2 --override --reason", "the clinic opens today") == 0
    assert history(project, capsys)[-1] == ("overridden", 1, 2)
    assert project.run("gate") == 1


def test_a_rollback_holds_through_the_next_release(project, capsys):
    project.release(1.5)
    assert project.run(f"rollback {NAME}") == 2
    assert project.run(f"rollback {NAME} --reason slow") == 0
    project.release()
    assert history(project, capsys) == [
        ("promoted", None, 1), ("promoted", 1, 2), ("rolled back", 2, 1),
    ]  # fmt: skip
    assert project.run("audit") == 0


def test_the_margin_holds_against_an_earlier_champion(project):
    project.edit(POLICY, "auroc, at_least: 0.7", "brier, at_most: 0.9")
    project.edit(
        POLICY,
        "auroc, not_worse_than_champion_by: 0.1",
        "brier, judge: estimate, not_worse_than_champion_by: 0.2",
    )
    # Scaling towards 0 moves every score towards one half, and the Brier score towards 0.25.
    project.release(0.1)
    project.release(0.01)
    record = read_record(project.model)
    assert project.journal.line == [1, 2]
    assert (record.decision.rivals, record.decision.verdict, record.attempts) == ([2, 1], "fail", 3)
    assert "earlier champion v1" in record.objections[0]


def test_promote_gates_a_stale_version_again(project, capsys):
    project.edit(POLICY, "auto", "manual")
    project.release(1.5)
    project.release(1.5)
    assert project.journal.champion == 1
    project.edit(POLICY, "at_least: 0.7", "at_least: 0.9999")
    assert project.run(f"promote {NAME} 2") == 1
    assert "Gated again, version 2" in capsys.readouterr().err
    project.edit(POLICY, "0.9999", "0.75")
    assert project.run(f"promote {NAME} 2") == 0
    assert project.run("gate") == 1
    assert project.run(f"promote {NAME}") == 0
    assert project.journal.line == [1, 2, 3]
    assert project.run("gate") == 0


def test_a_candidate_that_saw_its_evidence_is_not_judged(project, capsys):
    mark_as_seen(project, 3)
    project.lock()
    assert project.run("stage release") == 1
    assert "trained or tuned on 3 of the 60 cases" in capsys.readouterr().err
    assert list(project.journal.versions) == [1]


def test_the_champion_is_scored_on_new_test_cases_that_it_never_saw(project, capsys):
    manifest = Manifest.load(project.model.dataset.manifest)
    moved = manifest.table[manifest.table["subset"] == "train"].head(7)
    manifest.table.loc[moved.index, "subset"] = "test"
    project.model.dataset.manifest.unlink()
    manifest.save(project.model.dataset.manifest)
    spec = json.loads((project.model.bundle / SPEC_FILE).read_text())
    (member,) = spec["members"]
    member["seen"] = sorted(set(member["seen"]) - set(seen_keys(moved)))
    write_json(project.model.bundle / SPEC_FILE, spec)
    project.release(1.5)
    assert "Scoring version 1" in capsys.readouterr().out
    assert "7 cases left out" in "".join(read_record(project.model).markdown)
    project.edit(POLICY, "0.7", "0.71")
    project.release()
    assert "Scoring" not in capsys.readouterr().out


def test_predictions_edited_by_hand_are_refused(project, capsys):
    project.retrain(-1)
    (project.model.predictions / "predictions.csv").write_text("id,score\n")
    assert project.run("stage release") == 2
    assert "is not what dvc.lock records" in capsys.readouterr().err


def test_an_experiment_never_promotes_and_versions_load_after_a_rename(project):
    import mlflow.pyfunc

    decision = project.model.decision.read_bytes()
    project.tool("dvc", "exp", "run", "--temp", "-S", f"models.{NAME}.seed=1")
    assert project.journal.aliases == {"champion": 1, "challenger": 2}
    assert project.journal.judgement(2, experiment=True).decision.verdict == "pass"
    assert project.model.decision.read_bytes() == decision
    assert project.run("gate") == 0

    root = project.root.rename(project.root.with_name("renamed"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", embedded.uri(root / "mlflow.db"))
        patch.setattr(sys, "path", list(sys.path))
        for reference in ("@champion", "/2"):
            model = mlflow.pyfunc.load_model(f"models:/{NAME}{reference}")
            answer = model.predict({"image": [root / "data/discs/images/photo-1.png"]})
            assert list(answer["label"]) == ["1"]
    assert not project.root.exists()
