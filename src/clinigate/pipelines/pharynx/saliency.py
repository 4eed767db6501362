"""Saliency by organ for any two registered models, on any images."""

from collections.abc import Sequence
from pathlib import Path

from clinigate.console import out
from clinigate.data_contracts.reading import manifest_of_files, readable
from clinigate.models.predictor import Predictor
from clinigate.pipelines.pharynx.interpretation import interpret
from clinigate.pipelines.project import Project
from clinigate.pipelines.promotion import open_version
from clinigate.pipelines.studies import page_html
from clinigate.storage import private_folder, write_text


def saliency_by_organ(
    project: Project,
    classifier: str,
    organs: str,
    paths: Sequence[Path],
    *,
    table: Path | None,
    folder: Path,
) -> None:
    bundles = [open_version(project, name)[1] for name in (classifier, organs)]
    images = readable(manifest_of_files(paths, table))
    private_folder(folder)
    sections = interpret(
        Predictor(bundles[0]), Predictor(bundles[1]), images, folder / "organs.csv"
    )
    synthetic = any(bundle.spec.synthetic for bundle in bundles)
    page = folder / "saliency.html"
    write_text(page, page_html(f"Where {classifier} looks", sections, synthetic=synthetic))
    out.print(f"Wrote {page}")
