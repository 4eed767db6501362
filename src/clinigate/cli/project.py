"""`clinigate init` and `clinigate add`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to make the project.")],
    demo: Annotated[
        bool, typer.Option("--demo", help="Include the phantom cohort, its models and the studies.")
    ] = False,
) -> None:
    """Make a new git and DVC project."""
    from clinigate.pipelines.init import init as make_project

    if not make_project(folder, demo=demo):
        typer.echo("git could not commit the new files. Set user.name and user.email, and commit.")
    first = "" if demo else "`clinigate add NAME PATH --task TASK`, then "
    typer.echo(f"Made a project in {folder}. Next, in that folder: {first}`dvc repro`.")


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="What to call the dataset and its model.")],
    path: Annotated[Path, typer.Argument(help="A folder, or a table or annotation file in it.")],
    task: Annotated[
        Literal["classification", "segmentation", "detection"],
        typer.Option(help="What the model is to do."),
    ],
    label: Annotated[str | None, typer.Option(help="The column or annotation to predict.")] = None,
    patient: Annotated[str | None, typer.Option(help="The column of patient ids.")] = None,
    clinic: Annotated[str | None, typer.Option(help="The column of clinics.")] = None,
    accept_exclusions: Annotated[
        bool, typer.Option("--accept-exclusions", help="Leave out the files that have errors.")
    ] = False,
) -> None:
    """Track your data with DVC, and draft its contract, model and policy."""
    from clinigate.pipelines.add import add as add_data
    from clinigate.pipelines.project import Project

    columns = {"label": label, "patient": patient, "clinic": clinic}
    add_data(Project.find(), name, path, task, accept=accept_exclusions, **columns)
