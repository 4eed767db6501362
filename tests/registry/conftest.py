import os
import shutil
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.tracking._tracking_service import utils

from clinigate.registry import embedded
from tests.registry.shelf import Shelf


@pytest.fixture(scope="package", autouse=True)
def own_environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.setenv(
            "PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        )
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_NAME", "test")
            patch.setenv(f"GIT_{role}_EMAIL", "test@example.org")
        yield


@pytest.fixture(autouse=True)
def forget_runs():
    """MLflow remembers each run's folder for the life of the process, and copies share runs."""
    utils._artifact_repos_cache.clear()


@pytest.fixture(scope="package")
def trained(tmp_path_factory):
    from tests.registry.workspace import Workspace

    return Workspace.create(tmp_path_factory.mktemp("trained"))


@pytest.fixture(scope="package")
def released(trained, tmp_path_factory):
    """Version 1 is champion, and its evidence is committed."""
    workspace = trained.copy(tmp_path_factory.mktemp("released") / "project")
    workspace.release()
    workspace.commit()
    return workspace


@pytest.fixture
def project(released, tmp_path):
    return released.copy(tmp_path / "my project")


@pytest.fixture(scope="package")
def stocked(tmp_path_factory):
    """Version 1 is champion, 2 has failed and 3 has passed."""
    shelf = Shelf(tmp_path_factory.mktemp("stocked"))
    shelf.move(shelf.add())
    shelf.add("fail")
    shelf.add()
    return shelf.registry.root


@pytest.fixture
def shelf(stocked, tmp_path):
    return Shelf(shutil.copytree(stocked, tmp_path / "St. Mary's 100% 北京"))


@pytest.fixture
def client(shelf):
    """MLflow's own client, as a user would make it."""
    uri = embedded.uri(shelf.registry.database)
    return MlflowClient(uri, uri)
