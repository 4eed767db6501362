"""The interface between the shared training and prediction code and each task's library."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np

from clinigate.data_contracts.manifest import Manifest
from clinigate.evaluation.predictions import Prediction
from clinigate.models.entry import Task

if TYPE_CHECKING:
    from torch import nn
    from torch.utils.data import Dataset

Config = dict[str, Any]


@dataclass(frozen=True)
class Photo:
    id: str
    pixels: np.ndarray  # upright RGB, (height, width, 3) uint8
    sha256: str
    modality: str | None = None
    region: np.ndarray | None = None  # (height, width) bool, from an upstream segmenter
    quality: float | None = None  # probability of being usable, from an upstream screen


@dataclass(frozen=True)
class Case:
    """What gets one prediction: an image, or all images of a patient or visit."""

    id: str  # a row of the manifest: the first of the sorted image ids
    photos: tuple[Photo, ...]


@dataclass(frozen=True)
class TrainingData:
    """The training rows of one network. It holds no validation or test row."""

    manifest: Manifest
    target: str
    classes: tuple[str, ...]
    cases: Callable[[], Iterator[Case]]  # decodes each case in turn: keep small copies, not cases


@dataclass(frozen=True)
class Setup:
    network: "nn.Module"  # an mmengine `BaseModel`, holding its starting weights
    dataset: "Dataset[Any]"
    collate: Callable[[Any], Any]


class Backend(Protocol):
    """A module with these four functions serves a task."""

    def configure(self, recipe: Config, data: TrainingData) -> Config:
        """Fit a recipe to the data. The result is JSON, and all that the other three need."""

    def build(self, config: Config) -> "nn.Module":
        """The network with random weights, downloading nothing."""

    def setup(self, config: Config, data: TrainingData) -> Setup:
        """The network to train (pretrained unless `config["pretrained"]` is false) and its data."""

    def predict(
        self,
        config: Config,
        networks: "Sequence[nn.Module]",
        cases: Sequence[Case],
        threshold: float,
    ) -> list[Prediction]:
        """One prediction for each case, at the image's full size, combining the networks."""


def backend_for(task: Task) -> Backend:
    return cast(Backend, import_module(f"clinigate.models.{task}"))
