"""A project's registry. MLflow is imported only to write, or to reach a server."""

import getpass
import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from clinigate.errors import InputError, RefusedError, ServiceError
from clinigate.registry import embedded, seal
from clinigate.registry.journal import (
    FORMAT_VERSION,
    MANAGED_TAG,
    REFUSAL,
    REQUEST_TAG,
    Event,
    Journal,
    Judged,
    Moved,
    Registered,
    Request,
)

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from clinigate.models.bundle import Bundle
    from clinigate.registry.runs import Training

_ABOUT = (
    "Managed by clinigate. Only a version with a current pass can take the alias `champion`, "
    "and `clinigate history` lists every change."
)
_CLIENT_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # MLflow's seven take four minutes to give up
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # the address may hold a password
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}


@dataclass(frozen=True)
class Display:
    """What MLflow's UI shows of a judgement."""

    facts: Mapping[str, Any]
    numbers: Mapping[str, float]
    description: str
    tags: Mapping[str, str]  # for reading only: the guard trusts none
    report: str


class Registry:
    def __init__(self, root: Path) -> None:
        for variable, value in _CLIENT_DEFAULTS.items():
            os.environ.setdefault(variable, value)
        self.root = root
        self.cache = root / ".clinigate"
        self._uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{embedded.DATABASE}"
        scheme, _, file = self._uri.partition(":///")
        self.database = (root / unquote(file)).resolve() if scheme == "sqlite" else None
        if not self.database and not scheme.startswith(("http://", "https://", "postgresql")):
            raise InputError(
                "MLFLOW_TRACKING_URI must name an MLflow server, SQLite or PostgreSQL."
            )
        self._fresh_runs: dict[tuple[str, int], str] = {}

    @property
    def address(self) -> str:
        """Where the registry is, without credentials."""
        parts = urlsplit(self._uri)
        return str(self.database or f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}")

    def refuse_absent(self) -> None:
        """A mistyped path must not pass for a registry that holds nothing."""
        if os.environ.get("MLFLOW_TRACKING_URI") and self.database and not self.database.is_file():
            raise InputError(f"MLFLOW_TRACKING_URI names {self.database}, which does not exist.")

    def journal(self, name: str) -> Journal:
        tags, aliases = self._read(name)
        if aliases and MANAGED_TAG not in tags:
            raise InputError(_foreign(name, self.address))
        return Journal.from_tags(name, tags, aliases)

    def register(self, name: str, model: Path, bundle: str, training: "Training") -> int:
        """A new version from a packaged model, or the one that already holds its bundle."""
        with self._session() as client:
            from clinigate.registry import runs

            self._adopt(name)
            run = runs.start(client, self._experiment(name), training)
            client.log_artifacts(run, str(model), "model")
            request = _request(Registered(bundle=bundle, files=seal.seal(model)))
            source = f"{client.get_run(run).info.artifact_uri}/model"
            version = client.create_model_version(name, source, run, {REQUEST_TAG: request})
            if version.run_id != run:  # another process was quicker
                client.delete_run(run)
            else:
                self._fresh_runs[name, int(version.version)] = run
        return int(version.version)

    def record(self, name: str, judged: Judged, display: Display) -> None:
        """Keep a judgement, with a run of its own."""
        number = judged.decision.version
        with self._session() as client:
            from clinigate.registry import runs

            run = self._fresh_runs.pop((name, number), None)
            if run is None:
                earlier = str(client.get_model_version(name, str(number)).run_id)
                run = runs.start(client, self._experiment(name), runs.training_of(client, earlier))
            client.set_tag(run, "mlflow.runName", f"{name} v{number}")
            client.log_text(run, display.report, "report.html")
            client.log_dict(run, judged.decision.model_dump(), "decision.json")
            runs.finish(client, run, display.facts, display.numbers)
            if not judged.experiment or self.journal(name).judgement(number) is None:
                client.update_model_version(name, str(number), display.description)
                for key, value in display.tags.items():
                    client.set_model_version_tag(name, str(number), key, value)
            request = _request(judged.model_copy(update={"run": run}))
            client.set_registered_model_tag(name, REQUEST_TAG, request)

    def move(self, name: str, move: Moved) -> None:
        """Ask the guard to change the champion. It raises `RefusedError` if the rules say no."""
        with self._session() as client:
            client.set_registered_model_tag(name, REQUEST_TAG, _request(move))

    def bundle(self, journal: Journal, version: int) -> "Bundle":
        """A version's bundle, checked against its hashes. A remote one is downloaded once."""
        registered = journal.versions[version]
        copy = self.cache / "models" / registered.bundle
        own = self.database and embedded.model_folder(self.database, journal.name, version)
        for folder in filter(None, (own, copy)):
            with suppress(seal.AlteredError):
                return seal.checked_bundle(folder, registered)
        with self.stored(journal, version) as model:
            shutil.copytree(model, copy, dirs_exist_ok=True)
        return seal.checked_bundle(copy, registered)

    @contextmanager
    def stored(self, journal: Journal, version: int) -> Iterator[Path]:
        """The version's model folder as it is stored now, checked; or `RefusedError`."""
        with self._session() as client:
            from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

            location = client.get_model_version_download_uri(journal.name, str(version))
            with seal.local_copy(get_artifact_repository(location, client.tracking_uri)) as model:
                try:
                    seal.checked_bundle(model, journal.versions[version])
                except seal.AlteredError as error:
                    raise RefusedError(
                        f"Version {version} of {journal.name} cannot be loaded: {error}. Restore "
                        "its files, or delete it in MLflow; a champion must first be replaced, by "
                        "`clinigate promote --override`."
                    ) from error
                yield model

    def stored_versions(self, name: str) -> set[int]:
        """The versions that MLflow has, whatever the journal says."""
        with self._session() as client:
            return {int(found.version) for found in client.search_model_versions(f"name='{name}'")}

    def _read(self, name: str) -> tuple[dict[str, str], dict[str, int]]:
        if self.database:
            try:
                return embedded.read(self.database, name)
            except sqlite3.Error as error:
                raise ServiceError(f"The registry at {self.address} failed: {error}.") from error
        with self._session() as client, _ignoring("RESOURCE_DOES_NOT_EXIST"):
            model = client.get_registered_model(name)
            return model.tags, {alias: int(version) for alias, version in model.aliases.items()}
        return {}, {}

    def _adopt(self, name: str) -> None:
        """Make the registered model, and see that the guard watches over it."""
        with _ignoring("RESOURCE_ALREADY_EXISTS"):
            self._client.create_registered_model(name, {MANAGED_TAG: str(FORMAT_VERSION)}, _ABOUT)
        if MANAGED_TAG not in self._read(name)[0]:
            raise InputError(_foreign(name, self.address))
        with suppress(RefusedError), self._session() as client:
            client.set_registered_model_tag(name, MANAGED_TAG, str(FORMAT_VERSION))
            raise ServiceError(
                f"The registry at {self.address} runs without the guard, so anyone could set a "
                "champion. Install clinigate where the MLflow server runs, and restart it."
            )

    def _experiment(self, name: str) -> str:
        title = f"clinigate/{name}"
        location = (embedded.artifacts(self.database) / name).as_uri() if self.database else None
        with _ignoring("RESOURCE_ALREADY_EXISTS"):
            return self._client.create_experiment(title, location)
        experiment = self._client.get_experiment_by_name(title)
        if experiment.lifecycle_stage != "active":
            self._client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    @cached_property
    def _client(self) -> "MlflowClient":
        from mlflow import MlflowClient

        if not self.database:
            return MlflowClient(self._uri, self._uri)
        embedded.create(self.database)
        embedded.follow_move(self.database)
        return MlflowClient(embedded.uri(self.database), embedded.uri(self.database))

    @contextmanager
    def _session(self) -> Iterator["MlflowClient"]:
        """MLflow's client, with its errors made ours and cleared of passwords."""
        from mlflow.exceptions import MlflowException
        from requests import RequestException
        from sqlalchemy.exc import SQLAlchemyError

        try:
            yield self._client
        except (MlflowException, RequestException, SQLAlchemyError) as error:
            text = str(error)
            if password := urlsplit(self._uri).password:
                text = text.replace(password, "***").replace(unquote(password), "***")
            if REFUSAL in text:
                reason = text.partition(REFUSAL)[2]
                raise RefusedError(reason[:1].upper() + reason[1:]) from None
            raise ServiceError(f"The registry at {self.address} failed: {text}") from None


def _request(event: Event) -> str:
    return Request(by=getpass.getuser(), event=event).model_dump_json()


def _foreign(name: str, address: str) -> str:
    return (
        f"The registry at {address} has a model called {name} that clinigate does not manage. "
        "Rename one of the two."
    )


@contextmanager
def _ignoring(error_code: str) -> Iterator[None]:
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise
