"""A version's stored files, checked against the hashes that the journal holds."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from clinigate.errors import InputError, RefusedError
from clinigate.registry.journal import Registered
from clinigate.storage import file_digest

if TYPE_CHECKING:
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

    from clinigate.models.bundle import Bundle

BUNDLE_FOLDER = "data/bundle"


class AlteredError(RefusedError):
    """A version's files are not those that were registered."""


def seal(model: Path) -> dict[str, str]:
    files = (path for path in sorted(model.rglob("*")) if path.is_file())
    return {
        path.relative_to(model).as_posix(): file_digest(path)
        for path in files
        if path.suffix != ".safetensors"
    }


def check_small_files(store: "ArtifactRepository", registered: Registered) -> None:
    """Enough before a load, which checks the weights against the bundle's own hashes."""
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name.rpartition("/")[0] for name in registered.files}
        stored = {file.path for folder in folders for file in store.list_artifacts(folder or None)}
        for name in stored & set(registered.files):
            store.download_artifacts(name, scratch)
        _compare(Path(scratch), registered)


def checked_bundle(model: Path, registered: Registered) -> "Bundle":
    from clinigate.models.bundle import Bundle

    _compare(model, registered)
    try:
        return Bundle.open(model / BUNDLE_FOLDER)
    except InputError as error:
        raise AlteredError("its weights are missing or changed since it was registered") from error


@contextmanager
def local_copy(store: "ArtifactRepository") -> Iterator[Path]:
    from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

    if isinstance(store, LocalArtifactRepository):
        yield Path(store.artifact_dir)
        return
    with tempfile.TemporaryDirectory() as scratch:
        if store.list_artifacts():
            store.download_artifacts("", scratch)
        yield Path(scratch)


def check_all_files(store: "ArtifactRepository", registered: Registered) -> None:
    with local_copy(store) as model:
        checked_bundle(model, registered)


def _compare(model: Path, registered: Registered) -> None:
    for name, digest in registered.files.items():
        if not (model / name).is_file() or file_digest(model / name) != digest:
            raise AlteredError(f"its file {name} is missing or changed since it was registered")
