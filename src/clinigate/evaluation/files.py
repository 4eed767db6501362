"""The folder of predictions that training and `predict` write, and `evaluate` reads."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np
import pandas as pd

from clinigate.data_contracts.images import opened
from clinigate.data_contracts.tables import header, read_table, write_table
from clinigate.errors import InputError
from clinigate.evaluation.answers import Answers, MaskAnswer
from clinigate.evaluation.catalog import Task
from clinigate.evaluation.classification import decide
from clinigate.evaluation.coco import read_json, result_entries, results_by_image
from clinigate.evaluation.pixels import to_levels
from clinigate.evaluation.predictions import Prediction
from clinigate.evaluation.score_tables import scores_of
from clinigate.storage import replacing, value_digest, write_json

FORMAT_VERSION = 1
INDEX, TABLE, RESULTS = "predictions.json", "predictions.csv", "detections.json"
_LEVELS = "probabilities"

Entry = dict[str, Any]


def write_predictions(
    predictions: Iterable[Prediction],
    folder: Path,
    *,
    task: Task,
    classes: Sequence[str],
    threshold: float,
    case: Sequence[str] = (),
    model: Mapping[str, str] | None = None,
) -> None:
    """Write predictions as they come, in place of an earlier run's. No other file is touched."""
    folder.mkdir(parents=True, exist_ok=True)
    _remove_earlier(folder)
    entries: list[Entry] = []
    path, complete = _new(folder / INDEX), False
    try:
        if task == "classification":
            _write_scores(predictions, entries, _new(folder / TABLE), classes, threshold)
        elif task == "segmentation":
            _write_masks(predictions, entries, folder, len(classes))
        else:
            _write_objects(predictions, entries, _new(folder / RESULTS))
        complete = True
    finally:
        index: Entry = {"format_version": FORMAT_VERSION, "complete": complete, "task": task}
        index |= {"classes": list(classes), "threshold": float(threshold), "case": list(case)}
        write_json(path, index | ({"model": model} if model else {}) | {"images": entries})


def is_written(folder: Path) -> bool:
    """Whether `write_predictions` made this folder. Others call their COCO results the same."""
    if not (folder / INDEX).is_file():
        return False
    with (folder / INDEX).open("rb") as file:
        return b'"format_version"' in file.read(100)


def read_predictions(folder: Path) -> Answers:
    index = read_json(folder / INDEX)
    if index["format_version"] != FORMAT_VERSION or not index["complete"]:
        raise InputError(f"{folder} was cut short, or is of another format version. Predict again.")
    entries, classes = index["images"], tuple(index["classes"])
    ids = pd.Index([entry["id"] for entry in entries], dtype="str")
    parts: dict[str, Any] = {}
    if index["task"] == "classification":
        table = read_table(folder / TABLE)
        ids = pd.Index(table["id"])
        parts["scores"] = scores_of(table, _score_columns(classes), folder / TABLE)
    elif index["task"] == "segmentation":
        parts["mask_of"] = lambda at: _read_mask(folder, entries[at], len(classes))
    else:
        images = {image: at for at, image in enumerate(ids)}
        labels = {str(number): number - 1 for number in range(1, len(classes) + 1)}
        results = read_json(folder / RESULTS)
        parts["objects"] = results_by_image(results, images, labels, len(ids), folder / RESULTS)
    no_answers = {entry["id"]: entry["no_answer"] for entry in entries if "no_answer" in entry}
    threshold, case = index["threshold"], tuple(index["case"])
    return Answers(str(folder), index["task"], classes, ids, threshold, no_answers, case, **parts)


def _remove_earlier(folder: Path) -> None:
    if not is_written(folder):
        return
    index = read_json(folder / INDEX)
    names = {"classification": [TABLE], "detection": [RESULTS]}.get(index["task"], [])
    masks = [PurePosixPath(entry["mask"]).name for entry in index["images"] if "mask" in entry]
    for name in [*names, *masks, *(f"{_LEVELS}/{name}" for name in masks), INDEX]:
        (folder / name).unlink(missing_ok=True)


