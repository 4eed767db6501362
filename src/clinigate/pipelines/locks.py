"""What the dvc.lock files say was run, and whether today's checkout would run the same."""

import hashlib
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from clinigate.errors import InputError
from clinigate.pipelines import engine
from clinigate.pipelines.project import Project
from clinigate.settings import read_yaml


class Locks:
    """Needs neither the data nor any stage's outputs. Data that is here is hashed afresh."""

    def __init__(self, project: Project) -> None:
        self.project = project
        files = [params.with_name("dvc.lock") for params in project.params]
        locks = [read_yaml(file) or {} for file in files if file.is_file()]
        stages = [stage for lock in locks for stage in lock.get("stages", {}).values()]
        self._made = {
            project.root / out["path"]: (out.get("md5"), stage)
            for stage in stages
            for out in stage.get("outs", [])
        }
        self._hash_once = cache(self._hash)  # several models share one dataset

    @cached_property
    def fingerprints(self) -> dict[Path, Any]:
        return engine.fingerprints(self.project)

    def md5(self, output: Path) -> str | None:
        return self._made[output][0] if output in self._made else None

    def md5_now(self, path: Path) -> str | None:
        """None for what is not here, and for a folder in a copy of the project without DVC."""
        hashable = path.is_file() or (path.is_dir() and (self.project.root / ".dvc").is_dir())
        return self._hash_once(path) if hashable else None

    def dependencies(self, output: Path) -> dict[Path, str | None]:
        """The hashes that dvc.lock gives for what `output` was made from, by path as listed."""
        listed = self._made[output][1].get("deps", []) if output in self._made else []
        return {Path(each["path"]): each.get("md5") for each in listed}

    def verify(self, output: Path) -> None:
        """Refuse an output that is missing, or is not the one that its stage wrote."""
        if not output.exists():
            raise InputError(f"{self._name(output)} is missing. Run `dvc pull` or `dvc repro`.")
        if self.md5(output) and self.md5(output) != self._hash(output):
            raise InputError(f"{self._name(output)} is not what dvc.lock records. Run `dvc repro`.")

    def changes(self, output: Path) -> list[str]:
        """The inputs that changed since `output` was made, at its stage or any before."""
        return list(dict.fromkeys(self._changes(output)))

    def _changes(self, output: Path) -> Iterator[str]:
        if output not in self._made:
            yield f"dvc.lock has no {self._name(output)}"
            return
        stage = self._made[output][1]
        for file, values in stage.get("params", {}).items():
            today = read_yaml(self.project.root / file)
            for key, value in values.items():
                if _lookup(today, key) != value:
                    yield f"{key} in {file} has changed"
        for name, md5 in self.dependencies(output).items():
            path = self.project.root / name
            if name in self.fingerprints:
                if text_md5(engine.text(self.fingerprints[name])) != md5:
                    yield f"the code, recipe or libraries behind {name.as_posix()} have changed"
                continue
            if self._today(path) != md5 or _pointed(path) not in (None, md5):
                yield f"{name.as_posix()} has changed"
            if path in self._made:
                yield from self._changes(path)

    def _today(self, path: Path) -> str | None:
        return self.md5(path) if path in self._made else self.md5_now(path) or _pointed(path)

    def _hash(self, path: Path) -> str:
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "md5").hexdigest()
        # A folder's hash depends on .dvcignore, so DVC computes it.
        from dvc.repo import Repo
        from dvc_data.hashfile.build import build

        with Repo(str(self.project.root), uninitialized=True) as repo:
            cache, ignore = repo.cache.local, repo.dvcignore
            return build(cache, str(path), repo.fs, "md5", ignore=ignore, dry_run=True)[2].oid

    def _name(self, path: Path) -> str:
        return path.relative_to(self.project.root).as_posix()


def pointer_of(data: Path) -> Path:
    """The file that `dvc add` leaves in git."""
    return data.with_name(f"{data.name}.dvc")


def text_md5(text: str) -> str:
    """What dvc.lock would hold for a file of this text."""
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def _pointed(data: Path) -> str | None:
    pointer = pointer_of(data)
    return read_yaml(pointer)["outs"][0].get("md5") if pointer.is_file() else None


def _lookup(values: Any, dotted_key: str) -> Any:
    for key in dotted_key.split("."):
        values = values.get(key) if isinstance(values, dict) else None
    return values
