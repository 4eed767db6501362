"""A registered version as MLflow runs it: image files or bytes in, a row for each case out."""

import base64
import hashlib
import io
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.environment_variables import _MLFLOW_IS_IN_SERVING_ENVIRONMENT
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array, Object, Property
from PIL import Image

from clinigate.data_contracts.images import read_image
from clinigate.errors import InputError
from clinigate.evaluation.predictions import Prediction
from clinigate.models.backend import Case, Photo
from clinigate.models.bundle import Bundle, BundleSpec
from clinigate.models.predictor import Predictor
from clinigate.registry import replay

# The server predicts in threads, and mmengine's default scope is one for the whole process.
_one_at_a_time = threading.Lock()
_TEXT = re.compile(rb"[ -~\s]+")  # every image format has other bytes


def _load_pyfunc(data_path: str) -> "ServedModel":
    """MLflow's loader."""
    predictor = Predictor(Bundle.open(Path(data_path, "bundle")))
    with _one_at_a_time:
        replay.check(predictor, Path(data_path, "replay"))
    return ServedModel(predictor)


class ServedModel:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.spec = predictor.bundle.spec

    def predict(self, frame: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        min_score = (params or {}).get("min_score", self.spec.threshold)
        columns = signature(self.spec).outputs.input_names()
        try:
            with _one_at_a_time:
                found = self.predictor.predict_cases(self._cases(frame))
                rows = [_answer(self.spec, prediction, min_score) for prediction in found]
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error
        # As objects, so that a missing value reaches JSON as null, never as NaN.
        return pd.DataFrame([[row.get(c) for c in columns] for row in rows], None, columns, object)

    def _cases(self, frame: pd.DataFrame) -> Iterator[Case]:
        # MLflow reads {"image": [text, text]} as one row that holds lists.
        frame = frame.explode(list(frame.columns)) if _holds_lists(frame) else frame
        frame = frame.reset_index(drop=True)
        if frame.empty:
            raise InputError("The request holds no image.")
        if self.spec.case and ("case" not in frame or frame["case"].isna().any()):
            raise InputError(
                "This model judges all images of a case together. Give every row a `case`, the "
                f"same for images that share their {' and '.join(self.spec.case)}."
            )
        keys = frame["case"] if self.spec.case else frame.index
        for key, rows in frame.groupby(keys, sort=False):
            yield Case(str(key), tuple(_photo(number, row) for number, row in rows.iterrows()))


def signature(spec: BundleSpec) -> ModelSignature:
    inputs: list[Any] = [ColSpec("binary", "image"), ColSpec("string", "modality", required=False)]
    outputs: dict[str, Any] = {}
    params: Any = None
    if spec.case:
        inputs.append(ColSpec("string", "case"))
        outputs["case"] = "string"
    if spec.task == "classification":
        outputs |= {"label": "string"} | dict.fromkeys(_score_columns(spec).values(), "double")
    elif spec.task == "segmentation":
        outputs |= {"mask": "string", "count": "long"}
    else:
        size = Property("size", Array(DataType.long))
        found = [
            Property("box", Array(DataType.double)),
            Property("label", DataType.string),
            Property("score", DataType.double),
            Property("mask", Object([size, Property("counts", DataType.string)]), required=False),
        ]
        outputs |= {"objects": Array(Object(found)), "count": "long"}
        params = ParamSchema([ParamSpec("min_score", "double", spec.threshold)])
    outputs["no_answer"] = "string"
    columns: list[Any] = [ColSpec(kind, name, required=False) for name, kind in outputs.items()]
    return ModelSignature(Schema(inputs), Schema(columns), params)


def _holds_lists(frame: pd.DataFrame) -> bool:
    return len(frame) == 1 and all(isinstance(cell, list) for cell in frame.iloc[0])


def _photo(number: Any, row: pd.Series) -> Photo:
    try:
        content = _content(row["image"])
        pixels = read_image(content)
    except (InputError, OSError) as error:
        raise InputError(f"Row {number}: {error}") from error
    modality = row.get("modality")
    digest = hashlib.sha256(content).hexdigest()
    return Photo(f"{number:09}", pixels, digest, modality if isinstance(modality, str) else None)


def _content(image: object) -> bytes:
    # Whoever sends a request or uploads bytes must not choose which of our files are read.
    serving = _MLFLOW_IS_IN_SERVING_ENVIRONMENT.get()
    if isinstance(image, str | os.PathLike) and not serving and os.path.isfile(image):  # noqa: PTH113 (Path.is_file fails on long text)
        return Path(image).read_bytes()
    if isinstance(image, bytes | bytearray):
        # Under `inputs` and `instances`, MLflow hands base64 text on as bytes, undecoded.
        if not _TEXT.fullmatch(image):
            return bytes(image)
        image = image.decode()
    try:
        return base64.b64decode("".join(image.split()), validate=True)  # type: ignore[attr-defined]
    except (AttributeError, ValueError) as error:
        accepted = "base64 text" if serving else "bytes, base64 text or an existing file's path"
        raise InputError(f"`image` must be an image file, given as {accepted}.") from error


def _score_columns(spec: BundleSpec) -> dict[int, str]:
    if len(spec.classes) == 2:
        return {1: "score"}
    return {index: f"score_{name}" for index, name in enumerate(spec.classes)}


def _answer(spec: BundleSpec, prediction: Prediction, min_score: float) -> dict[str, Any]:
    row: dict[str, Any] = {"case": prediction.id, "no_answer": prediction.no_answer}
    if (scores := prediction.scores) is not None:
        chosen = scores[1] >= spec.threshold if len(scores) == 2 else scores.argmax()
        row["label"] = spec.classes[int(chosen)]
        row |= {column: float(scores[index]) for index, column in _score_columns(spec).items()}
    if prediction.mask is not None:
        png = io.BytesIO()
        Image.fromarray(prediction.mask).save(png, "PNG")
        row["mask"] = base64.b64encode(png.getvalue()).decode()
    if prediction.instances is not None:
        row["count"] = int(np.count_nonzero(np.unique(prediction.instances)))
    if (objects := prediction.objects) is not None and objects.scores is not None:
        row["count"] = int((objects.scores >= spec.threshold).sum())
        row["objects"] = [
            {
                "box": objects.boxes[index].tolist(),
                "label": spec.classes[objects.labels[index]],
                "score": float(objects.scores[index]),
            }
            | ({"mask": objects.masks[index]} if objects.masks else {})
            for index in np.flatnonzero(objects.scores >= min_score)
        ]
    return row
