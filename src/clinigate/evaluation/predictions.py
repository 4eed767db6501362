"""What a model says about one case."""

from dataclasses import dataclass

import numpy as np

from clinigate.data_contracts.manifest import Objects


@dataclass(frozen=True)
class Prediction:
    """The fields of the model's task are set, or else `no_answer` gives the reason."""

    id: str  # the image; for a case of several images, the first of their sorted ids
    scores: np.ndarray | None = None  # classification: a probability for each class
    mask: np.ndarray | None = None  # segmentation: (height, width) uint8, 0 for background
    probabilities: np.ndarray | None = None  # segmentation: (classes, height, width), no background
    instances: np.ndarray | None = None  # segmentation that counts: (height, width) object numbers
    objects: Objects | None = None  # detection, also those that score below the threshold
    region: np.ndarray | None = None  # (height, width) bool: where the upstream model let it look
    no_answer: str | None = None
