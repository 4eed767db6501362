"""Measuring files in parallel. Results are kept by content hash, so each is decoded once."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

import cv2
import PIL
from platformdirs import user_cache_path

from clinigate.data_contracts.images import MAX_BYTES
from clinigate.errors import InputError
from clinigate.storage import file_digest, value_digest
from clinigate.threads import ahead

Facts = dict[str, Any]
T = TypeVar("T")
R = TypeVar("R")

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, sha256 TEXT);
    CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, facts TEXT, features BLOB);
    CREATE TEMP TABLE pictures (key TEXT PRIMARY KEY, picture BLOB);
"""


class Measured(NamedTuple):
    facts: Any  # JSON
    features: bytes = b""
    picture: bytes = b""  # held only while the scanner is open: no photo stays in the cache


class Scanner:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def scan(
        self, root: Path, names: list[str], measure: Callable[[Path], Measured]
    ) -> dict[str, Facts]:
        """Each file's `sha256` and `key`, and its measures or else its `error`."""
        digests = self._digests(root, names)
        keys = {name: f"{measure.__name__}:{digest}" for name, digest in digests.items()}
        results = {key: self.facts(key) for key in keys.values()}
        new = {key: name for name, key in keys.items() if results[key] is None}

        def attempt(name: str) -> Measured:
            try:
                return measure(root / name)
            except InputError as error:
                return Measured({"error": str(error).removeprefix(f"{root / name} ")})

        for batch in in_parallel(attempt, new.values()):
            results |= {keys[name]: result.facts for name, result in batch}
            self.store({keys[name]: each for name, each in batch if "error" not in each.facts})
        return {
            name: {"sha256": digests[name], "key": key, **(results[key] or {})}
            for name, key in keys.items()
        }

    def facts(self, key: str) -> Any:
        return json.loads(self._value("SELECT facts FROM results WHERE key = ?", key) or "null")

    def features(self, key: str) -> bytes:
        return self._value("SELECT features FROM results WHERE key = ?", key)

    def picture(self, key: str) -> bytes | None:
        return self._value("SELECT picture FROM pictures WHERE key = ?", key)

    def store(self, results: dict[str, Measured]) -> None:
        kept = [(key, json.dumps(each.facts), each.features) for key, each in results.items()]
        held = [(key, each.picture) for key, each in results.items() if each.picture]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", kept)
            self._database.executemany("INSERT OR REPLACE INTO pictures VALUES (?, ?)", held)

    def _value(self, query: str, *arguments: object) -> Any:
        row = self._database.execute(query, arguments).fetchone()
        return row[0] if row else None

    def _digests(self, root: Path, names: list[str]) -> dict[str, str]:
        """Hash the files whose size, times or inode have changed."""
        base = os.fsencode(root.resolve()) + b"/"
        digests, stamps = {}, {}
        for name in names:
            path = base + os.fsencode(name)
            try:
                status = os.stat(path)  # noqa: PTH116 (a Path for each file doubles the time)
            except OSError:
                status = None
            if not status or status.st_size > MAX_BYTES or not os.access(path, os.R_OK):
                digests[name] = value_digest(name)  # the decoder will say what is wrong
                continue
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
            query = "SELECT sha256 FROM files WHERE path = ? AND stamp = ?"
            if known := self._value(query, path, stamp):
                digests[name] = known
            else:
                stamps[name] = path, stamp
        for batch in in_parallel(lambda name: file_digest(root / name), stamps):
            digests |= dict(batch)
            with self._database:
                rows = [(*stamps[name], digest) for name, digest in batch]
                self._database.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", rows)
        return {name: digests[name] for name in names}


def user_cache() -> Path:
    return Path(os.environ.get("CLINIGATE_CACHE") or user_cache_path("clinigate"))


@contextmanager
def scanning(folder: Path | None) -> Iterator[Scanner]:
    """A scanner that keeps its results in `folder`, or only while it is open."""
    with TemporaryDirectory() as scratch:
        folder = folder or Path(scratch)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = folder / f"scan-{_version()}.sqlite"
        with closing(sqlite3.connect(file, timeout=60)) as database:
            try:
                database.executescript(_SCHEMA)
            except sqlite3.DatabaseError as error:
                raise InputError(f"The cache {file} cannot be used: {error}. Delete it.") from error
            yield Scanner(database)


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> Iterator[list[tuple[T, R]]]:
    """Items with their results, a batch at a time."""
    done = ahead(lambda item: (item, work(item)), items, most=32)
    while batch := list(islice(done, 256)):
        yield batch


@cache
def _version() -> str:
    """Changes with the code and libraries that make the results."""
    modules = ("images", "masks", "measures", "fingerprints", "copies")
    code = [file_digest(Path(__file__).with_name(f"{name}.py")) for name in modules]
    return value_digest([code, cv2.__version__, PIL.__version__])[:12]
