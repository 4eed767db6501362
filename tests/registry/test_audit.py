import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from clinigate.errors import InputError, RefusedError
from clinigate.registry.audit import audit
from tests.projects import run
from tests.registry.shelf import NAME


def execute(shelf, statement):
    with closing(sqlite3.connect(shelf.registry.database)) as connection, connection:
        assert connection.execute(statement).rowcount


def test_ordinary_use_of_a_copied_project_is_clean(shelf, client):
    shelf.move(3)
    shelf.move(1, "rolled back", "slow")
    shelf.move(2, "overridden", "urgent")
    client.delete_model_version(NAME, "3")
    assert audit(shelf.registry, NAME) == []
    assert client.get_model_version(NAME, "1").source.startswith(shelf.registry.root.as_uri())


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("UPDATE registered_model_aliases SET version = 2 WHERE alias = 'champion'", "was moved"),
        ("DELETE FROM registered_model_aliases WHERE alias = 'champion'", "names no version"),
        ("UPDATE registered_model_aliases SET version = 2 WHERE alias = 'challenger'", "newest"),
        ("UPDATE registered_model_tags SET value = replace(value, 'fail', 'pass')", "entry 6"),
        ("DELETE FROM registered_model_tags WHERE key LIKE '%02'", "has not been gated"),
        ("UPDATE registered_model_tags SET value = 'x' WHERE key LIKE '%02'", "cannot be read"),
        ("DELETE FROM model_versions WHERE version = 2", "deleted behind"),
        ("UPDATE model_versions SET version = 9 WHERE version = 2", "added behind"),
        ("UPDATE model_versions SET storage_location = storage_location || '2'", "Version 1"),
    ],
)  # fmt: skip
def test_a_write_to_the_database_is_found(shelf, statement, fault):
    execute(shelf, statement)
    assert fault in " ".join(audit(shelf.registry, NAME))


def test_changed_weights_are_found(shelf):
    with shelf.registry.stored(shelf.journal, 1) as model:
        (model / "data/bundle/w.safetensors").write_text("other")
    (fault,) = audit(shelf.registry, NAME)
    assert fault.startswith(f"Version 1 of {NAME} cannot be loaded: its weights")


def test_a_moved_alias_is_not_served_and_a_rollback_restores_it(shelf):
    execute(shelf, "UPDATE registered_model_aliases SET version = 2 WHERE alias = 'champion'")
    with pytest.raises(RefusedError, match=f"clinigate rollback {NAME} 1"):
        shelf.journal.resolve("champion")
    shelf.move(1, "rolled back", "someone edited the database")
    assert audit(shelf.registry, NAME) == []


def test_a_newer_format_asks_for_an_upgrade(shelf):
    execute(
        shelf, """UPDATE registered_model_tags SET value = replace(value, 'n":1,"by', 'n":2,"by')"""
    )
    with pytest.raises(InputError, match="Upgrade clinigate"):
        shelf.registry.journal(NAME)


def test_a_bundle_opens_without_mlflow_unless_it_was_altered(shelf):
    code = (
        "import sys, pathlib; from clinigate.registry.client import Registry;"
        f"r = Registry(pathlib.Path.cwd()); print(r.bundle(r.journal('{NAME}'), 1).path);"
        "assert 'mlflow' not in sys.modules"
    )
    folder = Path(run(shelf.registry.root, sys.executable, "-c", code).strip())
    assert folder.is_relative_to(shelf.registry.root)
    (folder / "w.safetensors").write_text("other")
    with pytest.raises(RefusedError, match="its weights are missing or changed"):
        shelf.registry.bundle(shelf.journal, 1)
