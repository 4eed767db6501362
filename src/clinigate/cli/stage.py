"""The commands in dvc.yaml."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import typer

app = typer.Typer(help="The stages that `dvc repro` runs.", no_args_is_help=True)


@app.command()
def engine() -> None:
    """Hash the code, recipes and libraries that each stage depends on."""
    from clinigate.pipelines.engine import write_fingerprints
    from clinigate.pipelines.project import Project

    write_fingerprints(Project.find())


@app.command()
def phantom(folder: Path) -> None:
    """Draw the phantom cohort."""
    from clinigate.pipelines.phantom.cohort import PhantomSettings, draw
    from clinigate.pipelines.project import PARAMS, Project
    from clinigate.settings import parse

    project = Project.find()
    values = project.params[project.root / PARAMS].phantom
    draw(folder, parse(PhantomSettings, values, source=f"`phantom` in {PARAMS}"))


@app.command()
def prepare(name: str) -> None:
    """Check a dataset against its contract, then split it."""
    from clinigate.pipelines import receipts
    from clinigate.pipelines.locks import Locks
    from clinigate.pipelines.project import Project
    from clinigate.pipelines.stages.prepare import prepare as run

    project = Project.find()
    dataset, locks = project.dataset(name), Locks(project)
    run(dataset, split_before=locks.md5(dataset.ledger) is not None)
    receipts.write(dataset, locks)


@app.command()
def train(name: str) -> None:
    """Train a model, then predict its held-out cases."""
    if (options := os.environ.get("CLINIGATE_TORCHRUN")) and "WORLD_SIZE" not in os.environ:
        torchrun = [sys.executable, "-m", "torch.distributed.run", *shlex.split(options)]
        failed = subprocess.call([*torchrun, "-m", "clinigate", "stage", "train", name])
        raise typer.Exit(3 if failed else 0)

    from clinigate.pipelines import receipts
    from clinigate.pipelines.engine import training_fingerprint
    from clinigate.pipelines.locks import Locks
    from clinigate.pipelines.project import Project
    from clinigate.pipelines.stages.train import train as run
    from clinigate.storage import value_digest

    project = Project.find()
    model = project.model(name)
    upstream = project.models.get(model.entry.upstream)
    run(model, upstream, engine=value_digest(training_fingerprint(project, model)))
    if os.environ.get("RANK", "0") == "0":
        receipts.write(model, Locks(project))


@app.command()
def evaluate(name: str) -> None:
    """Write a model's metrics and plots."""
    from clinigate.pipelines.project import Project
    from clinigate.pipelines.stages.evaluate import evaluate as run

    run(Project.find().model(name))


@app.command()
def release(params: Path = Path("params.yaml")) -> None:
    """Register one pipeline's models, compare them with their champions, gate and promote."""
    from clinigate.pipelines.project import Project
    from clinigate.pipelines.release import release as run

    project = Project.find()
    run(project, project.models_of(params))
