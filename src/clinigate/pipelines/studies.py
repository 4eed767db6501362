"""What the studies share: their settings in params.yaml, and the page that each one writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from clinigate.console import out
from clinigate.errors import InputError
from clinigate.pages import figure_uri, picture_uri, render
from clinigate.pipelines.project import PARAMS, Project
from clinigate.settings import S, parse
from clinigate.storage import write_text


@dataclass(frozen=True)
class Table:
    """The index is not shown. Integers stay whole, and missing values become a dash."""

    frame: pd.DataFrame
    caption: str = ""


@dataclass(frozen=True)
class Plot:
    figure: Figure
    caption: str = ""


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[tuple[np.ndarray, str]]  # RGB pixels, and a caption for each
    caption: str = ""


Block = str | Table | Plot | Gallery
Sections = Mapping[str, Sequence[Block]]  # by heading


def study_settings(project: Project, name: str, model: type[S]) -> S:
    """The `study` section of pipelines/<name>/params.yaml."""
    file = project.root / "pipelines" / name / PARAMS
    if file not in project.params:
        raise InputError(f"{file} is missing. `clinigate init DIR --demo` writes one to copy.")
    return parse(model, project.params[file].study, source=f"`study` in {file}")


def page_html(title: str, sections: Sections, *, synthetic: bool) -> str:
    formats = {"cell": _cell, "figure_uri": figure_uri, "picture_uri": picture_uri}
    return render("study.html", title=title, sections=sections, synthetic=synthetic, **formats)


def write_page(
    project: Project, name: str, title: str, sections: Sections, *, synthetic: bool
) -> None:
    page = project.root / "reports" / "studies" / f"{name}.html"
    write_text(page, page_html(title, sections, synthetic=synthetic))
    out.print(f"Wrote {page.relative_to(project.root)}")


def _cell(value: object) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, Integral) or not isinstance(value, Real):
        return str(value)
    number = float(value)
    if 0 < abs(number) < 0.001:
        return f"{number:.1e}"
    return f"{number:.{3 if abs(number) <= 1 else 2 if abs(number) < 10 else 1}f}"
