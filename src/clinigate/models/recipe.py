"""Recipes: mmengine configs, with a model's hyper-parameters laid over them."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config as ConfigFile
from pydantic import ConfigDict, Field

from clinigate.errors import InputError
from clinigate.models.backend import Config
from clinigate.settings import Settings, parse

_REQUIRED = ("default_scope", "model", "optim_wrapper", "train_cfg", "train_dataloader")
_DEFAULTS = {"pretrained": True, "bf16": True, "load_from": None}
# The arguments of mmengine's schedulers that are counted in epochs or steps.
_DURATIONS = ("T_max", "step_size", "total_steps", "milestones", "periods")
_VALIDATIONS = 4


class _Hyper(Settings):
    model_config = ConfigDict(extra="allow")

    steps: int | None = Field(default=None, ge=1)
    batch_size: int | None = Field(default=None, ge=1)
    learning_rate: float | None = Field(default=None, ge=0)


def read_recipe(path: Path, hyper: dict[str, Any]) -> Config:
    """The recipe as JSON values. A key of `hyper` that the recipe lacks is refused as a typo."""
    try:
        recipe = _DEFAULTS | json.loads(json.dumps(ConfigFile.fromfile(path).to_dict()))
    except Exception as error:  # a recipe is the user's Python, and may raise anything
        raise InputError(f"The recipe {path} cannot be read: {error}") from error
    if missing := [key for key in _REQUIRED if key not in recipe]:
        raise InputError(f"The recipe {path} lacks {', '.join(missing)}.")

    short = parse(_Hyper, hyper, source=f"`hyper` for {path}")
    _overlay(recipe, short.model_extra or {}, path)
    if short.steps is not None:
        recipe["steps"] = short.steps
    if short.batch_size is not None:
        recipe["train_dataloader"]["batch_size"] = short.batch_size
    if short.learning_rate is not None:
        recipe["optim_wrapper"]["optimizer"]["lr"] = short.learning_rate
    return recipe


def _overlay(recipe: Config, values: Config, path: Path, prefix: str = "hyper") -> None:
    for key, value in values.items():
        if key not in recipe:
            known = ", ".join([*(_Hyper.model_fields if prefix == "hyper" else []), *recipe])
            raise InputError(f"{prefix}.{key} is not a key of the recipe {path}. It has: {known}.")
        if isinstance(value, dict) and isinstance(recipe[key], dict) and recipe[key]:
            _overlay(recipe[key], value, path, f"{prefix}.{key}")
        else:
            recipe[key] = value


@dataclass(frozen=True)
class Schedule:
    """A recipe's timing, counted in steps."""

    steps: int
    validate_at: frozenset[int]
    schedulers: list[Config]


def schedule_of(config: Config, *, samples: int) -> Schedule:
    """Turn epochs into steps, and stretch the whole schedule to `steps` where that is set."""
    loop = config["train_cfg"]
    epoch = math.ceil(samples / config["train_dataloader"]["batch_size"])
    unit = epoch if "max_epochs" in loop else 1
    written = loop.get("max_epochs", loop.get("max_iters")) * unit
    steps = config.get("steps", written)
    stretch = steps / written

    interval = loop.get("val_interval", written / unit / _VALIDATIONS) * unit * stretch
    first = loop.get("val_begin", 0) * unit * stretch
    regular = [*range(steps, 0, -math.ceil(interval)), *([0] if loop.get("val_begin") == 0 else [])]
    schedulers = config.get("param_scheduler") or []
    return Schedule(
        steps=steps,
        validate_at=frozenset({steps, *(step for step in regular if step >= first)}),
        schedulers=[
            _in_steps(one, stretch * (epoch if one.get("by_epoch", True) else 1), steps)
            for one in (schedulers if isinstance(schedulers, list) else [schedulers])
        ],
    )


def _in_steps(scheduler: Config, scale: float, steps: int) -> Config:
    def scaled(value: Any) -> Any:
        if isinstance(value, list):
            return [scaled(item) for item in value]
        return value and max(1, round(value * scale))

    begin = scaled(scheduler.get("begin", 0))
    end = scaled(scheduler["end"]) if "end" in scheduler else steps
    result = scheduler | {key: scaled(scheduler[key]) for key in _DURATIONS if key in scheduler}
    result.pop("convert_to_iter_based", None)
    if scheduler["type"].startswith("Exponential"):
        result["gamma"] = scheduler["gamma"] ** (1 / scale)
    # A warm-up of one step would set its starting rate and never undo it.
    return result | {"by_epoch": False, "begin": begin, "end": max(end, begin + 2)}