def _new(path: Path) -> Path:
    if path.exists():
        raise InputError(f"{path} would be overwritten. Move it, or write to another folder.")
    return path


def _entry(prediction: Prediction) -> Entry:
    return {"id": prediction.id} | ({"no_answer": why} if (why := prediction.no_answer) else {})


def _score_columns(classes: Sequence[str]) -> list[str]:
    if len(classes) == 2:
        return ["score"]
    names = [header(f"score_{name}") for name in classes]
    # Grades such as + and ++ come to the same header.
    distinct = len({*names, "score"}) > len(classes)
    return names if distinct else [f"score_{number}" for number in range(len(classes))]


def _write_scores(
    predictions: Iterable[Prediction],
    entries: list[Entry],
    path: Path,
    classes: Sequence[str],
    threshold: float,
) -> None:
    rows = []
    for prediction in predictions:
        entries.append(_entry(prediction))
        rows.append(np.full(len(classes), np.nan) if prediction.no_answer else prediction.scores)
    scores, columns = np.array(rows, float).reshape(-1, len(classes)), _score_columns(classes)
    table = pd.DataFrame(entries, columns=["id", "no_answer"], dtype="str")
    called = pd.Series(np.array(classes)[decide(scores, threshold)], name="predicted")
    numbers = pd.DataFrame(scores[:, -len(columns) :], columns=columns)
    parts = [table["id"], called.where(table["no_answer"].isna()), numbers, table["no_answer"]]
    write_table(pd.concat(parts, axis=1), path)


def _write_objects(predictions: Iterable[Prediction], entries: list[Entry], path: Path) -> None:
    separator = ""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write("[")
        for prediction in predictions:
            entries.append(_entry(prediction))
            if prediction.objects is not None and not prediction.no_answer:
                for result in result_entries(prediction.id, prediction.objects):
                    file.write(f"{separator}\n{json.dumps(result, ensure_ascii=False)}")
                    separator = ","
        file.write("\n]\n")


def _write_masks(
    predictions: Iterable[Prediction], entries: list[Entry], folder: Path, classes: int
) -> None:
    taken = set()
    for prediction in predictions:
        entries.append(entry := _entry(prediction))
        if prediction.no_answer:
            continue
        assert prediction.mask is not None
        stem = PurePosixPath(prediction.id).stem
        if stem.casefold() in taken:
            stem += f"-{value_digest(prediction.id)[:8]}"
        taken.add(stem.casefold())
        path, mask = _new(folder / f"{stem}.png"), prediction.mask.astype(np.uint8)
        levels_path = _new(folder / _LEVELS / path.name)
        entry["mask"] = path.name
        _write_png(path, mask * np.uint8(255) if classes == 1 else mask)
        if prediction.probabilities is not None:
            entry["probabilities"] = f"{_LEVELS}/{path.name}"
            levels_path.parent.mkdir(exist_ok=True)
            _write_png(levels_path, to_levels(prediction.probabilities).reshape(-1, mask.shape[1]))
        if prediction.instances is not None:
            entry["objects"] = len(np.unique(prediction.instances[prediction.instances > 0]))


def _write_png(path: Path, pixels: np.ndarray) -> None:
    path.write_bytes(cv2.imencode(".png", pixels)[1].data)  # twice as quick as Pillow's quickest


def _read_mask(folder: Path, entry: Entry, classes: int) -> MaskAnswer:
    def pixels(key: str) -> np.ndarray:
        with opened(folder / entry[key]) as picture:
            return np.asarray(picture)

    mask, levels = pixels("mask"), None
    if "probabilities" in entry:
        levels = pixels("probabilities").reshape(classes, -1, mask.shape[1])
    return MaskAnswer(np.minimum(mask, 1) if classes == 1 else mask, levels, entry.get("objects"))
