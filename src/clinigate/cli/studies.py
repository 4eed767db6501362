"""The studies' commands."""

from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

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


@app.command()
def prelabel(
    photos: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="A folder of tongue photos.")
    ],
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder to open in LabelMe.")],
    tongue: Annotated[str, typer.Option(help="The tongue model, as NAME[@ALIAS].")] = "tongue",
    masks: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Tongue masks to use instead of a model."),
    ] = None,
    search: Annotated[
        bool,
        typer.Option(
            "--search", help="Fit the settings to the corrected files, and redo untouched drafts."
        ),
    ] = False,
) -> None:
    """Draft prickle boxes as LabelMe files, for people to correct. Corrected files are kept."""
    from clinigate import console
    from clinigate.errors import InputError
    from clinigate.pipelines.prickles import prelabel as drafting
    from clinigate.pipelines.prickles import tongues

    names = drafting.photo_names(photos, out, *([masks] if masks else []))
    if not names:
        raise InputError(f"There are no photos in {photos}.")
    if masks:
        find_tongue = tongues.from_masks(masks, names + drafting.photo_names(out))
    else:
        find_tongue = tongues.from_model(tongue)
    if search:
        console.out.print(drafting.tune(out, find_tongue), soft_wrap=True)
    outcome = drafting.prelabel(photos, names, out, find_tongue, redo_drafts=search)
    for name, reason in outcome.skipped.items():
        console.err.print(f"Skipped {name}: {reason}", soft_wrap=True)
    if len(outcome.skipped) == len(names):
        raise InputError("No photo could be pre-labelled.")
    console.out.print(
        f"Drafted {sum(outcome.written.values()):,} boxes on {len(outcome.written)} photos "
        f"in {out}; kept {len(outcome.kept)} files and skipped {len(outcome.skipped)}.",
        soft_wrap=True,
    )
