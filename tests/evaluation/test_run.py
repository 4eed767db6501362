"""The pipeline's path: predictions are written, read again, scored and reported."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from clinigate import evaluate
from clinigate.data_contracts.manifest import Annotation, Manifest, Objects
from clinigate.data_contracts.masks import encode_rle
from clinigate.errors import InputError
from clinigate.evaluation.card import describe
from clinigate.evaluation.files import read_predictions, write_predictions
from clinigate.evaluation.pictures import draw_prediction
from clinigate.evaluation.policy import Policy
from clinigate.evaluation.predictions import Prediction
from clinigate.evaluation.report import html
from clinigate.evaluation.run import Baseline, evaluate_run
from clinigate.evaluation.selection import choose_threshold, validation_score

CLINICS = ["<b>x</b> | @all", "=1+1"]
BOX = np.array([[4.0, 4, 12, 12]])
SQUARE = np.pad(np.ones((8, 8), np.uint8), 4)
TASKS = {
    "classification": ("label", ["healthy", "strep"]),
    "segmentation": ("organs", ["tonsil"]),
    "detection": ("organs", ["tonsil"]),
}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """24 patients in class folders, each with one square tonsil. Both folders hold a `0.png`."""
    root, labels = tmp_path_factory.mktemp("photos"), ["healthy", "strep"] * 12
    ids = [f"{label}/{max(n - 1, 0)}.png" for n, label in enumerate(labels)]
    for name in ids:
        (root / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (16, 16), "pink").save(root / name)
    shapes = [{"label": "tonsil", "box": BOX[0].tolist(), "rle": encode_rle(SQUARE)}]
    patients = [f"MRN{n}" for n in range(24)]
    columns = {"label": labels, "patient_id": patients, "group": patients, "sha256": ids}
    columns |= {"clinic": np.repeat(CLINICS, 12), "organs": json.dumps({"shapes": shapes})}
    columns |= {"width": 16, "height": 16, "excluded": None, "subset": "test"}
    columns |= {"sex": ["F"] * 23 + ["intersex"], "age": np.arange(24.0)}
    annotations = {"organs": Annotation("instances", ("tonsil",))}
    return Manifest(root, pd.DataFrame(columns, ids), annotations)


def perfect(manifest, task):
    """Right at a threshold between 0.1 and 0.3."""
    for image, label in manifest.table["label"].items():
        if task == "classification":
            yield Prediction(image, np.array([0.7, 0.3] if label == "strep" else [0.9, 0.1]))
        elif task == "segmentation":
            chances = np.where(SQUARE, 0.3, 0.1)[None]
            yield Prediction(image, mask=SQUARE, probabilities=chances, instances=SQUARE * 7)
        else:
            masks = [encode_rle(SQUARE), encode_rle(1 - SQUARE)]
            boxes, labels = np.vstack([BOX, [0, 0, 16, 16]]), np.zeros(2, int)
            yield Prediction(image, objects=Objects(boxes, labels, np.array([0.3, 0.1]), masks))


def written(predictions, folder, task, **options):
    write_predictions(
        predictions, folder, task=task, classes=TASKS[task][1], threshold=0.2, **options
    )
    return folder


def declined(predictions, count):
    return [
        Prediction(p.id, no_answer="blurred") if n < count else p for n, p in enumerate(predictions)
    ]


@pytest.mark.parametrize("task", TASKS)
def test_validation_finds_the_threshold_and_prefers_the_better_model(manifest, task):
    target, good = TASKS[task][0], list(perfect(manifest, task))
    swapped = [replace(p, id=q.id) for p, q in zip(good, good[::-1], strict=True)]
    poor = swapped if task == "classification" else declined(good, 12)
    assert choose_threshold(good, manifest, target, task=task) == pytest.approx(0.2, abs=1e-3)
    scores = [validation_score(each, manifest, target, task=task) for each in (good, poor)]
    assert scores == pytest.approx([1, 0 if task == "classification" else 0.5], abs=0.01)


@pytest.mark.parametrize("task", TASKS)
def test_a_run_is_scored_compared_and_reported_without_ids(manifest, tmp_path, task):
    model = written(declined(perfect(manifest, task), 2), tmp_path / "model", task)
    champion = written(list(perfect(manifest, task))[:20], tmp_path / "champion", task)
    policy = Policy.read({"rules": [{"metric": "recall", "at_least": 0.5}]})
    baselines = [Baseline("v1", champion, manifest.table.index[:20]), Baseline("v0", champion, [])]

    result = evaluate_run(model, manifest, TASKS[task][0], policy=policy, baselines=baselines)

    classifies, against = task == "classification", result.overall.comparisons[0]
    assert result.metrics["no_answer_rate"].value == pytest.approx(2 / 24)
    assert result.metrics["recall"].value == pytest.approx(1 if classifies else 22 / 24)
    assert result.verdict == ("insufficient" if classifies else "pass")
    assert (against.cases, against.left_out) == ((18, 6) if classifies else (20, 4))
    assert against.differences["recall"].value == pytest.approx(0 if classifies else -0.1)
    assert classifies or result.metrics["count_mae"].value == pytest.approx(2 / 24)
    assert result.matching == ("mask IoU ≥ 0.5" if task == "detection" else None)

    card = describe("model", manifest, TASKS[task][0])
    page, markdown = html(result, card, pictures=False), result.markdown()
    result.write_dvc(tmp_path / "metrics.json", tmp_path / "plots")
    for shared in (page, markdown, json.dumps(result.to_dict(), allow_nan=False)):
        assert not re.search(r"MRN|\.png|intersex|data:image", shared)
    assert "<b>x" not in page + markdown and "&lt;b&gt;x" in page
    assert r"\<b\>x\</b\> \| @" in markdown and "@all" not in markdown
    assert not re.search(r"https?://|<script", page)
    assert "data:image" in html(result, card, pictures=True)
    assert json.loads((tmp_path / "metrics.json").read_text())[f"{result.headline}_low"] > 0.5
    assert pd.read_csv(tmp_path / "plots" / "curve.csv")["sensitivity"].max() > 0.9


@pytest.mark.parametrize("task", TASKS)
def test_a_missing_prediction_is_an_error(manifest, tmp_path, task):
    written(list(perfect(manifest, task))[1:], tmp_path, task)
    with pytest.raises(InputError, match=r"healthy/0\.png"):
        evaluate_run(tmp_path, manifest, TASKS[task][0], policy=None)


def test_a_champion_that_shares_no_case_blocks_promotion(manifest, tmp_path):
    rules = [
        {"metric": "auroc", "at_least": 0.5},
        {"metric": "f1", "not_worse_than_champion_by": 0.1},
    ]
    written(perfect(manifest, "classification"), tmp_path, "classification")
    baselines = [Baseline("same", tmp_path), Baseline("saw them all", tmp_path, [])]
    result = evaluate_run(
        tmp_path, manifest, "label", policy=Policy.read({"rules": rules}), baselines=baselines
    )
    assert [rule.verdict for rule in result.rules] == ["pass", "insufficient"]


def test_the_output_of_predict_is_scored_against_class_folders_or_a_table(manifest, tmp_path):
    predictions = list(perfect(manifest, "classification"))
    folder = written(predictions, tmp_path / "out", "classification")
    (folder / "counts.csv").write_text("image,count\n")
    assert evaluate(folder, truth=manifest.root).metrics["f1"].value == 1
    table = manifest.table[["label", "age"]].rename(columns={"label": "finding"})
    table = table.rename_axis("Photo").assign(visit=np.arange(24) // 4 * 2 + np.arange(24) % 2)
    written(
        [p for n, p in enumerate(predictions) if n % 4 < 2],
        folder,
        "classification",
        case=["visit"],
    )
    result = evaluate(folder, truth=table)
    assert (result.overall.cases, result.threshold, result.metrics["f1"].value) == (12, 0.2, 1)


def test_the_output_of_predict_is_scored_against_masks_with_a_manifest(manifest, tmp_path):
    folder = written(perfect(manifest, "segmentation"), tmp_path / "out", "segmentation")
    (folder / "pictures").mkdir()
    Image.new("RGB", (9, 9)).save(folder / "pictures" / "0.png")
    for name in manifest.table.index:
        (tmp_path / "truth" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(SQUARE * 255).save(tmp_path / "truth" / name)
    table = pd.DataFrame({"image": manifest.table.index, "patient_id": np.arange(24) // 2})
    result = evaluate(folder, truth=tmp_path / "truth", manifest=table)
    assert (result.overall.patients, result.metrics["iou"].value) == (12, 1)
    assert result.metrics["pixel_auc"].value == 1


def test_writing_again_removes_earlier_masks_and_overwrites_nothing_else(manifest, tmp_path):
    predictions = list(perfect(manifest, "segmentation"))
    written(predictions, tmp_path, "segmentation")
    assert len(list(tmp_path.glob("*.png"))) == 24
    written(predictions[:1], tmp_path, "segmentation")
    assert [path.name for path in tmp_path.glob("*.png")] == ["0.png"]
    (tmp_path / "3.png").write_text("a photo")
    with pytest.raises(InputError, match="overwritten"):
        written(predictions, tmp_path, "segmentation")
    assert (tmp_path / "3.png").read_text() == "a photo"
    with pytest.raises(InputError, match="cut short"):
        read_predictions(tmp_path)


def test_the_baseline_table_withholds_a_small_cell_and_the_one_that_would_give_it_away(manifest):
    rows = dict(map(tuple, describe("model", manifest, "label").patients.rows))
    assert rows["sex: F"] == rows["sex: (rare values)"] == "withheld"
    assert rows["label: strep"] == "12 (50%)"


@pytest.mark.parametrize("task", ["segmentation", "detection"])
def test_a_prediction_is_outlined_at_the_pictures_size(manifest, task):
    photo, prediction = np.zeros((16, 16, 3), np.uint8), next(perfect(manifest, task))
    picture = draw_prediction(
        photo, prediction, classes=["tonsil"], threshold=0.2, longest_side=160
    )
    assert np.flatnonzero(picture[80].any(axis=1)).tolist() == [40, 119]
