"""Tables and figures that both classification studies show."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from clinigate.errors import InputError
from clinigate.evaluation.result import Evaluation, Group
from clinigate.evaluation.text import title
from clinigate.models.bundle import Bundle
from clinigate.pipelines.project import Model, Project
from clinigate.pipelines.studies import Plot, Table


def binary_classifier(project: Project, name: str) -> Model:
    model = project.model(name)
    if model.entry.task != "classification" or len(Bundle.open(model.bundle).spec.classes) != 2:
        raise InputError(f"This study needs a classifier of two classes, which {name} is not.")
    return model


def metric_cells(group: Group, metrics: Sequence[str]) -> dict[str, object]:
    return {"Patients": group.patients, **{title(key): str(group.metrics[key]) for key in metrics}}


def roc_plot(curves: Mapping[str, pd.DataFrame], caption: str) -> Plot:
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    lines = [axes.plot(curve["fpr"], curve["tpr"])[0] for curve in curves.values()]
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
    axes.legend(lines, curves, loc="lower left", bbox_to_anchor=(1, 0), frameon=False)
    return Plot(figure, caption)


def confusion_table(evaluations: Mapping[str, Evaluation]) -> Table:
    cells = ["True negatives", "False positives", "False negatives", "True positives"]
    rows = [
        [name, found.threshold, *found.confusion.ravel(), found.counts.get("no answer", 0)]
        for name, found in evaluations.items()
        if found.confusion is not None
    ]
    positive = next(iter(evaluations.values())).classes[1]
    caption = (
        f"Positive class: {positive}. Youden's index chose each threshold, without test cases."
    )
    return Table(pd.DataFrame(rows, columns=["Model", "Threshold", *cells, "No answer"]), caption)
