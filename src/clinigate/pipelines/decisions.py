"""The decision file: a verdict and what it rests on. It is kept in git, and names no patient."""

import json
import os
from pathlib import Path
from typing import Any

from clinigate.errors import InputError
from clinigate.pipelines.locks import Locks, pointer_of
from clinigate.pipelines.project import Model, Project
from clinigate.registry.client import Registry
from clinigate.registry.journal import FORMAT_VERSION, Decision, Journal
from clinigate.settings import Settings, parse
from clinigate.storage import file_digest, value_digest, write_json

_SCORING_CODE = Path("build/engine/evaluation.json")


class Record(Settings):
    format_version: int = FORMAT_VERSION
    model: str
    decision: Decision
    locked: dict[str, str | None]  # what dvc.lock held for the bundle and the predictions
    synthetic: bool
    attempts: int
    patients: int
    metric: str
    estimate: str
    rules: list[dict[str, Any]]
    markdown: list[str]

    @property
    def objections(self) -> list[str]:
        unmet = (rule for rule in self.rules if rule["verdict"] in ("fail", "insufficient"))
        return [f"{rule['rule']}: {rule['verdict']}. {rule['reason']}" for rule in unmet]

    def write(self, path: Path) -> None:
        values = self.model_dump(mode="json")
        write_json(path, values | {"digest": value_digest(values)})


def read_record(model: Model) -> Record:
    name = model.decision.relative_to(model.root).as_posix()
    try:
        values = dict(json.loads(model.decision.read_bytes()))
    except FileNotFoundError as error:
        raise InputError(f"{name} is missing") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not a decision file") from error
    if (found := values.get("format_version")) != FORMAT_VERSION:
        raise InputError(f"{name} has format {found}, and this release reads {FORMAT_VERSION}")
    if values.pop("digest", None) != value_digest(values) or values["model"] != model.name:
        raise InputError(f"{name} was edited after it was written")
    return parse(Record, values, source=name)


def in_experiment() -> bool:
    return "DVC_EXP_BASELINE_REV" in os.environ


def registry_of(project: Project) -> Registry:
    """`dvc exp run --temp` works in a copy that it then deletes; DVC_ROOT is the real project."""
    return Registry(Path(os.environ["DVC_ROOT"]).resolve() if in_experiment() else project.root)


def locked(model: Model, locks: Locks) -> dict[str, str | None]:
    return {"bundle": locks.md5(model.bundle), "predictions": locks.md5(model.predictions)}


def setting(model: Model, locks: Locks) -> str:
    """A hash of all that a verdict depends on besides the models, from files that are in git."""
    scoring = locks.fingerprints[_SCORING_CODE]
    return value_digest([file_digest(model.policy), locks.md5(model.dataset.manifest), scoring])


def watched(model: Model, registry: Registry) -> dict[str, str]:
    """The files that the guard can see for itself, when the registry lies in the project."""
    if registry.database is None or registry.database.parent != model.root:
        return {}
    dataset = model.dataset
    files = [model.policy, dataset.contract, dataset.manifest]
    files.append(pointer_of(model.root / dataset.entry.path))
    return {
        file.relative_to(model.root).as_posix(): file_digest(file)
        for file in files
        if file.is_file() and file.is_relative_to(model.root)
    }


def standing(
    model: Model, version: int, journal: Journal, locks: Locks, registry: Registry
) -> Decision | None:
    """The registry's decision on a version, unless gating it again could give another."""
    judged = journal.judgement(version)
    if (
        judged is None
        or version not in journal.versions
        or journal.staleness(version)
        or judged.decision.setting != setting(model, locks)
        or not watched(model, registry).items() <= judged.watched.items()
    ):
        return None
    return judged.decision
