"""MLflow's SQL registry, made to keep each managed model's journal and to obey its rules.

The UI, REST and clients all end up here. A change locks the model's row, checks the journal, and
writes the entry and the alias in one transaction. Other people's models pass straight through.
"""

import getpass
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

from mlflow.entities.model_registry import RegisteredModelTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.model_registry.dbmodels.models import SqlRegisteredModel, SqlRegisteredModelTag
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore
from mlflow.store.model_registry.sqlalchemy_workspace_store import WorkspaceAwareSqlAlchemyStore
from mlflow.utils.time import get_current_time_millis

from clinigate.registry import embedded, seal
from clinigate.registry.journal import (
    CHALLENGER,
    CHAMPION,
    ENTRY_TAG,
    MANAGED_TAG,
    REFUSAL,
    REQUEST_TAG,
    RESERVED,
    Deleted,
    Entry,
    Event,
    Journal,
    Judged,
    Moved,
    Registered,
    Request,
)
from clinigate.storage import file_digest

_transaction: ContextVar[Any] = ContextVar("transaction", default=None)


class GuardedStore(SqlAlchemyStore):
    def __init__(self, db_uri: str, read_db_uri: str | None = None) -> None:
        super().__init__(db_uri, read_db_uri)
        new_session: Any = self.ManagedSessionMaker
        # MLflow's own methods join the transaction that `_locked` has opened.
        self.ManagedSessionMaker = lambda read_only=True: (
            nullcontext(_transaction.get()) if _transaction.get() else new_session(read_only)
        )
        file = Path(self.engine.url.database or "")
        self._database = file.resolve() if self.db_type == "sqlite" and file.is_file() else None
        if self._database:
            embedded.follow_move(self._database)

    def create_registered_model(self, name: str, tags: Any = None, *args: Any, **more: Any) -> Any:
        for key in {tag.key for tag in tags or []} - {MANAGED_TAG}:
            _protect_tag(key)
        return super().create_registered_model(name, tags, *args, **more)

    def rename_registered_model(self, name: str, new_name: str) -> Any:
        if self._manages(name):
            _refuse(f"{name} takes its name from params.yaml.")
        return super().rename_registered_model(name, new_name)

    def delete_registered_model(self, name: str) -> None:
        if self._manages(name) and self._journal(name).champion:
            _refuse(f"deleting {name} would delete its champion and its history.")
        super().delete_registered_model(name)

    def set_registered_model_tag(self, name: str, tag: Any) -> None:
        if tag.key != REQUEST_TAG or not self._manages(name):
            _protect_tag(tag.key)
            super().set_registered_model_tag(name, tag)
            return
        request = _request(tag.value)
        if isinstance(request.event, Judged):
            self._record_judgement(name, request.event, request.by)
        elif isinstance(request.event, Moved):
            self._move(name, request.event, request.by)
        else:
            _protect_tag(tag.key)

    def delete_registered_model_tag(self, name: str, key: str) -> None:
        _protect_tag(key)
        super().delete_registered_model_tag(name, key)

    def create_model_version(
        self, name: str, source: str, run_id: Any = None, tags: Any = None, *args: Any, **more: Any
    ) -> Any:
        copied = re.fullmatch(r"models:/([^/]+)/(\d+)", source)
        origin = self._journal(copied[1]) if copied and self._manages(copied[1]) else None
        if copied and origin and int(copied[2]) != origin.champion:
            _refuse(f"only the champion of {origin.name} can be copied to another model.")
        if not self._manages(name):
            return super().create_model_version(name, source, run_id, tags, *args, **more)
        request = next((_request(tag.value) for tag in tags or [] if tag.key == REQUEST_TAG), None)
        if request is None or not isinstance(request.event, Registered):
            _refuse(f"versions of {name} come from `dvc repro`, which gates them.")
        tags = [tag for tag in tags if tag.key != REQUEST_TAG]
        with self._locked(name) as journal:
            version = journal.version_of(request.event.bundle)
            if version is None:
                created = super().create_model_version(name, source, run_id, tags, *args, **more)
                version = int(created.version)
                self._append(
                    journal, request.event.model_copy(update={"version": version}), request.by
                )
                super().set_registered_model_alias(name, CHALLENGER, version)
        return self.get_model_version(name, version)

    def delete_model_version(self, name: str, version: Any) -> None:
        if not self._manages(name):
            super().delete_model_version(name, version)
            return
        with self._locked(name) as journal:
            version = self.get_model_version(name, version).version
            if version == journal.champion:
                _refuse(f"version {version} is the champion of {name}. Replace it first.")
            if version in journal.line and not self._alteration(journal, version):
                _refuse(f"new versions of {name} are held to this former champion's standard.")
            super().delete_model_version(name, version)
            self._append(journal, Deleted(version=version))
            if journal.versions:
                super().set_registered_model_alias(name, CHALLENGER, max(journal.versions))

    def transition_model_version_stage(self, name: str, *args: Any, **more: Any) -> Any:
        if self._manages(name):
            _refuse(f"{name} has no stages. Set the alias `{CHAMPION}`, which the gate checks.")
        return super().transition_model_version_stage(name, *args, **more)

    def set_registered_model_alias(self, name: str, alias: str, version: Any) -> None:
        if alias == CHAMPION and self._manages(name):
            via = "MLflow UI or REST" if _http_request() else "MLflow client"
            number = self.get_model_version(name, version).version
            self._move(name, Moved(kind="promoted", version=number, reason="", via=via))
            return
        if str(alias).lower() in (CHAMPION, CHALLENGER) and self._manages(name):
            _refuse(f"`{CHAMPION}` is spelled so, and `{CHALLENGER}` is always the newest version.")
        super().set_registered_model_alias(name, alias, version)

    def delete_registered_model_alias(self, name: str, alias: str) -> None:
        kept = alias in (CHAMPION, CHALLENGER) and self._manages(name)
        if kept and (alias == CHALLENGER or self._journal(name).champion):
            _refuse(f"{name} keeps its `{alias}`. To withdraw a champion: `clinigate rollback`.")
        super().delete_registered_model_alias(name, alias)

    def get_model_version_download_uri(self, name: str, version: Any) -> str:
        if not self._manages(name):
            return super().get_model_version_download_uri(name, version)
        location = self._location(name, version)
        registered = self._journal(name).versions.get(int(version))
        if registered is None:
            _refuse(f"version {version} of {name} was not registered by clinigate.")
        try:
            seal.check_small_files(_artifact_store(location), registered)
        except seal.AlteredError as error:
            _refuse(f"version {version} of {name} cannot be loaded: {error}.")
        return location

    def _record_judgement(self, name: str, judged: Judged, by: str) -> None:
        version = judged.decision.version
        with self._locked(name) as journal:
            if journal.version_of(judged.decision.bundle) != version:
                _refuse(f"version {version} of {name} is not the bundle that was judged.")
            if not judged.experiment or journal.judgement(version) is None:
                # The UI shows a version's run, and a run's params can be written only once.
                self._get_sql_model_version(_transaction.get(), name, version).run_id = judged.run
            self._append(journal, judged, by)

    def _move(self, name: str, move: Moved, by: str | None = None) -> None:
        # The files are read before the lock is taken, since that may take long.
        before = self._journal(name)
        fault = before.refusal(move) or self._alteration(before, move.version)
        with self._locked(name) as journal:
            replaced = journal.aliases.get(CHAMPION)
            if move.version == journal.champion == replaced:
                return
            if fault := journal.refusal(move) or fault or self._edited_file(journal, move):
                _refuse(f"version {move.version} of {name} cannot be champion: {fault}.")
            evidence = max(journal.judgements(move.version), default=None)
            filled = move.model_copy(update={"replaced": replaced, "evidence": evidence})
            self._append(journal, filled, by)
            super().set_registered_model_alias(name, CHAMPION, move.version)

    def _alteration(self, journal: Journal, version: int) -> str | None:
        store = _artifact_store(self._location(journal.name, version))
        try:
            seal.check_all_files(store, journal.versions[version])
        except seal.AlteredError as error:
            return str(error)
        return None

    def _edited_file(self, journal: Journal, move: Moved) -> str | None:
        """An embedded registry lies in the project, and sees an edit before a run reports it."""
        judged = journal.judgement(move.version)
        if move.kind != "promoted" or judged is None or self._database is None:
            return None
        for name, digest in judged.watched.items():
            file = self._database.parent / name
            if file.is_file() and file_digest(file) != digest:
                return f"{name} has changed since it was gated. {journal.gate_again(move.version)}"
        return None

    def _location(self, name: str, version: Any) -> str:
        location = super().get_model_version_download_uri(name, version)
        return embedded.relocated(self._database, location) if self._database else location

    def _manages(self, name: str) -> bool:
        with self.ManagedSessionMaker() as session:
            tags = self._get_query(session, SqlRegisteredModelTag)
            return tags.filter_by(name=name, key=MANAGED_TAG).first() is not None

    def _journal(self, name: str) -> Journal:
        with self.ManagedSessionMaker() as session:
            model = self._get_registered_model(session, name)
            tags = {tag.key: tag.value for tag in model.registered_model_tags}
            aliases = {alias.alias: alias.version for alias in model.registered_model_aliases}
        return Journal.from_tags(name, tags, aliases)

    @contextmanager
    def _locked(self, name: str) -> Iterator[Journal]:
        with self.ManagedSessionMaker(read_only=False) as session:
            # An update takes the row's lock in PostgreSQL, and the file's in SQLite.
            row = self._get_query(session, SqlRegisteredModel).filter_by(name=name)
            row.update({"last_updated_time": get_current_time_millis()})
            token = _transaction.set(session)
            try:
                yield self._journal(name)
            finally:
                _transaction.reset(token)

    def _append(self, journal: Journal, event: Event, by: str | None = None) -> None:
        last = journal.entries[-1] if journal.entries else None
        http = _http_request()
        local_user = "anonymous" if http and not self._database else getpass.getuser()
        entry = Entry(
            number=last.number + 1 if last else 1,
            at=datetime.now(UTC).isoformat(timespec="seconds"),
            by=getattr(http, "mlflow_authenticated_user", None) or by or local_user,
            previous=last.digest if last else None,
            event=event,
        )
        tag = RegisteredModelTag(f"{ENTRY_TAG}{entry.number:08}", entry.model_dump_json())
        super().set_registered_model_tag(journal.name, tag)
        journal.add(entry)


