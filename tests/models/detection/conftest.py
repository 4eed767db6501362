import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from clinigate.data_contracts.manifest import Annotation, Manifest
from clinigate.models.backend import TrainingData
from clinigate.models.cases import group_cases, read_cases
from clinigate.storage import file_digest


@pytest.fixture(scope="session")
def recipes():
    return Path(__file__).parents[3] / "models"


@pytest.fixture(scope="session")
def spots(tmp_path_factory):
    """Makes a manifest of dark images with the given red boxes. The last is for validation."""

    def make(boxes_by_image, *, size=(64, 48), kind="boxes"):
        root, rows = tmp_path_factory.mktemp("spots"), {}
        for number, boxes in enumerate(boxes_by_image):
            pixels = np.random.default_rng(number).integers(0, 60, (*size[::-1], 3), np.uint8)
            for left, top, right, bottom in boxes:
                pixels[top:bottom, left:right] = (230, 40, 40)
            Image.fromarray(pixels).save(file := root / f"{number}.png")
            shapes = [{"label": "spot", "box": list(map(int, box))} for box in boxes]
            rows[file.name] = {
                "sha256": file_digest(file),
                "group": file.name,
                "subset": "train" if number < len(boxes_by_image) - 1 else "validation",
                "spots": json.dumps({"shapes": shapes}),
            }
        table = pd.DataFrame.from_dict(rows, orient="index")
        table = table.assign(width=size[0], height=size[1], excluded=None, fold=0)
        return Manifest(root, table, {"spots": Annotation(kind, ("spot",))})

    return make


@pytest.fixture(scope="session")
def training_data():
    def make(manifest, region=None):
        def cases():
            for case in read_cases(manifest, group_cases(manifest.table, [])):
                yield replace(case, photos=(replace(case.photos[0], region=region),))

        return TrainingData(manifest, "spots", ("spot",), cases)

    return make
