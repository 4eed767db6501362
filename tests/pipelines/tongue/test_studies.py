"""Both studies from their own params files, on a small phantom with briefly trained models."""

import shutil

import pandas as pd
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from clinigate.cli import app
from clinigate.settings import read_yaml
from tests.projects import FROM_RANDOM, REPOSITORY, TINY_DEMO

pytestmark = pytest.mark.slow

HYPER = {
    "tongue": FROM_RANDOM | {"steps": 30, "batch_size": 4, "size": 64},
    "papillae": FROM_RANDOM | {"size": 64, "scale": {"object_size": 6}},
    "prickles": TINY_DEMO["prickles"],
    "prickles_unsegmented": TINY_DEMO["prickles"],
}


def clinigate(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    for folder in ("data_contracts", "models", "evaluation"):
        shutil.copytree(REPOSITORY / folder, root / folder)
    for folder in (".", "pipelines/papillae", "pipelines/prickles"):
        params = read_yaml(REPOSITORY / folder / "params.yaml")
        models = params["models"]
        params["models"] = {n: models[n] | {"hyper": HYPER[n]} for n in models if n in HYPER}
        params.get("study", {}).get("ablations", {}).pop("prickles_plain", None)
        if "phantom" in params:
            params["phantom"] = {"patients": 36, "clinics": 4}
        (root / folder).mkdir(parents=True, exist_ok=True)
        YAML().dump(params, root / folder / "params.yaml")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        clinigate("stage", "phantom", "data/phantom")
        clinigate("stage", "prepare", "phantom")
        for name in HYPER:
            clinigate("stage", "train", name)
        yield root


def test_the_papillae_study_compares_only_held_out_patients(project):
    clinigate("study", "papillae")
    page = (project / "reports/studies/papillae.html").read_text()
    photos = pd.read_csv(project / "reports/studies/papillae_photos.csv", index_col="image")
    manifest = pd.read_parquet(project / "build/manifests/phantom.parquet")
    stained = manifest[manifest["modality"] == "stained"]
    assert photos["held_out"].to_dict() == (stained["subset"] == "test").to_dict()
    compared = (photos["held_out"] & photos["ED3"].notna()).sum()
    assert f"<td>Model − manual</td><td>ED3</td><td>{compared}</td>" in page
    assert "The data is synthetic" in page


def test_the_prickle_study_shows_its_ablations_and_matching_rule(project):
    clinigate("study", "prickles")
    page = (project / "reports/studies/prickles.html").read_text()
    for expected in ("Without segmentation", "centres within", "Attention", "After the search"):
        assert expected in page
