"""The tables and figures of saliency by organ. The unit is the patient, never the photo."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import false_discovery_control, kruskal

from clinigate.data_contracts.manifest import Manifest
from clinigate.data_contracts.tables import write_table
from clinigate.models.predictor import Predictor
from clinigate.pipelines.pharynx.features import FEATURES
from clinigate.pipelines.pharynx.organs import survey
from clinigate.pipelines.studies import Block, Gallery, Plot, Table

_MODELS = {"saliency": "Trained model", "saliency_random": "Random weights"}
_ORGANS_PLOTTED = 2


def interpret(
    classifier: Predictor, organs: Predictor, images: Manifest, measurements: Path
) -> dict[str, list[Block]]:
    """The sections of a page. Each photo's figures go to the CSV file `measurements`."""
    found = survey(classifier, organs, images)
    write_table(found.table, measurements)
    if found.table.empty:
        return {
            "Saliency by organ": ["No organ was found in a photo that the classifier answered."]
        }
    rows = found.table.assign(patient=found.table["image"].map(images.table["group"]))
    saliency = rows.groupby(["organ", "patient"])[list(_MODELS)].mean()
    ranks = ranking(saliency)
    # A patient whose photos are predicted singly joins the class that most of them got.
    called = rows.groupby("patient")["predicted"].transform(lambda own: own.mode()[0])
    features = rows.groupby(["organ", called, "patient"])[FEATURES].mean()
    order = list(ranks["Organ"])
    return {
        "Saliency by organ": [
            Table(
                ranks,
                "Mean Grad-CAM for the predicted class within each organ, from 0 to 1. An organ "
                "that ranks high with random weights too stands out for its looks alone. Each "
                f"photo's figures are in {measurements.name}.",
            ),
            Plot(_violins(saliency, order), "One value for each patient."),
            Gallery(found.examples, "The first cases, with the predicted organs in white."),
        ],
        "Shape and colour by predicted class": [
            *(Plot(_boxes(features.loc[name]), f"{name}.") for name in order[:_ORGANS_PLOTTED]),
            Table(
                compare_classes(features.loc[order]),
                "Medians, with lengths in pixels. p is from the Kruskal–Wallis test, and q is p "
                "after Benjamini and Hochberg's correction for this table.",
            ),
        ],
    }


def ranking(saliency: pd.DataFrame) -> pd.DataFrame:
    organs = saliency.groupby("organ")
    table = organs.size().rename("Patients").to_frame()
    for column, name in _MODELS.items():
        table[name] = organs[column].mean()
        table[f"Rank, {name.lower()}"] = table[name].rank(ascending=False, method="min").astype(int)
    return table.sort_values(_MODELS["saliency"], ascending=False).reset_index(names="Organ")


def compare_classes(features: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for organ, own in features.groupby("organ", sort=False):
        for feature in FEATURES:
            classes = own[feature].dropna().groupby("predicted")
            testable = classes.ngroups > 1 and own[feature].nunique() > 1
            p = kruskal(*(values for _, values in classes)).pvalue if testable else None
            medians = classes.median().add_prefix("Predicted ").to_dict()
            rows.append({"Organ": organ, "Feature": _title(feature), **medians, "p": p})
    table = pd.DataFrame(rows)
    tested = table["p"].dropna().astype(float)
    return table.assign(q=pd.Series(false_discovery_control(tested), tested.index))


def _violins(saliency: pd.DataFrame, order: list[str]) -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, (column, name) in zip(
        figure.subplots(1, 2, sharey=True), _MODELS.items(), strict=True
    ):
        values = [saliency.loc[organ, column] for organ in order]
        axes.violinplot(values, showextrema=False, widths=0.8)
        axes.boxplot(values, tick_labels=order, widths=0.12, showfliers=False)
        axes.set(title=name, ylabel="Saliency", ylim=(0, 1))
        axes.label_outer()
    return figure


def _boxes(features: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 4), layout="constrained")
    for axes, feature in zip(figure.subplots(2, 4).flat, FEATURES, strict=True):
        names, values = zip(*features[feature].groupby("predicted"), strict=True)
        axes.boxplot(values, tick_labels=names, widths=0.5)
        axes.set_title(_title(feature), fontsize="medium")
    return figure


def _title(feature: str) -> str:
    return feature.replace("_", " ").capitalize()
