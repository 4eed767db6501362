"""Checking a dataset against its contract, in one pass that changes no file of it."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from clinigate.data_contracts.annotations import Attached, Dataset, attach
from clinigate.data_contracts.cohort import cohort_faults, groups
from clinigate.data_contracts.contract import Contract
from clinigate.data_contracts.duplicates import copy_groups
from clinigate.data_contracts.findings import KINDS, UNUSABLE, Fault, Finding
from clinigate.data_contracts.images import find_files
from clinigate.data_contracts.layout import infer_contract, root_of
from clinigate.data_contracts.manifest import Manifest, matching
from clinigate.data_contracts.measures import measure_photo, outlying
from clinigate.data_contracts.names import Finder, tidy
from clinigate.data_contracts.result import CheckResult
from clinigate.data_contracts.rows import MEASURED, photo_files, read_rows
from clinigate.data_contracts.scan import Facts, scanning
from clinigate.data_contracts.suite import suite_faults
from clinigate.data_contracts.values import order_classes, spelling_key
from clinigate.errors import InputError

_MOST_CLASSES = 100


def check(path: Path, contract: Contract | None = None, cache: Path | None = None) -> CheckResult:
    """Check a folder, table or annotation file. Without a contract, its layout is inferred."""
    root = root_of(path)
    files = find_files(root)
    contract = contract or infer_contract(path, files)
    pictures = photo_files(contract, files)
    table, faults = read_rows(root, contract, pictures)
    if table.index.empty:
        raise InputError(f"{path} holds no images.")
    with scanning(cache) as scanner:
        absent = {fault.image for fault in faults if fault.code == "missing-image"}
        scanned = scanner.scan(root, [i for i in table.index if i not in absent], measure_photo)
        photos = {image: facts for image, facts in scanned.items() if "error" not in facts}
        faults += [
            Fault("unreadable-image", facts["error"], image)
            for image, facts in scanned.items()
            if image not in photos
        ]
        table = table.join(_measured(scanned, table.index))
        dataset = Dataset(root, contract, files, Finder({*pictures, *scanned}), table, photos)
        attached = {name: attach(name, dataset, scanner) for name in contract.annotations}
        copies = copy_groups(root, photos, scanner)
    for each in attached.values():
        table = table.assign(**{str(name): column for name, column in each.columns.items()})
        faults += each.faults
    table["group"] = groups(table, copies)
    table["excluded"], faults = _excluded(table, contract, attached, faults)
    table = table.drop(columns="_row", errors="ignore")
    used = table[table["excluded"].isna()]
    faults += [*cohort_faults(used, copies, contract), *_odd_images(used, photos)]
    faults += suite_faults(used, contract)
    findings = _findings(faults, contract)
    manifest = Manifest(
        root=root,
        table=table,
        annotations={name: each.annotation for name, each in attached.items()},
        synthetic=contract.synthetic,
        notes=tuple(_notes(findings)),
        labels=_labels(used.drop(columns=list(attached)), contract),
    )
    return CheckResult(manifest, findings, copies, contract)


def _measured(scanned: dict[str, Facts], images: pd.Index) -> pd.DataFrame:
    table = pd.DataFrame(list(scanned.values()), list(scanned), list(MEASURED)).reindex(images)
    types = {"sha256": "str", "width": int, "height": int, "brightness": float, "sharpness": float}
    return table.fillna({"width": 0, "height": 0}).astype(types).fillna({"sha256": ""})


def _excluded(
    table: pd.DataFrame, contract: Contract, attached: dict[str, Attached], faults: list[Fault]
) -> tuple[pd.Series, list[Fault]]:
    """Each row's reason for being left out, and the faults that the contract does not exclude."""
    owners = {file: image for each in attached.values() for file, image in each.files.items()}
    known = {*table.index, *(fault.place for fault in faults)}
    reasons: dict[str | None, str] = {}
    unused = []
    for exclusion in contract.exclude:
        names = [owners.get(tidy(file), tidy(file)) for file in exclusion.files]
        unused += [Fault("unused-exclusion", file=name) for name in names if name not in known]
        if exclusion.where:
            names = list(table.index[matching(table, exclusion.where)])
            unused += [] if names else [Fault("unused-exclusion", str(exclusion.where))]
        reasons = dict.fromkeys(names, exclusion.reason) | reasons
    left = [fault for fault in faults if (fault.image or fault.file) not in reasons]
    reasons |= {f.image: KINDS[f.code].problem for f in left if f.code in UNUSABLE}
    return pd.Series([reasons.get(i) for i in table.index], table.index, "str"), left + unused


def _odd_images(table: pd.DataFrame, photos: dict[str, Facts]) -> Iterator[Fault]:
    blank = [image for image in table.index if photos[image]["contrast"] < 0.002]
    yield from (Fault("odd-image", "blank", image) for image in blank)
    table = table.drop(index=blank).assign(size=lambda rows: rows[["width", "height"]].min(axis=1))
    kinds = table["modality"].fillna("") if "modality" in table else [""] * len(table)
    for _, rows in table.groupby(pd.Series(kinds, table.index)):
        for measure, factor in (("brightness", 3), ("sharpness", 3), ("size", 4)):
            odd = outlying(rows[measure], factor=factor)
            odd = odd if measure == "brightness" else odd[odd < 1]
            if len(odd) <= max(2, 0.05 * len(rows)):  # more are another kind of image, not slips
                for image, times in odd.items():
                    yield Fault(
                        "odd-image", f"{measure} is {times:.2g} times the usual", str(image)
                    )


def _findings(faults: list[Fault], contract: Contract) -> list[Finding]:
    """One finding for each kind of fault and each waiver, errors first."""
    waivers = [(waiver, set(map(tidy, waiver.files))) for waiver in contract.waive]
    grouped = defaultdict(list)
    for fault in dict.fromkeys(faults):
        reasons = (
            waiver.reason
            for waiver, files in waivers
            if waiver.finding == fault.code and (not files or files & {fault.image, fault.file})
        )
        grouped[fault.code, next(reasons, None)].append(fault)
    findings = [Finding(code, tuple(found), reason) for (code, reason), found in grouped.items()]
    return sorted(findings, key=lambda f: (f.severity, bool(f.waived), list(KINDS).index(f.code)))


def _notes(findings: list[Finding]) -> Iterator[str]:
    """For the model card, so they name no file or patient."""
    for finding in findings:
        count = f" ({len(finding.files)} files)" if finding.files else ""
        if finding.waived:
            yield f"{finding.kind.problem}{count}. {finding.advice}"
        elif finding.code == "pre-label":
            yield f"{finding.kind.problem}{count}."
        elif finding.code in ("no-patient-ids", "label-given-away"):
            yield finding.message


def _labels(table: pd.DataFrame, contract: Contract) -> dict[str, tuple[str, ...]]:
    labels = {}
    for name in table.select_dtypes("str").columns.difference(["patient_id", "group", *MEASURED]):
        found, column = table[name].dropna().unique(), contract.columns.get(name)
        positive = column.positive if column else None
        if positive and len(found) and spelling_key(positive) not in map(spelling_key, found):
            classes = ", ".join(sorted(found))
            raise InputError(
                f"The contract's positive {name}, {positive!r}, is none of: {classes}."
            )
        if 0 < len(found) <= _MOST_CLASSES or name in contract.label_columns:
            labels[name] = order_classes(found, positive)
    return labels
