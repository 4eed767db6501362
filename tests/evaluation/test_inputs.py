"""Files as people save them: the same result as from clean ones, or a message with the cause."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from clinigate import evaluate
from clinigate.errors import InputError


def test_the_command_prints_the_same_json_without_torch_and_exits_by_verdict(cohort, tmp_path):
    scores, policy = tmp_path / "scores.csv", tmp_path / "policy.yaml"
    cohort(40).to_csv(scores, index=False)
    policy.write_text("rules: [{metric: auroc, at_least: 0.99}]")
    arguments = ["evaluate", scores, "--policy", policy, "--json"]
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "clinigate", *arguments], capture_output=True
    )
    assert run.returncode == 1
    assert json.loads(run.stdout) == evaluate(cohort(40), policy=policy).to_dict()
    assert b" torch\n" not in run.stderr and b" numpy\n" in run.stderr


def test_a_table_from_excel_reads_as_the_clean_one(cohort, tmp_path):
    clean = cohort(40)
    typed = clean.rename(columns={"patient_id": "Patient ID", "score": "Score", "clinic": "Site"})
    typed.loc[0, "Site"] = "North "
    text = typed.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    (tmp_path / "a.csv").write_text(f"Results\n\n{text};;;;;\n", encoding="utf-8-sig")
    typed.to_excel(tmp_path / "a.xlsx", index=False)
    expected = evaluate(clean).to_dict()
    assert (
        evaluate(tmp_path / "a.csv").to_dict()
        == evaluate(tmp_path / "a.xlsx").to_dict()
        == expected
    )


def test_ids_stay_text_and_a_clinic_may_be_called_na(cohort, tmp_path):
    table = cohort(40, clinics=("NA", "b"))
    table.loc[:1, "id"] = table.loc[:1, "patient_id"] = ["007", "7"]
    table.to_csv(tmp_path / "a.csv", index=False)
    result = evaluate(tmp_path / "a.csv")
    assert (result.overall.patients, list(result.slices["clinic"])) == (41, ["NA", "b"])
    assert "007" in result.warnings[0]


def test_a_patient_at_two_clinics_is_ambiguous(cohort):
    table = cohort(40).assign(patient_id=np.arange(80) // 4)
    with pytest.raises(InputError, match="--patient-ids per_clinic"):
        evaluate(table)
    counts = [evaluate(table, patient_ids=how).overall.patients for how in ("per_clinic", "shared")]
    assert counts == [40, 20]


def test_blank_and_todo_labels_are_counted_and_never_negative(cohort):
    table = cohort(40).astype({"label": "str"})
    table.loc[:2, "label"] = ["todo", None, " "]
    result = evaluate(table)
    assert result.counts == {"left out as unlabelled": 3}
    assert result.to_dict()["metrics"] == evaluate(table[3:]).to_dict()["metrics"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda t: t.assign(score=t["score"].mask(t.index == 5)), r"NaN.*photo5\.jpg"),
        (lambda t: t.assign(score=t["score"].mask(t.index == 5), no_answer=0), r"photo5\.jpg"),
        (lambda t: t.assign(score=t["score"].mask(t.index == 5, np.inf)), r"photo5\.jpg"),
        (lambda t: pd.concat([t, t[5:6]]), r"repeated.*photo5\.jpg"),
        (lambda t: t.drop(index=5), r"no prediction.*photo5\.jpg"),
        (lambda t: t.drop(columns="score"), "no column `score`"),
    ],
)
def test_dropping_hard_cases_is_an_error_that_names_them(cohort, damage, message):
    table = cohort(20)
    with pytest.raises(InputError, match=message):
        evaluate(damage(table).drop(columns="label"), truth=table.drop(columns="score"))
    with pytest.raises(InputError, match=message):
        evaluate(table, baseline=damage(table))
    with pytest.raises(InputError, match=message):
        evaluate(damage(table), baseline=table)


def test_the_positive_class_is_never_guessed(cohort):
    table = cohort(40)
    auroc = evaluate(table).metrics["auroc"].value

    def named(negative, positive):
        return table.assign(label=np.where(table["label"], positive, negative))

    for names in [("No", "Yes"), ("normal", "covid"), (False, True)]:
        assert evaluate(named(*names)).metrics["auroc"].value == auroc
    for names in [("M", "F"), (2, 1)]:
        with pytest.raises(InputError, match="--positive"):
            evaluate(named(*names))
        assert evaluate(named(*names), positive=names[1]).metrics["auroc"].value == auroc


def test_spellings_of_a_label_are_one_class_and_a_stray_label_is_refused(cohort):
    table = cohort(40)
    spelt = np.where(table["label"], ["M", "male", "Male", "m"] * 20, "female")
    result = evaluate(table.assign(label=spelt), positive="male")
    assert result.metrics["auroc"] == evaluate(table).metrics["auroc"]
    with pytest.raises(InputError, match="0, 1, 11"):
        evaluate(table.assign(label=table["label"].mask(table.index == 2, 11)), positive=1)


def test_a_column_of_few_values_is_a_slice_even_if_called_group(cohort):
    slices = evaluate(cohort(40).assign(group=np.repeat(["a", "b"], 40))).slices
    assert {name: list(groups) for name, groups in slices.items()} == {
        "clinic": ["north", "south"],
        "group": ["a", "b"],
    }


def test_score_columns_are_matched_to_classes_by_name():
    table = pd.DataFrame(
        np.eye(3)[[0, 1, 2, 1]], columns=["score_Yellow", "score_white", "score_light grey"]
    )
    table = table.assign(id=list("abcd"), label=["yellow", "White", "Light Grey", "yellow"])
    result = evaluate(table, baseline=table.iloc[::-1, ::-1])
    assert result.metrics["accuracy"].value == 0.75
    assert result.metrics["recall/yellow"].value == 0.5
    assert result.overall.comparisons[0].differences["auroc"].value == 0


def test_a_baseline_with_other_labels_is_refused_unless_the_truth_is_given(cohort):
    table = cohort(20)
    relabelled = table.assign(label=table["label"].mask(table.index == 3, 1 - table["label"]))
    with pytest.raises(InputError, match=r"other labels.*photo3\.jpg"):
        evaluate(table, baseline=relabelled[::-1])
    for options in (
        {"baseline": relabelled, "truth": table.drop(columns="score")},
        {"baseline": table.assign(label=np.where(table["label"], "yes", "no"))},
    ):
        assert evaluate(table, **options).overall.comparisons[0].differences["auroc"].value == 0


def test_a_threshold_outside_the_range_of_probabilities_is_refused(cohort, detect):
    table = cohort(20)
    with pytest.raises(InputError, match="from 0 to 1"):
        evaluate(table, threshold=50)
    with pytest.raises(InputError, match="from 0 to 1"):
        detect(lambda perfect: perfect, threshold=50)
    percentages = evaluate(table.assign(score=100 * table["score"]), threshold=50)
    assert percentages.metrics["f1"] == evaluate(table).metrics["f1"]


def test_what_is_neither_a_path_nor_a_table_is_refused():
    with pytest.raises(InputError, match="DataFrame, not a dict"):
        evaluate({"id": [1], "score": [0.5]})


@pytest.fixture
def detect(tmp_path):
    """Score results against 150 dots in one image, and an image without any."""
    boxes = [[10 * (n % 15), 10 * (n // 15), 6, 6] for n in range(150)]
    truth = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 200, "height": 200} for n in (0, 4)],
        "categories": [{"id": 9, "name": "spot"}, {"id": 3, "name": "prickle"}],
        "annotations": [
            {"id": n, "image_id": 0, "category_id": 3, "bbox": box} for n, box in enumerate(boxes)
        ],
    }
    (tmp_path / "truth.json").write_text(json.dumps(truth))

    def run(change, **options):
        perfect = [entry | {"score": 0.9} for entry in truth["annotations"]]
        (tmp_path / "predictions.json").write_text(json.dumps(change(perfect)))
        result = evaluate(tmp_path / "predictions.json", truth=tmp_path / "truth.json", **options)
        return {name: entry["value"] for name, entry in result.to_dict()["metrics"].items()}

    return run


def test_more_than_100_objects_and_annotation_id_0_all_count(detect):
    found = detect(lambda perfect: perfect)
    assert [found[key] for key in ("ap", "recall", "froc", "count_mae")] == [1, 1, 1, 0]


def test_false_positives_in_an_image_without_objects_count(detect):
    found = detect(lambda perfect: perfect + [entry | {"image_id": 4} for entry in perfect[:50]])
    assert (found["precision"], found["fp_per_image"]) == (0.75, 25)


@pytest.mark.parametrize("box", [[5, 5, 0, 6], [300, 5, 6, 6]])
def test_a_true_box_of_no_size_or_out_of_frame_is_reported(detect, tmp_path, caplog, box):
    truth = json.loads((tmp_path / "truth.json").read_text())
    truth["annotations"].append({"image_id": 4, "category_id": 3, "bbox": box})
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    assert detect(lambda perfect: perfect)["recall"] == 150 / 151
    assert "4.jpg" in caplog.text


def test_a_model_that_finds_nothing_has_recall_0(detect):
    found = detect(lambda perfect: [])
    assert [found[key] for key in ("recall", "f1", "ap", "precision")] == [0, 0, 0, None]


def test_classes_and_images_are_matched_by_name_when_predictions_have_their_own_ids(detect):
    listing = {
        "images": [{"id": 1, "file_name": "photos\\0.jpg"}, {"id": 0, "file_name": "4.jpg"}],
        "categories": [{"id": 9, "name": "Prickle"}, {"id": 3, "name": "spot"}],
    }
    own = {"image_id": 1, "category_id": 9}
    assert detect(lambda perfect: listing | {"annotations": [e | own for e in perfect]})["ap"] == 1


def test_reversed_corners_are_put_in_order_and_the_matching_rule_is_a_setting(detect):
    def moved(dx, size):
        return lambda perfect: [
            e | {"bbox": [e["bbox"][0] + dx, e["bbox"][1], size, 6]} for e in perfect
        ]

    assert detect(moved(6, -6))["recall"] == 1
    assert detect(moved(2.5, 6))["recall"] == 0
    assert detect(moved(2.5, 6), matching="centre")["recall"] == 1
    assert detect(moved(2.5, 6), matching="iou:0.4")["recall"] == 1


@pytest.mark.parametrize(
    "fault",
    [{"score": float("nan")}, {"score": None}, {"image_id": 77}, {"category_id": 1}, {"bbox": [1]}],
)
def test_a_faulty_result_is_an_error_that_gives_its_place(detect, fault):
    with pytest.raises(InputError, match="result 2"):
        detect(lambda perfect: [perfect[0], perfect[1] | fault])


@pytest.mark.parametrize("written", [float, str])
def test_coco_ids_are_the_same_as_fractions_or_text(tmp_path, written):
    box = {"image_id": 7, "category_id": 1, "bbox": [1, 1, 5, 5]}
    truth = {
        "images": [{"id": written(7), "file_name": "a.jpg"}],
        "categories": [{"id": written(1), "name": "spot"}],
        "annotations": [box],
    }
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    (tmp_path / "found.json").write_text(json.dumps([box | {"score": 0.9}]))
    found = evaluate(tmp_path / "found.json", truth=tmp_path / "truth.json")
    assert found.metrics["recall"].value == 1
