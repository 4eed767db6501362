"""MLflow runs. A version's run shows how it was trained and how it was last judged."""

import csv
import math
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param

_GATE = "gate."
_CURVES = ("loss", "validation")


@dataclass(frozen=True)
class Training:
    params: Mapping[str, Any]  # may be nested
    tags: Mapping[str, str]
    curves: list[Metric] = field(default_factory=list)


def read_curves(path: Path) -> list[Metric]:
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    several = len({row["member"] for row in rows}) > 1
    return [
        _metric(f"{curve}/{row['member']}" if several else curve, row[curve], int(row["step"]))
        for row in rows
        for curve in _CURVES
        if row[curve] and math.isfinite(float(row[curve]))
    ]


def start(client: MlflowClient, experiment_id: str, training: Training) -> str:
    run = client.create_run(experiment_id, tags=dict(training.tags)).info.run_id
    params = [Param(key, value) for key, value in _flat(training.params)]
    client.log_batch(run, training.curves, params, synchronous=True)
    return run


def training_of(client: MlflowClient, run: str) -> Training:
    """What an earlier run holds about training, for the run of a new judgement."""
    data = client.get_run(run).data
    curves = (key for key in data.metrics if key.partition("/")[0] in _CURVES)
    return Training(
        {key: value for key, value in data.params.items() if not key.startswith(_GATE)},
        data.tags,
        [point for key in curves for point in client.get_metric_history(run, key)],
    )


def finish(
    client: MlflowClient, run: str, facts: Mapping[str, Any], numbers: Mapping[str, float]
) -> None:
    params = [Param(_GATE + key, value) for key, value in _flat(facts)]
    metrics = [_metric(key, value) for key, value in numbers.items()]
    client.log_batch(run, metrics, params, synchronous=True)
    client.set_terminated(run)


def _metric(key: str, value: str | float, step: int = 0) -> Metric:
    return Metric(_key(key), float(value), int(time.time() * 1000), step)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield _key(f"{prefix}{key}"), str(value)


def _key(text: str) -> str:
    """MLflow refuses a whole batch for one key such as `iou_St. Mary's`. Keys stay distinct."""
    unfit = r"[^\w.\-/ ]|\.(?=\.)|(?<!\w)/|/(?!\w)"
    return re.sub(unfit, lambda found: f"_{ord(found[0]):x}_", text)[:240]
