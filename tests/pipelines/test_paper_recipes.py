"""The papers' segmenters and detectors, from random weights: train, register, then predict."""

import json
from contextlib import chdir

import pytest

from clinigate.cli import app
from clinigate.pipelines.init import init
from clinigate.storage import write_json
from tests.projects import edit_params

pytestmark = pytest.mark.slow

TINY = {"steps": 1, "batch_size": 2, "learning_rate": 1e-6, "pretrained": False}
TILES = {"model": {"test_cfg": {"crop_size": 64, "stride": 64}}, "size": 32}
SMALL_VIEW = {"view": {"longest_side": 64}}
FEW_CELLS = {"model": {"mask_head": {"num_grids": [6, 5, 4, 3, 2]}}}
RECIPES = {
    "unet_tongue": ("segmentation", "tongue", {"size": 32}),
    "unet_papillae": ("segmentation", "papillae", TILES),
    "swin_upernet": ("segmentation", "tongue", {"size": 32}),
    "faster_rcnn": ("detection", "prickles", SMALL_VIEW),
    "solov2": ("detection", "organs", SMALL_VIEW | FEW_CELLS),
}


def run(command):
    assert not app(command.split(), standalone_mode=False)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("papers")
    init(root, demo=True)

    def shrink(params):
        params["phantom"].update(patients=8, clinics=1)
        params["datasets"]["phantom"]["split"] = {"test": 0.25, "validation": 0.25}

    edit_params(root, shrink)
    with chdir(root):
        run("stage phantom data/phantom")
        run("stage prepare phantom")
        yield root


@pytest.mark.parametrize("name", RECIPES)
def test_a_papers_recipe_trains_registers_and_predicts(root, name):
    task, target, hyper = RECIPES[name]
    recipe = f"models/paper/{name}.py"
    entry = {"dataset": "phantom", "task": task, "target": target, "recipe": recipe}
    write_json(
        root / "pipelines/paper/params.yaml", {"models": {name: entry | {"hyper": TINY | hyper}}}
    )
    write_json(root / f"evaluation/{name}.yaml", {"rules": [{"metric": "f1", "at_least": 0.5}]})
    run(f"stage train {name}")
    run("stage release --params pipelines/paper/params.yaml")
    photo = min((root / "data/phantom/images").glob("*tongue.jpg"))
    run(f"predict {name}@challenger {photo} --out out/{name}")
    written = json.loads((root / "out" / name / "predictions.json").read_bytes())
    assert (written["task"], [each["id"] for each in written["images"]]) == (task, [photo.name])