class GuardedWorkspaceStore(GuardedStore, WorkspaceAwareSqlAlchemyStore):
    pass


def _refuse(reason: str) -> NoReturn:
    raise MlflowException.invalid_parameter_value(REFUSAL + reason)


def _protect_tag(key: str) -> None:
    if str(key).startswith(RESERVED):
        _refuse("these tags hold the model's history, and cannot be edited.")


def _request(text: str) -> Request:
    try:
        return Request.model_validate_json(text)
    except ValueError:
        _refuse("the request cannot be read. Server and client need the same release of clinigate.")


def _http_request() -> Any:
    """Inside a server, the request's values, where MLflow notes who has signed in."""
    flask = sys.modules.get("flask")
    return flask.g if flask and flask.has_request_context() else None


def _artifact_store(location: str) -> Any:
    if not location.startswith("mlflow-artifacts:") or not _http_request():
        return get_artifact_repository(location)
    # The server that proxies these files reads them at their destination.
    from mlflow.server import handlers

    path = handlers._get_proxied_run_artifact_destination_path(location)
    root = handlers._get_artifact_repo_mlflow_artifacts().artifact_uri.rstrip("/")
    return get_artifact_repository(
        f"{root}/{handlers._get_workspace_scoped_repo_path_if_enabled(path)}"
    )
