import json
import shutil
import weakref
from dataclasses import replace

import pytest

from clinigate.errors import InputError
from clinigate.models import hooks, training
from clinigate.models.bundle import SPEC_FILE, Bundle
from clinigate.models.predictor import Predictor

pytestmark = pytest.mark.slow


@pytest.fixture
def interrupted(train_classifier, monkeypatch):
    """A run that saved its state at each step, and was stopped in the fifth of eight."""

    def stop(self, runner, *_, **__):
        if runner.iter == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(hooks, "_SAVE_SECONDS", 0)
        patch.setattr(hooks.SeedEachStep, "before_train_iter", stop)
        train_classifier("run", steps=8)


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(
    train_classifier, interrupted, capsys
):
    resumed = train_classifier("run", steps=8)
    assert "Resuming at step 4 of 8" in capsys.readouterr().err
    assert resumed.digest == train_classifier("unbroken", steps=8).digest
    assert resumed.spec.members != train_classifier("shorter", steps=4).spec.members


@pytest.mark.parametrize("change", ["seed", "data"])
def test_a_checkpoint_of_other_inputs_is_never_resumed(
    train_classifier, tinted, interrupted, capsys, change
):
    table = tinted.table
    fewer = tinted.take(table.index.drop(table.index[table["subset"] == "train"][0]))
    train_classifier("run", steps=8, **({"seed": 1} if change == "seed" else {"manifest": fewer}))
    assert "Resuming" not in capsys.readouterr().err


def test_training_needs_neither_the_test_images_nor_their_labels(
    train_classifier, tinted, tmp_path
):
    root = shutil.copytree(tinted.root, tmp_path / "photos")
    table, is_test = tinted.table.copy(), tinted.table["subset"] == "test"
    for image in table.index[is_test]:
        (root / image).unlink()
    table.loc[is_test, "label"] = "sore"
    blind = train_classifier("blind", replace(tinted, root=root, table=table))
    assert blind.digest == train_classifier("whole").digest
    assert blind.seen_rows(table).equals(~is_test)


def test_out_of_fold_cases_are_scored_by_the_one_network_that_never_saw_them(
    train_classifier, tinted
):
    bundle, table = train_classifier("folds", evidence="out_of_fold"), tinted.table
    unseen = bundle.unseen(table)
    trained = table[table["subset"] == "train"]
    assert (unseen.loc[trained.index].sum(axis="columns") == 1).all()
    assert list(unseen.loc[trained.index].idxmax(axis="columns")) == list(trained["fold"])
    predicted = {each.id for each in Predictor(bundle).predict_held_out(tinted, tinted)}
    assert predicted == set(table.index[table["subset"] != "validation"])


def test_cases_that_chose_an_ensemble_s_threshold_are_no_evidence(train_classifier, tinted):
    unseen = train_classifier("ensemble", ensemble=True).unseen(tinted.table)
    assert list(unseen.any(axis="columns")) == list(tinted.table["subset"] == "test")


def test_a_case_of_two_patients_is_refused(train_classifier):
    with pytest.raises(InputError, match="form one case but have different patients"):
        train_classifier("mixed", case=["label"])


def test_altered_weights_and_unknown_formats_are_refused(train_classifier):
    bundle = train_classifier("run")
    (bundle.path / bundle.spec.members[0].weights).write_bytes(b"other")
    with pytest.raises(InputError, match="changed after training"):
        Bundle.open(bundle.path)
    (bundle.path / SPEC_FILE).write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="Upgrade clinigate"):
        Bundle.open(bundle.path)


def test_a_fold_that_holds_every_validation_patient_still_gets_its_network(
    train_classifier, tinted
):
    table = tinted.table.copy()
    table.loc[table["subset"] == "validation", "fold"] = 0
    bundle = train_classifier("few", replace(tinted, table=table), evidence="out_of_fold")
    assert len(bundle.spec.members) == 3


def test_a_fold_s_network_and_samples_are_freed_before_the_next(train_classifier, monkeypatch):
    earlier, alive, fit = [], [], training.fit

    def watched(config, setup, **options):
        alive.append(sum(each() is not None for each in earlier))
        earlier.extend(map(weakref.ref, (setup.network, setup.dataset)))
        return fit(config, setup, **options)

    monkeypatch.setattr(training, "fit", watched)
    train_classifier("folds", ensemble=True)
    assert alive == [0, 0, 0]
