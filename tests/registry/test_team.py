"""A team's set-up: MLflow on PostgreSQL with S3 artifacts and sign-in, and an S3 DVC remote."""

import secrets
import sys
from pathlib import Path
from types import SimpleNamespace

import mlflow.pyfunc
import pytest
import requests
from mlflow import MlflowClient

from clinigate.errors import RefusedError, ServiceError
from clinigate.registry.audit import audit
from clinigate.registry.history import changes
from tests.registry import servers
from tests.registry.race import race
from tests.registry.shelf import Shelf
from tests.registry.workspace import NAME, Workspace

pytestmark = pytest.mark.slow
SECRETS = {
    name: secrets.token_hex(12) for name in ("database", "s3", "admin", "trainer", "reviewer")
}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    for library in ("boto3", "psycopg2", "flask_wtf", "dvc_s3"):
        pytest.importorskip(library, reason="the `server` extra is not installed")
    folder = tmp_path_factory.mktemp("servers")
    with (
        servers.s3(folder, SECRETS["s3"], ["models", "data"]) as s3,
        servers.postgresql(folder, SECRETS["database"]) as database,
        servers.mlflow_server(folder, database, s3, SECRETS["admin"]) as url,
    ):
        for user in ("trainer", "reviewer"):
            account = {"username": user, "password": SECRETS[user]}
            create = f"{url}/api/2.0/mlflow/users/create"
            requests.post(create, json=account, auth=("admin", SECRETS["admin"])).raise_for_status()
        yield SimpleNamespace(url=url, s3=s3, log=folder / "mlflow.log")


def sign_in(monkeypatch, team, user):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", team.url)
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", SECRETS[user])


def test_the_guard_is_on_and_history_names_who_signed_in(team, monkeypatch, tmp_path):
    sign_in(monkeypatch, team, "trainer")
    shelf = Shelf(tmp_path)
    failed, passed, altered = shelf.add("fail"), shelf.add(), shelf.add()
    client = MlflowClient(team.url, team.url)
    run = client.get_model_version(shelf.name, str(altered)).run_id
    client.log_text(run, "other", "model/data/bundle/w.safetensors")
    with pytest.raises(RefusedError, match="weights are missing or changed"):
        shelf.move(altered)
    assert [fault[:9] for fault in audit(shelf.registry, shelf.name)] == [f"Version {altered}"]

    def set_champion(version):
        body = {"name": shelf.name, "alias": "champion", "version": str(version)}
        address = f"{team.url}/api/2.0/mlflow/registered-models/alias"
        return requests.post(address, json=body, auth=("reviewer", SECRETS["reviewer"]))

    refused = set_champion(failed)
    assert (refused.status_code, "verdict is 'fail'" in refused.text) == (400, True)
    set_champion(passed).raise_for_status()
    assert [entry.by for entry in shelf.journal.entries] == ["trainer"] * 6 + ["reviewer"]


def test_one_clone_trains_and_another_pulls_gates_and_promotes(
    team, trained, monkeypatch, tmp_path
):
    for variable, value in team.s3.items():
        monkeypatch.setenv(variable, value)
    sign_in(monkeypatch, team, "trainer")
    first = trained.copy(tmp_path / "first")
    first.edit(f"evaluation/{NAME}.yaml", "auto", "manual")
    said = first.tool("dvc", "remote", "add", "--default", "team", "s3://data")
    said += first.tool("dvc", "repro") + first.tool("dvc", "push")
    first.commit()
    assert first.journal.aliases == {"challenger": 1}

    sign_in(monkeypatch, team, "reviewer")
    first.tool("git", "clone", "--quiet", ".", tmp_path / "second")
    second = Workspace(tmp_path / "second")
    assert second.run("gate") == 0
    said += second.tool("dvc", "pull")
    second.edit(f"evaluation/{NAME}.yaml", "0.7", "0.8")
    assert (second.run("gate"), second.run(f"promote {NAME}"), second.run("gate")) == (1, 0, 0)
    assert [change["by"] for change in changes(second.journal)] == ["reviewer"]
    assert second.run("audit") == 0

    monkeypatch.setattr(sys, "path", list(sys.path))
    model = mlflow.pyfunc.load_model(f"models:/{NAME}@champion")
    assert list(
        model.predict({"image": [second.root / "data/discs/images/photo-1.png"]})["label"]
    ) == ["1"]

    written = [
        file for clone in (first, second) for file in clone.root.rglob("*") if file.is_file()
    ]
    everything = b"".join([said.encode(), team.log.read_bytes(), *map(Path.read_bytes, written)])
    assert [name for name, secret in SECRETS.items() if secret.encode() in everything] == []


def test_racing_promotions_leave_one_winner_a_round(team, monkeypatch, tmp_path):
    sign_in(monkeypatch, team, "trainer")
    race(tmp_path, "raced")


def test_a_password_in_the_address_is_never_shown(team, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", team.url.replace("//", "//trainer:mistyped@"))
    with pytest.raises(ServiceError, match="401") as failure:
        Shelf(tmp_path).add()
    assert "mistyped" not in str(failure.value)
