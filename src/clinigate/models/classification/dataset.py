"""Training cases: decoded once, with their labels, and changed at random at each use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import cv2
import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import Dataset

from clinigate.data_contracts.manifest import column_of
from clinigate.errors import InputError
from clinigate.models.backend import TrainingData
from clinigate.models.classification.design import Augmentation, Design
from clinigate.models.classification.inputs import as_inputs, choose_photos, lacking, view
from clinigate.models.pixels import random_pose, uniform
from clinigate.models.samples import Sample, SampleStore


@dataclass(frozen=True)
class Example:
    streams: list[list[int]]  # positions of its views in the store
    label: int
    auxiliary: list[float]  # standardised; NaN where unknown


Item = tuple[list[list[np.ndarray]], Example]


class Cases(Dataset[Item]):
    def __init__(self, design: Design, data: TrainingData) -> None:
        self.augmentation = design.augment
        self.examples: list[Example] = []
        self.store = SampleStore(self._read(design, data))
        if len({example.label for example in self.examples}) < 2:
            raise InputError(
                f"The {len(self.examples)} usable training cases do not show two values of "
                f"{data.target!r}. A case is usable if the upstream model accepts it and it has "
                "each modality; the model's `case` says which images belong together."
            )

    def _read(self, design: Design, data: TrainingData) -> Iterator[Sample]:
        table, positions = data.manifest.table, count()
        labels = table[data.target].astype(str).map(data.classes.index)
        values = pd.DataFrame(
            {c: (table[c] - mean) / spread for c, (mean, spread) in design.fitted.scales.items()},
            index=table.index,
        )
        for case in data.cases():
            streams = choose_photos(case, design)
            if lacking(streams, design):
                continue
            self.examples.append(
                Example(
                    streams=[[next(positions) for _ in photos] for photos in streams],
                    label=noisy(labels[case.id], streams[0][0].sha256, design),
                    auxiliary=list(values.loc[[photo.id for photo in case.photos]].mean()),
                )
            )
            yield from ({"img": view(p, design.model.size)} for photos in streams for p in photos)

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> Item:
        example = self.examples[index]
        views = [
            [augmented(self.store[position]["img"], self.augmentation) for position in stream]
            for stream in example.streams
        ]
        return views, example


def collate(items: Sequence[Item]) -> dict[str, Any]:
    return as_inputs([views for views, _ in items]) | targets([example for _, example in items])


def targets(examples: Sequence[Example]) -> dict[str, Tensor]:
    return {
        "labels": torch.tensor([example.label for example in examples]),
        "auxiliary": torch.tensor([example.auxiliary for example in examples], dtype=torch.float),
    }


def auxiliary_scale(table: pd.DataFrame, name: str) -> tuple[float, float]:
    column = column_of(table, name)
    if not pd.api.types.is_numeric_dtype(column) or column.nunique() < 2:
        raise InputError(
            f"The auxiliary target {name!r} must be a column of numbers that vary among the "
            "training images. To do without, set `auxiliary: null` under `hyper`."
        )
    return float(column.mean()), float(column.std())


def noisy(label: int, sha256: str, design: Design) -> int:
    """Another class, with probability `label_noise`. Every model sees the same wrong labels."""
    draw, classes = np.random.default_rng(int(sha256, 16)), design.fitted.classes
    if draw.random() < design.label_noise:
        return int(label + draw.integers(1, classes)) % classes
    return int(label)


def augmented(pixels: np.ndarray, by: Augmentation) -> np.ndarray:
    side = len(pixels)
    pose = random_pose(zoom=by.zoom, rotate=by.rotate, mirrors=["horizontal"] * by.mirror)
    centre = np.full(2, (side - 1) / 2)
    offset = centre - pose @ centre + side * uniform(-by.shift, by.shift, 2)
    matrix = np.column_stack([pose, offset])
    pixels = cv2.warpAffine(pixels, matrix, (side, side), borderMode=cv2.BORDER_REFLECT)
    gain, contrast = (uniform(1 - most, 1 + most) for most in (by.brightness, by.contrast))
    middle = sum(cv2.mean(pixels)) / 3
    return cv2.addWeighted(pixels, gain * contrast, pixels, 0, gain * middle * (1 - contrast))
