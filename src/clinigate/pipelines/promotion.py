"""Changing the champion by hand, and opening a registered version."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from clinigate.errors import InputError, RefusedError, ServiceError
from clinigate.pipelines import decisions, receipts
from clinigate.pipelines.locks import Locks
from clinigate.pipelines.project import Model, Project
from clinigate.registry.client import Registry
from clinigate.registry.journal import CHALLENGER, CHAMPION, Journal, Moved
from clinigate.settings import parse

if TYPE_CHECKING:
    from clinigate.models.bundle import Bundle

_MOST_TRIES = 20


def split_reference(reference: str) -> tuple[str, str | None]:
    """`NAME`, `NAME@ALIAS` or `NAME/VERSION`."""
    name, *rest = re.split("[@/]", reference.removeprefix("models:/"), maxsplit=1)
    return name, rest[0] if rest else None


def registered(names: list[str] | None) -> tuple[Registry, list[str]]:
    """The project's registry, and the models asked for, or else all."""
    project = Project.find()
    registry = Registry(project.root)
    registry.refuse_absent()
    return registry, [_journal(project, registry, name).name for name in names or project.models]


def _journal(project: Project, registry: Registry, name: str) -> Journal:
    """Also of a model that params.yaml no longer has."""
    journal = registry.journal(name)
    if not journal.entries:
        project.model(name)  # a mistyped name gets the list of models
    return journal


def open_version(project: Project, reference: str) -> tuple[str, "Bundle"]:
    """`NAME/VERSION` and its bundle, checked against its hashes; by default the champion's."""
    name, version = split_reference(reference)
    registry = Registry(project.root)
    journal = _journal(project, registry, name)
    number = journal.resolve(version or CHAMPION)
    return f"{name}/{number}", registry.bundle(journal, number)


def promote(
    project: Project, name: str, version: str | None, reason: str, *, override: bool
) -> str:
    model, registry = project.model(name), Registry(project.root)
    journal = registry.journal(name)
    number = journal.resolve(version or CHALLENGER)
    if number == journal.champion == journal.aliases.get(CHAMPION):
        return f"Version {number} is already the champion of {name}."
    if override:
        registry.move(name, _by_hand("overridden", number, reason, "promote"))
        return f"Version {number} is the champion of {name}, by an override that is on record."
    locks = Locks(project)
    if locks.md5(model.dataset.manifest) and (changes := locks.changes(model.dataset.manifest)):
        raise RefusedError(f"The test data is stale: {'; '.join(changes)}. Run `dvc repro`.")
    if fault := receipts.fault(model.dataset, locks):
        raise RefusedError(fault)
    move = _by_hand("promoted", number, reason, "promote")
    promote_when_judged(registry, name, move, lambda: _gate_again(model, number, registry, locks))
    return f"Version {number} is the champion of {name}."


def rollback(project: Project, name: str, version: str | None, reason: str) -> str:
    registry = Registry(project.root)
    journal = _journal(project, registry, name)
    if version is None and len(journal.line) < 2:
        raise InputError(f"{name} has no earlier champion to go back to.")
    number = journal.resolve(version) if version else journal.line[-2]
    registry.move(name, _by_hand("rolled back", number, reason, "rollback"))
    return f"Version {number} is the champion of {name}."


def promote_when_judged(
    registry: Registry, name: str, move: Moved, judge: Callable[[], object]
) -> None:
    """Promote, and judge again whenever another process has changed the standard in between."""
    for _ in range(_MOST_TRIES):
        known = len(registry.journal(name).entries)
        judge()
        try:
            return registry.move(name, move)
        except RefusedError:
            if len(registry.journal(name).entries) == known:
                raise
    raise ServiceError(f"Others keep changing {name} in the registry. Try again.")


def _gate_again(model: Model, version: int, registry: Registry, locks: Locks) -> None:
    journal = registry.journal(model.name)
    if decisions.standing(model, version, journal, locks, registry):
        return
    from clinigate.pipelines.judging import Trial

    trial = Trial(model, registry, locks)
    in_workspace = trial.workspace_bundle() == journal.versions[version].bundle
    record = trial.judge_workspace() if in_workspace else trial.judge_stored(version)
    if record.objections:
        verdict = f"Gated again, version {version} of {model.name} is '{record.decision.verdict}':"
        raise RefusedError("\n  ".join([verdict, *record.objections]))


def _by_hand(kind: str, version: int, reason: str, command: str) -> Moved:
    if kind != "promoted" and not reason.strip():
        raise InputError("Say why, for the history: --reason TEXT.")
    values = {"kind": kind, "version": version, "reason": reason, "via": f"clinigate {command}"}
    return parse(Moved, values, source="The request")
