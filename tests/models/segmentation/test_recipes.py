from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from clinigate.errors import InputError
from clinigate.models.device import scope_of
from clinigate.models.entry import ModelEntry
from clinigate.models.predictor import Predictor
from clinigate.models.recipe import read_recipe
from clinigate.models.segmentation import configure, setup
from clinigate.models.segmentation.targets import HEAVY, IGNORED
from clinigate.models.training import train

RECIPES = Path(__file__).parents[3] / "models"
TINY = {"steps": 2, "batch_size": 2, "pretrained": False, "size": 32}
STOCK = """
default_scope = "mmseg"
pretrained = False
norm = dict(type="SyncBN")
model = dict(
    type="EncoderDecoder",
    data_preprocessor=dict(type="SegDataPreProcessor", bgr_to_rgb=True, size=(32, 32)),
    pretrained="open-mmlab://resnet18_v1c",
    backbone=dict(type="ResNetV1c", depth=18, base_channels=8, stem_channels=8, norm_cfg=norm),
    decode_head=dict(type="FCNHead", in_channels=64, in_index=3, channels=8, num_classes=150),
    test_cfg=dict(mode="whole"),
)
train_dataloader = dict(batch_size=2, dataset=dict(pipeline=[
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(type="RandomResize", scale=(128, 32), ratio_range=(0.5, 2.0), keep_ratio=True),
    dict(type="RandomCrop", crop_size=(32, 32), cat_max_ratio=0.75),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PhotoMetricDistortion"),
    dict(type="PackSegInputs"),
]))
train_cfg = dict(type="IterBasedTrainLoop", max_iters=2)
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="SGD", lr=0.01))
"""


def fitted(recipe, data, **hyper):
    """The recipe fitted to the data, on an encoder that is quick to build."""
    config = read_recipe(RECIPES / recipe, {"pretrained": False} | hyper)
    config["model"]["backbone"] = {"type": "TimmBackbone", "model_name": "test_resnet"}
    config["model"]["decode_head"]["widths"] = [4] * 4
    with scope_of(config):
        return configure(config, data)


def stored_labels(config, data):
    with scope_of(config):
        return setup(config, data).dataset.store[0]["labels"]


def trained(recipe, data, folder, hyper):
    table = data.manifest.table.assign(subset="train", fold=0)
    table.loc[table.index[:2], "subset"] = "validation"
    entry = ModelEntry(
        dataset="discs", task="segmentation", target=data.target, recipe=recipe, hyper=hyper
    )
    paths = {name: folder / name for name in ("bundle", "work", "curves")}
    bundle = train(entry, replace(data.manifest, table=table), **paths)
    return list(Predictor(bundle).predict(data.manifest))


@pytest.mark.parametrize(
    ("odd_one", "clean_up"),
    [
        ([(48, 30, 20, 255), (5, 5, 1, 255)], "largest"),
        ([(48, 30, 20, 255), (8, 8, 6, 255)], "none"),
        ([(48, 30, 20, 255), (48, 30, 8, 0)], "none"),
    ],
    ids=["a speck", "a second object", "a hole"],
)
def test_only_the_largest_part_is_kept_if_no_mask_has_more(dataset_of, discs, odd_one, clean_up):
    data = dataset_of([discs((48, 30, 18, 255)), discs((45, 30, 19, 255)), discs(*odd_one)])
    config = fitted("segmenter.py", data)
    assert (config["clean_up"], config["mirror"]) == (clean_up, True)
    assert config["size"] == (192 if clean_up == "largest" else 256)
    assert config["model"]["test_cfg"]["mode"] == "whole"


def test_left_and_right_classes_are_never_mirrored(dataset_of, discs):
    data = dataset_of([discs((25, 30, r, 1), (70, 30, r, 2)) for r in (10, 12, 14)])
    config = fitted("segmenter.py", data)
    assert config["model"]["decode_head"]["num_classes"] == 3
    assert not config["mirror"]
    assert not config["train_dataloader"]["dataset"]["pipeline"][0]["mirrors"]


def test_objects_too_small_for_a_whole_view_are_tiled(dataset_of, discs):
    data = dataset_of(
        [discs((100, y, 5, 255), (700, y, 5, 255), shape=(800, 800)) for y in (50, 90)]
    )
    config = fitted("segmenter.py", data)
    assert config["model"]["test_cfg"]["mode"] == "slide"
    assert config["scale"]["factor"] == pytest.approx(20 / 10, rel=0.05)


def test_patches_are_weighted_between_papillae_and_lie_in_the_region(dataset_of, discs):
    data = dataset_of([discs((10, 30, 4, 255), (40, 30, 4, 255))] * 2)
    region = discs((25, 30, 25, 1)) > 0

    def cases():
        for case in data.cases():
            yield replace(case, photos=(replace(case.photos[0], region=region),))

    config = fitted("paper/unet_papillae.py", data)
    with scope_of(config):
        sample = setup(config, replace(data, cases=cases)).dataset.store[0]
    labels, (x, y) = sample["labels"], sample["centres"].T
    # The discs end at 14 and begin at 36, so 21 to 29 is within 15 pixels of both.
    assert np.flatnonzero(labels[25] == HEAVY).tolist() == list(range(21, 30))
    assert labels[0, 0] == IGNORED
    assert (labels[y, x] != IGNORED).all()


