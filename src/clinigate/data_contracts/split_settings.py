"""How a dataset is to be split. Kept apart from the splitting, which needs pandas."""

from typing import Literal

from pydantic import Field

from clinigate.settings import Settings


class SplitSettings(Settings):
    by: Literal["patient", "clinic"] = "patient"
    test: float = Field(default=0.25, ge=0, lt=1)
    validation: float = Field(default=0.15, gt=0, lt=1)
    folds: int | Literal["clinic"] = 5
    stratify: str | None = None
    seed: int = 0
