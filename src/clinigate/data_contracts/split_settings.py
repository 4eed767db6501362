"""How a dataset is to be split. Kept apart from the splitting, which needs pandas."""

from typing import Annotated, Literal

from pydantic import Field

from clinigate.settings import Settings

FOLDS = 5


class SplitSettings(Settings):
    by: Literal["patient", "clinic"] = "patient"
    test: float = Field(default=0.25, ge=0, lt=1)
    validation: float = Field(default=0.15, gt=0, lt=1)
    folds: Annotated[int, Field(ge=2)] | Literal["clinic"] = FOLDS
    leave_out: int | None = Field(default=None, ge=1)  # patients or clinics a fold; sets `folds`
    stratify: str | None = None
    seed: int = Field(default=0, ge=0)