def test_the_lip_is_weighted_where_it_is_not_tongue(dataset_of, discs):
    tongue, lip = discs((48, 30, 15, 255)), discs((48, 45, 15, 255))
    data = dataset_of([tongue, lip])
    config = fitted("paper/unet_tongue.py", data)
    assert HEAVY not in stored_labels(config, data)

    table, kinds = data.manifest.table, data.manifest.annotations
    manifest = replace(
        data.manifest,
        table=table.assign(lip=[table[data.target].iloc[1], None]),
        annotations={**kinds, "lip": kinds[data.target]},
    )
    labels = stored_labels(config, replace(data, manifest=manifest))
    assert np.array_equal(labels == HEAVY, (lip > 0) & (tongue == 0))


def test_weights_that_the_loss_cannot_use_are_refused(dataset_of, discs):
    loss = {"decode_head": {"loss_decode": {"type": "DiceLoss"}}}
    with pytest.raises(InputError, match="WeightedIoULoss"):
        fitted("paper/unet_tongue.py", dataset_of([discs((48, 30, 15, 255))]), model=loss)


def test_the_unets_have_the_papers_settings():
    tongue, papillae = (
        read_recipe(RECIPES / f"paper/unet_{n}.py", {}) for n in ("tongue", "papillae")
    )
    for recipe, weight in ((tongue, 5), (papillae, 10)):
        head = recipe["model"]["decode_head"]
        assert recipe["model"]["backbone"]["model_name"] == "vgg16.tv_in1k"
        assert (head["norm_cfg"], head["dropout_ratio"]) == ({"type": "BN"}, 0.5)
        assert head["loss_decode"] == {"type": "WeightedIoULoss", "heavy_weight": weight}
        pose = recipe["train_dataloader"]["dataset"]["pipeline"][0]
        assert {"rotate", "shear", "zoom"} < set(pose)
        assert pose["mirrors"] == ["horizontal", "vertical"]
    assert tongue["model"]["test_cfg"] == {"mode": "whole"}
    assert papillae["size"] == papillae["model"]["test_cfg"]["crop_size"] == [384, 576]
    assert papillae["heavy_background"] == {"between_objects": 15}
    assert papillae["clean_up"] == "erode_and_filter"


def test_swin_upernet_has_the_papers_settings():
    recipe = read_recipe(RECIPES / "paper/swin_upernet.py", {})
    head = recipe["model"]["decode_head"]
    assert recipe["model"]["backbone"]["model_name"].startswith("swin_")
    assert (head["type"], head["loss_decode"]) == ("UPerHead", {"type": "CrossEntropyLoss"})
    assert recipe["optim_wrapper"]["optimizer"] == {
        "type": "AdamW",
        "lr": 6e-5,
        "weight_decay": 0.01,
    }
    assert recipe["param_scheduler"][0]["type"] == "PolyLR"
    assert (recipe["train_cfg"]["max_epochs"], recipe["train_dataloader"]["batch_size"]) == (20, 4)
    assert recipe["clean_up"] == "largest"


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    ["papillae.py", "paper/unet_tongue.py", "paper/unet_papillae.py", "paper/swin_upernet.py"],
)
def test_each_recipe_trains_and_predicts(dataset_of, discs, tmp_path, recipe):
    masks = [discs((12, 15, r, 255), (30, 15, 7, 255), shape=(30, 44)) for r in (6, 7, 8, 9)]
    for found in trained(RECIPES / recipe, dataset_of(masks), tmp_path, TINY | {"steps": 1}):
        assert found.mask.shape == found.probabilities.shape[1:] == (30, 44)
        assert 0 <= found.probabilities.min() <= found.probabilities.max() <= 1
        assert (found.instances is not None) == ("papillae" in recipe)


@pytest.mark.slow
def test_a_stock_mmseg_recipe_trains_on_several_classes(dataset_of, discs, tmp_path):
    (tmp_path / "stock.py").write_text(STOCK)
    data = dataset_of([discs((25, 30, r, 1), (70, 30, r, 2)) for r in (10, 12, 14, 16)])
    for found in trained(tmp_path / "stock.py", data, tmp_path, {}):
        assert found.probabilities.shape == (2, 64, 96)


@pytest.mark.slow
def test_the_default_recipe_learns(dataset_of, discs, tmp_path):
    masks = [discs((30 + 7 * n, 32, 14 + n, 255)) for n in range(6)]
    hyper = TINY | {"steps": 60, "batch_size": 4}
    found = trained(RECIPES / "segmenter.py", dataset_of(masks), tmp_path, hyper)
    for prediction, mask in zip(found, masks, strict=True):
        called, true = prediction.mask > 0, mask > 0
        assert (called & true).sum() / (called | true).sum() > 0.8
