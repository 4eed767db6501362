"""The command that shows which organs a classifier looks at."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def saliency(
    classifier: Annotated[str, typer.Argument(help="MODEL, MODEL@ALIAS or MODEL/VERSION.")],
    organs: Annotated[str, typer.Argument(help="A segmentation or detection model, likewise.")],
    images: Annotated[list[Path], typer.Argument(help="Image files or folders.", exists=True)],
    out: Annotated[Path, typer.Option(help="The folder for saliency.html and organs.csv.")],
    manifest: Annotated[
        Path | None, typer.Option(help="A table of each image's patient and modality.")
    ] = None,
) -> None:
    """Rank organs by a classifier's Grad-CAM, and compare their shape and colour by class."""
    from clinigate.pipelines.pharynx.saliency import saliency_by_organ
    from clinigate.pipelines.project import Project

    saliency_by_organ(Project.find(), classifier, organs, images, table=manifest, folder=out)
