"""What each output was really made from. `dvc commit` rewrites dvc.lock and runs no stage."""

from contextlib import suppress
from pathlib import Path

from clinigate.errors import InputError
from clinigate.pipelines import decisions
from clinigate.pipelines.locks import Locks
from clinigate.pipelines.project import Dataset, Model
from clinigate.storage import file_digest, folder_digest, value_digest, write_text


def write(made: Dataset | Model, locks: Locks) -> None:
    if (made.root / ".dvc").is_dir():
        write_text(_folder(made) / _inputs(made, locks), "")


def check(made: Dataset | Model, model: Model, locks: Locks) -> None:
    """What another machine made has no receipt here, or has `model`'s decision to speak for it."""
    key = "dataset_inputs" if isinstance(made, Dataset) else "model_inputs"
    with suppress(InputError):
        if decisions.read_record(model).locked.get(key) == decisions.locked(model, locks)[key]:
            return
    folder, output = _folder(made), _output(made)
    differs = folder.is_dir() and not (folder / _inputs(made, locks)).exists()
    if differs and not locks.changes(output):
        raise InputError(
            f"dvc.lock calls {output.relative_to(made.root).as_posix()} up to date, as it does "
            "after `dvc commit`, but here it was made from other data or settings. "
            "Run `dvc repro --force`."
        )


def _output(made: Dataset | Model) -> Path:
    return made.manifest if isinstance(made, Dataset) else made.bundle


def _folder(made: Dataset | Model) -> Path:
    return made.root / ".clinigate" / "receipts" / made.name / _digest(_output(made))


def _inputs(made: Dataset | Model, locks: Locks) -> str:
    if isinstance(made, Dataset):
        files = [locks.today(made.root / made.entry.path), _digest(made.contract)]
        code = "data_contracts.json"
    else:
        upstream = locks.project.models.get(made.entry.upstream)
        files = [_digest(made.dataset.manifest), locks.md5(upstream.bundle) if upstream else None]
        code = f"models/{made.name}.json"
    entry = made.entry.model_dump(mode="json")
    return value_digest([entry, files, locks.fingerprints[Path("build/engine", code)]])


def _digest(path: Path) -> str:
    return folder_digest(path) if path.is_dir() else file_digest(path)
