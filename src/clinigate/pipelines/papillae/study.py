"""The papillae study's page."""

import numpy as np
import pandas as pd

from clinigate.data_contracts.contract import ColumnName
from clinigate.data_contracts.manifest import Manifest, column_of, matching
from clinigate.data_contracts.tables import write_table
from clinigate.data_contracts.values import labels, numbers
from clinigate.errors import InputError
from clinigate.models.bundle import Bundle
from clinigate.models.predictor import Predictor
from clinigate.pipelines.evidence import manifest_of
from clinigate.pipelines.papillae.agreement import agreement, correlations, descriptives
from clinigate.pipelines.papillae.cohort import Cohort, Dispute, measure_cohort
from clinigate.pipelines.papillae.groups import compare
from clinigate.pipelines.project import Project
from clinigate.pipelines.studies import Block, Gallery, Plot, Table, study_settings, write_page
from clinigate.pipelines.tongue.measure import MeasureSettings
from clinigate.pipelines.tongue.overlay import AGREED, MODEL_ONLY, TRUTH_ONLY, with_boxes
from clinigate.pipelines.tongue.scores import scores_table

_WHOLE = "whole tongue"
_SHAPES = ["area_mm2", "diameter_mm", "aspect_ratio", "circularity", "solidity"]


class PapillaeSettings(MeasureSettings):
    model: str = "papillae"
    manual: dict[str, ColumnName] = {}  # for a region, the column of its manual counts
    ratings: list[ColumnName] = []
    groups: list[ColumnName] = []
    seed: int = 0


def run(project: Project) -> None:
    settings = study_settings(project, "papillae", PapillaeSettings)
    model = project.model(settings.model)
    tongue = [other for other in project.models.values() if other.name == model.entry.upstream]
    whole = manifest_of(model)
    listed = whole.table[matching(whole.table, model.entry.where)]
    photos = whole.take(listed.index[listed["excluded"].isna()])
    given, groups = _given(photos.table, settings)

    cohort = measure_cohort(Predictor(Bundle.open(model.bundle)), photos, whole, settings)
    folder = project.root / "reports" / "studies"
    write_table(cohort.counts.reset_index().convert_dtypes(), folder / "papillae_photos.csv")
    write_table(cohort.objects, folder / "papillae_objects.csv")

    table = pd.concat(
        [
            given,
            _counts("Model", cohort.counts, settings),
            _counts("Annotation", cohort.annotated, settings),
        ],
        axis="columns",
    ).loc[photos.table.index]
    held_out = cohort.counts["held_out"][table.index].to_numpy()
    table = table.set_axis(photos.table["group"]).dropna(axis="columns", how="all")
    counts = table.filter(regex="^(Manual|Model) ")
    ratings = [name for name in settings.ratings if name in table]
    rng = np.random.default_rng(settings.seed)

    sections: dict[str, list[Block]] = {
        "Photos": [_flow(listed, cohort)],
        "Segmentation": [scores_table([model, *tongue], ["f1", "pixel_auc", "kappa", "iou"])],
        "Counts": [Table(descriptives(counts), "Papillae in each region, over all patients.")],
        "Agreement": [
            "Only patients who are new to both the tongue and the papillae model are compared.",
            correlations(counts[held_out], list(counts), list(counts)),
            *agreement(table[held_out], [*settings.regions, _WHOLE]),
            *_disputes(photos, cohort.disputes[:4]),
        ],
        **({"Ratings": [correlations(table, ratings, list(counts))]} if ratings else {}),
        **{f"By {name}": compare(counts, groups[name], rng) for name in groups},
        "Size, shape and position": _morphology(cohort, photos),
    }
    write_page(project, "papillae", "Papillae counts", sections, synthetic=whole.synthetic)


def _given(table: pd.DataFrame, settings: PapillaeSettings) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The dataset's manual counts and ratings, and its groups."""
    if table.empty:
        raise InputError(f"The dataset has no photo for the model {settings.model}.")
    if unknown := set(settings.manual) - {*settings.regions, _WHOLE}:
        known = ", ".join([*settings.regions, _WHOLE])
        raise InputError(f"`manual` names {', '.join(sorted(unknown))}. The regions are: {known}.")
    sources = {f"Manual {region}": column for region, column in settings.manual.items()}
    given = {}
    for name, source in (sources | {name: name for name in settings.ratings}).items():
        column = column_of(table, source)
        is_number = pd.api.types.is_numeric_dtype(column)
        given[name] = column if is_number else numbers(column, source="The dataset")
    groups = {name: labels(column_of(table, name).astype("str")) for name in settings.groups}
    return pd.DataFrame(given, table.index), pd.DataFrame(groups, table.index)


def _counts(method: str, rows: pd.DataFrame, settings: PapillaeSettings) -> pd.DataFrame:
    counts = rows[[*settings.regions, "count"]].rename(columns={"count": _WHOLE})
    return counts.astype(float).add_prefix(f"{method} ")


def _flow(listed: pd.DataFrame, cohort: Cohort) -> Table:
    counted = cohort.counts[cohort.counts["count"].notna()]
    steps = {"In the dataset": listed.index}
    steps |= {f"Excluded: {why}": rows for why, rows in listed.groupby("excluded").groups.items()}
    steps |= {"Counted": counted.index, "Counted, and held out": counted.index[counted["held_out"]]}
    steps |= {f"Note: {why}": rows for why, rows in cohort.counts.groupby("note").groups.items()}
    rows = [(step, len(ids), listed["group"][ids].nunique()) for step, ids in steps.items()]
    caption = "Every photo is in papillae_photos.csv, and every papilla in papillae_objects.csv."
    return Table(pd.DataFrame(rows, columns=["", "Photos", "Patients"]), caption)


def _disputes(photos: Manifest, disputes: list[Dispute]) -> list[Block]:
    pictures = []
    for found in disputes:
        marks = {
            AGREED: found.agreed,
            MODEL_ONLY: found.model_only,
            TRUTH_ONLY: found.annotation_only,
        }
        caption = f"{found.image}: {len(found.agreed)} agreed, {found.size} disputed"
        pictures.append((with_boxes(photos.image(found.image), marks), caption))
    legend = (
        "The most disputed photos. Green: both. Cyan: the model only. Pink: the annotation only."
    )
    return [Gallery(pictures, legend)] if pictures else []


def _morphology(cohort: Cohort, photos: Manifest) -> list[Block]:
    if cohort.objects.empty:
        return ["No papilla was found."]
    shapes = cohort.objects.filter(_SHAPES).set_axis(photos.table["group"][cohort.objects["image"]])
    blocks: list[Block] = [Table(descriptives(shapes), "The mean of each patient's papillae.")]
    if tongues := len(cohort.heat_map.outlines):
        caption = f"{tongues} tongues, each mapped onto their mean shape."
        blocks.append(Plot(cohort.heat_map.figure(), caption))
    return blocks
