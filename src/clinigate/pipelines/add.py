"""Bring a user's data into a project, and draft its contract, model entry and policy."""

import io
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from clinigate.console import out
from clinigate.data_contracts.draft import Draft, accept_exclusions, draft_contract
from clinigate.data_contracts.images import find_files
from clinigate.data_contracts.layout import root_of
from clinigate.data_contracts.splits import split
from clinigate.errors import InputError
from clinigate.evaluation.draft import draft_policy
from clinigate.models.entry import NAME_PATTERN, NO_UPSTREAM, Task
from clinigate.pipelines.init import dvc
from clinigate.pipelines.project import PARAMS, Project
from clinigate.storage import write_text

_RECIPES = {
    "classification": "models/classifier.py",
    "segmentation": "models/segmenter.py",
    "detection": "models/detector.py",
}


def add(
    project: Project, name: str, path: Path, task: Task, *, accept: bool, **columns: str | None
) -> None:
    """`columns` are `label`, `patient` and `clinic`, where the user names them."""
    if accept and name in project.datasets:
        _accept_later(project.datasets[name].contract)
        return
    contract, policy = Path("data_contracts", f"{name}.yaml"), Path("evaluation", f"{name}.yaml")
    _check_name(project, name, [contract, policy])
    source = root_of(path).resolve()
    if project.root.is_relative_to(source):
        raise InputError(f"{source} holds the project itself. Put the data in a folder of its own.")

    draft = draft_contract(path, task, accept_exclusions=accept, **columns)
    with tempfile.TemporaryDirectory() as scratch:
        trial = split(draft.result.manifest, draft.split, Path(scratch, "ledger.csv"))
    policy_text = draft_policy(task, trial, draft.target)
    data = _track(project, name, source)
    write_text(project.root / contract, draft.text)
    write_text(project.root / policy, policy_text)
    _enter(project, name, task, data, draft)

    draft.result.print()
    for line in draft.unknown:
        out.print(f"Check: {line}", style="yellow")
    out.print(f"\nDVC tracks {data}. Drafted {contract}, {policy} and `{name}` in {PARAMS}.")
    if draft.result.passed:
        out.print("Next: read the drafts, then run `dvc repro`.")
    elif accept_exclusions(draft.text) != draft.text:
        out.print(
            f"Next: correct the faulty files in {data}, or leave them out by running this command "
            "again with --accept-exclusions. Then run `dvc repro`."
        )
    else:
        out.print(f"Next: settle the errors above in {data} or {contract}, then run `dvc repro`.")


def _accept_later(contract: Path) -> None:
    before = contract.read_text(encoding="utf-8")
    after = accept_exclusions(before)
    write_text(contract, after)
    done = "Accepted the drafted" if after != before else "There are no drafted"
    out.print(f"{done} exclusions in {contract}. Next: run `dvc repro`.")


def _check_name(project: Project, name: str, drafts: list[Path]) -> None:
    if not re.fullmatch(NAME_PATTERN, name) or name == NO_UPSTREAM:
        raise InputError(
            f"{name!r} cannot be a name. Start with a letter, and use up to 64 letters, digits, "
            "`_` and `-`."
        )
    taken = {other.lower() for other in (*project.datasets, *project.models)}
    if name.lower() in taken or any((project.root / draft).exists() for draft in drafts):
        raise InputError(
            f"The project already has something called {name}. Choose another name. To add images "
            "to a dataset, copy them into its folder and run `dvc repro`."
        )


def _track(project: Project, name: str, source: Path) -> Path:
    """Data outside the project is copied in, so that the original is never touched."""
    data = source if source.is_relative_to(project.root) else project.root / "data" / name
    if data != source:
        if data.exists():
            raise InputError(f"{data} already exists. Choose another name, or add that folder.")
        data.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=data.parent) as scratch:
            for file in find_files(source):
                copy = Path(scratch, name, file)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / file, copy)
            Path(scratch, name).rename(data)
    relative = data.relative_to(project.root)
    dvc(project.root, "add", "--quiet", "--", str(relative))
    return relative


def _enter(project: Project, name: str, task: Task, data: Path, draft: Draft) -> None:
    """Add to params.yaml, keeping the user's comments and order."""
    split_settings = draft.split.model_dump(include={"by", "test", "validation"})
    entries: dict[str, Any] = {
        "datasets": {
            "path": data.as_posix(),
            "split": split_settings | draft.split.model_dump(exclude_defaults=True),
        },
        "models": {
            "dataset": name,
            "task": task,
            "target": draft.target,
            "recipe": _RECIPES[task],
            "upstream": NO_UPSTREAM,
            "evidence": "test",
            "seed": 0,
            "hyper": {},
        },
    }
    yaml, file = YAML(), project.root / PARAMS
    yaml.preserve_quotes, yaml.width = True, 100
    params = yaml.load(file) or {}
    for section, entry in entries.items():
        if params.get(section):
            params[section][name] = entry
        else:
            params[section] = {name: entry}
    text = io.StringIO()
    yaml.dump(params, text)
    write_text(file, text.getvalue())
