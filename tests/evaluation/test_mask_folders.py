"""Folders of masks and of probabilities, as people save them."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics as sk

from clinigate import evaluate
from clinigate.errors import InputError


def square(left, value=1):
    mask = np.zeros((32, 48), np.uint8)
    mask[8:24, left : left + 16] = value
    return mask


def saved(folder, pictures, suffix=".png"):
    folder.mkdir()
    for name, picture in pictures.items():
        if suffix.lower().endswith(".npy"):
            with (folder / f"{name}{suffix}").open("wb") as file:
                np.save(file, picture)
            continue
        image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
        image.save(folder / f"{name}{suffix}")
    return folder


def palette(mask):
    picture = Image.fromarray(mask)
    picture.putpalette([0, 0, 0, 200, 30, 30])
    return picture


@pytest.mark.parametrize(
    ("form", "suffix"),
    [
        (lambda mask: mask, ".png"),
        (lambda mask: mask * 255, "_mask.PNG"),
        (lambda mask: mask * 255, ".jpg"),
        (lambda mask: mask > 0, ".png"),
        (palette, ".png"),
        (lambda mask: palette(mask).convert("RGB"), ".bmp"),
    ],
)
def test_masks_score_the_same_however_they_were_saved(tmp_path, form, suffix):
    odd = saved(tmp_path / "odd", {"舌 1": form(square(8))}, suffix)
    (odd / ".DS_Store").touch()
    plain = saved(tmp_path / "plain", {"舌 1": square(16, 255)})
    assert evaluate(odd, truth=plain).metrics["iou"].value == pytest.approx(1 / 3)
    assert evaluate(plain, truth=odd).metrics["iou"].value == pytest.approx(1 / 3)


def test_a_class_that_the_model_never_marks_keeps_its_place(tmp_path):
    truth = saved(tmp_path / "truth", {"a": square(0) + square(16, 2)})
    metrics = evaluate(saved(tmp_path / "model", {"a": square(16, 2)}), truth=truth).metrics
    assert [metrics[key].value for key in ("iou/1", "iou/2", "iou")] == [0, 1, 0.5]


def test_false_positives_on_an_empty_true_mask_count(tmp_path):
    empty = square(0, 0)
    truth = saved(tmp_path / "truth", {"a": square(8), "b": empty, "c": empty})
    model = saved(tmp_path / "model", {"a": square(8), "b": square(8), "c": empty})
    result = evaluate(model, truth=truth)
    assert [result.metrics[key].value for key in ("iou", "image_iou", "empty_fp_rate")] == [0.5] * 3
    assert result.counts == {"empty true mask": 2}


def test_probabilities_are_read_from_arrays_or_from_grey_pictures_with_a_threshold(tmp_path):
    truth = saved(tmp_path / "truth", {"a": square(32)})
    ramp = np.tile(np.arange(48, dtype=np.uint8) * 5, (32, 1))
    grey, arrays = saved(tmp_path / "grey", {"a": ramp}), saved(tmp_path / "arrays", {})
    np.save(arrays / "a.npy", ramp / 255)
    with pytest.raises(InputError, match="--threshold"):
        evaluate(grey, truth=truth)
    for folder in (grey, arrays):
        metrics = evaluate(folder, truth=truth, threshold=0.62).metrics
        assert (metrics["iou"].value, metrics["pixel_auc"].value) == (0.5, pytest.approx(0.9))


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ({"a": square(8), "c": square(8)}, r"no prediction.*b\.png.*c\.png"),
        ({"a": square(8, 255), "b": square(8, 255) + square(24, 254)}, r"254 in b\.png"),
        ({"a": square(8), "b": square(8).T}, r"b\.png.*model is 32 × 48"),
    ],
)
def test_a_missing_or_resized_mask_is_an_error_that_names_it(tmp_path, masks, message):
    truth = saved(tmp_path / "truth", {"a": square(8), "b": square(8)})
    with pytest.raises(InputError, match=message):
        evaluate(saved(tmp_path / "model", masks), truth=truth)


def test_memory_does_not_grow_with_the_number_of_masks(tmp_path):
    def peak(images):
        chances = np.random.default_rng(0).random((128, 128))
        masks = dict.fromkeys(range(images), chances > 0.9)
        truth, model = (
            saved(tmp_path / f"truth{images}", masks),
            saved(tmp_path / f"model{images}", {}),
        )
        for name in masks:
            np.save(model / f"{name}.npy", chances)
        tracemalloc.start()
        evaluate(model, truth=truth)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(3) + 27 * 10_000 > peak(30)  # one image's histogram takes 60 kB


@pytest.mark.parametrize(
    ("form", "suffix", "threshold"),
    [
        (lambda p: p, "_prob.NPY", None),
        (lambda p: np.asfortranarray(p * (1 + 1e-7), ">f4")[None], ".jpg.npy", None),
        (lambda p: np.rint(255 * p).astype("u1"), "_pred.png", 0.5),
        (lambda p: np.dstack([np.rint(255 * p).astype("u1")] * 3), ".jpg.png", 0.5),
        (lambda p: np.rint(65_535 * p).astype("u2"), ".png", 0.5),
        (lambda p: p.astype("f4"), ".tif", 0.5),
    ],
)
def test_a_nearly_black_map_is_a_miss_however_it_was_saved(tmp_path, form, suffix, threshold):
    truth = saved(tmp_path / "truth", {"a": square(8), "b": square(8)})
    maps = {"a": square(8) + 0.2 * square(24), "b": square(8) / 255}
    model = saved(tmp_path / "model", {name: form(p) for name, p in maps.items()}, suffix)
    metrics = evaluate(model, truth=truth, threshold=threshold).metrics
    auc = sk.roc_auc_score(np.ravel([square(8)] * 2), np.ravel(list(maps.values())))
    assert (metrics["recall"].value, metrics["pixel_auc"].value) == (0.5, pytest.approx(auc))


def test_masks_take_no_threshold_and_have_no_pixel_auc(tmp_path):
    truth = saved(tmp_path / "truth", {"a": square(8)})
    hard = saved(tmp_path / "hard", {"a": square(16)})
    grey = saved(tmp_path / "grey", {"a": square(8, 200) + square(24, 9)})
    with pytest.raises(InputError, match="Leave out --threshold"):
        evaluate(hard, truth=truth, threshold=0.5)
    with pytest.raises(InputError, match="from 0 to 1"):
        evaluate(grey, truth=truth, threshold=128)
    result = evaluate(hard, truth=truth, baseline=grey, threshold=0.5)
    assert result.overall.comparisons[0].differences["iou"].value == pytest.approx(1 / 3 - 1)
    assert not result.metrics["pixel_auc"].defined
    assert evaluate(grey, truth=truth, baseline=hard, threshold=0.5).metrics["iou"].value == 1


def test_arrays_of_whole_numbers_are_masks(tmp_path):
    mask = square(0) + square(16, 2)
    model = saved(tmp_path / "model", {"a": mask.astype(int)}, ".npy")
    metrics = evaluate(model, truth=saved(tmp_path / "truth", {"a": mask})).metrics
    assert (metrics["iou/2"].value, metrics["pixel_auc"].defined) == (1, False)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (10.0 * square(8) - 5, "from -5 to 5"),
        (np.where(square(8), np.nan, 0), "NaN"),
        (np.zeros((2, 32, 48)), r"\(2, 32, 48\)"),
    ],
)
def test_an_array_of_no_probabilities_is_described(tmp_path, array, message):
    truth = saved(tmp_path / "truth", {"a": square(8)})
    with pytest.raises(InputError, match=message):
        evaluate(saved(tmp_path / "model", {"a": array}, ".npy"), truth=truth)


def test_masks_beside_probabilities_are_ambiguous(tmp_path):
    truth = saved(tmp_path / "truth", {"a": square(8)})
    model = saved(tmp_path / "model", {"a": square(8)})
    np.save(model / "a.npy", square(8) * 0.9)
    with pytest.raises(InputError, match="both pictures"):
        evaluate(model, truth=truth)


def test_grey_is_never_taken_for_numbered_objects(tmp_path):
    numbered = np.kron(np.arange(48).reshape(6, 8), np.ones((8, 8))).astype("u1")
    truth = saved(tmp_path / "truth", {"a": numbered})
    grey = np.random.default_rng(0).integers(1, 30, numbered.shape, np.uint8)
    assert evaluate(truth, truth=truth).metrics["count_mae"].value == 0
    with pytest.raises(InputError, match="--threshold"):
        evaluate(saved(tmp_path / "grey", {"a": grey}), truth=truth)


def test_an_image_that_is_missed_whole_stays_in_the_means_of_images(tmp_path):
    true, called = [square(8), square(8), square(0, 0)], [square(12), square(0, 0), square(8)]
    truth, model = (
        saved(tmp_path / name, dict(enumerate(masks)))
        for name, masks in (("truth", true), ("model", called))
    )
    metrics, flat = evaluate(model, truth=truth).metrics, np.reshape([true, called], (2, 3, -1))
    for name, score in (("precision", sk.precision_score), ("recall", sk.recall_score)):
        expected = score(*flat, average="samples", zero_division=0)
        assert metrics[f"image_{name}"].value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("masks", "doubt"),
    [
        ([square(0) + square(16, 2) + square(32, 255)], "pixels to ignore"),
        ([np.tile(np.arange(48, dtype="u1") % n, (32, 1)) for n in range(3, 8)], "number objects"),
    ],
)
def test_true_values_that_may_be_no_classes_are_pointed_out(tmp_path, masks, doubt):
    truth = saved(tmp_path / "truth", dict(enumerate(masks)))
    assert doubt in evaluate(truth, truth=truth).warnings[0]
