"""The registry as one SQLite file, with its artifacts in a folder beside it."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from clinigate.storage import replacing

DATABASE = "mlflow.db"
_ARTIFACTS = "mlartifacts/clinigate"
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def uri(database: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database)).render_as_string()


def artifacts(database: Path) -> Path:
    return database.parent / _ARTIFACTS


def create(database: Path) -> None:
    """Make the tables. MLflow's own first use survives neither a race nor an interruption."""
    from filelock import FileLock
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    artifacts(database).mkdir(parents=True, exist_ok=True)
    with FileLock(artifacts(database) / ".lock"):
        if _is_made(database):
            return
        with replacing(database) as scratch:
            SqlAlchemyStore(uri(scratch), artifacts(database).as_uri()).engine.dispose()


def read(database: Path, name: str) -> tuple[dict[str, str], dict[str, int]]:
    """A model's tags and aliases, without the seconds that importing MLflow takes."""
    if not _is_made(database):
        return {}, {}
    with closing(_connect(database)) as connection:
        connection.execute("BEGIN")  # both reads see the same moment
        tags = "SELECT key, value FROM registered_model_tags WHERE name = ?"
        aliases = "SELECT alias, version FROM registered_model_aliases WHERE name = ?"
        return dict(connection.execute(tags, [name])), dict(connection.execute(aliases, [name]))


def model_folder(database: Path, name: str, version: int) -> Path | None:
    """Where a version's files should lie, also without MLflow."""
    query = (
        "SELECT storage_location FROM model_versions "
        "WHERE name = ? AND version = ? AND current_stage != 'Deleted_Internal'"
    )
    with closing(_connect(database)) as connection:
        (location,) = connection.execute(query, [name, version]).fetchone() or [None]
    return Path(url2pathname(urlsplit(relocated(database, location)).path)) if location else None


def relocated(database: Path, location: str) -> str:
    """Where an artifact lies now. MLflow stores absolute paths, and projects get moved."""
    _, marker, below = location.rpartition(f"/{_ARTIFACTS}/")
    if marker and location.startswith("file:") and artifacts(database).is_dir():
        return f"{artifacts(database).as_uri()}/{below}"
    return location


def follow_move(database: Path) -> None:
    """Store today's paths, for the UI and for environments that lack clinigate."""
    if not os.access(database, os.W_OK):
        return
    with closing(_connect(database)) as connection, connection:
        roots = connection.execute("SELECT artifact_location FROM experiments").fetchall()
        if all(relocated(database, root) == root for (root,) in roots if root):
            return
        connection.create_function("relocated", 1, lambda old: old and relocated(database, old))
        for table, column in _LOCATIONS:
            connection.execute(f"UPDATE {table} SET {column} = relocated({column})")


def _is_made(database: Path) -> bool:
    return database.is_file() and database.stat().st_size > 0


def _connect(database: Path) -> sqlite3.Connection:
    return sqlite3.connect(database, timeout=60)
