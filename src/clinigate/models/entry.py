"""A model's entry in params.yaml."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from clinigate.settings import Settings

Task = Literal["classification", "segmentation", "detection"]

# Names reach the shell, DVC's stage names and MLflow's keys unquoted.
NAME_PATTERN = r"^[A-Za-z][A-Za-z0-9_-]{0,63}$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]
OneOrMore = Annotated[list[str], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]

NO_UPSTREAM = "none"


class ModelEntry(Settings):
    dataset: Name
    task: Task
    target: str  # a label column, or an annotation of the dataset's contract
    recipe: Path
    upstream: Name = NO_UPSTREAM  # a segmenter that finds the region, or a quality screen
    where: dict[str, OneOrMore] = {}  # the rows to use, by column value
    case: OneOrMore = []  # images that agree on these columns get one prediction
    ensemble: bool = False  # one network for each fold, averaged
    evidence: Literal["test", "out_of_fold"] = "test"
    seed: int = Field(default=0, ge=0)
    hyper: dict[str, Any] = {}  # steps, batch_size, learning_rate, or any key of the recipe

    @property
    def by_fold(self) -> bool:
        return self.ensemble or self.evidence == "out_of_fold"
