"""Verdicts for CI, from the files in git: is each model's evidence fresh, and does it pass?"""

from collections.abc import Iterator, Sequence
from typing import Any

from clinigate.errors import InputError
from clinigate.pipelines import decisions, receipts
from clinigate.pipelines.decisions import Record
from clinigate.pipelines.locks import Locks
from clinigate.pipelines.project import PARAMS, Model, Project
from clinigate.pipelines.verdicts import HEAD, Outcome, remarks
from clinigate.registry.client import Registry
from clinigate.registry.journal import FORMAT_VERSION, Journal
from clinigate.storage import file_digest


def gate(project: Project, names: Sequence[str]) -> list[Outcome]:
    """By default the root pipeline's models, and those of the studies that have been run."""
    locks, registry = Locks(project), Registry(project.root)
    registry.refuse_absent()
    models = [project.model(name) for name in names] or [
        model
        for model in project.models.values()
        if model in project.models_of(PARAMS) or locks.md5(model.bundle) or model.decision.exists()
    ]
    if not models:
        raise InputError("The project has no model to gate. Add one with `clinigate add`.")
    return [_outcome(model, locks, registry.journal(model.name)) for model in models]


def markdown(outcomes: Sequence[Outcome]) -> str:
    from clinigate.evaluation.text import escape_markdown

    rows = [HEAD, ["---"] * len(HEAD), *(map(escape_markdown, each.cells()) for each in outcomes)]
    lines = [f"## Gate: {'pass' if passed(outcomes) else 'not passed'}", ""]
    lines += [f"| {' | '.join(cells)} |" for cells in rows]
    lines += ["", *(f"- {escape_markdown(line)}" for line in remarks(outcomes))]
    for outcome in outcomes:
        if (record := outcome.record) and outcome.verdict == record.decision.verdict:
            heading = f"{outcome.model}: attempt {record.attempts} on this test set"
            lines += ["", f"<details><summary>{heading}</summary>", "", *record.markdown]
            lines += ["", "</details>"]
    return "\n".join(lines) + "\n"


def to_dict(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    models = {
        each.model: {
            "verdict": each.verdict,
            "notes": each.notes,
            "registry_checked": each.journal is not None,
            "record": each.record and each.record.model_dump(exclude={"markdown"}),
        }
        for each in outcomes
    }
    return {"format_version": FORMAT_VERSION, "passed": passed(outcomes), "models": models}


def passed(outcomes: Sequence[Outcome]) -> bool:
    return all(outcome.verdict == "pass" for outcome in outcomes)


def _outcome(model: Model, locks: Locks, journal: Journal) -> Outcome:
    try:
        record = decisions.read_record(model)
    except InputError as error:
        return Outcome(model.name, "missing", notes=[f"{error}. Run `dvc repro`, and commit."])
    asked = journal if journal.entries else None
    if fault := journal.alias_fault():
        return Outcome(model.name, "error", record, asked, [fault])
    if fault := receipts.fault(model, locks):
        return Outcome(model.name, "stale", record, asked, [fault])
    changes = [*_changes(model, record, locks), *(_rivalry(record, journal) if asked else [])]
    if changes:
        note = f"{'; '.join(changes)}. Run `dvc repro`, and commit."
        return Outcome(model.name, "stale", record, asked, [note])
    notes = record.objections
    if asked is None:
        notes.append("No registry holds it here, so the champion was not checked.")
    elif journal.version_of(record.decision.bundle) in journal.reigned - set(journal.line):
        notes.append("This version was withdrawn by a rollback.")
    return Outcome(model.name, record.decision.verdict, record, asked, notes)


def _changes(model: Model, record: Record, locks: Locks) -> Iterator[str]:
    yield from locks.changes(model.bundle)
    if record.locked != decisions.locked(model, locks):
        yield "dvc.lock names another bundle or other predictions than those judged"
    elif not model.policy.is_file() or file_digest(model.policy) != record.decision.policy:
        yield f"{model.policy.relative_to(model.root).as_posix()} has changed"
    elif decisions.setting(model, locks) != record.decision.setting:
        yield "the manifest, or the scoring code or its libraries, have changed"


def _rivalry(record: Record, journal: Journal) -> Iterator[str]:
    """Bundles are compared, since two registries may number the same ones differently."""
    ours = record.decision
    version = journal.version_of(ours.bundle)
    rivals = journal.rivals(version)
    if version is None and ours.bundle in journal.deleted.values():
        yield "its version was deleted from the registry"
    elif (journal.versions[rivals[0]].bundle if rivals else None) != ours.champion:
        yield "the champion has changed since it was gated"
    elif version and (judged := journal.judgement(version)):
        theirs = judged.decision
        if theirs.setting == ours.setting and theirs.verdict != ours.verdict:
            yield f"the registry's verdict is '{theirs.verdict}'"
