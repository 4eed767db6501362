"""Every point metric, held to scikit-learn's, SciPy's or the COCO API's on generated data."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import ndimage, stats
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from clinigate.data_contracts.manifest import Objects
from clinigate.evaluation.classification import Classification
from clinigate.evaluation.counts import count_agreement
from clinigate.evaluation.detection import Detection
from clinigate.evaluation.matching import corner_and_size, pairs
from clinigate.evaluation.measures import Cohort
from clinigate.evaluation.pixels import to_levels
from clinigate.evaluation.policy import Matching
from clinigate.evaluation.segmentation import MaskPair, Segmentation

randoms = st.integers(0, 2**32 - 1).map(np.random.default_rng)
few = settings(max_examples=10)


def values(scorer, patients):
    return {name: m.value for name, m in scorer.measure(Cohort.of(np.asarray(patients))).items()}


def assert_close(found, expected, tolerance=1e-9):
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=tolerance)


def of_matrix(true, called, **averaging):
    with warnings.catch_warnings(action="ignore"):
        precision, recall, f1, _ = sk.precision_recall_fscore_support(true, called, **averaging)
    return {
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "accuracy": sk.accuracy_score(true, called),
        "kappa": sk.cohen_kappa_score(true, called),
        "mcc": sk.matthews_corrcoef(true, called),
    }


@few
@given(randoms, st.integers(4, 80), st.sampled_from([1, 6]))
def test_two_classes(random, size, digits):
    labels = np.r_[0, 1, random.integers(2, size=size)]
    score = np.r_[0.0, 1.0, random.random(size).round(digits)]
    scorer = Classification(("no", "yes"), labels, np.column_stack([1 - score, score]), 0.3)
    called = score >= 0.3
    (tn, fp), (fn, tp) = matrix = sk.confusion_matrix(labels, called)
    observed, claimed = calibration_curve(labels, score, n_bins=10)
    bins = scorer.curves(np.arange(size + 2))["calibration"]

    assert_close(
        values(scorer, random.integers(size // 2, size=size + 2)),
        of_matrix(labels, called, average="binary")
        | {
            "auroc": sk.roc_auc_score(labels, score),
            "ap": sk.average_precision_score(labels, score),
            "brier": sk.brier_score_loss(labels, score),
            "sensitivity": tp / (tp + fn),
            "specificity": tn / (tn + fp),
            "ppv": tp / (tp + fp),
            "npv": tn / (tn + fn),
            "net_benefit": (tp - fp * 0.3 / 0.7) / len(labels),
            "ece": np.average(abs(observed - claimed), weights=bins["cases"]),
        },
    )
    assert bins["observed"].to_numpy() == pytest.approx(observed)
    assert (scorer.confusion(np.arange(size + 2)) == matrix).all()


@few
@given(randoms, st.integers(3, 5), st.booleans())
def test_several_classes(random, classes, one_is_never_called):
    labels = np.r_[:classes, random.integers(classes, size=30)]
    scores = softmax(
        random.normal(size=(len(labels), classes))
        - 9 * one_is_never_called * (np.arange(classes) == 1),
        axis=1,
    )
    found = values(
        Classification(tuple("abcde")[:classes], labels, scores, 0.5), np.arange(len(labels))
    )
    assert_close(
        found,
        of_matrix(labels, scores.argmax(axis=1), average="macro")
        | {
            "auroc": sk.roc_auc_score(labels, scores, multi_class="ovr"),
            "auroc/c": sk.roc_auc_score(labels == 2, scores[:, 2]),
            "ap": sk.average_precision_score(np.eye(classes)[labels], scores),
            "brier": sk.brier_score_loss(labels, scores),
        },
    )


@few
@given(randoms, st.sampled_from([(0.02, 0), (1, 0), (4, 12), (12, 0), (8, -35)]))
def test_pixels_also_when_probabilities_saturate(random, logits):
    spread, centre = logits
    true = (random.random((3, 40, 50)) < 0.3).astype(np.uint8)
    chances = expit((centre + spread * (random.normal(size=true.shape) + true - 0.5)).astype("f4"))
    called = (chances >= np.quantile(chances, 0.5)).astype(np.uint8)
    images = [
        MaskPair(*each) for each in zip(true, called, to_levels(chances)[:, None], strict=True)
    ]
    found = values(Segmentation.of(images, ("tongue",)), [0, 0, 1])
    flat = [(t.ravel(), c.ravel()) for t, c in zip(true, called, strict=True)]

    assert_close(
        found,
        of_matrix(true.ravel(), called.ravel(), average="binary")
        | {
            "iou": sk.jaccard_score(true.ravel(), called.ravel()),
            "image_iou": np.mean([sk.jaccard_score(*pair) for pair in flat]),
            "image_kappa": np.mean([sk.cohen_kappa_score(*pair) for pair in flat]),
        },
    )
    assert_close(found, {"pixel_auc": sk.roc_auc_score(true.ravel(), chances.ravel())}, 1e-4)


@few
@given(randoms)
def test_masks_of_several_classes(random):
    true, called = random.integers(4, size=(2, 2, 9, 9), dtype=np.uint8)
    found = values(Segmentation.of(map(MaskPair, true, called), tuple("abc")), [0, 1])
    true, called, mean = true.ravel(), called.ravel(), {"average": "macro", "labels": [1, 2, 3]}
    ious = {
        "iou": sk.jaccard_score(true, called, **mean),
        "iou/b": sk.jaccard_score(true == 2, called == 2),
    }
    assert_close(found, of_matrix(true, called, **mean) | ious)


@few
@given(randoms)
def test_boundary_distance_is_that_of_all_pairs_of_outline_pixels(random):
    masks = ndimage.gaussian_filter(random.normal(size=(2, 30, 40)), (0, 3, 3))
    masks = masks > np.quantile(masks, 0.7, axis=(1, 2), keepdims=True)
    apart = cdist(*(np.argwhere(mask & ~ndimage.binary_erosion(mask)) for mask in masks))
    expected = max(np.percentile(apart.min(axis=axis), 95) for axis in (0, 1))
    scorer = Segmentation.of([MaskPair(*masks.astype(np.uint8))], ("a",))
    assert_close(values(scorer, [0]), {"hd95": expected}, 1e-4)


@few
@given(randoms)
def test_count_agreement(random):
    true, called = np.r_[0, 9, random.poisson(5, 20)], np.r_[1, 7, random.poisson(5, 20)]
    found = count_agreement(true, called, Cohort.of(np.arange(22) // 2))
    error = called - true
    assert_close(
        {name: measure.value for name, measure in found.items()},
        {
            "count_spearman": stats.spearmanr(true, called).statistic,
            "count_mae": sk.mean_absolute_error(true, called),
            "count_bias": error.mean(),
            "count_loa_low": error.mean() - 1.96 * error.std(ddof=1),
        },
    )


def coco_of(images):
    coco = COCO()
    annotations = [
        {"image_id": image, "category_id": label, "bbox": box, "area": 1, "iscrowd": 0}
        | ({"iscrowd": int(each.crowd[at])} if each.scores is None else {"score": each.scores[at]})
        for image, each in enumerate(images)
        for at, (label, box) in enumerate(
            zip(each.labels, corner_and_size(each.boxes).tolist(), strict=True)
        )
    ]
    coco.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [entry | {"id": n} for n, entry in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco


@settings(max_examples=5)
@given(randoms)
def test_average_precision_is_the_coco_apis_with_crowds_and_tied_scores(random):
    truths, founds = [], []
    for size in (0, 7, 25):
        corners = random.integers(40, size=(size, 2))
        boxes = np.hstack([corners, corners + random.integers(8, 20, (size, 2))]).astype(float)
        labels, twice = random.integers(2, size=size), random.integers(max(size, 1), size=2 * size)
        truths.append(Objects(boxes, labels, crowd=random.random(size) < 0.1))
        moved = boxes[twice] + random.integers(-2, 3, (2 * size, 4))
        founds.append(Objects(moved, labels[twice], random.random(2 * size).round(1)))
    reference = COCOeval(coco_of(truths), coco_of(founds), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()

    scorer = Detection.of(zip(founds, truths, strict=True), ("a", "b"), 0.5, Matching())

    expected = dict(zip(("ap", "ap50", "ap75"), reference.stats, strict=False))
    expected["ap/b"] = reference.eval["precision"][:, :, 1, 0, -1].mean()
    assert_close(values(scorer, [0, 1, 2]), expected)


def dots(*lefts, scores=None):
    boxes = np.array([(left, 0, left + 4, 4) for left in lefts], float)
    return Objects(boxes, np.zeros(len(lefts), int), scores and np.array(scores))


def test_tiny_objects_match_by_centre_and_each_only_once():
    found, truth = dots(12, 11.9, 33, scores=[0.9, 0.8, 0.7]), dots(30, 10)

    def matched(**rule):
        return np.transpose(pairs(found, truth, Matching(**rule))).tolist()

    assert matched() == []
    assert matched(by="centre") == [[0, 1]]
    assert matched(by="centre", distance=3) == [[0, 1], [2, 0]]


def test_froc_is_the_mean_recall_at_seven_rates_of_false_positives():
    found = dots(0, 50, 10, 60, 70, 20, scores=[0.9, 0.8, 0.7, 0.6, 0.4, 0.3])
    scorer = Detection.of([(found, dots(0, 10, 20, 30))], ("a",), 0.5, Matching())
    # Under 1 false positive, one object of four is found; with 1 or 2, two; with 4 or 8, three.
    froc = (3 * 1 + 2 * 2 + 2 * 3) / 7 / 4
    assert_close(
        values(scorer, [0]), {"froc": froc, "fp_per_image": 2, "recall": 0.5, "precision": 0.5}
    )
