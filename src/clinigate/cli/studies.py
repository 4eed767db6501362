"""The studies' commands."""

from enum import StrEnum
from importlib import import_module

import typer

app = typer.Typer()


class Study(StrEnum):
    papillae = "papillae"
    prickles = "prickles"
    pharynx = "pharynx"
    fusion = "fusion"


@app.command()
def study(name: Study) -> None:
    """Write a study's tables and figures to reports/studies/NAME.html, from its trained models."""
    from clinigate.pipelines.project import Project

    project = Project.find()
    import_module(f"clinigate.pipelines.{name}.study").run(project)
