"""One model's predictions for a test set, whichever files they came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from clinigate.data_contracts.manifest import Objects
from clinigate.evaluation.catalog import Task


class MaskAnswer(NamedTuple):
    mask: np.ndarray
    levels: np.ndarray | None = None  # probabilities, as `pixels.to_levels` gives them
    objects: int | None = None  # how many, from a model that counts


@dataclass(frozen=True)
class Answers:
    """Masks and objects are fetched by their position in `ids`, one image at a time."""

    source: str
    task: Task
    classes: tuple[str, ...]
    ids: pd.Index
    threshold: float | None = None
    no_answers: Mapping[str, str] = field(default_factory=dict)  # the reason, by id
    case: tuple[str, ...] = ()  # images that agree on these columns share one prediction
    scores: np.ndarray | None = None
    mask_of: Callable[[int], MaskAnswer] | None = None
    objects: list[Objects] | None = None

    @property
    def has_outlines(self) -> bool:
        return any(found.masks for found in self.objects or [])

    @property
    def within_0_and_1(self) -> bool:
        """Whether all scores are. Those of pixels always are."""
        each = [self.scores, *(found.scores for found in self.objects or [])]
        return not any((abs(scores - 0.5) > 0.5).any() for scores in each if scores is not None)
