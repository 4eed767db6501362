"""`clinigate predict`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def predict(
    model: Annotated[str, typer.Argument(help="NAME (its champion), NAME@ALIAS or NAME/VERSION.")],
    images: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.", exists=True)],
    out: Annotated[Path, typer.Option(help="The folder to write to.", file_okay=False)],
    manifest: Annotated[
        Path | None,
        typer.Option(help="A table of each image's patient, clinic, modality and mm_per_pixel."),
    ] = None,
    regions: Annotated[
        Path | None, typer.Option(help="A YAML file of counting regions on the tongue.")
    ] = None,
    saliency: Annotated[
        bool, typer.Option("--saliency", help="Also write a classifier's Grad-CAM overlays.")
    ] = False,
) -> None:
    """Run a registered model on photos."""
    from clinigate.pipelines.project import Project
    from clinigate.pipelines.promotion import open_version

    version, bundle = open_version(Project.find(), model)

    from clinigate.pipelines.predict import predict as run
    from clinigate.pipelines.tongue.measure import MeasureSettings
    from clinigate.settings import load

    settings = load(MeasureSettings, regions) if regions else MeasureSettings()
    run(bundle, images, out, version=version, table=manifest, regions=settings, saliency=saliency)
