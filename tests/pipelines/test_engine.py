import shutil
from importlib import metadata

import pytest

from clinigate.errors import InputError
from clinigate.pipelines import engine
from clinigate.pipelines.project import Project
from tests.projects import REPOSITORY, append, edit_params


@pytest.fixture
def root(tmp_path):
    shutil.copy(REPOSITORY / "params.yaml", tmp_path)
    shutil.copytree(REPOSITORY / "models", tmp_path / "models")
    return tmp_path


def changed_by(root, change):
    before = engine.fingerprints(Project.open(root))
    change()
    after = engine.fingerprints(Project.open(root))
    return {path.stem for path in before if before[path] != after[path]}


@pytest.mark.parametrize(
    ("library", "stages"),
    [
        ("onedl-mmdetection", {"prickles"}),
        ("onedl-mmsegmentation", {"tongue", "prickles"}),  # prickles runs the tongue model
        ("great-expectations", {"data_contracts"}),
        ("torch", {"tongue", "prickles", "pharynx"}),
    ],
)
def test_a_library_s_version_reaches_the_stages_that_use_it(root, monkeypatch, library, stages):
    def upgraded(name):
        return "99" if name == library else metadata.version(name)

    assert changed_by(root, lambda: monkeypatch.setattr(engine, "_version", upgraded)) == stages


def test_a_recipe_s_base_counts_as_part_of_it(root):
    assert changed_by(root, lambda: append(root / "models/detector.py", "x = 1\n")) == {"prickles"}


def test_a_missing_recipe_is_named(root):
    (root / "models/classifier.py").unlink()
    with pytest.raises(InputError, match=r"classifier\.py cannot be read"):
        engine.fingerprints(Project.open(root))


def test_a_faulty_policy_stops_the_run_before_training(root):
    shutil.copytree(REPOSITORY / "evaluation", root / "evaluation")
    append(root / "evaluation/pharynx.yaml", "min_patient: 5\n")
    with pytest.raises(InputError, match=r"(?s)pharynx\.yaml.*Is it `min_patients`"):
        engine.write_fingerprints(Project.open(root))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"upstream": "prickles"}, "its own upstream"),
        ({"upstream": "tonge"}, "no model called 'tonge'"),
        ({"dataset": "mine"}, "no dataset called 'mine'"),
        ({"epochs": 3}, "models.tongue.epochs: unknown key"),
        ({"sede": 3}, "unknown key. Is it `seed`"),
        ({"dataset": "a; rm"}, "should match pattern"),
    ],
)
def test_a_faulty_model_entry_is_refused(root, change, message):
    edit_params(root, lambda params: params["models"]["tongue"].update(change))
    with pytest.raises(InputError, match=message):
        engine.fingerprints(Project.open(root))
