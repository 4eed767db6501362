import pytest

from clinigate.data_contracts.check import check
from clinigate.data_contracts.split_settings import SplitSettings
from clinigate.data_contracts.splits import split
from clinigate.models.entry import ModelEntry
from clinigate.models.training import train
from tests.projects import REPOSITORY, TINY_CLASSIFIER, tinted_photos


@pytest.fixture(scope="session")
def tinted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tinted")
    manifest = check(tinted_photos(folder / "photos", range(60))).manifest
    return split(manifest, SplitSettings(folds=3, stratify="label"), folder / "ledger.csv")


@pytest.fixture
def train_classifier(tinted, tmp_path):
    """Trains a tiny classifier into a folder of that name. Its last step is what is kept."""

    def run(name, manifest=tinted, steps=2, **entry):
        hyper = TINY_CLASSIFIER | {"steps": steps, "trainable": 1, "train_cfg": {"val_begin": 3}}
        recipe = REPOSITORY / "models" / "classifier.py"
        settings = {"dataset": "d", "task": "classification", "target": "label", "hyper": hyper}
        return train(
            ModelEntry(recipe=recipe, **settings, **entry),
            manifest,
            bundle=tmp_path / name / "bundle",
            work=tmp_path / name / "work",
            curves=tmp_path / name / "curves.csv",
        )

    return run
