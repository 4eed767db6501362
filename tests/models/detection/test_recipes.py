"""Recipes, trained and run through the same code as in a project."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from clinigate.data_contracts.masks import decode_rle
from clinigate.models import detection
from clinigate.models.backend import Case
from clinigate.models.device import scope_of
from clinigate.models.entry import ModelEntry
from clinigate.models.predictor import Predictor
from clinigate.models.recipe import read_recipe
from clinigate.models.training import train


def trained(recipe, manifest, folder, **hyper):
    hyper = {"pretrained": False, "batch_size": 2} | hyper
    entry = ModelEntry(dataset="d", task="detection", target="spots", recipe=recipe, hyper=hyper)
    paths = {name: folder / name for name in ("bundle", "work", "curves")}
    return Predictor(train(entry, manifest, **paths))


def scattered(seed, columns, rows):
    corners = np.indices((columns, rows)).reshape(2, -1).T * 16
    corners += np.random.default_rng(seed).integers(0, 6, corners.shape)
    return np.hstack([corners, corners + 8])


def recall(found, boxes):
    overlaps = box_iou(torch.tensor(boxes), torch.tensor(found)).numpy()
    return (overlaps.max(axis=1, initial=0) >= 0.5).mean()


def test_faster_rcnn_has_the_settings_of_the_prickle_paper(recipes):
    recipe = read_recipe(recipes / "paper/faster_rcnn.py", {})
    model, optimizer = recipe["model"], recipe["optim_wrapper"]["optimizer"]
    assert model["type"] == "FasterRCNN"
    assert (optimizer["type"], optimizer["lr"], optimizer["weight_decay"]) == ("SGD", 5e-2, 1e-4)
    assert recipe["param_scheduler"][-1]["type"] == "MultiStepLR"
    assert (recipe["train_cfg"]["max_epochs"], recipe["train_dataloader"]["batch_size"]) == (100, 4)
    assert (recipe["view"]["upsample"], recipe["view"]["matte"]) == (4, True)
    assert model["roi_head"]["bbox_head"]["loss_cls"]["type"] == "CrossEntropyLoss"
    anchors = model["rpn_head"]["anchor_generator"]
    assert min(anchors["scales"]) * min(anchors["strides"]) / 4 == 2  # pixels of the photo
    warp = recipe["train_dataloader"]["dataset"]["pipeline"][0]
    assert all(warp[kind] for kind in ("mirrors", "crop", "zoom", "shift", "rotate"))


def test_each_ablation_changes_only_what_it_names(recipes):
    full, unsegmented, plain = (
        read_recipe(recipes / f"paper/faster_rcnn{suffix}.py", {})
        for suffix in ("", "_unsegmented", "_plain")
    )
    assert unsegmented == full | {"view": full["view"] | {"matte": False}}
    full["view"]["upsample"] = 1
    full["model"]["rpn_head"]["anchor_generator"] |= {"scales": [8], "ratios": [0.5, 1, 2]}
    assert plain == full


@pytest.mark.slow
@pytest.mark.parametrize("name", ["faster_rcnn", "faster_rcnn_unsegmented", "faster_rcnn_plain"])
def test_the_papers_detectors_train_and_keep_more_than_100_boxes(recipes, spots, tmp_path, name):
    manifest = spots([scattered(0, 4, 3), [], scattered(1, 4, 3)])
    hyper = {"steps": 1, "learning_rate": 1e-6, "view": {"longest_side": 96}}
    predictor = trained(recipes / f"paper/{name}.py", manifest, tmp_path, **hyper)
    case = next(predictor.cases(manifest))
    boxes = next(predictor.predict_cases([case])).objects.boxes
    assert len(boxes) > (0 if name == "faster_rcnn_plain" else 100)
    assert (boxes >= 0).all() and (boxes <= (64, 48, 64, 48)).all()
    config = predictor.bundle.spec.config
    assert detection.attention_map(config, predictor.networks, case.photos[0]).shape == (48, 64)


@pytest.mark.slow
def test_the_papers_solov2_trains_and_predicts(recipes, spots, tmp_path):
    manifest = spots([[(8, 8, 40, 30)], [], [(20, 10, 50, 40)]], kind="instances")
    model = {
        "mask_head": {"num_grids": [6, 5, 4, 3, 2]},
        "test_cfg": {"score_thr": 0, "filter_thr": 0},
    }
    small = {"view": {"longest_side": 64}, "model": model, "learning_rate": 1e-6}
    predictor = trained(recipes / "paper/solov2.py", manifest, tmp_path, steps=1, **small)
    assert type(predictor.networks[0]).__name__ == "SOLOv2"
    masks = next(predictor.predict(manifest)).objects.masks
    assert {decode_rle(mask).shape for mask in masks} == {(48, 64)}


@pytest.mark.slow
def test_the_light_solov2_outlines_an_object_at_the_photos_size(recipes, spots, tmp_path):
    boxes = [[(30, 20, 110, 80)], [], [(70, 50, 150, 110)], [(30, 20, 110, 80)]]
    manifest = spots(boxes, size=(160, 120), kind="instances")
    hyper = {"steps": 60, "view": {"longest_side": 64}}
    predictor = trained(recipes / "organs.py", manifest, tmp_path, **hyper)
    found = next(predictor.predict(manifest)).objects
    mask, truth = decode_rle(found.masks[0]), manifest.mask("0.png", "spots") > 0
    assert (mask & truth).sum() / (mask | truth).sum() > 0.75
    rows, columns = np.nonzero(mask)
    assert found.boxes[0].tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


CROWD = scattered(9, 24, 16)


@pytest.fixture(scope="module")
def crowded(spots):
    return spots([CROWD, [], scattered(1, 24, 16)], size=(384, 256))


@pytest.fixture(scope="module")
def predictor(recipes, crowded, tmp_path_factory):
    folder = tmp_path_factory.mktemp("light")
    return trained(recipes / "prickles.py", crowded, folder, steps=80)


@pytest.fixture(scope="module")
def photo(predictor, crowded):
    return next(predictor.cases(crowded)).photos[0]


def confident(predictor, photo):
    found = next(predictor.predict_cases([Case("a", (photo,))])).objects
    return found.boxes[found.scores >= predictor.bundle.spec.threshold]


@pytest.mark.slow
def test_the_light_detector_finds_hundreds_of_objects(predictor, photo):
    found = confident(predictor, photo)
    assert recall(found, CROWD) > 0.95
    assert len(found) == pytest.approx(384, rel=0.05)


@pytest.mark.slow
def test_boxes_found_in_a_region_are_in_the_photos_pixels(predictor, photo):
    pixels = np.pad(photo.pixels, ((70, 9), (300, 50), (0, 0)), mode="reflect")
    region = np.pad(np.ones((256, 384), bool), ((70, 9), (300, 50)))
    inside = confident(predictor, replace(photo, pixels=pixels, region=region))
    expected = confident(predictor, photo) + np.array([300, 70, 300, 70])
    np.testing.assert_allclose(inside, expected, atol=2)


@pytest.mark.slow
def test_other_photos_in_the_batch_change_nothing(predictor, photo):
    other = Case("b", (replace(photo, pixels=photo.pixels[:, :31]),))
    alone = next(predictor.predict_cases([Case("a", (photo,))])).objects
    _, together = predictor.predict_cases([other, Case("a", (photo,))])
    np.testing.assert_array_equal(together.objects.boxes, alone.boxes)
    np.testing.assert_array_equal(together.objects.scores, alone.scores)


@pytest.mark.slow
def test_an_ensemble_counts_each_object_once(predictor, photo):
    config, cases = predictor.bundle.spec.config, [Case("a", (photo,))]
    with torch.inference_mode(), scope_of(config):
        one, two = (
            detection.predict(config, predictor.networks * n, cases, 0.5)[0] for n in (1, 2)
        )
    np.testing.assert_allclose(two.objects.boxes, one.objects.boxes)
    np.testing.assert_allclose(two.objects.scores, one.objects.scores)


@pytest.mark.slow
def test_attention_lies_on_the_objects(predictor, photo, crowded):
    heat = detection.attention_map(predictor.bundle.spec.config, predictor.networks, photo)
    on_objects = crowded.mask(photo.id, "spots") > 0
    assert heat[on_objects].mean() > 3 * heat[~on_objects].mean()
