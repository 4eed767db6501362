"""Check a dataset against its contract, then split it."""

from dataclasses import replace

from clinigate.console import out
from clinigate.data_contracts.check import check
from clinigate.data_contracts.contract import Contract
from clinigate.data_contracts.findings import some
from clinigate.data_contracts.scan import user_cache
from clinigate.data_contracts.splits import split
from clinigate.errors import InputError, RefusedError
from clinigate.pipelines.project import Dataset
from clinigate.settings import load
from clinigate.storage import write_text


def prepare(dataset: Dataset, *, split_before: bool) -> None:
    if split_before and not dataset.ledger.exists():
        ledger = dataset.ledger.relative_to(dataset.root).as_posix()
        raise InputError(
            f"{ledger}, the record of who is in the test set, is missing. A new split would test "
            f"on patients that models have trained on. Restore it with `dvc checkout {ledger}` "
            f"or `dvc pull {ledger}`."
        )
    result = check(
        dataset.root / dataset.entry.path, load(Contract, dataset.contract), user_cache()
    )
    write_text(dataset.findings_page, result.html())
    result.print()
    if not result.passed:
        raise RefusedError(
            f"{dataset.name} breaks its contract, so nothing is trained on it. Correct the files, "
            f"or exclude them in {dataset.contract}. Pictures: {dataset.findings_page}"
        )

    manifest = split(result.manifest, dataset.entry.split, dataset.ledger)
    replace(manifest, root=dataset.entry.path).save(dataset.manifest)
    sizes = manifest.table["subset"].value_counts()
    out.print(
        f"Split by {dataset.entry.split.by}, in images: "
        + ", ".join(f"{sizes.get(name, 0)} {name}" for name in ("train", "validation", "test"))
    )
    for note in manifest.notes[len(result.manifest.notes) :]:
        out.print(note, style="yellow")
    reasons = manifest.table["excluded"][result.manifest.table["excluded"].isna()]
    for reason, images in reasons.groupby(reasons).groups.items():
        out.print(f"{reason}: {some(list(images))}.", style="yellow")
