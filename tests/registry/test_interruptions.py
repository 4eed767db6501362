"""Whatever stops a run, the old champion still loads and the next run finishes the job."""

import multiprocessing
import os
import pkgutil
import resource
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from clinigate.pipelines.project import Project
from clinigate.pipelines.promotion import open_version
from tests.registry.servers import HOST, free_ports
from tests.registry.workspace import NAME

pytestmark = pytest.mark.slow
STORE = "mlflow.store.model_registry.sqlalchemy_store:SqlAlchemyStore"
FILES = "mlflow.store.artifact.local_artifact_repo:LocalArtifactRepository"

# The process is killed as the nth call of a function returns.
STEPS = {
    "packaging": ("clinigate.registry.packaging", "_zip_source", 1),
    "starting the run": ("clinigate.registry.runs", "start", 1),
    "storing the model": (FILES, "log_artifacts", 1),
    "inside registration": (STORE, "create_model_version", 1),
    "registered": ("clinigate.registry.client:Registry", "register", 1),
    "storing the report": ("clinigate.registry.runs", "finish", 1),
    "inside the judgement": (STORE, "set_registered_model_tag", 2),
    "judged": ("clinigate.registry.client:Registry", "record", 1),
    "decided": ("clinigate.pipelines.decisions:Record", "write", 1),
    "between history and alias": (STORE, "set_registered_model_tag", 3),
    "before the promotion commits": (STORE, "set_registered_model_alias", 2),
    "promoted": ("clinigate.registry.client:Registry", "move", 1),
}


def apart(function, *arguments):
    context = multiprocessing.get_context("forkserver")
    heavy = [
        "clinigate.pipelines.judging",
        "clinigate.registry.packaging",
        "clinigate.registry.guard",
    ]
    context.set_forkserver_preload([__name__, *heavy, "clinigate.models.classification"])
    process = context.Process(target=function, args=arguments)
    process.start()
    process.join()
    return process.exitcode


def killed_at(project, command, owner, name, nth):
    holder, calls = pkgutil.resolve_name(owner), []
    real = getattr(holder, name)

    def fatal(*arguments, **keywords):
        result = real(*arguments, **keywords)
        calls.append(name)
        if len(calls) == nth:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(holder, name, fatal)
    sys.exit(project.run(command))


def with_room_for(project, size):
    """No file can grow past `size` bytes, as on a disk that fills."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    sys.exit(project.run("stage release"))


@pytest.fixture(scope="module")
def retrained(released, tmp_path_factory):
    project = released.copy(tmp_path_factory.mktemp("retrained") / "project")
    project.retrain(1.5)
    return project


def assert_nothing_is_lost(project, champion=1):
    assert (
        open_version(Project.open(project.root), NAME)[1].digest
        == project.journal.versions[champion].bundle
    )
    assert project.run("audit") == 0
    project.release()
    assert (list(project.journal.versions), project.journal.line) == ([1, 2], [1, 2])
    assert (project.run("audit"), project.run("gate")) == (0, 0)


@pytest.mark.parametrize("step", STEPS)
def test_a_kill_during_release(retrained, tmp_path, step):
    project = retrained.copy(tmp_path / "project")
    assert apart(killed_at, project, "stage release", *STEPS[step]) == -signal.SIGKILL
    assert_nothing_is_lost(project, champion=2 if step == "promoted" else 1)


def test_a_kill_during_training(project):
    project.edit("params.yaml", "seed: 0", "seed: 1")
    step = ("clinigate.models.training", "fit", 1)
    assert apart(killed_at, project, f"stage train {NAME}", *step) == -signal.SIGKILL
    assert project.run("gate") == 1
    assert project.run(f"stage train {NAME}") == 0
    project.lock()
    assert_nothing_is_lost(project)


def test_a_kill_while_the_registry_is_first_made(trained, tmp_path):
    project = trained.copy(tmp_path / "project")
    step = ("alembic.runtime.migration:HeadMaintainer", "update_to_step", 5)
    assert apart(killed_at, project, "stage release", *step) == -signal.SIGKILL
    project.release()
    assert project.journal.champion == 1


@pytest.mark.parametrize("full_at", ["the model", "the database"])
def test_a_full_disk(retrained, tmp_path, full_at):
    project = retrained.copy(tmp_path / "project")
    room = max(file.stat().st_size for file in project.model.bundle.iterdir()) - 1
    if full_at == "the database":
        room = 2 * room
        with closing(sqlite3.connect(project.root / "mlflow.db")) as database, database:
            database.execute("CREATE TABLE ballast AS SELECT zeroblob(?)", [room])
    assert apart(with_room_for, project, room) == 3
    assert_nothing_is_lost(project)


def test_a_server_that_is_down(retrained, tmp_path, capsys):
    project = retrained.copy(tmp_path / "project")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@{HOST}:{free_ports(1)[0]}")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        assert (project.run("stage release"), project.run("gate")) == (3, 3)
    error = capsys.readouterr().err
    assert (f"The registry at http://{HOST}" in error, "hunter2" in error) == (True, False)
    assert_nothing_is_lost(project)
