"""What a stage really ran on, as one of its outputs. `dvc commit` rewrites dvc.lock, but not this.

dvc.lock holds each receipt's hash, so a checkout without the outputs can check it too.
"""

from collections.abc import Callable
from pathlib import Path

from clinigate.pipelines.locks import Locks, text_md5
from clinigate.pipelines.project import Dataset, Model
from clinigate.storage import value_digest, write_text


def write(made: Dataset | Model, locks: Locks) -> None:
    write_text(_file(made), _text(made, locks.md5_now))


def fault(made: Dataset | Model, locks: Locks) -> str | None:
    """A stage behind `made` that dvc.lock calls up to date, and that ran on other inputs."""
    file = _file(made)
    listed = {made.root / name: md5 for name, md5 in locks.dependencies(file).items()}
    expected = text_md5(_text(made, listed.get))
    if locks.md5(file) not in (None, expected) and not locks.changes(file):
        return (
            f"The stage {file.name} ran on other data or settings than dvc.lock says, as after "
            "`dvc commit`. Run `dvc repro --force`."
        )
    if isinstance(made, Dataset):
        return None
    upstream = locks.project.chain(made)[1:2]
    return fault(made.dataset, locks) or next((fault(each, locks) for each in upstream), None)


def _file(made: Dataset | Model) -> Path:
    stage = "prepare" if isinstance(made, Dataset) else "train"
    return made.root / "build" / "receipts" / f"{stage}@{made.name}"


def _text(made: Dataset | Model, md5_of: Callable[[Path], str | None]) -> str:
    if isinstance(made, Dataset):
        inputs = [made.entry.path, made.contract, Path("build/engine/data_contracts.json")]
    else:
        upstream = made.bundle.with_name(made.entry.upstream)
        inputs = [made.dataset.manifest, upstream, Path(f"build/engine/models/{made.name}.json")]
    hashes = [md5_of(made.root / path) for path in inputs]
    return value_digest([made.entry.model_dump(mode="json"), hashes])
