"""A promotion policy, as its YAML file states it."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, field_validator, model_validator

from clinigate.evaluation.catalog import METRICS, class_key
from clinigate.settings import Settings, load, parse

MIN_PATIENTS = 10


class Matching(Settings):
    """When a predicted object counts as having found a true one."""

    by: Literal["iou", "box", "centre"] = "iou"  # `iou` is of masks if both sides have them
    iou: float = Field(default=0.5, gt=0, le=1)
    distance: float | None = Field(default=None, gt=0)  # pixels; by default the object's radius

    @model_validator(mode="after")
    def _distance_needs_centres(self) -> Self:
        if self.distance and self.by != "centre":
            raise ValueError("`distance` applies only with `by: centre`")
        return self

    @classmethod
    def read(cls, text: str) -> "Matching":
        """From an option such as `iou:0.3` or `centre:5`."""
        by, _, limit = text.partition(":")
        values = {"by": by} | ({"distance" if by == "centre" else "iou": limit} if limit else {})
        return parse(cls, values, source=f"--matching {text}")

    def describe(self, *, masks: bool) -> str:
        if self.by != "centre":
            return f"{'mask' if masks else 'box'} IoU ≥ {self.iou:g}"
        reach = f"{self.distance:g} px" if self.distance else "half the true box's longer side"
        return f"centres within {reach}"


class Slicing(Settings):
    bins: list[FiniteFloat] = []

    @field_validator("bins")
    @classmethod
    def _rising(cls, bins: list[float]) -> list[float]:
        if any(a >= b for a, b in pairwise(bins)):
            raise ValueError("list the edges in rising order, each once")
        return bins


class Rule(Settings):
    metric: str
    at_least: FiniteFloat | None = None
    at_most: FiniteFloat | None = None
    not_worse_than_champion_by: FiniteFloat | None = Field(default=None, ge=0)
    each: str | None = None
    judge: Literal["bound", "estimate", "new_clinic"] = "bound"
    class_name: str | None = Field(default=None, alias="class")

    model_config = Settings.model_config | {"validate_by_name": True}

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.metric not in METRICS:
            raise ValueError(f"unknown metric {self.metric!r}. Choose from: {', '.join(METRICS)}")
        limits = [self.at_least, self.at_most, self.not_worse_than_champion_by]
        if sum(limit is not None for limit in limits) != 1:
            raise ValueError("give one of at_least, at_most and not_worse_than_champion_by")
        metric = METRICS[self.metric]
        low, high = metric.bounds
        if not low <= self.limit <= high:
            raise ValueError(
                f"{self.metric} lies between {low:g} and {high:g} and is never a percentage, "
                f"so {self.limit:g} cannot be its limit"
            )
        if self.paired and metric.better == "neither":
            raise ValueError(f"{self.metric} has no better direction: use at_least and at_most")
        if metric.better == ("lower" if self.at_most is None else "higher") and not self.paired:
            wanted = "at_most" if self.at_most is None else "at_least"
            raise ValueError(f"a {metric.better} {self.metric} is better: use {wanted}")
        if self.judge == "new_clinic" and (self.each or self.paired):
            raise ValueError("judge: new_clinic takes at_least or at_most, and no `each`")
        return self

    @property
    def key(self) -> str:
        return class_key(self.metric, self.class_name)

    @property
    def paired(self) -> bool:
        return self.not_worse_than_champion_by is not None

    @property
    def sliced(self) -> bool:
        return bool(self.each) or self.judge == "new_clinic"

    @property
    def limit(self) -> float:
        return self.at_least or self.at_most or self.not_worse_than_champion_by or 0.0

    def __str__(self) -> str:
        if self.paired:
            demand = f"not worse than the champion by {self.limit:g}"
        else:
            demand = f"{'≤' if self.at_least is None else '≥'} {self.limit:g}"
        judged = {"bound": "", "estimate": " (point estimate)", "new_clinic": " at a new clinic"}
        each = f" in each {self.each}" if self.each else ""
        return f"{self.key} {demand}{each}{judged[self.judge]}"


class Policy(Settings):
    rules: list[Rule]
    promote: Literal["auto", "manual"] = "auto"
    slices: dict[str, Annotated[Slicing, BeforeValidator(lambda value: value or {})]] = {}
    min_patients: int = Field(default=MIN_PATIENTS, ge=5)  # of a slice, and of the whole test set
    matching: Matching = Matching()
    intended_use: str | None = None
    limits: str | None = None

    @field_validator("rules")
    @classmethod
    def _one_absolute(cls, rules: list[Rule]) -> list[Rule]:
        if all(rule.paired or rule.metric == "no_answer_rate" for rule in rules):
            raise ValueError(
                "a policy needs an at_least or at_most rule on the model's performance, "
                "or any first model would pass"
            )
        return rules

    @classmethod
    def read(cls, source: "Policy | Mapping[str, Any] | Path | str") -> "Policy":
        if isinstance(source, str | Path):
            return load(cls, Path(source))
        return parse(cls, source, source="The policy")
