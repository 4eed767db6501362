"""Drafting a contract from a look at the data."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clinigate.data_contracts.check import check
from clinigate.data_contracts.contract import Contract
from clinigate.data_contracts.images import find_files
from clinigate.data_contracts.layout import infer_contract, root_of
from clinigate.data_contracts.result import CheckResult
from clinigate.data_contracts.rows import SUBSETS
from clinigate.data_contracts.scan import user_cache
from clinigate.data_contracts.split_settings import SplitSettings
from clinigate.data_contracts.tables import header
from clinigate.errors import InputError

_CLINICS_TO_HOLD_OUT = 4  # with fewer, a split by clinic has too little on one side
_INVITATION = "# These files have errors. Correct them, or uncomment the lines below."


@dataclass(frozen=True)
class Draft:
    text: str  # the contract, as YAML
    target: str
    split: SplitSettings
    result: CheckResult  # of checking the data against `text`
    unknown: list[str]  # what only the user can settle


def draft_contract(
    path: Path,
    task: str,
    *,
    accept_exclusions: bool = False,
    label: str | None = None,
    patient: str | None = None,
    clinic: str | None = None,
) -> Draft:
    """`label` (or an annotation's name), `patient` and `clinic` override what is inferred."""
    inferred = infer_contract(path, find_files(root_of(path)))
    settings = inferred.model_dump(by_alias=True, exclude_defaults=True)
    columns = settings.setdefault("columns", {})
    for role, name in (("patient_id", patient), ("clinic", clinic)):
        if name:
            columns.pop(header(name), None)
            columns[role] = {"from": header(name)}
    if label and task == "classification":
        label = next(
            (n for n, c in columns.items() if c.get("from") == header(label)), header(label)
        )
        columns.setdefault(label, {})["type"] = "label"

    def checked() -> CheckResult:
        return check(path, Contract.model_validate(settings), user_cache())

    result = checked()
    target = _target(path, result, task, label and header(label))
    others = [name for name in result.contract.label_columns if name != target]
    settings["columns"] = {name: entry for name, entry in columns.items() if name not in others}
    for name, source in settings.setdefault("annotations", {}).items():
        source |= {} if name == target else {"partial": True}
    unknown = list(_unknown(result, target, others))
    _pin_down(settings, checked(), target)
    result = checked()
    exclusions = list(_exclusions(result))
    if accept_exclusions and exclusions:
        settings["exclude"] = exclusions
        result = checked()
    text = "\n".join([*_lines(settings, unknown), *_block(exclusions, accept_exclusions), ""])
    return Draft(text, target, _split(result, target), result, unknown)


def accept_exclusions(text: str) -> str:
    """A drafted contract, perhaps edited since, with its exclusions uncommented."""
    block = rf"^(?:{re.escape(_INVITATION)}\n)?(# exclude:.*(?:\n#  .*)*)"
    return re.sub(block, lambda found: re.sub("(?m)^# ", "", found[1]), text, flags=re.MULTILINE)


def _exclusions(result: CheckResult) -> Iterator[dict[str, Any]]:
    for finding in result.findings:
        faults = [f for f in finding.faults if f.image or f.code == "missing-image"]
        if faults and finding.severity == "error":
            files = sorted({str(fault.image or fault.file) for fault in faults})
            yield {"reason": finding.kind.problem, "files": files}


def _target(path: Path, result: CheckResult, task: str, named: str | None) -> str:
    manifest = result.manifest
    if task == "classification":
        names = [named] if named else result.contract.label_columns
        names = [name for name in names if len(manifest.labels.get(name, ())) > 1]
        wanted = "class folders, or a table with a label column of two classes or more"
    else:
        kinds = ["mask", "instances"] if task == "segmentation" else ["boxes", "instances", "mask"]
        names = [n for kind in kinds for n, a in manifest.annotations.items() if a.kind == kind]
        names = [name for name in names if named in (None, name)]
        wanted = "masks named as their images are, or COCO, VOC, LabelMe, YOLO or CVAT files"
        wanted += " with outlines" if task == "segmentation" else ""
    if not names:
        raise InputError(
            f"{path} has nothing{f' called {named!r}' if named else ''} to train {task} on. "
            f"It needs {wanted}; choose among several with --label. "
            f"Found: {'; '.join(result.layout())}. Columns: {', '.join(manifest.table.columns)}."
        )
    return max(names, key=lambda name: manifest.table[name].count())


def _pin_down(settings: dict[str, Any], result: CheckResult, target: str) -> None:
    """Expect of later data what holds now."""
    manifest, columns = result.manifest, settings["columns"]
    table, classes = manifest.usable(target).table, list(manifest.classes(target))
    settings["rows"] = {"min": max(1, len(table) // 2)}
    if target in manifest.annotations:
        source = settings["annotations"][target]
        source["classes"] = classes
        if source["format"] == "masks" and len(classes) > 1:
            source["map"] = {name: name for name in classes}
    else:
        columns[target] = {k: v for k, v in columns[target].items() if k == "from"}
        columns[target] |= {"values": classes} | (
            {"positive": classes[1]} if len(classes) == 2 else {}
        )
    if "age" in table and table["age"].notna().any():
        columns["age"] = columns.get("age", {}) | {"min": 0, "max": 120}
    if "split" in table and not (table["split"] == "test").any():
        held = {name: "test" for name, subset in SUBSETS.items() if subset == "validation"}
        columns["split"] = columns.get("split", {}) | {"map": held}


def _split(result: CheckResult, target: str) -> SplitSettings:
    table = result.manifest.usable(target).table
    many = "clinic" in table and table["clinic"].nunique() >= _CLINICS_TO_HOLD_OUT
    return SplitSettings(
        by="clinic" if many and "split" not in table else "patient",
        stratify=None if target in result.manifest.annotations else target,
    )


def _unknown(result: CheckResult, target: str, others: list[str]) -> Iterator[str]:
    table, classes = result.manifest.table, result.manifest.classes(target)
    if table["patient_id"].isna().all():
        yield (
            "There are no patient ids. Copies of a photo stay on one side of the split, but two "
            "different photos of one person may not, so scores on new patients cannot be promised."
        )
    if "clinic" not in table or table["clinic"].nunique() < _CLINICS_TO_HOLD_OUT:
        yield "No clinic is held out, so the scores say nothing of a new clinic."
    if "split" in table:
        yield "The data's own split is kept. If it has no test set, its validation set becomes one."
    if target not in result.manifest.annotations and len(classes) == 2:
        yield f"{classes[1]!r} is taken as the positive class. If it is not, change `positive`."
    if others := others + [name for name in result.manifest.annotations if name != target]:
        yield f"The target is {target}. It could also be: {', '.join(others)}."


def _lines(settings: dict[str, Any], unknown: list[str]) -> Iterator[str]:
    yield "# Drafted from the data. Paths are relative to the dataset."
    yield from (f"# Check: {line}" for line in unknown)
    for key, comment in (
        ("table", ""),
        ("folders", "  # the column that each level of folders gives; _ skips a level"),
        ("rows", "  # half of today's, to notice a partial copy"),
    ):
        yield from [f"{key}: {_flow(settings[key])}{comment}"] if settings.get(key) else []
    for key in ("annotations", "columns"):
        entries = [f"  {_flow(n)}: {_flow(entry)}" for n, entry in settings[key].items() if entry]
        yield from [f"{key}:", *entries] if entries or key == "columns" else []
    yield "  # sharpness: {min: 0.05}  # also measured: width, height, brightness"


def _block(exclusions: list[dict[str, Any]], accepted: bool) -> list[str]:
    lines = ["exclude:"]
    for exclusion in exclusions:
        lines += [f"  - reason: {_flow(exclusion['reason'])}", "    files:"]
        lines += [f"      - {_flow(file)}" for file in exclusion["files"]]
    lines = lines if accepted else [_INVITATION, *(f"# {line}" for line in lines)]
    return ["", *lines] if exclusions else []


def _flow(value: Any) -> str:
    """One line of YAML. Text is quoted unless it can only be read as text."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    plain = isinstance(value, str) and re.fullmatch(
        r"(?!(?i:true|false|null)$)[^\W\d_][\w./-]*", value
    )
    return value if plain else json.dumps(value, ensure_ascii=False)
