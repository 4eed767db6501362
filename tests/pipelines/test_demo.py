"""The demo at a small size and from random weights, so that nothing is downloaded."""

import pandas as pd
import pytest

from clinigate.registry.client import Registry
from tests.projects import TINY_DEMO, edit_params, run, shrink_demo

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Trained by two processes, which covers torchrun for each back end."""
    folder = tmp_path_factory.mktemp("demo")
    run(folder, "clinigate", "init", ".", "--demo")
    edit_params(folder, shrink_demo)
    return folder, run(folder, "dvc", "repro", CLINIGATE_TORCHRUN="--standalone --nproc-per-node 2")


def test_every_back_end_trains_on_two_ranks_and_registers_one_synthetic_version(demo):
    folder, output = demo
    registry = Registry(folder)
    for name in TINY_DEMO:
        journal = registry.journal(name)
        assert journal.resolve("challenger") == 1
        assert registry.bundle(journal, 1).spec.synthetic
        assert output.count(f"\n{name} ━") == 1  # one rank shows progress


def test_untrained_models_are_not_promoted(demo):
    folder, _ = demo
    assert all(Registry(folder).journal(name).champion is None for name in TINY_DEMO)
    run(folder, "clinigate", "gate", code=1)


def test_a_detector_gives_a_row_and_a_picture_for_each_photo(demo):
    folder, _ = demo
    photos = sorted((folder / "data/phantom/images").glob("*tongue.jpg"))[:3]
    table = ["--manifest", "data/phantom/manifest.csv"]
    run(folder, "clinigate", "predict", "prickles@challenger", *photos, *table, "--out", "out")
    assert list(pd.read_csv(folder / "out/counts.csv")["image"]) == [p.name for p in photos]
    assert len(list((folder / "out/pictures").iterdir())) == 3
