"""The last stage: register, gate and promote. With nothing new, it reads a few small files."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from clinigate.errors import ClinigateError, InputError, RefusedError, ServiceError
from clinigate.evaluation.policy import Policy
from clinigate.pipelines import decisions, receipts
from clinigate.pipelines.decisions import Record
from clinigate.pipelines.locks import Locks
from clinigate.pipelines.project import Model, Project
from clinigate.pipelines.promotion import promote_when_judged
from clinigate.pipelines.verdicts import Outcome, print_outcomes
from clinigate.registry.client import Registry
from clinigate.registry.journal import AUTOMATIC, Journal, Moved


def release(project: Project, models: Sequence[Model]) -> None:
    """A verdict is recorded, whatever it is. A model's error is raised once the others are done."""
    registry, locks = decisions.registry_of(project), Locks(project)
    outcomes, errors = [], []
    for model in models:
        try:
            outcomes.append(_release(model, registry, locks))
        except ServiceError:
            raise
        except ClinigateError as error:
            errors.append(error)
            outcomes.append(Outcome(model.name, "error", notes=[str(error)]))
    print_outcomes(outcomes)
    if errors:
        raise errors[0]


def _release(model: Model, registry: Registry, locks: Locks) -> Outcome:
    if fault := receipts.fault(model, locks):
        raise InputError(fault)
    judge = partial(_current_record, model, registry, locks)
    record = judge()
    version, journal = record.decision.version, registry.journal(model.name)
    passed = record.decision.verdict == "pass"
    hold = journal.alias_fault() or (_hold(model, journal, version) if passed else None)
    if passed and not hold and version != journal.champion:
        move = Moved(kind="promoted", version=version, reason="it passed the gate", via=AUTOMATIC)
        try:
            promote_when_judged(registry, model.name, move, judge)
        except RefusedError as refusal:
            hold = str(refusal)
        record, journal = judge(), registry.journal(model.name)
    notes = [*record.objections, *filter(None, [hold])]
    return Outcome(model.name, record.decision.verdict, record, journal, notes)


def _current_record(model: Model, registry: Registry, locks: Locks) -> Record:
    with suppress(InputError):
        record = decisions.read_record(model)
        version, journal = record.decision.version, registry.journal(model.name)
        if (
            record.locked == decisions.locked(model, locks)
            and all(record.locked.values())
            and record.decision == decisions.standing(model, version, journal, locks, registry)
            and (model.report.exists() or decisions.in_experiment())
        ):
            return record
    from clinigate.pipelines.judging import Trial

    return Trial(model, registry, locks).judge_workspace()


def _hold(model: Model, journal: Journal, version: int) -> str | None:
    """Why a version that has passed is left for a person to promote."""
    command = f"`clinigate promote {model.name} {version}`"
    if version == journal.champion:
        return None
    if decisions.in_experiment():
        return "It is an experiment. To promote it: `dvc exp apply`, then `dvc repro`."
    if version in journal.reigned:
        return f"It was champion before, and only {command} brings it back."
    if Policy.read(model.policy).promote == "manual":
        return f"It waits for a person: {command}, or the alias `champion` in `clinigate ui`."
    return None
